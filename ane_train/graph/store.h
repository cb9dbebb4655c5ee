// The parameter store: fp32 weights, gradients and optimizer state, in the layout that the
// backend chose. Everything else sees PyTorch's layout, through read and write.
#pragma once

#include "ane_train/base/pool.h"
#include "ane_train/graph/graph.h"

// Element [i0, i1, ...] lies at (i0 / block) block_stride + (i0 % block) strides[0] +
// i1 strides[1] + ... The other places below `size` are padding, and start as zero.
typedef struct {
    size_t block, block_stride;
    size_t strides[ANE_MAX_RANK];
    size_t size;
} ane_layout;

typedef enum {
    ANE_PLANE_VALUE,
    ANE_PLANE_GRADIENT,
    ANE_PLANE_STATE_0,
    ANE_PLANE_STATE_1,
    ANE_PLANES
} ane_plane;

typedef struct {
    ane_tensor_info info;
    ane_layout layout;
    float *planes[ANE_PLANES];  // On cache lines. They move when the layout changes.
    uint64_t version;           // Whoever changes the value raises this, so copies can go stale.
} ane_stored;

typedef struct {
    ane_stored *parameters;
    size_t count;
} ane_store;

// Row-major without padding.
ane_layout ane_layout_plain(ane_shape shape);
bool ane_layout_is_plain(const ane_layout *layout, ane_shape shape);

// With plain layouts and freshly drawn values. Borrows the graph's names.
ane_status ane_store_create(const ane_graph *graph, uint64_t seed, ane_store **out);
void ane_store_free(ane_store *store);

// Moves every plane into `layout`. A failure changes nothing.
ane_status ane_stored_arrange(ane_stored *parameter, ane_layout layout);
void ane_stored_read(const ane_stored *parameter, ane_plane plane, float *plain);
void ane_stored_write(ane_stored *parameter, ane_plane plane, const float *plain);

// The span of `count` places from `start`, with these gradients. The caller raises the version.
static inline ane_span ane_stored_span(const ane_stored *parameter, size_t start, size_t count,
                                       const float *gradient) {
    float *const *planes = parameter->planes;
    return (ane_span){
        .value = planes[ANE_PLANE_VALUE] + start,
        .gradient = gradient,
        .state = {planes[ANE_PLANE_STATE_0] + start, planes[ANE_PLANE_STATE_1] + start},
        .count = count,
        .parameter = &parameter->info,
    };
}

// Updates every trainable parameter from its gradient plane.
void ane_store_update(ane_store *store, ane_pool *pool, ane_update_fn update, const void *context);
