// Runs a user's optimizer on whole tensors, and keeps the state that it asks for.
#pragma once

#include "ane_train/session/files.h"

typedef struct {
    char *name;  // This is the parameter's name, a colon and the user's key.
    float *values;
    size_t count;
} ane_custom_state;

// This starts as {0}.
typedef struct {
    ane_custom_state *items;
    size_t count, capacity;
} ane_custom_states;

// Calls the config's `update_tensor` for each parameter that the optimizer trains.
ane_status ane_custom_update(ane_optimizer *optimizer);
ane_status ane_custom_states_write(ane_custom_states *states, ane_session_writer *writer);
// Adds all states of a checkpoint. The caller frees them, even after a failure.
ane_status ane_custom_states_read(const ane_tensor_file *file, ane_custom_states *states);
void ane_custom_states_free(ane_custom_states *states);
