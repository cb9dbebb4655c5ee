// Builds the residual networks of He and others (2015). Parameters and results have the names that
// timm and torchvision give them. As there, a bottleneck block strides in its 3x3 convolution.
#include "models/layers/resnet.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/graph/ops.h"

enum { MAX_STAGES = 4, MAX_BLOCKS = 64, MAX_WIDTH = 1024, BOTTLENECK_GROWTH = 4 };

typedef struct {
    const char *name;
    int blocks[MAX_STAGES];  // Each stage has this many blocks. A 0 ends the list.
    bool bottleneck;
    int width;  // The first stage has this many channels, and each later one twice as many.
    int stem;   // The first convolution has this many channels.
} resnet_settings;

static const resnet_settings variants[] = {
    {.name = "resnet"},
    {.name = "resnet18", .blocks = {2, 2, 2, 2}},
    {.name = "resnet34", .blocks = {3, 4, 6, 3}},
    {.name = "resnet50", .blocks = {3, 4, 6, 3}, .bottleneck = true},
};

static const resnet_settings *find_variant(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(variants); i++)
        if (strcmp(name, variants[i].name) == 0) return &variants[i];
    return NULL;
}

bool ane_layers_is_resnet(const char *name) {
    return find_variant(name) != NULL;
}

typedef struct {
    char text[64];
} layer_name;

static layer_name name_within(const char *block, const char *layer) {
    layer_name name;
    snprintf(name.text, sizeof name.text, "%.32s%s%.16s", block, *block ? "." : "", layer);
    return name;
}

// Adds a convolution without a bias, and its batch norm. The weights start normal, with the
// variance 2 / (channels * kernel * kernel).
static ane_value *conv_norm(ane_graph *graph, const char *block, const char *conv, const char *norm,
                            ane_value *x, int channels, int kernel, int stride) {
    layer_name name = name_within(block, conv);
    x = ane_conv(graph, name.text, x, channels, kernel, stride, kernel / 2, false);
    if (!x) return NULL;
    ane_graph_name *weight = ane_graph_named(graph, name_within(name.text, "weight").text);
    weight->init = ANE_INIT_NORMAL;
    weight->init_scale = sqrtf(2 / (float)(channels * kernel * kernel));
    return ane_batch_norm(graph, name_within(block, norm).text, x);
}

static ane_value *basic_branch(ane_graph *graph, const char *block, ane_value *x, int width,
                               int stride) {
    x = ane_relu(graph, conv_norm(graph, block, "conv1", "bn1", x, width, 3, stride));
    return conv_norm(graph, block, "conv2", "bn2", x, width, 3, 1);
}

static ane_value *bottleneck_branch(ane_graph *graph, const char *block, ane_value *x, int width,
                                    int stride) {
    x = ane_relu(graph, conv_norm(graph, block, "conv1", "bn1", x, width, 1, 1));
    x = ane_relu(graph, conv_norm(graph, block, "conv2", "bn2", x, width, 3, stride));
    return conv_norm(graph, block, "conv3", "bn3", x, width * BOTTLENECK_GROWTH, 1, 1);
}

// Adds block `index` of `stage`, both counted from 0. Each stage after the first starts by halving
// the image's sides.
static ane_value *residual_block(ane_graph *graph, const resnet_settings *net, int stage, int index,
                                 ane_value *x) {
    layer_name block;
    snprintf(block.text, sizeof block.text, "layer%d.%d", stage + 1, index);
    int width = net->width << stage, stride = stage > 0 && index == 0 ? 2 : 1;
    int channels = net->bottleneck ? width * BOTTLENECK_GROWTH : width;
    ane_graph_begin_block(graph);
    ane_value *branch =
        (net->bottleneck ? bottleneck_branch : basic_branch)(graph, block.text, x, width, stride);
    if (stride != 1 || channels != x->shape.dims[1])
        x = conv_norm(graph, block.text, "downsample.0", "downsample.1", x, channels, 1, stride);
    x = ane_relu(graph, ane_add(graph, branch, x));
    ane_graph_end_block(graph);
    return ane_name(graph, block.text, x);
}

static resnet_settings read_settings(ane_spec_layer *spec) {
    resnet_settings net = *find_variant(spec->name);
    bool named_depth = net.blocks[0] != 0;
    for (int stage = 0; !named_depth && stage < MAX_STAGES && ane_spec_has_positional(spec);
         stage++) {
        net.blocks[stage] = ane_spec_integer(spec, "", 0, 1);
        if (net.blocks[stage] > MAX_BLOCKS)
            ane_graph_fail(spec->graph, ANE_E_ARGUMENT, "resnet: a stage has at most %d blocks",
                           MAX_BLOCKS);
    }
    if (!net.blocks[0] || ane_spec_has_positional(spec))
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "write resnet18, resnet34 or resnet50, or give the blocks of 1 to %d "
                       "stages, as in resnet:2,2,2,2",
                       MAX_STAGES);
    net.width = ane_spec_integer(spec, "width", 64, 1);
    net.stem = ane_spec_integer(spec, "stem", net.width, 1);
    net.bottleneck = ane_spec_flag(spec, "bottleneck", net.bottleneck);
    ane_spec_finish(spec);
    if (net.width > MAX_WIDTH || net.stem > MAX_WIDTH)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT, "%s: width and stem are at most %d", net.name,
                       MAX_WIDTH);
    return net;
}

ane_value *ane_layers_resnet(ane_spec_layer *spec, ane_value *images, int outputs) {
    ane_graph *graph = spec->graph;
    resnet_settings net = read_settings(spec);
    if (!ane_graph_accepts_images(graph, net.name, images)) return NULL;
    ane_graph_begin_block(graph);
    ane_value *x = ane_relu(graph, conv_norm(graph, "", "conv1", "bn1", images, net.stem, 7, 2));
    x = ane_name(graph, "maxpool", ane_max_pool_padded(graph, x, 3, 2, 1));
    ane_graph_end_block(graph);
    for (int stage = 0; stage < MAX_STAGES; stage++)
        for (int index = 0; x && index < net.blocks[stage]; index++)
            x = residual_block(graph, &net, stage, index, x);
    x = ane_name(graph, "global_pool", ane_flatten(graph, ane_global_avg_pool(graph, x)));
    return ane_name(graph, "fc", ane_linear(graph, "fc", x, outputs, true));
}
