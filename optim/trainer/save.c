// Saves and restores a trainer's checkpoint, which is a model file with the optimizer's state and
// the trainer's own added.
#include <string.h>

#include "models/adapters.h"
#include "optim/checkpoint.h"
#include "optim/trainer/trainer.h"

static const char BEST_PREFIX[] = ANE_STORED_PREFIX "best.";

typedef struct {
    ane_metadata_field items[7];
} state_fields;

static state_fields fields_of(ane_trainer_state *state) {
    return (state_fields){{
        {"epoch_samples", .count = &state->epoch_samples},
        {"epoch_loss_sum", .real = &state->epoch_loss_sum},
        {"epoch_right", .real = &state->epoch_correct},
        {"train_seconds", .real = &state->seconds},
        {"validated_step", .count = &state->validated_step},
        {"best_epoch", .count = &state->best_epoch},
        {"best_loss", .real = &state->best_loss},
    }};
}

// These settings decide which samples each step gets.
typedef struct {
    struct {
        const char *key;
        uint64_t value;
    } items[6];
} order_settings;

static order_settings order_of(const ane_trainer *trainer) {
    const ane_config *config = &trainer->config;
    return (order_settings){{
        {"data", ane_data_describe(trainer->data)->fingerprint},
        {"seed", config->seed},
        {"batch", (uint64_t)config->batch},
        {"accumulate", (uint64_t)config->accumulate},
        {"shuffle", config->shuffle},
        {"drop_last", config->drop_last},
    }};
}

static ane_status write_all(ane_trainer *trainer, ane_session_writer *writer) {
    ANE_TRY(ane_model_write(trainer->model, writer));
    ANE_TRY(ane_optimizer_write_state(trainer->optimizer, writer));
    state_fields fields = fields_of(&trainer->state);
    ane_metadata_write(&writer->file, fields.items, ANE_LENGTH(fields.items));
    order_settings order = order_of(trainer);
    for (size_t i = 0; i < ANE_LENGTH(order.items); i++)
        ane_metadata_write(&writer->file,
                           &(ane_metadata_field){order.items[i].key, .bits = &order.items[i].value},
                           1);
    if (!trainer->state.best_epoch) return ANE_OK;
    return ane_session_add_values(trainer->model->session, trainer->best_weights, BEST_PREFIX,
                                  writer);
}

ane_status ane_trainer_save(ane_trainer *trainer, const char *path) {
    ANE_REQUIRE(trainer);
    ANE_REQUIRE(path);
    ane_session_writer writer = {0};
    bool had_best_weights = ane_trainer_use_best(trainer, false);
    ane_status status = write_all(trainer, &writer);
    ane_trainer_use_best(trainer, had_best_weights);
    return ane_session_finish_file(&writer, status, path);
}

static ane_status check_same_model(const ane_trainer *trainer, const ane_tensor_file *file) {
    const ane_config *ours = &trainer->model->config;
    ane_config stored = *ours;
    ANE_TRY(ane_model_read_settings(file, &stored));
    const char *was = stored.model ? stored.model : "built in code";
    const char *now = ours->model ? ours->model : "built in code";
    if (strcmp(was, now) != 0)
        return ane_fail(ANE_E_ARGUMENT, "%s: its model is %s, not %s", file->path, was, now);
    if (stored.loss != ours->loss || stored.window != ours->window)
        return ane_fail(ANE_E_ARGUMENT, "%s: was trained with another loss or window", file->path);
    if (!ane_metadata_text(file, "data"))
        return ane_fail(ANE_E_FORMAT,
                        "%s: is a model, not a checkpoint: it can only start a new run",
                        file->path);
    return ane_adapters_check_same(trainer->model, file);
}

static ane_status check_same_order(const ane_trainer *trainer, const ane_tensor_file *file) {
    order_settings order = order_of(trainer);
    for (size_t i = 0; i < ANE_LENGTH(order.items); i++) {
        const char *key = order.items[i].key;
        uint64_t stored = 0, ours = order.items[i].value;
        ANE_TRY(ane_metadata_read(file, &(ane_metadata_field){key, .bits = &stored}, 1));
        if (stored == ours) continue;
        if (strcmp(key, "data") == 0)
            return ane_fail(ANE_E_ARGUMENT, "%s: was trained on other data", file->path);
        return ane_fail(ANE_E_ARGUMENT, "%s: was trained with %s %llu, not %llu", file->path, key,
                        (unsigned long long)stored, (unsigned long long)ours);
    }
    return ANE_OK;
}

static ane_status restore(ane_trainer *trainer, const ane_tensor_file *file) {
    ANE_TRY(check_same_model(trainer, file));
    ANE_TRY(check_same_order(trainer, file));
    ane_trainer_state state = {0};
    state_fields fields = fields_of(&state);
    ANE_TRY(ane_metadata_read(file, fields.items, ANE_LENGTH(fields.items)));
    if (!trainer->best_weights) state.best_epoch = 0;

    const ane_session *session = trainer->model->session;
    size_t size = state.best_epoch ? ane_session_parameter_count(session) : 0;
    float *best = ane_alloc(size, sizeof *best);
    ane_status status = best ? ANE_OK : ANE_E_MEMORY;
    if (!status && size) status = ane_session_read_arrays(session, file, BEST_PREFIX, best);
    if (!status) status = ane_optimizer_read_state(trainer->optimizer, file);
    if (!status) {
        if (size) memcpy(trainer->best_weights, best, size * sizeof *best);
        trainer->state = state;
        trainer->ahead_index = -1;
        trainer->has_best_weights = false;
        ane_trainer_refresh(trainer, &trainer->optimizer->step);
    }
    free(best);
    return status;
}

ane_status ane_trainer_restore(ane_trainer *trainer, const char *path) {
    ANE_REQUIRE(trainer);
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_session_open_own_file(path, &file));
    ane_status status = restore(trainer, &file);
    ane_tensor_file_close(&file);
    return status;
}
