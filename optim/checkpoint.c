#include "optim/checkpoint.h"

#include <math.h>
#include <string.h>

#include "optim/settings.h"

static const struct {
    ane_store_array plane;
    const char *prefix;
} arrays[] = {{ANE_STORE_VALUE, ""},
              {ANE_STORE_STATE_0, ANE_STORED_PREFIX "momentum."},
              {ANE_STORE_STATE_1, ANE_STORED_PREFIX "square."}};

typedef struct {
    int64_t step, skipped_steps, backward_passes;
    double loss, lr, loss_scale;
    ane_stability stability;
} counters;

typedef struct {
    ane_metadata_field items[10];
} counter_fields;

static counter_fields fields_of(counters *state) {
    return (counter_fields){{
        {"step", .count = &state->step},
        {"skipped_steps", .count = &state->skipped_steps},
        {"backward_passes", .count = &state->backward_passes},
        {"step_loss", .real = &state->loss},
        {"step_lr", .real = &state->lr},
        {"loss_scale", .real = &state->loss_scale},
        {"clean_steps", .count = &state->stability.clean_steps},
        {"hopeless_skips", .count = &state->stability.hopeless_skips},
        {"exploded_steps", .count = &state->stability.exploded_steps},
        {"first_loss", .real = &state->stability.first_loss},
    }};
}

ane_status ane_optimizer_write_state(const ane_optimizer *optimizer, ane_tensor_writer *writer) {
    const ane_session *session = optimizer->session;
    const ane_step *step = &optimizer->step;
    counters state = {step->step, step->skipped_steps,      session->backward_passes, step->loss,
                      step->lr,   session->info.loss_scale, optimizer->stability};
    counter_fields fields = fields_of(&state);
    ane_metadata_write_text(writer, "optimizer", ane_optimizer_name(optimizer->config.optimizer));
    ane_metadata_write(writer, fields.items, ANE_LENGTH(fields.items));
    for (size_t i = 1; i < ANE_LENGTH(arrays); i++)
        ANE_TRY(ane_session_add_arrays(session, arrays[i].plane, arrays[i].prefix, writer));
    return ANE_OK;
}

static ane_status read_counters(const ane_optimizer *optimizer, const ane_tensor_file *file,
                                counters *state) {
    const char *stored = ane_metadata_text(file, "optimizer");
    const char *ours = ane_optimizer_name(optimizer->config.optimizer);
    if (!stored)
        return ane_fail(ANE_E_FORMAT, "%s: holds a model but no optimizer state: not a checkpoint",
                        file->path);
    if (strcmp(stored, ours) != 0)
        return ane_fail(ANE_E_ARGUMENT, "%s: was trained with the optimizer %s, not %s", file->path,
                        stored, ours);
    counter_fields fields = fields_of(state);
    ANE_TRY(ane_metadata_read(file, fields.items, ANE_LENGTH(fields.items)));
    if (state->skipped_steps > state->step || !isnormal((float)state->loss_scale) ||
        state->loss_scale < 0)
        return ane_fail(ANE_E_FORMAT, "%s: its step counts or its loss scale are impossible",
                        file->path);
    return ANE_OK;
}

static ane_status restore_planes(ane_session *session, const ane_tensor_file *file) {
    size_t size = ane_session_parameter_count(session);
    float *values = ane_alloc(size, ANE_LENGTH(arrays) * sizeof *values);
    ane_status status = values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < ANE_LENGTH(arrays); i++)
        status = ane_session_read_arrays(session, file, arrays[i].prefix, values + i * size);
    for (size_t i = 0; !status && i < ANE_LENGTH(arrays); i++)
        ane_session_set_arrays(session, arrays[i].plane, values + i * size);
    free(values);
    return status;
}

ane_status ane_optimizer_read_state(ane_optimizer *optimizer, const ane_tensor_file *file) {
    ane_session *session = optimizer->session;
    counters state = {0};
    ANE_TRY(read_counters(optimizer, file, &state));
    ANE_TRY(restore_planes(session, file));
    optimizer->step =
        (ane_step){.step = state.step,
                   .skipped_steps = state.skipped_steps,
                   .loss = (float)state.loss,
                   .lr = (float)state.lr,
                   .loss_scale = session->info.half_precision ? (float)state.loss_scale : 1,
                   .backend = session->info.backend};
    optimizer->stability = state.stability;
    bool pinned = optimizer->config.fixed_loss_scale;
    if (!pinned) session->info.loss_scale = (float)state.loss_scale;
    session->backward_passes = state.backward_passes;
    session->serial = ++session->last_serial;  // The dropout masks have changed.
    session->has_gradients = false;
    return ANE_OK;
}

ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path) {
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(path);
    ane_tensor_writer writer = {0};
    ane_metadata_write_version(&writer);
    ane_status status = ane_session_add_arrays(optimizer->session, ANE_STORE_VALUE, "", &writer);
    if (!status) status = ane_optimizer_write_state(optimizer, &writer);
    if (!status) status = ane_tensor_writer_save(&writer, path);
    ane_tensor_writer_free(&writer);
    return status;
}

ane_status ane_optimizer_restore(ane_optimizer *optimizer, const char *path, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_metadata_open(path, &file));
    ane_status status = ane_optimizer_read_state(optimizer, &file);
    ane_tensor_file_close(&file);
    if (!status && out) *out = &optimizer->step;
    return status;
}
