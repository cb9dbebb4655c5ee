// A workspace holds what the partitions of one compiled pass share: the surfaces that its programs
// bind, and the fp32 values that cross on the host.
#pragma once

#include "ane_train/compiler/compiler.h"
#include "ane_train/runtime/state.h"
#include "ane_train/runtime/view.h"

// Says what the host has written for one tensor, in each buffer set.
typedef struct {
    uint64_t versions[ANE_DEVICE_BUFFER_SETS];  // A version of 0 matches none.
    bool overflowed[ANE_DEVICE_BUFFER_SETS];    // The value was too large for fp16.
} ane_runtime_contents;

// The surfaces of one of the compiler's buffers.
typedef struct {
    ane_device_surface *surfaces[ANE_DEVICE_BUFFER_SETS];
    bool double_buffered;  // Each buffer set has its own surface. Otherwise they share the first.
    size_t bytes;
    size_t plane_stride, row_stride;  // These count elements, as the loaded programs report them.
    ane_half *base;                   // This is NULL unless a surface is locked.
    ane_runtime_contents contents;
} ane_runtime_buffer;

typedef struct {
    ane_runtime_state *runtime;
    const ane_compiler_result *compiled;
    const ane_compiler_graph *graph;  // This is the graph of `compiled`.
    const void **values;  // This has each node's fp32 value, or NULL if the host has none.
    float **owned;        // This has those values that the runtime allocates and fills.
    void *images;         // Each thread has `image_size` floats here for extracting patches.
    size_t image_size;
    ane_runtime_buffer *buffers;
    int buffer_set;  // The current batch is in this set.
    uint64_t runs;   // This counts the runs, the current one included.
    uint8_t *saved;  // A self-check keeps the program's resident inputs here.
    size_t saved_capacity;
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
// Returns where a piece's elements from `start` to `end` begin in the whole tensor, and how many of
// them follow one another there.
ane_runtime_range ane_runtime_run_in_whole(const ane_compiler_piece *piece, size_t start,
                                           size_t end);
// Returns a number that stays the same for as long as a value with these dependencies does, or 0 if
// the value may change on every run.
uint64_t ane_runtime_version(const ane_runtime_workspace *workspace, unsigned depends,
                             const ane_executor_run *run);
