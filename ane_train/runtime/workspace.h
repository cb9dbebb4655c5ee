// A workspace holds what the partitions of one compiled pass share on the host: above all, the fp32
// values that cross from one partition to another.
#pragma once

#include "ane_train/compiler/compiler.h"
#include "ane_train/runtime/state.h"
#include "ane_train/runtime/view.h"

typedef struct {
    ane_runtime_state *runtime;
    const ane_compiler_result *compiled;
    const ane_compiler_graph *graph;  // This is the graph of `compiled`.
    const void **values;  // This has each node's fp32 value, or NULL if the host has none.
    float **owned;        // This has those values that the runtime allocates and fills.
    void *images;         // Each thread has `image_size` floats here for extracting patches.
    size_t image_size;
    bool is_probe;  // The programs are only checked, and never run on real inputs.
    bool damaged;   // A surface may be stuck locked, so the programs must be made again.
} ane_runtime_workspace;

// The workspace borrows `compiled`. Free it whether or not this succeeds.
ane_status ane_runtime_workspace_init(ane_runtime_workspace *workspace, ane_runtime_state *runtime,
                                      const ane_compiler_result *compiled);
void ane_runtime_workspace_free(ane_runtime_workspace *workspace);
// Returns where the host has a node's value in this run.
ane_runtime_source ane_runtime_source_of(const ane_runtime_workspace *workspace, int node,
                                         const ane_executor_inputs *inputs);
// Returns a number that stays the same for as long as a value with these dependencies does, or 0 if
// the value may change on every run.
uint64_t ane_runtime_version(const ane_runtime_workspace *workspace, unsigned depends,
                             const ane_executor_run *run);
