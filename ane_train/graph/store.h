// The parameter store holds fp32 weights, gradients and optimizer state, in the layout that the
// backend chose. Other code sees PyTorch's layout, through ane_store_read() and ane_store_write().
#pragma once

#include "ane_train/base/pool.h"
#include "ane_train/graph/graph.h"

// Element [i0, i1, ...] lies at the offset
//     (i0 / block) * block_stride + (i0 % block) * strides[0] + i1 * strides[1] + ...
// The other offsets below `size` are padding, and start as zero.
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
    ANE_STORE_AVERAGE,  // The moving average of the value exists only if an optimizer keeps one.
    ANE_STORE_ARRAYS
} ane_store_array;

// A trained parameter has this many arrays, from the first.
enum { ANE_STORE_TRAINING_ARRAYS = ANE_STORE_AVERAGE };

typedef struct {
    ane_tensor_info info;
    ane_store_layout layout;
    // Each array starts on a cache line, and moves when the layout changes. A parameter that has
    // been frozen since the store was made has only its value, and NULL for the other arrays.
    float *arrays[ANE_STORE_ARRAYS];
    void *allocations[ANE_STORE_ARRAYS];  // Each array lies in one of these.
    uint64_t version;  // Code that changes the value raises this, so that holders of copies notice.
    // The value comes from the base model of an adapter, so files and copies leave it out.
    // Writing or thawing the parameter clears this.
    bool in_base;
    int64_t state_owner;  // The state and the average belong to the optimizer with this number.
} ane_store_entry;

typedef struct {
    ane_store_entry *parameters;
    size_t count;
} ane_store;

// Returns the row-major layout, which has no padding.
ane_store_layout ane_store_row_major(ane_shape shape);
bool ane_store_is_row_major(const ane_store_layout *layout, ane_shape shape);

// Creates a store with row-major layouts and initial values drawn from `seed`. It refers to the
// graph's names, so the graph must outlive it.
ane_status ane_store_create(const ane_graph *graph, uint64_t seed, ane_store **out);
// These two do the same in two steps. An array takes no memory until it is written, which a change
// of layout does. So if layouts are chosen between the two, a model that is not trained stays
// small.
ane_status ane_store_create_values(const ane_graph *graph, uint64_t seed, ane_store **out);
ane_status ane_store_prepare_training(ane_store *store, const ane_graph *graph);
void ane_store_free(ane_store *store);

// Moves all of the parameter's arrays into `layout`. A failure changes nothing.
ane_status ane_store_set_layout(ane_store_entry *parameter, ane_store_layout layout);
// Sets whether the parameter is trained, and gives it the arrays that training needs if it lacks
// them. Freezing keeps the optimizer's state. A failure changes nothing.
ane_status ane_store_set_trainable(ane_store_entry *parameter, bool trainable);
// These give the parameter one array, or all that training needs. A new array is filled with zeros.
ane_status ane_store_add_array(ane_store_entry *parameter, ane_store_array array);
ane_status ane_store_add_training_arrays(ane_store_entry *parameter);
// Fills the array with zeros, if the parameter has it.
void ane_store_zero(ane_store_entry *parameter, ane_store_array array);
// Sets an entry of `selected` for each parameter that `list` names, and leaves the others alone.
// Commas separate the names. "0" covers "0.weight", and `*` stands for any text. It fails if a name
// covers no parameter.
ane_status ane_store_select(const ane_store *store, const char *list, bool *selected);
// An array that the parameter lacks reads as zeros, and writing it does nothing.
void ane_store_read(const ane_store_entry *parameter, ane_store_array array, float *row_major);
void ane_store_write(ane_store_entry *parameter, ane_store_array array, const float *row_major);

// Describes `count` floats of a parameter from the offset `start`, for an update with this
// gradient. The caller raises the parameter's version.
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

// Gives the number in the store of the parameter that a span belongs to.
static inline size_t ane_store_span_owner(const ane_store *store, const ane_span *span) {
    // The info is an entry's first field, so they have one address.
    return (size_t)((const ane_store_entry *)(const void *)span->parameter - store->parameters);
}

// Updates every trainable parameter from its stored gradient.
void ane_store_update(ane_store *store, ane_pool *pool, ane_update_fn update, const void *context);
