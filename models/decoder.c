#include "models/decoder.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/cpu/cpu.h"
#include "ane_train/graph/ops.h"

enum {
    MOST_NEW_TOKENS = 256,  // A longer prompt is read in parts, which bounds the memory.
    // A graph has room for a multiple of this many kept tokens, so it is rebuilt only that often.
    KEPT_STEP = 64,
    OTHER_INPUTS = 4,  // A graph has at most this many inputs besides the keys and values.
};

struct ane_decoder {
    const ane_model *model;
    ane_transformer transformer;
    ane_executor_context context;
    ane_executor *executor;
    // The cache is [2 * layers, rows, key_width]: the keys of each layer and then the values.
    float *cache;
    size_t arrays, rows, key_width;
    int32_t positions[MOST_NEW_TOKENS], tokens[MOST_NEW_TOKENS];
    float *cosines, *sines, *mask;
    uint64_t runs;

    // The graph reads `time` new tokens, after at most `kept` earlier ones.
    int time, kept;
    ane_graph *graph;
    ane_value **layer_values;  // This has an entry for each array of the cache.
    ane_pass *pass;            // Its results are the logits, and then the cache's new rows.
    void *plan;
    ane_rows *feeds;
    const void **pointers;  // Each feed is one row, which is here.
};

static void drop_graph(ane_decoder *decoder) {
    if (decoder->plan) decoder->executor->ops->free_plan(decoder->executor, decoder->plan);
    ane_pass_free(decoder->pass);
    ane_graph_free(decoder->graph);
    free(decoder->mask);
    decoder->plan = NULL;
    decoder->pass = NULL;
    decoder->graph = NULL;
    decoder->mask = NULL;
}

void ane_decoder_free(ane_decoder *decoder) {
    if (!decoder) return;
    drop_graph(decoder);
    if (decoder->executor) decoder->executor->ops->free(decoder->executor);
    free(decoder->cache);
    free(decoder->cosines);
    free(decoder->sines);
    free(decoder->layer_values);
    free(decoder->feeds);
    free(decoder->pointers);
    free(decoder);
}

static ane_status set_up(ane_decoder *decoder, int limit) {
    const ane_transformer *transformer = &decoder->transformer;
    size_t head_bytes = (size_t)transformer->head_size * sizeof(float);
    decoder->arrays = 2 * (size_t)transformer->layers;
    decoder->rows = ane_round_up((size_t)limit, KEPT_STEP);
    decoder->key_width = (size_t)transformer->kv_heads * (size_t)transformer->head_size;
    decoder->cache = ane_alloc(decoder->arrays * decoder->rows, decoder->key_width * sizeof(float));
    decoder->cosines = ane_alloc(MOST_NEW_TOKENS, head_bytes);
    decoder->sines = ane_alloc(MOST_NEW_TOKENS, head_bytes);
    decoder->layer_values = ane_alloc(decoder->arrays, sizeof(ane_value *));
    decoder->feeds = ane_alloc(decoder->arrays + OTHER_INPUTS, sizeof *decoder->feeds);
    decoder->pointers = ane_alloc(decoder->arrays + OTHER_INPUTS, sizeof *decoder->pointers);
    if (!decoder->cache || !decoder->cosines || !decoder->sines || !decoder->layer_values ||
        !decoder->feeds || !decoder->pointers)
        return ANE_E_MEMORY;
    decoder->context = decoder->model->session->context;
    return ane_cpu_create(&decoder->context, &decoder->executor);
}

ane_status ane_decoder_create(const ane_model *model, const ane_transformer *transformer, int limit,
                              ane_decoder **out) {
    *out = NULL;
    ane_decoder *decoder = ane_alloc(1, sizeof *decoder);
    if (!decoder) return ANE_E_MEMORY;
    decoder->model = model;
    decoder->transformer = *transformer;
    ane_status status = set_up(decoder, limit);
    if (status)
        ane_decoder_free(decoder);
    else
        *out = decoder;
    return status;
}

static float *cache_array(const ane_decoder *decoder, size_t array) {
    return decoder->cache + array * decoder->rows * decoder->key_width;
}

// Adds an input that is always fed from `values`. With `classes`, those are indices.
static ane_value *add_input(ane_decoder *decoder, ane_shape shape, int classes,
                            const void *values) {
    ane_graph *graph = decoder->graph;
    int index = graph->input_count;
    char name[32];
    snprintf(name, sizeof name, "input.%d", index);
    decoder->pointers[index] = values;
    decoder->feeds[index] = (ane_rows){classes ? ANE_I32 : ANE_F32, 1, &decoder->pointers[index],
                                       ane_shape_count(shape)};
    return classes ? ane_index_input(graph, name, shape, classes) : ane_input(graph, name, shape);
}

static ane_value *build_transformer(void *context, ane_graph *graph, ane_value *tokens) {
    ane_decoder *decoder = context;
    const ane_transformer *transformer = &decoder->transformer;
    int time = decoder->time, kept = decoder->kept;
    ane_transformer_cache cache = {.keys = decoder->layer_values,
                                   .values = decoder->layer_values + transformer->layers};
    if (transformer->family->layers.positions) {
        cache.positions =
            add_input(decoder, ANE_SHAPE(time), transformer->positions, decoder->positions);
    } else {
        ane_shape shape = ANE_SHAPE(1, time, 1, transformer->head_size);
        cache.cosines = add_input(decoder, shape, 0, decoder->cosines);
        cache.sines = add_input(decoder, shape, 0, decoder->sines);
    }
    if (kept) cache.mask = add_input(decoder, ANE_SHAPE(time, kept + time), 0, decoder->mask);
    ane_shape shape = ANE_SHAPE(1, kept, (int)decoder->key_width);
    for (size_t i = 0; i < decoder->arrays; i++)
        decoder->layer_values[i] =
            kept ? add_input(decoder, shape, 0, cache_array(decoder, i)) : NULL;
    return ane_transformer_continue(graph, transformer, tokens, &cache);
}

static ane_status build_graph(ane_decoder *decoder) {
    const ane_model *model = decoder->model;
    ANE_TRY(ane_graph_create(1, &decoder->graph));
    ane_graph *graph = decoder->graph;
    ane_value *tokens =
        add_input(decoder, ANE_SHAPE(1, decoder->time), model->schema.outputs, decoder->tokens);
    ane_output(graph, "logits", ane_model_adapt(model, graph, build_transformer, decoder, tokens));
    for (size_t i = 0; i < decoder->arrays; i++) {
        char name[32];
        snprintf(name, sizeof name, "new_rows.%zu", i);
        ane_output(graph, name, decoder->layer_values[i]);
    }
    // The builder has made the model's parameters in the model's order, so their numbers are those
    // of the model's store.
    return ane_graph_status(graph);
}

static ane_status ensure_plan(ane_decoder *decoder, int time, int first) {
    int kept = (int)ane_round_up((size_t)first, KEPT_STEP);
    if (decoder->plan && time == decoder->time && kept == decoder->kept) return ANE_OK;
    drop_graph(decoder);
    decoder->time = time;
    decoder->kept = kept;
    decoder->mask = ane_alloc((size_t)time * (size_t)(kept + time), sizeof *decoder->mask);
    if (!decoder->mask) return ANE_E_MEMORY;
    ANE_TRY(build_graph(decoder));
    ANE_TRY(ane_pass_build(decoder->graph, &(ane_pass_request){0}, &decoder->pass));
    return decoder->executor->ops->plan(decoder->executor, decoder->pass, &decoder->plan);
}

// A new token sees the `first` rows of the cache that are in use, and the new tokens up to itself.
static void write_inputs(ane_decoder *decoder, const int32_t *tokens, int first) {
    int time = decoder->time, kept = decoder->kept;
    float *mask = decoder->mask;
    for (int row = 0; row < time; row++) {
        decoder->tokens[row] = tokens[first + row];
        decoder->positions[row] = first + row;
        for (int column = 0; column < kept + time; column++)
            *mask++ = (float)(column < kept ? column < first : column - kept <= row);
    }
    if (!decoder->transformer.family->layers.positions)
        ane_transformer_rotation(&decoder->transformer, first, time, decoder->cosines,
                                 decoder->sines);
}

static ane_status read_part(ane_decoder *decoder, const int32_t *tokens, int first, int time) {
    ane_executor *executor = decoder->executor;
    ANE_TRY(ensure_plan(decoder, time, first));
    write_inputs(decoder, tokens, first);
    ane_executor_run run = {
        .inputs = {.feeds = decoder->feeds, .rows = 1, .serial = ++decoder->runs}, .loss_scale = 1};
    bool overflowed = false;
    ANE_TRY(executor->ops->run(executor, decoder->plan, &run, &overflowed));
    for (size_t i = 0; i < decoder->arrays; i++)
        memcpy(cache_array(decoder, i) + (size_t)first * decoder->key_width,
               executor->ops->result(executor, decoder->plan, 1 + i),
               (size_t)time * decoder->key_width * sizeof(float));
    return ANE_OK;
}

ane_status ane_decoder_read(ane_decoder *decoder, const int32_t *tokens, int first, int count,
                            const float **logits) {
    for (; first < count; first += MOST_NEW_TOKENS)
        ANE_TRY(read_part(decoder, tokens, first, ANE_MIN(count - first, MOST_NEW_TOKENS)));
    *logits = decoder->executor->ops->result(decoder->executor, decoder->plan, 0);
    return ANE_OK;
}
