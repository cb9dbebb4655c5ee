// Builds a transformer: an embedding, pre-norm blocks of causal attention and an MLP, a last norm,
// and a head that gives the logits.
#include "models/layers/transformer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "models/layers/lora.h"
#include "models/layers/parameters.h"

static const float WEIGHT_DEVIATION = 0.02f;

typedef struct {
    ane_graph *graph;
    const ane_transformer *model;
    const ane_transformer_names *names;
    const ane_transformer_cache *cache;  // This is NULL for a graph of whole windows.
    ane_value *cosines, *sines;          // These are NULL if the positions are learned.
    int block;
} transformer_builder;

typedef struct {
    char text[96];
} layer_name;

// Gives the name of a layer in the current block, or that of the block for a `layer` of NULL.
static layer_name in_block(const transformer_builder *builder, const char *layer) {
    layer_name name;
    snprintf(name.text, sizeof name.text, "%s.%d%s%s", builder->names->blocks, builder->block,
             layer ? "." : "", layer ? layer : "");
    return name;
}

static ane_value *linear(const transformer_builder *builder, const char *layer, ane_value *x,
                         int outputs, bool bias) {
    return ane_linear(builder->graph, in_block(builder, layer).text, x, outputs, bias);
}

static ane_value *norm(const transformer_builder *builder, const char *name, ane_value *x) {
    const ane_transformer *model = builder->model;
    float epsilon = (float)model->epsilon;
    if (model->family->rms_norm) return ane_rms_norm_with(builder->graph, name, x, epsilon);
    return ane_layer_norm_with(builder->graph, name, x, model->norm_bias, epsilon);
}

// Gives the angle by which each position turns elements i and i + head_size / 2 of a head. Llama 3
// keeps the frequencies that make over `high` turns within its original positions, divides those
// that make under `low` by `factor`, and blends the two in between.
static double rotation_frequency(const ane_transformer *model, int i) {
    const ane_rope_scaling *scaling = &model->rope_scaling;
    double frequency = pow(model->rope_theta, -2.0 * i / model->head_size);
    double turns = scaling->original_positions * frequency / (2 * M_PI);
    double kept = fmin(fmax((turns - scaling->low) / (scaling->high - scaling->low), 0), 1);
    return frequency * (kept + (1 - kept) / scaling->factor);
}

void ane_transformer_rotation(const ane_transformer *model, int first, int count, float *cosines,
                              float *sines) {
    size_t size = (size_t)model->head_size, half = size / 2;
    for (size_t i = 0; i < half; i++) {
        double frequency = rotation_frequency(model, (int)i);
        for (int row = 0; row < count; row++) {
            size_t at = (size_t)row * size + i;
            cosines[at] = cosines[at + half] = (float)cos((first + row) * frequency);
            sines[at + half] = (float)sin((first + row) * frequency);
            sines[at] = -sines[at + half];
        }
    }
}

static void add_rotation_tables(transformer_builder *builder, int time) {
    ane_shape shape = ANE_SHAPE(1, time, 1, builder->model->head_size);
    if (!ane_graph_accepts_shape(builder->graph, "the rotation", shape)) return;
    float *cosines = ane_alloc(ane_shape_count(shape), sizeof *cosines);
    float *sines = ane_alloc(ane_shape_count(shape), sizeof *sines);
    if (cosines && sines) ane_transformer_rotation(builder->model, 0, time, cosines, sines);
    builder->cosines = ane_constant_tensor_taking(builder->graph, shape, cosines);
    builder->sines = ane_constant_tensor_taking(builder->graph, shape, sines);
}

// Gives the kept rows and then the new ones, and leaves the new ones in *slot.
static ane_value *after_kept(ane_graph *graph, ane_value **slot, ane_value *new_rows) {
    ane_value *kept = *slot;
    *slot = new_rows;
    return kept ? ane_concat(graph, kept, new_rows, 1) : new_rows;
}

static ane_value *attention(const transformer_builder *builder, ane_value *x) {
    ane_graph *graph = builder->graph;
    const ane_transformer *model = builder->model;
    const ane_transformer_names *names = builder->names;
    int width = model->heads * model->head_size, key_width = model->kv_heads * model->head_size;
    bool bias = model->attention_bias;
    ane_value *query, *key, *value;
    if (names->qkv) {
        ane_value *all = linear(builder, names->qkv, x, width + 2 * key_width, bias);
        query = ane_slice(graph, all, 2, 0, width);
        key = ane_slice(graph, all, 2, width, key_width);
        value = ane_slice(graph, all, 2, width + key_width, key_width);
    } else {
        query = linear(builder, names->query, x, width, bias);
        key = linear(builder, names->key, x, key_width, bias);
        value = linear(builder, names->value, x, key_width, bias);
    }
    if (!names->positions) {
        query = ane_rotate_heads(graph, query, model->heads, builder->cosines, builder->sines);
        key = ane_rotate_heads(graph, key, model->kv_heads, builder->cosines, builder->sines);
    }
    ane_attend_options options = ane_attend_options_default();
    options.heads = model->heads;
    options.key_heads = model->kv_heads;
    if (builder->cache) {
        key = after_kept(graph, &builder->cache->keys[builder->block], key);
        value = after_kept(graph, &builder->cache->values[builder->block], value);
        options.mask = builder->cache->mask;
    }
    options.causal = !options.mask;
    x = ane_attend_with(graph, query, key, value, &options);
    x = linear(builder, names->attention_out, x, model->width, bias);
    return ane_name(graph, in_block(builder, names->attention_out).text, x);
}

static ane_value *mlp(const transformer_builder *builder, ane_value *x) {
    ane_graph *graph = builder->graph;
    const ane_transformer *model = builder->model;
    const ane_transformer_names *names = builder->names;
    ane_value *gate = NULL;
    if (names->gate)
        gate = ane_silu(graph, linear(builder, names->gate, x, model->hidden, model->mlp_bias));
    x = linear(builder, names->up, x, model->hidden, model->mlp_bias);
    x = names->gate ? ane_mul(graph, gate, x) : ane_gelu(graph, x);
    x = linear(builder, names->down, x, model->width, model->mlp_bias);
    return ane_name(graph, in_block(builder, names->down).text, x);
}

static ane_value *block(const transformer_builder *builder, ane_value *x) {
    ane_graph *graph = builder->graph;
    float dropout = (float)builder->model->dropout;
    ane_graph_begin_block(graph);
    ane_value *h = norm(builder, in_block(builder, builder->names->attention_norm).text, x);
    x = ane_add(graph, x, ane_dropout(graph, attention(builder, h), dropout));
    h = norm(builder, in_block(builder, builder->names->mlp_norm).text, x);
    x = ane_add(graph, x, ane_dropout(graph, mlp(builder, h), dropout));
    ane_graph_end_block(graph);
    return ane_name(graph, in_block(builder, NULL).text, x);
}

// Gives the learned vectors of the tokens' positions.
static ane_value *learned_positions(const transformer_builder *builder, int time) {
    ane_graph *graph = builder->graph;
    int rows = builder->model->positions ? builder->model->positions : time;
    ane_value *table =
        ane_layers_parameter(graph, builder->names->positions, "weight",
                             ANE_SHAPE(rows, builder->model->width), ANE_INIT_NORMAL, 1);
    if (builder->cache) return ane_lookup(graph, table, builder->cache->positions);
    return rows == time ? table : ane_slice(graph, table, 0, 0, time);
}

static ane_value *head(const transformer_builder *builder, ane_value *x, int vocabulary) {
    const ane_transformer *model = builder->model;
    if (!model->tied)
        return ane_linear(builder->graph, builder->names->head, x, vocabulary, model->head_bias);
    ane_value *embedding =
        ane_layers_parameter(builder->graph, builder->names->tokens, "weight",
                             ANE_SHAPE(vocabulary, model->width), ANE_INIT_NORMAL, 1);
    return ane_project(builder->graph, model->family->name, x, embedding, true);
}

static ane_value *build(transformer_builder *builder, ane_value *tokens) {
    ane_graph *graph = builder->graph;
    const ane_transformer_names *names = builder->names;
    int time = tokens->shape.dims[1];
    ane_value *x = ane_embedding(graph, names->tokens, tokens, builder->model->width);
    if (names->positions) x = ane_add(graph, x, learned_positions(builder, time));
    x = ane_name(graph, names->tokens, ane_dropout(graph, x, (float)builder->model->dropout));
    for (; x && builder->block < builder->model->layers; builder->block++) x = block(builder, x);
    if (builder->cache && time > 1) x = ane_slice(graph, x, 1, time - 1, 1);
    x = ane_name(graph, names->norm, norm(builder, names->norm, x));
    return ane_name(graph, names->head, head(builder, x, tokens->classes));
}

static bool is_in_layer(const char *parameter, const char *layer) {
    layer_name part;
    snprintf(part.text, sizeof part.text, ".%s.", layer);
    return strstr(parameter, part.text);
}

// Matrices are normal and biases zero. Those that write to the residual stream are smaller, so that
// its size does not grow with depth. Adapters keep their own start.
static void initialise(ane_graph *graph, size_t first_name, const ane_transformer *model) {
    const ane_transformer_names *names = &model->family->layers;
    for (size_t i = first_name; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || entry->init == ANE_INIT_CONSTANT ||
            ane_lora_is_adapter(entry->name))
            continue;
        bool matrix = entry->value->shape.rank == 2;
        entry->init = matrix ? ANE_INIT_NORMAL : ANE_INIT_CONSTANT;
        entry->init_scale = matrix ? WEIGHT_DEVIATION : 0;
        if (is_in_layer(entry->name, names->attention_out) || is_in_layer(entry->name, names->down))
            entry->init_scale /= sqrtf(2 * (float)model->layers);
    }
}

static void check_tokens(const ane_spec_layer *spec, const ane_transformer *model,
                         const ane_value *tokens) {
    int time = tokens->shape.dims[1];
    if (model->context && model->context != time)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "%s: the context is %d, but samples have %d tokens", spec->name,
                       model->context, time);
    if (model->positions && time > model->positions)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "%s: the model has %d positions, so a window cannot have %d tokens",
                       spec->name, model->positions, time);
    if (model->vocabulary && model->vocabulary != tokens->classes)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "%s: the model has %d different tokens and the data %d: read the data with "
                       "the model's schema",
                       spec->name, model->vocabulary, tokens->classes);
}

ane_value *ane_layers_transformer(ane_spec_layer *spec, ane_value *tokens) {
    ane_graph *graph = spec->graph;
    if (!tokens->classes || tokens->shape.rank != 2)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "%s: takes text, or other indices of [batch, time]", spec->name);
    ane_transformer model;
    ane_transformer_read(spec, &model);
    check_tokens(spec, &model, tokens);
    if (graph->status) return NULL;
    size_t first_name = graph->name_count;
    transformer_builder builder = {.graph = graph, .model = &model, .names = &model.family->layers};
    if (!builder.names->positions) add_rotation_tables(&builder, tokens->shape.dims[1]);
    ane_value *logits = build(&builder, tokens);
    initialise(graph, first_name, &model);
    return logits;
}

ane_value *ane_transformer_continue(ane_graph *graph, const ane_transformer *model,
                                    ane_value *tokens, const ane_transformer_cache *cache) {
    if (graph->status) return NULL;
    transformer_builder builder = {.graph = graph,
                                   .model = model,
                                   .names = &model->family->layers,
                                   .cache = cache,
                                   .cosines = cache->cosines,
                                   .sines = cache->sines};
    return build(&builder, tokens);
}
