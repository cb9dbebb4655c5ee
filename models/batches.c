// Feeds batches to a model and reads its outputs, for training and evaluation alike.
#include "models/model.h"

ane_status ane_model_feed(ane_model *model, const ane_batch *batch, bool next) {
    ane_status (*feed)(ane_session *, const char *, ane_rows) =
        next ? ane_session_feed_next : ane_session_feed;
    ANE_TRY(feed(model->session, "x", batch->x));
    return feed(model->session, "y", batch->y);
}

void ane_model_unfeed(ane_model *model) {
    (void)ane_model_feed(model, &(ane_batch){0}, false);  // Setting no rows cannot fail.
}

ane_status ane_model_read_outputs(ane_model *model, int rows) {
    size_t count = (size_t)rows * model->per_row * model->width;
    return ane_session_read(model->session, "output", model->outputs, count);
}

// Returns whether any of BLOCK values is larger. Unlike a search, this loop can be vectorised.
enum { BLOCK = 64 };
static bool any_larger(const float *values, float than) {
    int any = 0;
    for (size_t i = 0; i < BLOCK; i++) any |= values[i] > than;
    return any;
}

size_t ane_model_argmax(const float *logits, size_t count) {
    size_t best = 0;
    float largest = logits[0];
    for (size_t start = 0; start < count; start += BLOCK) {
        // Few blocks of a large vocabulary hold a new largest value.
        if (start + BLOCK <= count && !any_larger(logits + start, largest)) continue;
        for (size_t i = start; i < ANE_MIN(start + BLOCK, count); i++) {
            best = logits[i] > largest ? i : best;
            largest = logits[i] > largest ? logits[i] : largest;
        }
    }
    return best;
}

static size_t predicted_class(const ane_model *model, const float *logits) {
    if (model->width < (size_t)model->schema.outputs) return logits[0] > 0;
    return ane_model_argmax(logits, model->width);
}

size_t ane_model_count_targets(const ane_model *model, ane_rows targets) {
    if (model->schema.task != ANE_TASK_TEXT) return (size_t)targets.count;
    size_t count = 0;
    for (int row = 0; row < targets.count; row++)
        for (size_t i = 0; i < model->per_row; i++)
            count += ane_feed_element(targets.element, targets.rows[row], i) != ANE_IGNORED_LABEL;
    return count;
}

double ane_model_count_correct(const ane_model *model, ane_rows labels) {
    if (model->schema.task == ANE_TASK_NUMBERS) return 0;
    const float *logits = model->outputs;
    size_t correct = 0;
    for (int row = 0; row < labels.count; row++) {
        for (size_t i = 0; i < model->per_row; i++, logits += model->width) {
            double label = ane_feed_element(labels.element, labels.rows[row], i);
            correct += label >= 0 && predicted_class(model, logits) == (size_t)label;
        }
    }
    return (double)correct * labels.count /
           (double)ANE_MAX(ane_model_count_targets(model, labels), 1);
}
