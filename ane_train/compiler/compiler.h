// The compiler turns a pass into MIL programs and the host's work between them. It opens no device
// and allocates no tensor, so it can also tell what a step would do without running one.
#pragma once

#include "ane_train/compiler/device_graph.h"
#include "ane_train/compiler/program.h"
#include "ane_train/compiler/scaling.h"

typedef struct {
    ane_compiler_target target;
    unsigned depends;              // This is the union of its nodes' dependencies.
    ane_compiler_program program;  // This is all zeros unless the target is the device.
    bool repeats;  // An earlier partition has the same text, and neither has a blob.
} ane_compiler_partition;

// A buffer stands for a surface that the ports of one or more programs bind.
typedef struct {
    int dims[ANE_AXES];  // All of those ports have this shape.
    int port_count;
    const ane_compiler_port_tensor *latest;  // This is the last tensor that is written into it.
    int needed_until;                        // After this partition, that tensor may be replaced.
} ane_compiler_buffer;

// Says where the host keeps a value: in the tensor of node `whole`, as runs of `length` elements
// that are `stride` apart, from `start` on. Most values are their own whole, in one run.
typedef struct {
    int whole;
    size_t start, length, stride;
} ane_compiler_piece;

typedef struct {
    const ane_pass *pass;  // This is the caller's, or the one in `scaled`.
    ane_compiler_scaled_pass scaled;
    const ane_graph *user_graph;  // This names the inputs and the parameters.
    bool *frozen;                 // This says which of its parameters are frozen.
    ane_compiler_graph graph;
    ane_compiler_partition *partitions;  // There are `graph.partition_count`, in running order.
    ane_compiler_crossing *crossings;    // There is one for each node of the graph.
    ane_compiler_piece *pieces;          // There is one for each node but the guards.
    ane_compiler_buffer *buffers;
    int buffer_count;
    int program_count;
    int distinct_programs;  // Equal programs without a blob count once, as they are compiled once.
    // This is the device's share of the multiply-adds, or of the elements if there is no matmul.
    double device_share;
    // The host writes and reads this many bytes of surfaces in each run, once training is steady.
    // It leaves out padding, blobs, guards, and inputs that stay the same from step to step.
    size_t host_bytes;
} ane_compiler_result;

// Compiles `pass`, which was built from `user_graph`. The result borrows both. Free it whether or
// not this succeeds. Returns ANE_E_DEVICE if the pass cannot be written on this rung.
ane_status ane_compiler_compile(const ane_pass *pass, const ane_graph *user_graph, ane_rung rung,
                                ane_weights weights, ane_compiler_result *out);
// Does the same, but keeps values within the device's range. `peaks` may be NULL, or is as for
// ane_compiler_scale_pass().
ane_status ane_compiler_compile_in_range(const ane_pass *pass, const float *peaks,
                                         const ane_graph *user_graph, ane_rung rung,
                                         ane_weights weights, ane_compiler_result *out);
// Whether some buffer is bound by more than one port.
bool ane_compiler_has_shared_buffers(const ane_compiler_result *result);
void ane_compiler_result_free(ane_compiler_result *result);
