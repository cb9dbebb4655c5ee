// Keeps a pass's forward values within the device's range, without changing what it computes.
#pragma once

#include "ane_train/graph/pass.h"

// This is the reason why a value that no scaling can fit stays on the host.
extern const char ane_compiler_too_large[];

typedef struct {
    ane_pass *pass;  // This has the same results as the original.
    // Each value of `pass` has NULL here, or the reason why the host must compute it.
    const char **host_reasons;
} ane_compiler_scaled_pass;

// Whether the pass has a residual stream, which is a sum that a layer or RMS norm reads.
bool ane_compiler_has_stream(const ane_pass *pass);
// Returns 0 if values up to `peak` fit the device as they are. Otherwise it returns the exponent of
// the power of two by which they must be divided. Peaks with equal shifts give the same programs.
int ane_compiler_shift_for(float peak);
// `peaks` has the largest magnitude of each value of the pass, or 0 where that is unknown. Free
// `out` whether or not this succeeds.
ane_status ane_compiler_scale_pass(const ane_pass *pass, const float *peaks,
                                   ane_compiler_scaled_pass *out);
void ane_compiler_scaled_pass_free(ane_compiler_scaled_pass *scaled);
