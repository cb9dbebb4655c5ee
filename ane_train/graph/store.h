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
} ane_store_layout;

typedef enum {
    ANE_STORE_VALUE,
    ANE_STORE_GRADIENT,
    ANE_STORE_STATE_0,
    ANE_STORE_STATE_1,
    ANE_STORE_ARRAYS
} ane_store_array;

typedef struct {
    ane_tensor_info info;
    ane_store_layout layout;
    float *arrays[ANE_STORE_ARRAYS];  // On cache lines. They move when the layout changes.
    uint64_t version;  // Whoever changes the value raises this, so copies can go stale.
} ane_store_entry;

typedef struct {
    ane_store_entry *parameters;
    size_t count;
} ane_store;

// Row-major without padding.
ane_store_layout ane_store_row_major(ane_shape shape);
bool ane_store_is_row_major(const ane_store_layout *layout, ane_shape shape);

// With plain layouts and freshly drawn values. Borrows the graph's names.
ane_status ane_store_create(const ane_graph *graph, uint64_t seed, ane_store **out);
void ane_store_free(ane_store *store);

// Moves every plane into `layout`. A failure changes nothing.
ane_status ane_store_set_layout(ane_store_entry *parameter, ane_store_layout layout);
void ane_store_read(const ane_store_entry *parameter, ane_store_array plane, float *plain);
void ane_store_write(ane_store_entry *parameter, ane_store_array plane, const float *plain);

// The span of `count` places from `start`, with these gradients. The caller raises the version.
static inline ane_span ane_store_span(const ane_store_entry *parameter, size_t start, size_t count,
                                      const float *gradient) {
    float *const *arrays = parameter->arrays;
    return (ane_span){
        .value = arrays[ANE_STORE_VALUE] + start,
        .gradient = gradient,
        .state = {arrays[ANE_STORE_STATE_0] + start, arrays[ANE_STORE_STATE_1] + start},
        .count = count,
        .parameter = &parameter->info,
    };
}

// Updates every trainable parameter from its gradient plane.
void ane_store_update(ane_store *store, ane_pool *pool, ane_update_fn update, const void *context);
