// Runs a trainer to its end, with validation after each epoch and early stopping.
#include "optim/average.h"
#include "optim/trainer/trainer.h"

bool ane_trainer_use_best(ane_trainer *trainer, bool best) {
    ane_session *session = ane_model_session(trainer->model);
    if (!trainer->state.best_epoch) return ane_average_swap(trainer->optimizer, best);
    ane_average_swap(trainer->optimizer, false);
    if (session->weight_writes != trainer->weight_writes) trainer->has_best_weights = false;
    if (best == trainer->has_best_weights) return false;
    if (best) ane_session_get_arrays(session, ANE_STORE_VALUE, trainer->last_weights);
    ane_session_set_arrays(session, ANE_STORE_VALUE,
                           best ? trainer->best_weights : trainer->last_weights);
    trainer->has_best_weights = best;
    trainer->weight_writes = session->weight_writes;
    return true;
}

static bool validation_is_due(const ane_trainer *trainer, const ane_data *validation) {
    return validation && trainer->step.ends_epoch &&
           trainer->state.validated_step != trainer->step.step;
}

static ane_status validate(ane_trainer *trainer, const ane_data *validation) {
    ane_trainer_state *state = &trainer->state;
    ane_session *session = ane_model_session(trainer->model);
    const ane_score *score;
    ANE_TRY(ane_model_evaluate(trainer->model, validation, &score));
    trainer->validation = *score;
    state->validated_step = trainer->step.step;
    if (trainer->best_weights && (!state->best_epoch || score->loss < state->best_loss)) {
        state->best_epoch = trainer->step.epoch;
        state->best_loss = score->loss;
        ane_session_get_arrays(session, ANE_STORE_VALUE, trainer->best_weights);
    }
    ane_trainer_refresh(trainer, &trainer->step);
    trainer->progress.validation = &trainer->validation;
    return ANE_OK;
}

// Validates the moving average of the weights if there is one, since that is what the run gives.
static ane_status validate_average(ane_trainer *trainer, const ane_data *validation) {
    ane_average_swap(trainer->optimizer, true);
    ane_status status = validate(trainer, validation);
    ane_average_swap(trainer->optimizer, false);
    return status;
}

ane_status ane_trainer_fit(ane_trainer *trainer, const ane_data *validation,
                           ane_progress_fn on_step, void *context) {
    ANE_REQUIRE(trainer);
    if (trainer->config.patience && !validation)
        return ane_fail(ANE_E_ARGUMENT, "patience needs validation data");
    if (validation) ANE_TRY(ane_schema_check(&trainer->model->schema, validation));
    // A restored run may have stopped between an epoch's last step and its validation.
    while (!trainer->progress.finished || validation_is_due(trainer, validation)) {
        if (!validation_is_due(trainer, validation)) ANE_TRY(ane_trainer_step(trainer, NULL));
        if (validation_is_due(trainer, validation)) ANE_TRY(validate_average(trainer, validation));
        if (trainer->progress.finished)
            ANE_TRY(ane_stability_check_ending(&trainer->optimizer->stability, &trainer->step));
        if (on_step && !on_step(context, &trainer->progress)) break;
    }
    ane_trainer_use_best(trainer, trainer->progress.finished);
    return ANE_OK;
}
