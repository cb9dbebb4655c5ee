// Shorthands for tests that run sessions.
#pragma once

#include "tests/support/support.h"

// Registers a test once for each backend. It reads its config from config_for(state).
#define ON_BOTH_BACKENDS(test)                                             \
    {#test " (cpu)", test, NULL, NULL, &(ane_backend){ANE_BACKEND_CPU}}, { \
#test " (sim)", test, NULL, NULL, &(ane_backend) {                 \
            ANE_BACKEND_SIM                                                \
        }                                                                  \
    }

ane_config config_on(ane_backend backend);
ane_config config_for(void **state);

ane_graph *new_graph(int batch);
ane_session *new_session(const ane_graph *graph, ane_backend backend);
const ane_tensor_info *tensor_named(const ane_session *session, const char *name);

// All parameters, one after another. The caller frees the result.
float *all_weights(ane_session *session, size_t *count);
// Compares bit for bit, because a tolerance would hide lost state.
void assert_same_weights(ane_session *a, ane_session *b);

// Rows of `features` numbers, whose label is the index of the largest of the first `classes`.
ane_data *toy_data(size_t samples, int features, int classes);
ane_trainer *new_trainer(const ane_data *data, const ane_config *config);
ane_session *session_of(ane_trainer *trainer);
// Returns the last step.
const ane_step *take_steps(ane_trainer *trainer, int count);
