#include "optim/checkpoint.h"

#include <math.h>
#include <string.h>

#include "optim/average.h"

// A checkpoint has each array that it stores as the tensor PREFIXNAME.
static const char *const PREFIXES[ANE_STORE_ARRAYS] = {
    [ANE_STORE_VALUE] = "",
    [ANE_STORE_STATE_0] = ANE_STORED_PREFIX "momentum.",
    [ANE_STORE_STATE_1] = ANE_STORED_PREFIX "square.",
    [ANE_STORE_AVERAGE] = ANE_STORED_PREFIX "average.",
};
// This key is there only while the scale is a guess that no trial has replaced.
static const char GUESS_KEY[] = "loss_scale_is_a_guess";
// This key is there if the scale is the session's own, and not that of the optimizer's objective.
static const char SHARED_KEY[] = "loss_scale_is_shared";
// This key lists how many updates each parameter has had. Without it, each one that is
// trainable has had them all.
static const char UPDATES_KEY[] = "parameter_updates";

// Tells whether a checkpoint has this array of a parameter. `kept` is the optimizer's record of it.
static bool is_stored(const ane_optimizer *optimizer, size_t parameter,
                      const ane_optim_parameter *kept, ane_store_array array) {
    if (optimizer->session->store->parameters[parameter].in_base || !PREFIXES[array]) return false;
    if (array == ANE_STORE_VALUE) return true;
    if (array == ANE_STORE_AVERAGE) return kept->has_average;
    return (int)array - ANE_STORE_STATE_0 < optimizer->row->state_count &&
           ane_objective_covers(optimizer->objective, parameter);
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

static ane_status write_updates(const ane_optimizer *optimizer, ane_tensor_writer *file) {
    ane_text text = {0};
    for (size_t i = 0; i < optimizer->session->store->count; i++)
        ane_text_printf(&text, "%s%lld", i ? " " : "", (long long)optimizer->parameters[i].updates);
    ane_status status = ane_text_status(&text);
    if (!status && text.data) ane_metadata_write_text(file, UPDATES_KEY, text.data);
    ane_text_free(&text);
    return status;
}

ane_status ane_optimizer_write_state(ane_optimizer *optimizer, ane_session_writer *writer) {
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    const ane_session *session = optimizer->session;
    const ane_step *step = &optimizer->step;
    counters state = {.step = step->step,
                      .skipped_steps = step->skipped_steps,
                      .backward_passes = session->backward_passes,
                      .loss = step->loss,
                      .lr = step->lr,
                      .loss_scale = optimizer->scaled->loss_scale,
                      .stability = optimizer->stability};
    counter_fields fields = fields_of(&state);
    ane_metadata_write_text(&writer->file, "optimizer", optimizer->row->name);
    ane_metadata_write(&writer->file, fields.items, ANE_LENGTH(fields.items));
    if (optimizer->scaled->scale_is_a_guess) ane_metadata_write_text(&writer->file, GUESS_KEY, "1");
    if (optimizer->scaled != optimizer->objective)
        ane_metadata_write_text(&writer->file, SHARED_KEY, "1");
    ANE_TRY(write_updates(optimizer, &writer->file));
    for (ane_store_array array = ANE_STORE_STATE_0; array < ANE_STORE_ARRAYS; array++)
        for (size_t i = 0; i < session->store->count; i++)
            if (is_stored(optimizer, i, &optimizer->parameters[i], array))
                ANE_TRY(ane_session_add_array(&session->store->parameters[i], array,
                                              PREFIXES[array], writer));
    return ane_custom_states_write(&optimizer->custom, writer);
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

// All of this is read and checked before any of it takes effect.
typedef struct {
    counters counters;
    ane_optim_parameter *parameters;
    float *arrays;  // The stored arrays lie end to end, by parameter and then by kind.
    ane_custom_states custom;
} contents;

static ane_status read_updates(const ane_optimizer *optimizer, const ane_tensor_file *file,
                               contents *read) {
    int64_t all = read->counters.step - read->counters.skipped_steps;
    const char *text = ane_metadata_text(file, UPDATES_KEY);
    for (size_t i = 0; i < optimizer->session->store->count; i++) {
        char *end = NULL;
        long long usual = optimizer->session->store->parameters[i].info.trainable ? all : 0;
        long long updates = text ? strtoll(text, &end, 10) : usual;
        if (text && (end == text || updates < 0 || updates > all))
            return ane_fail(ANE_E_FORMAT,
                            "%s: its \"" ANE_STORED_PREFIX "%s\" does not fit this model",
                            file->path, UPDATES_KEY);
        read->parameters[i].updates = updates;
        text = end;
    }
    return ANE_OK;
}

// An average that the file lacks starts at the next update.
static ane_status find_averages(const ane_optimizer *optimizer, const ane_tensor_file *file,
                                contents *read) {
    ane_store *store = optimizer->session->store;
    for (size_t i = 0; optimizer->config.average_decay > 0 && i < store->count; i++) {
        char *name =
            ane_format("%s%s", PREFIXES[ANE_STORE_AVERAGE], store->parameters[i].info.name);
        if (!name) return ANE_E_MEMORY;
        read->parameters[i].has_average =
            ane_tensor_file_find(file, name) && ane_objective_covers(optimizer->objective, i);
        free(name);
    }
    return ANE_OK;
}

static ane_status read_arrays(const ane_optimizer *optimizer, const ane_tensor_file *file,
                              contents *read) {
    const ane_store *store = optimizer->session->store;
    size_t size = 0;
    for (size_t i = 0; i < store->count; i++)
        for (ane_store_array array = 0; array < ANE_STORE_ARRAYS; array++)
            if (is_stored(optimizer, i, &read->parameters[i], array))
                size += store->parameters[i].info.count;
    float *next = read->arrays = ane_alloc(size, sizeof *next);
    if (!next) return ANE_E_MEMORY;
    for (size_t i = 0; i < store->count; i++) {
        for (ane_store_array array = 0; array < ANE_STORE_ARRAYS; array++) {
            if (!is_stored(optimizer, i, &read->parameters[i], array)) continue;
            ANE_TRY(
                ane_session_read_array(&store->parameters[i].info, file, PREFIXES[array], next));
            next += store->parameters[i].info.count;
        }
    }
    return ANE_OK;
}

// A parameter that is frozen now gets back the moments of its earlier updates, for a later thaw.
static ane_status make_room(const ane_optimizer *optimizer, const contents *read) {
    ane_store *store = optimizer->session->store;
    for (size_t i = 0; i < store->count; i++) {
        ane_store_entry *parameter = &store->parameters[i];
        if (read->parameters[i].has_average)
            ANE_TRY(ane_store_add_array(parameter, ANE_STORE_AVERAGE));
        if (read->parameters[i].updates) ANE_TRY(ane_store_add_training_arrays(parameter));
    }
    return ANE_OK;
}

static ane_status read_contents(const ane_optimizer *optimizer, const ane_tensor_file *file,
                                contents *read) {
    size_t count = optimizer->session->store->count;
    read->parameters = ane_alloc(count, sizeof *read->parameters);
    if (!read->parameters) return ANE_E_MEMORY;
    ANE_TRY(read_counters(optimizer, file, &read->counters));
    ANE_TRY(find_averages(optimizer, file, read));
    ANE_TRY(read_arrays(optimizer, file, read));
    ANE_TRY(read_updates(optimizer, file, read));
    ANE_TRY(ane_custom_states_read(file, &read->custom));
    return make_room(optimizer, read);
}

static void set_parameters(ane_optimizer *optimizer, const contents *read) {
    ane_store *store = optimizer->session->store;
    const float *next = read->arrays;
    for (size_t i = 0; i < store->count; i++) {
        optimizer->parameters[i].updates = read->parameters[i].updates;
        optimizer->parameters[i].has_average = read->parameters[i].has_average;
        for (ane_store_array array = 0; array < ANE_STORE_ARRAYS; array++) {
            if (!is_stored(optimizer, i, &read->parameters[i], array)) continue;
            ane_store_write(&store->parameters[i], array, next);
            next += store->parameters[i].info.count;
        }
    }
    optimizer->session->weight_writes++;
    optimizer->uses_average = false;
    ane_optimizer_own_state(optimizer);
}

static void set_counters(ane_optimizer *optimizer, const ane_tensor_file *file,
                         const counters *state) {
    ane_session *session = optimizer->session;
    optimizer->step =
        (ane_step){.step = state->step,
                   .skipped_steps = state->skipped_steps,
                   .loss = (float)state->loss,
                   .lr = (float)state->lr,
                   .loss_scale = session->info.half_precision ? (float)state->loss_scale : 1,
                   .backend = session->info.backend};
    optimizer->stability = state->stability;
    optimizer->scaled =
        ane_metadata_text(file, SHARED_KEY) ? &session->objective : optimizer->objective;
    if (!optimizer->config.fixed_loss_scale) {
        ane_objective_set_scale(session, optimizer->scaled, (float)state->loss_scale);
        optimizer->scaled->scale_is_a_guess = ane_metadata_text(file, GUESS_KEY) != NULL;
    }
    session->backward_passes = state->backward_passes;
    session->serial = ++session->last_serial;  // The dropout masks have changed.
    session->has_gradients = false;
}

ane_status ane_optimizer_read_state(ane_optimizer *optimizer, const ane_tensor_file *file) {
    contents read = {0};
    ane_status status = read_contents(optimizer, file, &read);
    if (!status) {
        set_parameters(optimizer, &read);
        set_counters(optimizer, file, &read.counters);
        ane_custom_states replaced = optimizer->custom;
        optimizer->custom = read.custom;
        read.custom = replaced;
    }
    ane_custom_states_free(&read.custom);
    free(read.arrays);
    free(read.parameters);
    return status;
}

ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path) {
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(path);
    ane_session_writer writer = {0};
    ane_metadata_write_version(&writer.file);
    bool used_average = ane_average_swap(optimizer, false);
    ane_status status = ane_session_add_arrays(optimizer->session, ANE_STORE_VALUE, "", &writer);
    if (!status) status = ane_optimizer_write_state(optimizer, &writer);
    ane_average_swap(optimizer, used_average);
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
