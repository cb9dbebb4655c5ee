// A subpass is one partition of a device graph, turned back into a pass for the CPU backend.
#pragma once

#include "ane_train/runtime/workspace.h"

typedef struct {
    ane_pass *pass;
    void *cpu_plan;
    int *fed;  // This has the node of each feed.
    ane_rows *feeds;
    int feed_count;
    int *returned;  // This has the node of each result.
} ane_runtime_subpass;

typedef enum {
    ANE_SUBPASS_HOST,  // It returns the values that cross, and reads parameters from the store.
    ANE_SUBPASS_REFERENCE,  // It is fed a program's inputs, and returns the program's outputs.
    ANE_SUBPASS_NOISY,      // It also imitates fp16's errors, and returns the noise's peak last.
} ane_runtime_subpass_kind;

// Free `out` whether or not this succeeds.
ane_status ane_runtime_subpass_create(const ane_runtime_workspace *workspace, int partition,
                                      ane_runtime_subpass_kind kind, ane_runtime_subpass *out);
void ane_runtime_subpass_free(const ane_runtime_workspace *workspace, ane_runtime_subpass *subpass);
// Runs the subpass on its own `feeds`, with the other settings of `run`.
ane_status ane_runtime_subpass_run(const ane_runtime_workspace *workspace,
                                   ane_runtime_subpass *subpass, const ane_executor_run *run);
const float *ane_runtime_subpass_result(const ane_runtime_workspace *workspace,
                                        const ane_runtime_subpass *subpass, size_t index);
