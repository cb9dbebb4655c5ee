#include "ane_train/graph/store.h"

#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/random.h"

// Spans start on cache lines, and a small store is not worth waking a thread for.
enum { SPAN_ALIGNMENT = 64, LEAST_SHARED_UPDATE = 1 << 15 };

ane_store_layout ane_store_row_major(ane_shape shape) {
    ane_store_layout layout = {.block = 1, .size = 1};
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        layout.strides[axis] = layout.size;
        layout.size *= (size_t)shape.dims[axis];
    }
    layout.block_stride = layout.strides[0];
    return layout;
}

bool ane_store_is_row_major(const ane_store_layout *layout, ane_shape shape) {
    ane_store_layout row_major = ane_store_row_major(shape);
    if (layout->size != row_major.size) return false;
    for (int axis = 1; axis < shape.rank; axis++)
        if (shape.dims[axis] > 1 && layout->strides[axis] != row_major.strides[axis]) return false;
    size_t rows = shape.rank ? (size_t)shape.dims[0] : 1, row = row_major.strides[0];
    bool within_blocks = layout->block == 1 || rows == 1 || layout->strides[0] == row;
    return within_blocks && (rows <= layout->block || layout->block_stride == layout->block * row);
}

static size_t row_start(const ane_store_layout *layout, size_t row) {
    return row / layout->block * layout->block_stride + row % layout->block * layout->strides[0];
}

static void convert(ane_shape shape, const float *from, const ane_store_layout *from_layout,
                    float *to, const ane_store_layout *to_layout) {
    size_t dims[ANE_MAX_RANK] = {1, 1, 1, 1};
    for (int axis = 0; axis < shape.rank; axis++) dims[axis] = (size_t)shape.dims[axis];
    const size_t *in = from_layout->strides, *out = to_layout->strides;
    for (size_t i = 0; i < dims[0]; i++) {
        const float *source = from + row_start(from_layout, i);
        float *target = to + row_start(to_layout, i);
        for (size_t k = 0; k < dims[2]; k++)
            for (size_t l = 0; l < dims[3]; l++)
                for (size_t j = 0; j < dims[1]; j++)
                    target[j * out[1] + k * out[2] + l * out[3]] =
                        source[j * in[1] + k * in[2] + l * in[3]];
    }
}

void ane_store_read(const ane_store_entry *parameter, ane_store_array array, float *row_major) {
    if (!parameter->arrays[array]) {
        memset(row_major, 0, parameter->info.count * sizeof *row_major);
        return;
    }
    ane_store_layout layout = ane_store_row_major(parameter->info.shape);
    convert(parameter->info.shape, parameter->arrays[array], &parameter->layout, row_major,
            &layout);
}

void ane_store_write(ane_store_entry *parameter, ane_store_array array, const float *row_major) {
    if (!parameter->arrays[array]) return;
    ane_store_layout layout = ane_store_row_major(parameter->info.shape);
    convert(parameter->info.shape, row_major, &layout, parameter->arrays[array],
            &parameter->layout);
    if (array != ANE_STORE_VALUE) return;
    parameter->version++;
    parameter->in_base = false;
}

static void free_arrays(ane_store_entry *parameter) {
    for (int array = 0; array < ANE_STORE_ARRAYS; array++) free(parameter->allocations[array]);
}

ane_status ane_store_add_array(ane_store_entry *parameter, ane_store_array array) {
    enum { LINE_FLOATS = 32 };  // This many fill a cache line of Apple silicon.
    if (parameter->arrays[array]) return ANE_OK;
    // ane_alloc_aligned() would write its zeros, and so occupy the memory at once.
    float *memory = ane_alloc(parameter->layout.size + LINE_FLOATS, sizeof *memory);
    if (!memory) return ANE_E_MEMORY;
    parameter->allocations[array] = memory;
    parameter->arrays[array] = memory + (-(uintptr_t)memory / sizeof *memory) % LINE_FLOATS;
    return ANE_OK;
}

void ane_store_zero(ane_store_entry *parameter, ane_store_array array) {
    if (parameter->arrays[array])
        memset(parameter->arrays[array], 0, parameter->layout.size * sizeof(float));
}

ane_status ane_store_set_layout(ane_store_entry *parameter, ane_store_layout layout) {
    ane_store_entry moved = *parameter;
    moved.layout = layout;
    moved.version++;
    memset(moved.arrays, 0, sizeof moved.arrays);
    memset(moved.allocations, 0, sizeof moved.allocations);
    ane_status status = ANE_OK;
    for (ane_store_array array = 0; !status && array < ANE_STORE_ARRAYS; array++) {
        if (!parameter->arrays[array]) continue;
        status = ane_store_add_array(&moved, array);
        if (!status)
            convert(moved.info.shape, parameter->arrays[array], &parameter->layout,
                    moved.arrays[array], &layout);
    }
    free_arrays(status ? &moved : parameter);
    if (!status) *parameter = moved;
    return status;
}

ane_status ane_store_add_training_arrays(ane_store_entry *parameter) {
    for (ane_store_array array = 0; (int)array < ANE_STORE_TRAINING_ARRAYS; array++)
        ANE_TRY(ane_store_add_array(parameter, array));
    return ANE_OK;
}

ane_status ane_store_set_trainable(ane_store_entry *parameter, bool trainable) {
    if (trainable) ANE_TRY(ane_store_add_training_arrays(parameter));
    if (trainable) parameter->in_base = false;
    parameter->info.trainable = trainable;
    return ANE_OK;
}

static float initial_value(const ane_graph_name *entry, uint64_t key, size_t index) {
    switch (entry->init) {
        case ANE_INIT_UNIFORM: return entry->init_scale * (2 * ane_random_uniform(key, index) - 1);
        case ANE_INIT_NORMAL: return entry->init_scale * ane_random_normal(key, index);
        case ANE_INIT_CONSTANT: break;
    }
    return entry->init_scale;
}

static ane_status add_parameter(ane_store *store, const ane_graph_name *entry, uint64_t key) {
    ane_store_entry *parameter = &store->parameters[store->count++];
    parameter->info = ane_named_info(entry);
    parameter->layout = ane_store_row_major(parameter->info.shape);
    parameter->version = 1;
    ANE_TRY(ane_store_add_array(parameter, ANE_STORE_VALUE));
    for (size_t i = 0; i < parameter->info.count; i++)
        parameter->arrays[ANE_STORE_VALUE][i] = initial_value(entry, key, i);
    return ANE_OK;
}

ane_status ane_store_create_values(const ane_graph *graph, uint64_t seed, ane_store **out) {
    *out = NULL;
    ane_store *store = ane_alloc(1, sizeof *store);
    if (!store) return ANE_E_MEMORY;
    store->parameters = ane_alloc((size_t)graph->parameter_count, sizeof *store->parameters);
    ane_status status = store->parameters ? ANE_OK : ANE_E_MEMORY;
    uint64_t key = ane_random(seed, ANE_STREAM_WEIGHTS);
    for (size_t i = 0; !status && i < graph->name_count; i++)
        if (graph->names[i].kind == ANE_TENSOR_PARAMETER)
            status = add_parameter(store, &graph->names[i], ane_random(key, store->count));
    if (status)
        ane_store_free(store);
    else
        *out = store;
    return status;
}

ane_status ane_store_prepare_training(ane_store *store, const ane_graph *graph) {
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind == ANE_TENSOR_PARAMETER && !entry->frozen)
            ANE_TRY(
                ane_store_add_training_arrays(&store->parameters[entry->value->attributes.index]));
    }
    return ANE_OK;
}

ane_status ane_store_create(const ane_graph *graph, uint64_t seed, ane_store **out) {
    ANE_TRY(ane_store_create_values(graph, seed, out));
    ane_status status = ane_store_prepare_training(*out, graph);
    if (!status) return ANE_OK;
    ane_store_free(*out);
    *out = NULL;
    return status;
}

void ane_store_free(ane_store *store) {
    if (!store) return;
    for (size_t i = 0; store->parameters && i < store->count; i++)
        free_arrays(&store->parameters[i]);
    free(store->parameters);
    free(store);
}

typedef struct {
    ane_store *store;
    ane_update_fn update;
    const void *context;
    bool shared;
} update_job;

static void update_share(void *context, int thread, int threads) {
    const update_job *job = context;
    if (!job->shared) threads = 1;
    for (size_t i = 0; thread < threads && i < job->store->count; i++) {
        const ane_store_entry *parameter = &job->store->parameters[i];
        size_t size = parameter->layout.size;
        size_t share = ane_round_up(size / (size_t)threads + 1, SPAN_ALIGNMENT);
        size_t start = share * (size_t)thread;
        if (!parameter->info.trainable || start >= size) continue;
        ane_span span = ane_store_span(parameter, start, ANE_MIN(share, size - start),
                                       parameter->arrays[ANE_STORE_GRADIENT] + start);
        job->update(job->context, &span);
    }
}

void ane_store_update(ane_store *store, ane_pool *pool, ane_update_fn update, const void *context) {
    size_t total = 0;
    for (size_t i = 0; i < store->count; i++) {
        if (!store->parameters[i].info.trainable) continue;
        store->parameters[i].version++;
        total += store->parameters[i].layout.size;
    }
    update_job job = {store, update, context, total >= LEAST_SHARED_UPDATE};
    ane_pool_run(pool, update_share, &job);
}
