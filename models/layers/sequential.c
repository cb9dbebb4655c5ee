// Builds the model that a spec describes, with the names that nn.Sequential would give.
#include <stdio.h>
#include <string.h>

#include "ane_train/base/text.h"
#include "ane_train/graph/ops.h"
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

static ane_value *conv(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    int channels = ane_spec_integer(spec, "channels", 0, 1);
    int kernel = ane_spec_integer(spec, "kernel", 3, 1);
    int stride = ane_spec_integer(spec, "stride", 1, 1);
    int padding = ane_spec_integer(spec, "padding", (kernel - 1) / 2, 0);
    const int *dims = x->shape.dims;
    if (x->shape.rank == 3)
        x = ane_reshape(model->graph, x, ANE_SHAPE(dims[0], 1, dims[1], dims[2]));
    return ane_conv(model->graph, name, x, channels, kernel, stride, padding,
                    ane_spec_flag(spec, "bias", true));
}

static ane_value *pool(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    int kernel = ane_spec_integer(spec, "kernel", 2, 1);
    int stride = ane_spec_integer(spec, "stride", kernel, 1);
    bool largest = strcmp(spec->name, "maxpool") == 0;
    return (largest ? ane_max_pool : ane_avg_pool)(model->graph, x, kernel, stride);
}

static ane_value *dropout(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)name;
    return ane_dropout(model->graph, x, (float)ane_spec_number(spec, "rate", 0.5));
}

static ane_value *batch_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)spec;
    return ane_batch_norm(model->graph, name, x);
}

static ane_value *layer_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    return ane_layer_norm(model->graph, name, x, ane_spec_flag(spec, "bias", true));
}

static ane_value *rms_norm(builder *model, ane_spec_layer *spec, const char *name, ane_value *x) {
    (void)spec;
    return ane_rms_norm(model->graph, name, x);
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
    ane_value *(*apply)(ane_graph *graph,
                        ane_value *x);  // A layer that is one op has this instead.
} kinds[] = {
    {"linear", linear, NULL},        {"conv", conv, NULL},
    {"maxpool", pool, NULL},         {"avgpool", pool, NULL},
    {"flatten", NULL, ane_flatten},  {"relu", NULL, ane_relu},
    {"gelu", NULL, ane_gelu},        {"tanh", NULL, ane_tanh},
    {"sigmoid", NULL, ane_sigmoid},  {"silu", NULL, ane_silu},
    {"dropout", dropout, NULL},      {"batchnorm", batch_norm, NULL},
    {"layernorm", layer_norm, NULL}, {"rmsnorm", rms_norm, NULL},
    {"embedding", embedding, NULL},  {"attention", attention, NULL},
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
