// Small training runs for the tests of the compiler and the runtime.
#pragma once

#include "tests/support/sessions.h"

typedef enum { MLP, CNN, GPT, WORKLOADS } workload;

// How many events of each kind a run raised.
typedef struct {
    int counts[ANE_EVENT_UNLOAD + 1];
    int waits;  // Fallback events that only announce a wait. They are left out of `counts`.
} event_log;

const char *workload_name(workload kind);
// The number of samples leaves a short last batch.
ane_data *workload_data(workload kind);
// The backend is the simulator. `log` may be NULL.
ane_config workload_config(workload kind, ane_weights weights, event_log *log);

const ane_session_info *info_of(ane_trainer *trainer);
size_t count_programs(ane_session *session);
// Records each step's loss on the CPU.
void cpu_losses(const ane_data *data, ane_config config, int steps, float *losses);
// Takes the steps, and compares each one's loss with `expected`.
void follow_losses(ane_trainer *trainer, const float *expected, int steps, double tolerance);
