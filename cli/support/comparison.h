// Two sessions of one model, run on the same batch and measured tensor by tensor.
#pragma once

#include "cli/support/output.h"

// An ANE's sums overflow at 32768. Half of that is already reason to skip a step.
#define CLI_OVERFLOW 32768.0

typedef enum { CLI_ACTIVATION, CLI_ACTIVATION_GRADIENT, CLI_PARAMETER_GRADIENT } cli_quantity;

typedef struct {
    const char *name;
    cli_quantity quantity;
    size_t count;
    double norm;   // Of the reference.
    double error;  // The norm of the difference, over that.
    double cosine;
    double flushed;  // The share of the reference's non-zero values that came out as zero.
    double largest;  // In size, as the tested backend has to hold it: gradients are loss-scaled.
    bool vanishes;   // It is zero but for rounding, so that no error can be told.
} cli_difference;

typedef struct {
    ane_session *tested, *reference;
    const ane_batch *batch;
    cli_difference *tensors;
    size_t count;
    float loss, reference_loss;
    bool overflowed;
} cli_comparison;

// Copies the tested session's weights to the reference, and has both keep their activations.
cli_status cli_comparison_start(cli_comparison *comparison);
// Runs a backward pass on each, and fills in the tensors.
cli_status cli_comparison_run(cli_comparison *comparison, float loss_scale);
