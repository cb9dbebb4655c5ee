// The cost model: estimates of how long work takes on each Apple chip, on its Neural Engine and on
// its CPU. Nothing here is a measurement. docs/plan.md gives the formulas and their error.
#pragma once

#include "ane_train/mil/source.h"

// The chips are numbered from 0, oldest first. The reference chip is the M4. It stands for all of
// them where one answer is needed that is the same on every machine.
enum { ANE_COST_CHIPS = MIL_CHIPS, ANE_COST_REFERENCE_CHIP = 3 };

// Gives a name such as "M4".
const char *ane_cost_chip_name(size_t chip);
// Finds the chip in a machine's name, such as "Apple M2 Pro, macOS 15.3". Gives the reference chip
// if the name has none of them.
size_t ane_cost_chip_of(const char *machine);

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

// This is fp32 work on the CPU: a whole pass, the host's part of one, or an update.
typedef struct {
    double operations;  // These are of matmuls and convolutions only. A multiply-add is two.
    double bytes;       // All ops together read and write this many.
} ane_cost_cpu_work;

// Estimates one evaluation on the Neural Engine, without the host's copying.
double ane_cost_evaluation_seconds(size_t chip, const ane_cost_counts *counts);
// Estimates the host's time to write or read this many bytes of surfaces.
double ane_cost_copy_seconds(double surface_bytes);
// Estimates the time to compile and load one program.
double ane_cost_compile_seconds(void);
double ane_cost_cpu_seconds(size_t chip, ane_cost_cpu_work work);
