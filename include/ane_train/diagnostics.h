// Part of <ane_train.h>: what fp16 does to a backward pass, measured tensor by tensor.
#pragma once

typedef struct ane_comparison ane_comparison;

// Prepares to compare two sessions of the same model, usually one in fp16 and a reference on the
// CPU. It copies the weights of `tested` to `reference`, and has both watch every activation that
// ane_name() named. It borrows both sessions, which must outlive it.
ANE_API ane_status ane_comparison_create(ane_session *tested, ane_session *reference,
                                         ane_comparison **out);
ANE_API void ane_comparison_free(ane_comparison *comparison);

typedef struct {
    float loss, reference_loss;
    bool overflowed;  // The tested pass overflowed, so training would skip this step.
    // This is the largest relative error of a parameter's gradient, leaving out those whose result
    // is ANE_DIFFERENCE_ZERO. It is infinite if a gradient is not a number.
    double worst_gradient_error;
    double tolerance;  // A relative error up to this is ANE_DIFFERENCE_OK.
} ane_comparison_info;

// Sets the loss scale of both sessions, runs a backward pass on each and measures the differences.
// Give both sessions the same inputs first. `out` may be NULL.
ANE_API ane_status ane_comparison_run(ane_comparison *comparison, float loss_scale,
                                      const ane_comparison_info **out);

typedef enum {
    ANE_QUANTITY_ACTIVATION,
    ANE_QUANTITY_ACTIVATION_GRADIENT,
    ANE_QUANTITY_PARAMETER_GRADIENT,
} ane_quantity;

// A tensor's result is the first of these that applies.
typedef enum {
    ANE_DIFFERENCE_OVERFLOW,   // There is at most one bit of headroom.
    ANE_DIFFERENCE_ZERO,       // The reference is zero but for rounding, so no error can be told.
    ANE_DIFFERENCE_OK,         // The relative error is within the tolerance.
    ANE_DIFFERENCE_UNDERFLOW,  // The share of flushed values is over the tolerance.
    ANE_DIFFERENCE_INEXACT,
} ane_difference_result;

// In these formulas t is the tested tensor and r is the reference.
typedef struct {
    const char *name;
    ane_quantity quantity;
    ane_difference_result result;
    double relative_error;  // |t - r| / |r|, or NaN if r is zero but for rounding.
    double cosine;          // t·r / (|t| |r|), or NaN if either is zero.
    double flushed;         // The share of r's non-zero elements that are zero in t.
    double largest;         // The largest magnitude in r, times the loss scale for a gradient.
    double headroom_bits;   // log2(32768 / largest). The Neural Engine's sums overflow at 32768.
} ane_difference;

// Lists the tensors of the latest run in the session's order, and returns NULL past the last one.
// The result is owned by the handle and valid until the next run.
ANE_API const ane_difference *ane_comparison_tensor(const ane_comparison *comparison, size_t index);
