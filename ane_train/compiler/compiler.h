// The compiler turns a pass into MIL programs and the host's work between them. It opens no device
// and allocates no tensor, so it can also tell what a step would do without running one.
#pragma once

#include "ane_train/compiler/device_graph.h"
#include "ane_train/compiler/program.h"
#include "ane_train/graph/pass.h"

typedef struct {
    ane_compiler_target target;
    unsigned depends;              // This is the union of its nodes' dependencies.
    ane_compiler_program program;  // This is all zeros unless the target is the device.
} ane_compiler_partition;

typedef struct {
    const ane_pass *pass;
    const ane_graph *user_graph;  // This names the inputs and the parameters.
    bool *frozen;                 // This says which of its parameters are frozen.
    ane_compiler_graph graph;
    ane_compiler_partition *partitions;  // There are `graph.partition_count`, in running order.
    int program_count;
    // This is the device's share of the multiply-adds, or of the elements if there is no matmul.
    double device_share;
    // The host writes and reads this many bytes of surfaces in each run, once training is steady.
    // It leaves out padding, blobs, and inputs that stay the same from step to step.
    size_t host_bytes;
} ane_compiler_result;

// Compiles `pass`, which was built from `user_graph`. The result borrows both. Free it whether or
// not this succeeds. Returns ANE_E_DEVICE if the pass cannot be written on this rung.
ane_status ane_compiler_compile(const ane_pass *pass, const ane_graph *user_graph, ane_rung rung,
                                ane_weights weights, ane_compiler_result *out);
void ane_compiler_result_free(ane_compiler_result *result);
