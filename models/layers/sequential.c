// Builds the model that a spec describes, with the names that nn.Sequential would give.
#include <float.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/text.h"
#include "models/layers/parameters.h"
#include "models/layers/resnet.h"
#include "models/layers/transformer.h"

enum { MAX_LAYERS = 1000, MAX_NESTING = 8, NAME_CAPACITY = 64 };

typedef struct {
    ane_graph *graph;
    const char *text;  // This is the rest of the spec, which is still to be read.
    int outputs;
    bool tokens;  // The input is a sequence of indices, so linear layers apply at each position.
    int layers, depth;
    char failed_at[NAME_CAPACITY];
} builder;

typedef ane_value *layer_fn(builder *model, ane_spec_layer *spec, const char *name, ane_value *x);

static ane_value *sequence(builder *model, const char *parent, ane_value *x);

static ane_value *linear(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    int outputs = ane_spec_integer(spec, "outputs", model->outputs, 1);
    if (x->shape.rank != 2 && !model->tokens) x = ane_flatten(model->graph, x);
    return ane_linear(model->graph, name, x, outputs, ane_spec_flag(spec, "bias", true));
}

// A layer for images takes [batch, height, width] as images of one channel.
static ane_value *as_images(ane_graph *graph, ane_value *x) {
    const int *dims = x->shape.dims;
    return x->shape.rank == 3 ? ane_reshape(graph, x, ANE_SHAPE(dims[0], 1, dims[1], dims[2])) : x;
}

// Builds conv, conv1d and convtranspose.
static ane_value *conv(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    ane_graph *graph = model->graph;
    ane_conv_options options = ane_conv_options_default();
    options.transposed = strcmp(spec->name, "convtranspose") == 0;
    int channels = ane_spec_integer(spec, "channels", 0, 1);
    int kernel = ane_spec_integer(spec, "kernel", options.transposed ? 4 : 3, 1);
    options.stride = ane_spec_integer(spec, "stride", options.transposed ? 2 : 1, 1);
    options.padding = ane_spec_integer(spec, "padding", (kernel - 1) / 2, 0);
    if (options.transposed) options.output_padding = ane_spec_integer(spec, "outputpadding", 0, 0);
    options.groups = ane_spec_integer(spec, "groups", 1, 1);
    const int *dims = x->shape.dims;
    if (strcmp(spec->name, "conv1d") != 0) {
        x = as_images(graph, x);
        if (!ane_graph_accepts_images(graph, "conv", x)) return NULL;
    } else if (x->shape.rank == 2) {
        x = ane_reshape(graph, x, ANE_SHAPE(dims[0], 1, dims[1]));
    } else if (x->shape.rank != 3 || model->tokens) {
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "conv1d: takes numbers of [batch, channels, length], not %s%s",
                              model->tokens ? "text of " : "", ane_shape_print(x->shape).text);
    }
    return ane_conv_with(graph, name, x, channels, kernel, ane_spec_flag(spec, "bias", true),
                         &options);
}

static ane_value *pool(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    int kernel = ane_spec_integer(spec, "kernel", 2, 1);
    int stride = ane_spec_integer(spec, "stride", kernel, 1);
    int padding = ane_spec_integer(spec, "padding", 0, 0);
    bool largest = strcmp(spec->name, "maxpool") == 0;
    return (largest ? ane_max_pool_padded : ane_avg_pool_padded)(model->graph, x, kernel, stride,
                                                                 padding);
}

static ane_value *upsample(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    return ane_upsample(model->graph, as_images(model->graph, x),
                        ane_spec_integer(spec, "factor", 2, 1));
}

static ane_value *leaky_relu(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    return ane_leaky_relu(model->graph, x, (float)ane_spec_number(spec, "slope", 0.01));
}

// Builds gru and lstm. A row of numbers is a series with one number for each step, and an image of
// one channel is a series of its rows.
static ane_value *recurrent(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    ane_graph *graph = model->graph;
    int width = ane_spec_integer(spec, "width", 0, 1),
        layers = ane_spec_integer(spec, "layers", 1, 1);
    const int *dims = x->shape.dims;
    if (x->classes) return ane_graph_fail(graph, ANE_E_ARGUMENT, "text needs an embedding first");
    if (x->shape.rank == 2)
        x = ane_reshape(graph, x, ANE_SHAPE(dims[0], dims[1], 1));
    else if (x->shape.rank == 4 && dims[1] == 1)
        x = ane_reshape(graph, x, ANE_SHAPE(dims[0], dims[2], dims[3]));
    x = strcmp(spec->name, "gru") == 0 ? ane_gru(graph, name, x, width, layers, NULL)
                                       : ane_lstm(graph, name, x, width, layers, NULL, NULL);
    if (!x || !ane_spec_flag(spec, "last", false)) return x;
    return ane_flatten(graph, ane_slice(graph, x, 1, x->shape.dims[1] - 1, 1));
}

static ane_value *dropout(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    return ane_dropout(model->graph, x, (float)ane_spec_number(spec, "rate", 0.5));
}

static ane_value *batch_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    float epsilon = (float)ane_spec_keyed_number(spec, "epsilon", ANE_NORM_EPSILON);
    float momentum = (float)ane_spec_keyed_number(spec, "momentum", ANE_BATCH_NORM_MOMENTUM);
    return ane_batch_norm_with(model->graph, name, x, epsilon, momentum);
}

static ane_value *layer_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    float epsilon = (float)ane_spec_keyed_number(spec, "epsilon", ANE_NORM_EPSILON);
    return ane_layer_norm_with(model->graph, name, x, ane_spec_flag(spec, "bias", true), epsilon);
}

static ane_value *rms_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    float epsilon = (float)ane_spec_keyed_number(spec, "epsilon", FLT_EPSILON);
    return ane_rms_norm_with(model->graph, name, x, epsilon);
}

static ane_value *group_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    int groups = ane_spec_integer(spec, "groups", 0, 1);
    float epsilon = (float)ane_spec_keyed_number(spec, "epsilon", ANE_NORM_EPSILON);
    return ane_group_norm(model->graph, name, x, groups, epsilon);
}

static ane_value *embedding(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    return ane_embedding(model->graph, name, x, ane_spec_integer(spec, "width", 0, 1));
}

static ane_value *attention(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    int heads = ane_spec_integer(spec, "heads", 1, 1);
    return ane_attention(model->graph, name, x, heads, ane_spec_flag(spec, "bias", true));
}

static ane_value *residual(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    ane_graph *graph = spec->graph;
    if (model->depth == MAX_NESTING)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "residuals nest at most %d deep", MAX_NESTING);
    model->depth++;
    ane_value *branch = ane_spec_skip(&model->text, '(') ? sequence(model, name, x) : NULL;
    model->depth--;
    if (!branch || !ane_spec_skip(&model->text, ')'))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "expected residual(LAYER,LAYER...)");
    if (!ane_shape_equal(branch->shape, x->shape))
        return ane_graph_fail_shapes(graph, "residual", "the branch changes the shape", x->shape,
                                     branch->shape);
    return ane_add(graph, x, branch);
}

static const struct {
    const char *name;
    layer_fn *build;
    // A layer that is one op has this instead.
    ane_value *(*apply)(ane_graph *graph, ane_value *x);
} kinds[] = {
    {"linear", linear, NULL},
    {"conv", conv, NULL},
    {"conv1d", conv, NULL},
    {"convtranspose", conv, NULL},
    {"maxpool", pool, NULL},
    {"avgpool", pool, NULL},
    {"globalmaxpool", NULL, ane_global_max_pool},
    {"globalavgpool", NULL, ane_global_avg_pool},
    {"upsample", upsample, NULL},
    {"flatten", NULL, ane_flatten},
    {"relu", NULL, ane_relu},
    {"leakyrelu", leaky_relu, NULL},
    {"gelu", NULL, ane_gelu},
    {"tanh", NULL, ane_tanh},
    {"sigmoid", NULL, ane_sigmoid},
    {"silu", NULL, ane_silu},
    {"softplus", NULL, ane_softplus},
    {"dropout", dropout, NULL},
    {"batchnorm", batch_norm, NULL},
    {"layernorm", layer_norm, NULL},
    {"rmsnorm", rms_norm, NULL},
    {"groupnorm", group_norm, NULL},
    {"embedding", embedding, NULL},
    {"attention", attention, NULL},
    {"gru", recurrent, NULL},
    {"lstm", recurrent, NULL},
    {"residual", residual, NULL},
};

static ane_value *fail_unknown(const ane_spec_layer *spec) {
    ane_text known = {0};
    for (size_t i = 0; i < ANE_LENGTH(kinds); i++) ane_text_printf(&known, "%s, ", kinds[i].name);
    ane_graph_fail(
        spec->graph, ANE_E_ARGUMENT,
        "\"%s\" is not a layer; the layers are %sand the whole models are mlp, cnn, gpt, "
        "gpt2, llama, resnet18, resnet34 and resnet50",
        spec->name, known.failed ? "" : known.data);
    ane_text_free(&known);
    return NULL;
}

static ane_value *layer(builder *model, const char *name, ane_value *x) {
    ane_spec_layer spec;
    if (++model->layers > MAX_LAYERS)
        return ane_graph_fail(model->graph, ANE_E_ARGUMENT, "over the limit of %d layers",
                              MAX_LAYERS);
    if (!ane_spec_read_layer(model->graph, &model->text, &spec)) return NULL;
    for (size_t i = 0; i < ANE_LENGTH(kinds); i++) {
        if (strcmp(spec.name, kinds[i].name) != 0) continue;
        x = kinds[i].build ? kinds[i].build(model, &spec, name, x)
                           : kinds[i].apply(model->graph, x);
        ane_spec_finish(&spec);
        return ane_name(model->graph, name, x);
    }
    return fail_unknown(&spec);
}

static ane_value *sequence(builder *model, const char *parent, ane_value *x) {
    char name[NAME_CAPACITY];
    int index = 0;
    do {
        snprintf(name, sizeof name, "%.48s%s%d", parent, *parent ? "." : "", index++);
        x = layer(model, name, x);
    } while (x && ane_spec_skip(&model->text, ','));
    if (!x && !*model->failed_at) memcpy(model->failed_at, name, sizeof name);
    return x;
}

static void expand_mlp(ane_spec_layer *spec, ane_text *layers) {
    while (ane_spec_has_positional(spec) && !spec->graph->status)
        ane_text_printf(layers, "linear:%d,relu,", ane_spec_integer(spec, "width", 0, 1));
    ane_text_printf(layers, "linear");
}

static void expand_cnn(ane_spec_layer *spec, ane_text *layers) {
    if (!spec->count) ane_text_printf(layers, "conv:16,relu,maxpool,conv:32,relu,maxpool,");
    while (ane_spec_has_positional(spec) && !spec->graph->status)
        ane_text_printf(layers, "conv:%d,relu,maxpool,", ane_spec_integer(spec, "channels", 0, 1));
    ane_text_printf(layers, "flatten,linear");
}

static ane_value *expect_end(builder *model, ane_value *x) {
    if (ane_spec_skip(&model->text, '\0')) return x;
    return ane_graph_fail(model->graph, ANE_E_ARGUMENT, "expected its end at \"%.24s\"",
                          model->text);
}

static ane_value *whole_model(builder *model, ane_value *x) {
    const char *start = model->text;
    ane_spec_layer first;
    if (!ane_spec_read_layer(model->graph, &model->text, &first)) return NULL;
    if (ane_transformer_is_named(first.name))
        return expect_end(model, ane_layers_transformer(&first, x));
    if (ane_layers_is_resnet(first.name))
        return expect_end(model, ane_layers_resnet(&first, x, model->outputs));
    bool mlp = strcmp(first.name, "mlp") == 0;
    if (!mlp && strcmp(first.name, "cnn") != 0) {
        model->text = start;
        return expect_end(model, sequence(model, "", x));
    }
    if (x->classes)
        return ane_graph_fail(model->graph, ANE_E_ARGUMENT,
                              "text needs gpt, or an embedding first");
    ane_text layers = {0};
    (mlp ? expand_mlp : expand_cnn)(&first, &layers);
    ane_spec_finish(&first);
    if (layers.failed) ane_graph_fail_memory(model->graph);
    expect_end(model, x);
    model->text = layers.data;
    x = model->graph->status ? NULL : sequence(model, "", x);
    ane_text_free(&layers);
    return x;
}

ane_value *ane_layers(ane_graph *graph, const char *spec, ane_value *x, int outputs) {
    if (!ane_graph_accepts_any(graph, "layers", x)) return NULL;
    builder model = {graph, spec ? spec : "", outputs, x->classes != 0, 0, 0, ""};
    ane_value *output = whole_model(&model, x);
    if (!graph->status) return output;
    // The message is recorded again, with the spec and the layer before the cause.
    ane_status status = ane_graph_status(graph);
    graph->status = ANE_OK;
    return ane_graph_fail(graph, status, "model \"%.200s\"%s%s: %s", spec ? spec : "",
                          *model.failed_at ? ", layer " : "", model.failed_at, ane_last_error());
}
