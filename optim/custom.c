#include "optim/custom.h"

#include <stdlib.h>
#include <string.h>

#include "optim/optimizer.h"

static const char PREFIX[] = ANE_STORED_PREFIX "state.";
enum { MAX_STATE = 1 << 30 };

// Adds a state of zeros, and returns its values or NULL.
static float *add_state(ane_custom_states *states, const char *name, size_t count) {
    if (ane_reserve(&states->items, &states->capacity, states->count + 1, sizeof *states->items))
        return NULL;
    ane_custom_state state = {ane_strdup(name), ane_alloc(count, sizeof(float)), count};
    if (state.name && state.values) return (states->items[states->count++] = state).values;
    free(state.name);
    free(state.values);
    return NULL;
}

static ane_status find_state(ane_custom_states *states, const char *name, size_t count,
                             float **out) {
    for (size_t i = 0; i < states->count; i++) {
        const ane_custom_state *state = &states->items[i];
        if (strcmp(state->name, name) != 0) continue;
        if (state->count != count)
            return ane_fail(ANE_E_ARGUMENT, "the state %s has %zu numbers, not %zu", name,
                            state->count, count);
        *out = state->values;
        return ANE_OK;
    }
    *out = add_state(states, name, count);
    return *out ? ANE_OK : ANE_E_MEMORY;
}

ane_status ane_tensor_update_state(const ane_tensor_update *update, const char *key, size_t count,
                                   float **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(update);
    ANE_REQUIRE(key);
    if (count < 1 || count > MAX_STATE)
        return ane_fail(ANE_E_ARGUMENT, "the state %s must have from 1 to %d numbers, not %zu", key,
                        MAX_STATE, count);
    char *name = ane_format("%s:%s", update->parameter->name, key);
    if (!name) return ANE_E_MEMORY;
    ane_status status = find_state(&update->optimizer->custom, name, count, out);
    free(name);
    return status;
}

// `scratch` has room for two of the parameter.
static ane_status update_parameter(ane_optimizer *optimizer, size_t index, float *scratch) {
    ane_store_entry *parameter = &optimizer->session->store->parameters[index];
    const ane_optim_parameter *own = &optimizer->parameters[index];
    float *gradient = scratch + parameter->info.count;
    ane_store_read(parameter, ANE_STORE_VALUE, scratch);
    ane_store_read(parameter, ANE_STORE_GRADIENT, gradient);
    ane_tensor_update update = {.parameter = &parameter->info,
                                .value = scratch,
                                .gradient = gradient,
                                .lr = own->settings.lr,
                                .weight_decay = own->settings.weight_decay,
                                .step = own->updates + 1,
                                .optimizer = optimizer};
    ane_status status = optimizer->config.update_tensor(optimizer->config.context, &update);
    if (status)
        return ane_fail(status, "update_tensor failed on %s: %s", parameter->info.name,
                        ane_last_error());
    ane_store_write(parameter, ANE_STORE_VALUE, scratch);
    return ANE_OK;
}

ane_status ane_custom_update(ane_optimizer *optimizer) {
    const ane_store *store = optimizer->session->store;
    size_t largest = 0;
    for (size_t i = 0; i < store->count; i++)
        if (ane_optimizer_trains(optimizer, i))
            largest = ANE_MAX(largest, store->parameters[i].info.count);
    float *scratch = ane_alloc(largest, 2 * sizeof *scratch);
    ane_status status = scratch ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < store->count; i++)
        if (ane_optimizer_trains(optimizer, i)) status = update_parameter(optimizer, i, scratch);
    free(scratch);
    return status;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ane_custom_state *)a)->name, ((const ane_custom_state *)b)->name);
}

ane_status ane_custom_states_write(ane_custom_states *states, ane_session_writer *writer) {
    // They are sorted, so that a resumed run writes the same file as an unbroken one.
    if (states->count) qsort(states->items, states->count, sizeof *states->items, compare_names);
    for (size_t i = 0; i < states->count; i++) {
        const ane_custom_state *state = &states->items[i];
        ANE_TRY(ane_session_add_tensor(PREFIX, state->name, ANE_SHAPE((int)state->count),
                                       state->values, writer));
    }
    return ANE_OK;
}

ane_status ane_custom_states_read(const ane_tensor_file *file, ane_custom_states *states) {
    for (size_t i = 0; i < file->count; i++) {
        const ane_file_tensor *tensor = &file->tensors[i];
        if (strncmp(tensor->name, PREFIX, strlen(PREFIX)) != 0) continue;
        float *values = add_state(states, tensor->name + strlen(PREFIX), tensor->count);
        if (!values) return ANE_E_MEMORY;
        ANE_TRY(ane_session_read_finite(file, tensor, values));
    }
    return ANE_OK;
}

void ane_custom_states_free(ane_custom_states *states) {
    for (size_t i = 0; i < states->count; i++) {
        free(states->items[i].name);
        free(states->items[i].values);
    }
    free(states->items);
    *states = (ane_custom_states){0};
}
