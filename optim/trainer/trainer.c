// A trainer drives a model, a loader and an optimizer as a user's own loop would.
#include "optim/trainer/trainer.h"

#include <math.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/config.h"
#include "ane_train/session/auto_backend.h"
#include "datasets/loader.h"
#include "models/features.h"
#include "optim/optimizer.h"

static const int64_t MAX_STEPS = (int64_t)1 << 40;

static ane_status check_config(const ane_config *config) {
    if (config->accumulate < 1 || config->accumulate > 1 << 20)
        return ane_fail(ANE_E_ARGUMENT, "accumulate must be from 1 to 2^20, not %d",
                        config->accumulate);
    if (config->steps < 0 || config->steps > MAX_STEPS)
        return ane_fail(ANE_E_ARGUMENT, "steps must be from 0 to 2^40, not %lld",
                        (long long)config->steps);
    if (config->steps == 0 && config->epochs < 1)
        return ane_fail(ANE_E_ARGUMENT, "epochs must be at least 1, not %d", config->epochs);
    if (config->patience < 0)
        return ane_fail(ANE_E_ARGUMENT, "patience must be 0 or more, not %d", config->patience);
    return ANE_OK;
}

static ane_status require_something_to_train(ane_session *session) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++)
        if (tensor->trainable) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "the model has no parameters to train");
}

static ane_status measure_epoch(ane_trainer *trainer) {
    ane_config *config = &trainer->config;
    int64_t batches = trainer->batches_per_epoch = ane_loader_batches_per_epoch(trainer->loader);
    trainer->steps_per_epoch = (batches + config->accumulate - 1) / config->accumulate;
    if (!config->steps) config->steps = trainer->steps_per_epoch * config->epochs;
    if (config->accumulate == 1) return ANE_OK;
    const ane_batch *last;
    ANE_TRY(ane_loader_batch(trainer->loader, batches - 1, &last));
    trainer->last_batch_rows = last->x.count;
    return ANE_OK;
}

static ane_status set_up(ane_trainer *trainer, const ane_config *given) {
    ane_config *config = &trainer->config;
    ANE_TRY(ane_config_read(given, config));
    ANE_TRY(check_config(config));
    ANE_TRY(ane_model_create(trainer->data, config, &trainer->model));
    ane_session *session = ane_model_session(trainer->model);
    ANE_TRY(require_something_to_train(session));
    ANE_TRY(ane_features_enable(trainer->model));
    config->window = ane_model_describe(trainer->model)->window;
    ANE_TRY(ane_loader_create(trainer->data, config, &trainer->loader));
    ANE_TRY(measure_epoch(trainer));
    ANE_TRY(ane_optimizer_create(session, config, &trainer->optimizer));
    ANE_TRY(ane_session_check_backward(session, trainer->optimizer->objective));
    ANE_TRY(ane_session_choose_backend(session, trainer->optimizer->objective));
    if (config->patience) {
        trainer->best_weights = ane_alloc(ane_session_parameter_count(session), sizeof(float));
        trainer->last_weights = ane_alloc(ane_session_parameter_count(session), sizeof(float));
        if (!trainer->best_weights || !trainer->last_weights) return ANE_E_MEMORY;
    }
    trainer->ahead_index = -1;
    ane_trainer_refresh(trainer, &(ane_step){.backend = ane_session_describe(session)->backend});
    return ANE_OK;
}

ane_status ane_trainer_create(const ane_data *data, const ane_config *config, ane_trainer **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    ane_trainer *trainer = ane_alloc(1, sizeof *trainer);
    if (!trainer) return ANE_E_MEMORY;
    trainer->data = data;
    ane_status status = set_up(trainer, config);
    if (status)
        ane_trainer_free(trainer);
    else
        *out = trainer;
    return status;
}

void ane_trainer_free(ane_trainer *trainer) {
    if (!trainer) return;
    ane_optimizer_free(trainer->optimizer);
    ane_model_free(trainer->model);
    ane_loader_free(trainer->loader);
    free(trainer->best_weights);
    free(trainer->last_weights);
    free(trainer);
}

const ane_progress *ane_trainer_progress(const ane_trainer *trainer) {
    return trainer ? &trainer->progress : NULL;
}

ane_model *ane_trainer_model(ane_trainer *trainer) {
    return trainer ? trainer->model : NULL;
}

ane_optimizer *ane_trainer_optimizer(ane_trainer *trainer) {
    return trainer ? trainer->optimizer : NULL;
}

void ane_trainer_refresh(ane_trainer *trainer, const ane_step *latest) {
    const ane_trainer_state *state = &trainer->state;
    ane_step *step = &trainer->step;
    *step = *latest;
    step->total_steps = trainer->config.steps;
    step->epoch = (int)((step->step + trainer->steps_per_epoch - 1) / trainer->steps_per_epoch);
    step->ends_epoch = step->step > 0 && step->step % trainer->steps_per_epoch == 0;
    int patience = trainer->config.patience;
    bool stalled = patience && state->best_epoch &&
                   state->validated_step / trainer->steps_per_epoch - state->best_epoch >= patience;
    double samples = (double)ANE_MAX(state->epoch_samples, 1);
    trainer->progress = (ane_progress){.step = step,
                                       .epoch_loss = state->epoch_loss_sum / samples,
                                       .epoch_accuracy = state->epoch_correct / samples,
                                       .train_seconds = state->seconds,
                                       .finished = stalled || step->step >= step->total_steps,
                                       .best_epoch = patience ? (int)state->best_epoch : 0};
}

// Makes batch `index` the session's input, and feeds the one after it early.
static ane_status feed_samples(ane_trainer *trainer, int64_t index, ane_batch *out) {
    const ane_session_info *info = ane_session_describe(ane_model_session(trainer->model));
    const ane_batch *batch = &trainer->ahead;
    bool already_fed =
        trainer->ahead_index == index && trainer->ahead_input_changes == info->input_changes;
    trainer->ahead_index = -1;
    if (!already_fed) {
        ANE_TRY(ane_loader_batch(trainer->loader, index, &batch));
        ANE_TRY(ane_model_feed(trainer->model, batch, false));
    }
    *out = *batch;
    ANE_TRY(ane_loader_batch(trainer->loader, index + 1, &batch));
    ANE_TRY(ane_model_feed(trainer->model, batch, true));
    trainer->ahead = *batch;
    trainer->ahead_input_changes = info->input_changes;
    return ANE_OK;
}

// Feeds batch `index`: its samples' features if those are kept, and otherwise the samples.
static ane_status feed(ane_trainer *trainer, int64_t index, ane_batch *out) {
    const float *features = NULL;
    if (!trainer->config.flip && !trainer->config.shift)
        ANE_TRY(ane_features_find(trainer->model, trainer->data, true, &features));
    if (!features) return feed_samples(trainer, index, out);
    trainer->ahead_index = -1;
    ANE_TRY(ane_loader_targets(trainer->loader, index, out));
    return ane_features_feed(trainer->model, features, out);
}

// Once the pass on batch `index` has run, adds its correct predictions to *correct.
static ane_status count_correct(ane_trainer *trainer, int64_t index, const ane_batch *batch,
                                double *correct) {
    trainer->ahead_index = index + 1;
    if (ane_model_describe(trainer->model)->task == ANE_TASK_NUMBERS) return ANE_OK;
    ANE_TRY(ane_model_read_outputs(trainer->model, batch->y.count));
    *correct += ane_model_count_correct(trainer->model, batch->y);
    return ANE_OK;
}

// Sums the gradients of `count` batches. Each is weighted by its share of the rows, so that the
// step equals that of one large batch.
static ane_status accumulate(ane_trainer *trainer, int64_t first, int64_t count, double *correct) {
    ane_session *session = ane_model_session(trainer->model);
    bool ends_epoch = (first + count) % trainer->batches_per_epoch == 0;
    int64_t full = trainer->config.batch;
    int64_t rows = (count - 1) * full + (ends_epoch ? trainer->last_batch_rows : full);
    ane_session_scale_gradients(session, 0);
    for (int64_t index = first; index < first + count; index++) {
        ane_batch batch;
        ANE_TRY(feed(trainer, index, &batch));
        ANE_TRY(ane_objective_accumulate(session, trainer->optimizer->objective,
                                         (float)batch.x.count / (float)rows, NULL));
        ANE_TRY(count_correct(trainer, index, &batch, correct));
    }
    return ANE_OK;
}

static ane_status take_step(ane_trainer *trainer, const ane_step **step, double *correct) {
    int64_t done = trainer->step.step, group = trainer->config.accumulate;
    int64_t within = done % trainer->steps_per_epoch * group;
    int64_t first = done / trainer->steps_per_epoch * trainer->batches_per_epoch + within;
    ane_trainer_use_best(trainer, false);
    ane_session_set_training(ane_model_session(trainer->model), true);
    if (group > 1) {
        ANE_TRY(accumulate(trainer, first, ANE_MIN(group, trainer->batches_per_epoch - within),
                           correct));
        return ane_optimizer_update(trainer->optimizer, step);
    }
    ane_batch batch;
    ANE_TRY(feed(trainer, first, &batch));
    ANE_TRY(ane_optimizer_step(trainer->optimizer, step));
    return count_correct(trainer, first, &batch, correct);
}

ane_status ane_trainer_step(ane_trainer *trainer, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(trainer);
    double start = ane_seconds(), correct = 0;
    const ane_step *step;
    ane_status status = take_step(trainer, &step, &correct);
    ane_features_unfeed(trainer->model);
    ANE_TRY(status);

    ane_trainer_state *state = &trainer->state;
    if (trainer->step.ends_epoch) {
        state->epoch_samples = 0;
        state->epoch_loss_sum = state->epoch_correct = 0;
    }
    if (isfinite(step->loss)) {
        state->epoch_samples += step->samples;
        state->epoch_loss_sum += (double)step->loss * step->samples;
        state->epoch_correct += correct;
    }
    state->seconds += ane_seconds() - start;
    ane_trainer_refresh(trainer, step);
    trainer->step.accuracy = (float)(correct / step->samples);
    if (out) *out = &trainer->step;
    return ANE_OK;
}
