#include "optim/checkpoint.h"

#include <math.h>
#include <string.h>

// A checkpoint has the weights, and then as many state arrays as the optimizer's row says.
static const struct {
    ane_store_array array;
    const char *prefix;
} arrays[] = {{ANE_STORE_VALUE, ""},
              {ANE_STORE_STATE_0, ANE_STORED_PREFIX "momentum."},
              {ANE_STORE_STATE_1, ANE_STORED_PREFIX "square."}};

static size_t count_arrays(const ane_optimizer *optimizer) {
    return ANE_MIN(1 + (size_t)optimizer->row->state_count, ANE_LENGTH(arrays));
}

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
        {"hopeless_skips", .count = &state->stability.skips_at_lowest_scale},
        {"exploded_steps", .count = &state->stability.exploded_steps},
        {"first_loss", .real = &state->stability.first_loss},
    }};
}

ane_status ane_optimizer_write_state(ane_optimizer *optimizer, ane_session_writer *writer) {
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    const ane_session *session = optimizer->session;
    const ane_step *step = &optimizer->step;
    counters state = {step->step, step->skipped_steps,      session->backward_passes, step->loss,
                      step->lr,   session->info.loss_scale, optimizer->stability};
    counter_fields fields = fields_of(&state);
    ane_metadata_write_text(&writer->file, "optimizer", optimizer->row->name);
    ane_metadata_write(&writer->file, fields.items, ANE_LENGTH(fields.items));
    for (size_t i = 1; i < count_arrays(optimizer); i++)
        ANE_TRY(ane_session_add_arrays(session, arrays[i].array, arrays[i].prefix, writer));
    return ANE_OK;
}

static ane_status read_counters(const ane_optimizer *optimizer, const ane_tensor_file *file,
                                counters *state) {
    const char *stored = ane_metadata_text(file, "optimizer");
    const char *ours = optimizer->row->name;
    if (!stored)
        return ane_fail(ANE_E_FORMAT, "%s: is not a checkpoint, since it has no optimizer state",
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

static ane_status restore_arrays(const ane_optimizer *optimizer, const ane_tensor_file *file) {
    ane_session *session = optimizer->session;
    size_t size = ane_session_parameter_count(session), count = count_arrays(optimizer);
    float *values = ane_alloc(size, count * sizeof *values);
    ane_status status = values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < count; i++)
        status = ane_session_read_arrays(session, file, arrays[i].prefix, values + i * size);
    for (size_t i = 0; !status && i < count; i++)
        ane_session_set_arrays(session, arrays[i].array, values + i * size);
    free(values);
    return status;
}

ane_status ane_optimizer_read_state(ane_optimizer *optimizer, const ane_tensor_file *file) {
    ane_session *session = optimizer->session;
    counters state = {0};
    ANE_TRY(read_counters(optimizer, file, &state));
    ANE_TRY(restore_arrays(optimizer, file));
    optimizer->step =
        (ane_step){.step = state.step,
                   .skipped_steps = state.skipped_steps,
                   .loss = (float)state.loss,
                   .lr = (float)state.lr,
                   .loss_scale = session->info.half_precision ? (float)state.loss_scale : 1,
                   .backend = session->info.backend};
    optimizer->number = ++session->state_owner;
    optimizer->stability = state.stability;
    if (!optimizer->config.fixed_loss_scale) session->info.loss_scale = (float)state.loss_scale;
    session->backward_passes = state.backward_passes;
    session->serial = ++session->last_serial;  // The dropout masks have changed.
    session->has_gradients = false;
    return ANE_OK;
}

ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path) {
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(path);
    ane_session_writer writer = {0};
    ane_metadata_write_version(&writer.file);
    ane_status status = ane_session_add_arrays(optimizer->session, ANE_STORE_VALUE, "", &writer);
    if (!status) status = ane_optimizer_write_state(optimizer, &writer);
    return ane_session_finish_file(&writer, status, path);
}

ane_status ane_optimizer_restore(ane_optimizer *optimizer, const char *path, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_session_open_own_file(path, &file));
    ane_status status = ane_optimizer_read_state(optimizer, &file);
    ane_tensor_file_close(&file);
    if (!status && out) *out = &optimizer->step;
    return status;
}
