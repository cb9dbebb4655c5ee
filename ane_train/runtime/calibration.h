// Calibration runs a pass's forward part on the CPU, to learn how large its values are. The
// compiler then scales those that would overflow on the device.
#pragma once

#include "ane_train/compiler/device_graph.h"
#include "ane_train/runtime/state.h"

// A calibration starts as {0}.
typedef struct {
    float *peaks;  // This has the largest magnitude yet seen of each value of the pass, or is NULL.
    int changes;   // This counts the measurements that called for other programs.
    uint64_t serial, version;  // The latest measurement saw these inputs and parameters.
} ane_runtime_calibration;

// Raises `peaks`, which has an element for each value of the pass, to the largest magnitudes that
// the forward values have on these inputs. Sets *changed if that calls for other programs.
ane_status ane_runtime_measure_peaks(ane_executor *cpu, const ane_pass *pass,
                                     ane_executor_inputs inputs, float *peaks, bool *changed);
// Measures the pass on the inputs of `run`, and sets *changed if it should be compiled again. It
// does nothing for a pass without a residual stream, if it has just seen the same inputs and
// parameters, or after several changes, which are a sign that training has diverged.
ane_status ane_runtime_calibrate(ane_runtime_state *runtime, const ane_pass *pass,
                                 const ane_executor_run *run, ane_runtime_calibration *calibration,
                                 bool *changed);
// Returns the peaks for the compiler, or NULL if all values fit the device as they are.
const float *ane_runtime_calibration_peaks(const ane_runtime_calibration *calibration);
// Sends an event if some of the graph's nodes are on the host because of their size.
void ane_runtime_report_large_values(const ane_runtime_state *runtime,
                                     const ane_compiler_graph *graph);
