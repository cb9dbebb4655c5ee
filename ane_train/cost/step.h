// Estimates a whole training step from a compiled backward pass, without running it.
#pragma once

#include "ane_train/compiler/compiler.h"
#include "ane_train/cost/chips.h"

// These are the times of one step on one chip, in seconds.
typedef struct {
    double engine;  // This is the wait for evaluations.
    // This is the host's share: its ops, its copies to and from surfaces, and the update.
    double host;
    double compile;  // Programs that bake trained weights are compiled again after each update.
    double cpu;      // The CPU backend would take this long for the whole step.
} ane_cost_step_times;

typedef struct {
    ane_cost_step_times times[ANE_COST_CHIPS];
    int compiles;  // This many programs are compiled in every step.
} ane_cost_step;

// A step is `passes` runs of the compiled pass and one update. Unless it is NULL, `programs` gets
// the counts of each program, in running order.
ane_status ane_cost_estimate_step(const ane_compiler_result *compiled, int passes,
                                  ane_cost_counts *programs, ane_cost_step *out);
// Counts the work of a whole pass on the CPU backend.
ane_cost_cpu_work ane_cost_pass_work(const ane_pass *pass);
// Counts the work of a node that the host computes. That is 0 if its value is kept between steps.
ane_cost_cpu_work ane_cost_host_work(const ane_compiler_graph *graph,
                                     const ane_compiler_node *node);
// Tells whether the host's share alone would clearly outlast a step of the CPU backend, so that no
// Neural Engine could help. The answer is the same on every machine.
bool ane_cost_host_outlasts_cpu(const ane_cost_step *step);

static inline double ane_cost_device_seconds(const ane_cost_step_times *times) {
    return times->engine + times->host + times->compile;
}
