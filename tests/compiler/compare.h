// Compares a graph's backward pass on the simulator with the same pass on the CPU.
#pragma once

#include "tests/support/sessions.h"

// Index inputs get whole numbers under this. Their names must start with "labels" or "tokens".
enum { FED_CLASSES = 3 };

// Every field may be left out.
typedef struct {
    const char *rung;
    ane_weights weights;
    float input_bound;     // Inputs are from -1 to 1 by default.
    float loss_scale;      // The session chooses one by default.
    double tolerance;      // By default, each gradient may be 2% off.
    const char *warnings;  // The checker may name these rules, and by default none.
} comparison;

// How a backward pass was divided among programs.
typedef struct {
    int programs;
    int most_inputs, most_outputs;  // The most ports that any one program has.
} partitioning;

void feed_all(ane_session *session, float bound);
// Fails if the checker finds anything in the latest pass's programs, but for the rules that
// `allowed` names. That may be NULL.
void assert_checker_accepts(ane_session *session, const char *allowed);
// Fails unless the loss and each gradient agree, and the simulator stayed on its rung.
partitioning compare_with_cpu(const ane_graph *graph, comparison how);
