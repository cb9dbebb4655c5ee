// The cost model: estimates of how long work takes on each Apple chip, on its Neural Engine and on
// its CPU. Nothing here is a measurement. docs/mil.md gives the formulas and their error.
#pragma once

#include "ane_train/mil/source.h"

// The chips are numbered from 0, oldest first.
enum { ANE_COST_CHIPS = MIL_CHIPS };

// Gives a name such as "M4".
const char *ane_cost_chip_name(size_t chip);

// What one evaluation of one program does. Tensors on the Neural Engine take 2 bytes an element.
typedef struct {
    size_t ports;         // Inputs and outputs together.
    double operations;    // A multiply-add is two.
    double port_bytes;    // Each input and output counts once.
    double weight_bytes;  // These are the constants that are baked into the program.
    // These are the tensors between ops, each written once and read once. A tensor does not count
    // if its op only renames it, or is an activation or a scalar factor that joins the op before.
    double traffic_bytes;
} ane_cost_counts;

// Counts a program from its text alone, so its weights need not exist. It fails with ANE_E_FORMAT
// if the text does not parse.
ane_status ane_cost_count_text(const char *text, size_t size, ane_cost_counts *out);
// Sets the report's `operations`, `bytes` and `counted_all`, and gives the counts.
ane_cost_counts ane_cost_count_tree(const mil_tree *tree, ane_mil_report *report);

// Estimates one evaluation on the Neural Engine, without the host's copying.
double ane_cost_evaluation_seconds(size_t chip, const ane_cost_counts *counts);

// Estimates the host's time to write or read this many bytes of surfaces, with the conversion
// between fp32 and fp16.
double ane_cost_copy_seconds(double surface_bytes);

// Estimates fp32 work on the chip's CPU: a whole step, a host partition or the optimizer.
// `matmul_operations` are those of matmuls and convolutions, where a multiply-add is two. `bytes`
// is what all ops read and write, at 4 bytes an element.
double ane_cost_cpu_seconds(size_t chip, double matmul_operations, double bytes);
