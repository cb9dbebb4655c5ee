// Measures the program that some of a graph's nodes would make, without emitting it.
#pragma once

#include "ane_train/compiler/device_graph.h"

typedef struct {
    int inputs, outputs;  // These leave out masks, and count a tensor in two layouts once.
    int depth;            // The longest chain of MIL ops has this many.
} ane_compiler_program_size;

static inline bool ane_compiler_size_within(ane_compiler_program_size size,
                                            ane_compiler_program_size limit) {
    return size.inputs <= limit.inputs && size.outputs <= limit.outputs &&
           size.depth <= limit.depth;
}

// No program is made larger than this. Programs with 98 inputs and chains of 256 ops are reported
// to run, and the limits leave room for masks and for the ops at the ports.
#define ANE_COMPILER_LARGEST_PROGRAM ((ane_compiler_program_size){80, 48, 235})

typedef struct ane_compiler_meter_node ane_compiler_meter_node;

// A meter follows the size of one program as nodes are added to it, operands first.
typedef struct {
    const ane_compiler_graph *graph;
    ane_compiler_meter_node *nodes;
    int serial;  // This numbers the programs that it has measured.
    ane_compiler_program_size size;
} ane_compiler_meter;

// The graph must have been placed. Free `meter->nodes` whether or not this succeeds.
ane_status ane_compiler_meter_init(ane_compiler_meter *meter, const ane_compiler_graph *graph);
// Starts a new, empty program.
void ane_compiler_meter_reset(ane_compiler_meter *meter);
void ane_compiler_meter_add(ane_compiler_meter *meter, int id);
