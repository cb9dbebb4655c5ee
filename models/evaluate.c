// Runs a model over a whole data set, for its score or its predictions.
#include <math.h>
#include <string.h>

#include "datasets/loader.h"
#include "models/features.h"

static ane_status fetch(ane_loader *loader, int64_t index, bool with_targets, ane_batch *out) {
    const ane_batch *batch;
    ANE_TRY(ane_loader_batch(loader, index, &batch));
    *out = *batch;
    if (!with_targets) out->y = (ane_rows){0};
    return ANE_OK;
}

typedef struct {
    const ane_data *data;
    ane_loader *loader;
    bool with_targets;
    ane_model_visit_fn *visit;
    void *context;
} data_pass;

// Runs the model on the batch that has been fed, and visits it.
static ane_status run_batch(ane_model *model, const data_pass *run, const ane_batch *batch) {
    const ane_pass_info *pass;
    ANE_TRY(ane_session_forward(model->session, &pass));
    if (pass->overflowed)
        return ane_fail(ANE_E_DIVERGED, "the outputs for samples %zu to %zu overflow on %s",
                        batch->samples[0], batch->samples[batch->x.count - 1],
                        model->session->info.backend);
    ANE_TRY(ane_model_read_outputs(model, batch->x.count));
    return run->visit(model, batch, pass->loss, run->context);
}

static ane_status report_photos(const ane_data *data, size_t done) {
    if (!data->photos) return ANE_OK;
    return ane_data_report(data, "running the model on photos", done, data->info.samples);
}

// Each batch is fed a pass early, so that a device always has the next one to work on.
static ane_status stream(ane_model *model, const data_pass *run) {
    int64_t batches = ane_loader_batches_per_epoch(run->loader);
    ane_batch next;
    ANE_TRY(report_photos(run->data, 0));
    ANE_TRY(fetch(run->loader, 0, run->with_targets, &next));
    ANE_TRY(ane_model_feed(model, &next, false));
    for (int64_t index = 0; index < batches; index++) {
        ane_batch batch = next;
        if (index + 1 < batches) {
            ANE_TRY(fetch(run->loader, index + 1, run->with_targets, &next));
            ANE_TRY(ane_model_feed(model, &next, true));
        }
        ANE_TRY(run_batch(model, run, &batch));
        ANE_TRY(report_photos(run->data, batch.samples[batch.x.count - 1] + 1));
    }
    return ANE_OK;
}

static ane_status stream_features(ane_model *model, const data_pass *run, const float *features) {
    for (int64_t index = 0; index < ane_loader_batches_per_epoch(run->loader); index++) {
        ane_batch batch;
        ANE_TRY(ane_loader_targets(run->loader, index, &batch));
        if (!run->with_targets) batch.y = (ane_rows){0};
        ANE_TRY(ane_features_feed(model, features, &batch));
        ANE_TRY(run_batch(model, run, &batch));
    }
    return ANE_OK;
}

// Data with targets is often scored again, so its features are worth keeping. Predictions use them
// only if they are there, and otherwise need the memory of one batch.
ane_status ane_model_visit_batches(ane_model *model, const ane_data *data, bool with_targets,
                                   ane_model_visit_fn *visit, void *context) {
    ANE_TRY(ane_schema_check(&model->schema, data));
    const float *features;
    ANE_TRY(ane_features_find(model, data, with_targets, &features));
    ane_config in_order = ane_config_default();
    in_order.batch = model->config.batch;
    in_order.window = model->config.window;
    in_order.threads = model->config.threads;
    in_order.shuffle = false;
    data_pass run = {data, NULL, with_targets, visit, context};
    ANE_TRY(ane_loader_create(data, &in_order, &run.loader));
    bool was_training = model->session->training;
    ane_session_set_training(model->session, false);
    ane_status status = features ? stream_features(model, &run, features) : stream(model, &run);
    ane_session_set_training(model->session, was_training);
    if (features) ane_features_unfeed(model);
    ane_model_unfeed(model);
    ane_loader_free(run.loader);
    return status;
}

static float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

// Sums each row's mean squared error, in the units of the training file.
static double squared_error(const ane_model *model, const ane_batch *batch) {
    const ane_data_scaling *scalings = model->schema.target_scalings;
    double sum = 0;
    for (int row = 0; row < batch->y.count; row++) {
        for (size_t i = 0; i < model->width; i++) {
            float output = model->outputs[(size_t)row * model->width + i];
            if (model->config.loss == ANE_LOSS_BCE) output = sigmoid(output);
            double error = output - ane_feed_element(batch->y.element, batch->y.rows[row], i);
            if (scalings) error *= scalings[i].scale;
            sum += error * error;
        }
    }
    return sum / (double)model->width;
}

// Adds the batch to a score whose fields hold sums, which the caller then divides by the targets.
static ane_status add_to_score(ane_model *model, const ane_batch *batch, float loss,
                               void *context) {
    ane_score *sums = context;
    size_t targets = ane_model_count_targets(model, batch->y);
    sums->samples += targets;
    sums->loss += (double)loss * (double)targets;
    sums->accuracy += ane_model_count_correct(model, batch->y) * (double)targets / batch->x.count;
    if (model->schema.task == ANE_TASK_NUMBERS) sums->rmse += squared_error(model, batch);
    return ANE_OK;
}

ane_status ane_model_evaluate(ane_model *model, const ane_data *data, const ane_score **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(model);
    ANE_REQUIRE(data);
    if (ane_data_describe(data)->task == ANE_TASK_AUTO)
        return ane_fail(ANE_E_ARGUMENT, "the data has no targets to score against");
    ane_score sums = {0};
    ANE_TRY(ane_model_visit_batches(model, data, true, add_to_score, &sums));
    double targets = (double)sums.samples;
    model->score = (ane_score){sums.samples, sums.loss / targets, sums.accuracy / targets,
                               sqrt(sums.rmse / targets)};
    *out = &model->score;
    return ANE_OK;
}

static void normalise(float *weights, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += weights[i];
    for (size_t i = 0; i < count; i++) weights[i] = sum > 0 ? weights[i] / sum : 1 / (float)count;
}

void ane_model_softmax(float *logits, size_t count, float temperature) {
    float largest = logits[ane_model_argmax(logits, count)];
    for (size_t i = 0; i < count; i++) logits[i] = expf((logits[i] - largest) / temperature);
    normalise(logits, count);
}

// Turns one row of raw outputs into probabilities, or into numbers in the units of the file.
static void to_prediction(const ane_model *model, const float *outputs, float *prediction) {
    size_t count = (size_t)model->schema.outputs;
    ane_loss loss = model->config.loss;
    for (size_t i = 0; i < model->width; i++)
        prediction[i] = loss == ANE_LOSS_BCE ? sigmoid(outputs[i]) : outputs[i];
    if (model->schema.task == ANE_TASK_NUMBERS) {
        ane_schema_restore_units(&model->schema, prediction, 1);
    } else if (model->width < count) {
        prediction[1] = prediction[0];
        prediction[0] = 1 - prediction[1];
    } else if (loss == ANE_LOSS_CROSS_ENTROPY) {
        ane_model_softmax(prediction, count, 1);
    } else {
        for (size_t i = 0; i < count; i++) prediction[i] = fmaxf(prediction[i], 0);
        normalise(prediction, count);
    }
}

typedef struct {
    ane_predictions_fn visit;
    void *context;
    float *predictions;  // This has room for one batch.
    size_t samples_done;
} prediction_visitor;

static ane_status visit_predictions(ane_model *model, const ane_batch *batch, float loss,
                                    void *context) {
    (void)loss;
    prediction_visitor *visitor = context;
    size_t rows = (size_t)batch->x.count, first = visitor->samples_done;
    for (size_t row = 0; row < rows; row++)
        to_prediction(model, model->outputs + row * model->width,
                      visitor->predictions + row * (size_t)model->schema.outputs);
    visitor->samples_done += rows;
    return visitor->visit(visitor->context, first, rows, visitor->predictions);
}

static ane_status require_predictions(const ane_model *model) {
    if (model->schema.task != ANE_TASK_TEXT) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "a text model does not predict samples: sample from it");
}

ane_status ane_model_predict_batches(ane_model *model, const ane_data *data,
                                     ane_predictions_fn visit, void *context) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(data);
    ANE_REQUIRE(visit);
    ANE_TRY(require_predictions(model));
    float *predictions =
        ane_alloc((size_t)model->config.batch, (size_t)model->schema.outputs * sizeof(float));
    if (!predictions) return ANE_E_MEMORY;
    prediction_visitor visitor = {visit, context, predictions, 0};
    ane_status status = ane_model_visit_batches(model, data, false, visit_predictions, &visitor);
    free(predictions);
    return status;
}

typedef struct {
    float *values;
    size_t outputs;
} prediction_array;

static ane_status copy_predictions(void *context, size_t first_sample, size_t samples,
                                   const float *predictions) {
    const prediction_array *array = context;
    memcpy(array->values + first_sample * array->outputs, predictions,
           samples * array->outputs * sizeof *predictions);
    return ANE_OK;
}

ane_status ane_model_predict(ane_model *model, const ane_data *data, float *predictions,
                             size_t count) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(data);
    ANE_REQUIRE(predictions);
    ANE_TRY(require_predictions(model));
    size_t samples = ane_data_describe(data)->samples, outputs = (size_t)model->schema.outputs;
    if (count / outputs < samples)
        return ane_fail(ANE_E_ARGUMENT, "%zu samples of %zu outputs do not fit in %zu values",
                        samples, outputs, count);
    return ane_model_predict_batches(model, data, copy_predictions,
                                     &(prediction_array){predictions, outputs});
}
