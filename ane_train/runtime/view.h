// Moving values between the host's fp32 and a tensor of fp16 on a surface or in a blob. Ranges
// count a tensor's elements in row-major order, so padding is never touched.
#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/form.h"

typedef struct {
    ane_half *base;
    size_t size[ANE_AXES], stride[ANE_AXES];  // Strides are in elements.
} ane_view;

// Where the host has a tensor.
typedef struct {
    ane_rows rows;
    float byte_factor;  // For ANE_U8.
} ane_source;

typedef struct {
    size_t start, count;
} ane_range;

// `strides` are those of the last three axes of the MIL tensor.
ane_view ane_view_of(const ane_form *form, ane_half *base, const size_t *strides);

void ane_view_read(const ane_view *view, ane_range range, float factor, float *to);
void ane_view_write(const ane_view *view, ane_range range, const float *from);
// The largest magnitude.
float ane_view_peak(const ane_view *view, ane_range range);
// Copies that range of `source` to the view, from element `to` on.
void ane_view_load(const ane_view *view, const ane_source *source, ane_range range, size_t to);
float ane_source_at(const ane_source *source, size_t index);

// One thread's share of `count` elements. A few go whole to one thread, which `turn` picks.
ane_range ane_share(size_t count, int turn, int thread, int threads);
// How many threads that many elements are worth.
int ane_threads_for(size_t count);
