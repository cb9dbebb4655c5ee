// Refuses a model that cannot fit in memory, before that memory is asked for. Systems hand out more
// memory than they have, so a failed allocation would come only after the machine had stalled.
#pragma once

#include "ane_train/graph/pass.h"

// Counts the bytes of each parameter's values and, if it is trained, its gradient and moments.
double ane_session_store_bytes(const ane_graph *graph);
// Counts the bytes of the activations that a backward pass must hold at once on any backend.
ane_status ane_session_activation_bytes(const ane_pass *pass, double *out);
// Fails with ANE_E_MEMORY, naming both figures, if `bytes` is over the machine's memory or one of
// the process's limits. `what` says what needs them, and `advice` what to do about it.
ane_status ane_session_require_memory(double bytes, const char *what, const char *advice);
