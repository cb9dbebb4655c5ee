// Moves values between the host's fp32 and an fp16 tensor on a surface or in a blob. A range counts
// the tensor's elements in row-major order, so padding is never touched.
#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/layout.h"

enum { ANE_RUNTIME_VIEW_AXES = 4 };

typedef struct {
    ane_half *base;
    size_t size[ANE_RUNTIME_VIEW_AXES], stride[ANE_RUNTIME_VIEW_AXES];  // Strides count elements.
} ane_runtime_view;

// Says where the host has a tensor.
typedef struct {
    ane_rows rows;
    float byte_factor;  // Elements of type ANE_U8 are multiplied by this.
} ane_runtime_source;

typedef struct {
    size_t start, count;
} ane_runtime_range;

// `strides` are those of the last three axes of the MIL tensor.
ane_runtime_view ane_runtime_view_of(const ane_compiler_layout *layout, ane_half *base,
                                     const size_t *strides);
// Returns a view of `count` elements that follow one another.
ane_runtime_view ane_runtime_view_of_array(ane_half *base, size_t count);

void ane_runtime_view_read(const ane_runtime_view *view, ane_runtime_range range, float factor,
                           float *to);
void ane_runtime_view_write(const ane_runtime_view *view, ane_runtime_range range,
                            const float *from);
// Returns the largest magnitude in the range.
float ane_runtime_view_peak(const ane_runtime_view *view, ane_runtime_range range);
// Copies that range of `source` to the view, from element `to` on.
void ane_runtime_view_load(const ane_runtime_view *view, const ane_runtime_source *source,
                           ane_runtime_range range, size_t to);
float ane_runtime_source_at(const ane_runtime_source *source, size_t index);

// Returns one thread's share of `count` elements. A small tensor goes whole to one thread, which
// `turn` picks, so that several small tensors are spread over the threads.
ane_runtime_range ane_runtime_share(size_t count, int turn, int thread, int threads);
// Returns how many threads it is worth waking for that many elements.
int ane_runtime_threads_for(size_t count);
