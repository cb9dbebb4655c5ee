// Builds GPT-2's architecture: learned positions, and pre-norm blocks of attention and a GELU MLP.
#include "models/layers/gpt.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/graph/ops.h"

enum { MAX_BLOCKS = 256, MAX_WIDTH = 1 << 16, MLP_GROWTH = 4 };
static const float WEIGHT_DEVIATION = 0.02f;

typedef struct {
    int layers, heads, width;
    float dropout;
    bool bias, tied;
} settings;

typedef struct {
    char text[48];
} block_name;

static block_name name_in_block(int block, const char *suffix) {
    block_name name;
    snprintf(name.text, sizeof name.text, "blocks.%d%s", block, suffix);
    return name;
}

static ane_value *block(ane_graph *graph, const settings *gpt, int index, ane_value *x) {
    ane_value *h = ane_layer_norm(graph, name_in_block(index, ".norm1").text, x, gpt->bias);
    h = ane_attention(graph, name_in_block(index, "").text, h, gpt->heads, gpt->bias);
    h = ane_name(graph, name_in_block(index, ".proj").text, h);
    x = ane_add(graph, x, ane_dropout(graph, h, gpt->dropout));

    h = ane_layer_norm(graph, name_in_block(index, ".norm2").text, x, gpt->bias);
    h = ane_linear(graph, name_in_block(index, ".up").text, h, MLP_GROWTH * gpt->width, gpt->bias);
    h = ane_gelu(graph, h);
    h = ane_linear(graph, name_in_block(index, ".down").text, h, gpt->width, gpt->bias);
    h = ane_name(graph, name_in_block(index, ".down").text, h);
    x = ane_add(graph, x, ane_dropout(graph, h, gpt->dropout));
    return ane_name(graph, name_in_block(index, "").text, x);
}

// Matrices are normal and biases zero. Those that write to the residual stream are smaller, so that
// its size does not grow with depth.
static void initialise(ane_graph *graph, size_t first_name, const settings *gpt) {
    for (size_t i = first_name; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || entry->init == ANE_INIT_CONSTANT) continue;
        bool matrix = entry->value->shape.rank == 2;
        entry->init = matrix ? ANE_INIT_NORMAL : ANE_INIT_CONSTANT;
        entry->init_scale = matrix ? WEIGHT_DEVIATION : 0;
        if (strstr(entry->name, ".proj.") || strstr(entry->name, ".down."))
            entry->init_scale /= sqrtf(2 * (float)gpt->layers);
    }
}

static settings read_settings(ane_spec_layer *spec, int time) {
    settings gpt;
    gpt.layers = ane_spec_integer(spec, "layers", 4, 1);
    gpt.heads = ane_spec_integer(spec, "heads", 4, 1);
    gpt.width = ane_spec_integer(spec, "width", 128, 1);
    if (ane_spec_has_positional(spec))
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "gpt: after layers, heads and width, use KEY=NUMBER");
    int context = ane_spec_integer(spec, "context", time, 1);
    gpt.dropout = (float)ane_spec_number(spec, "dropout", 0);
    gpt.bias = ane_spec_flag(spec, "bias", false);
    gpt.tied = ane_spec_flag(spec, "tied", true);
    ane_spec_finish(spec);
    if (gpt.layers > MAX_BLOCKS || gpt.width > MAX_WIDTH)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "gpt: the limits are %d layers and a width of %d", MAX_BLOCKS, MAX_WIDTH);
    if (context != time)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "gpt: the context is %d, but samples have %d tokens", context, time);
    return gpt;
}

ane_value *ane_layers_gpt(ane_spec_layer *spec, ane_value *tokens) {
    ane_graph *graph = spec->graph;
    if (!tokens->classes || tokens->shape.rank != 2)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "gpt: takes text, or other indices of [batch, time]");
    int time = tokens->shape.dims[1];
    settings gpt = read_settings(spec, time);
    if (graph->status) return NULL;

    size_t first_name = graph->name_count;
    ane_value *x = ane_embedding(graph, "tokens", tokens, gpt.width);
    ane_value *positions =
        ane_parameter(graph, "positions.weight", ANE_SHAPE(time, gpt.width), ANE_INIT_NORMAL, 1);
    x = ane_name(graph, "tokens", ane_dropout(graph, ane_add(graph, x, positions), gpt.dropout));
    for (int i = 0; x && i < gpt.layers; i++) x = block(graph, &gpt, i, x);
    x = ane_name(graph, "norm", ane_layer_norm(graph, "norm", x, gpt.bias));
    x = gpt.tied ? ane_project(graph, "gpt", x, ane_graph_find(graph, "tokens.weight"), true)
                 : ane_linear(graph, "head", x, tokens->classes, gpt.bias);
    initialise(graph, first_name, &gpt);
    return ane_name(graph, "head", x);
}
