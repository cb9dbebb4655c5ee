// The families of transformers, and the arguments of their specs. gpt2 and llama name their layers
// as transformers does, so that pretrained weights and adapters need no renaming.
#include <string.h>

#include "ane_train/graph/ops.h"
#include "models/layers/transformer.h"

enum { MAX_LAYERS = 256, MAX_WIDTH = 1 << 16, MAX_HIDDEN = 1 << 20, MAX_VOCABULARY = 1 << 22 };

static double positive(ane_spec_layer *spec, const char *key, double fallback) {
    double value = ane_spec_number(spec, key, fallback);
    if (!(value >= 1e-30 && value <= 1e30))
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT, "%s needs a positive number for \"%s\"",
                       spec->name, key);
    return value;
}

static void read_gpt(ane_spec_layer *spec, ane_transformer *model) {
    bool bias = ane_spec_flag(spec, "bias", false);
    model->attention_bias = model->mlp_bias = model->norm_bias = model->head_bias = bias;
}

static void read_sizes(ane_spec_layer *spec, ane_transformer *model) {
    model->hidden = ane_spec_integer(spec, "hidden", model->hidden, 1);
    model->positions = ane_spec_integer(spec, "positions", 0, 0);
    model->vocabulary = ane_spec_integer(spec, "vocabulary", 0, 0);
    model->epsilon = positive(spec, "epsilon", model->epsilon);
}

static void read_gpt2(ane_spec_layer *spec, ane_transformer *model) {
    model->attention_bias = model->mlp_bias = model->norm_bias = true;
    read_sizes(spec, model);
}

static void read_rope(ane_spec_layer *spec, ane_transformer *model) {
    ane_rope_scaling *scaling = &model->rope_scaling;
    model->rope_theta = positive(spec, "ropetheta", 10000);
    scaling->factor = positive(spec, "ropefactor", 1);
    scaling->low = positive(spec, "ropelow", 1);
    scaling->high = positive(spec, "ropehigh", 4);
    scaling->original_positions = ane_spec_integer(spec, "ropepositions", 8192, 1);
    if (scaling->high <= scaling->low)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT, "llama: rope_high must be above rope_low");
    if (model->head_size % 2)
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "llama: rotary positions need heads of an even size, not %d",
                       model->head_size);
}

static void read_llama(ane_spec_layer *spec, ane_transformer *model) {
    // With 8/3 of the width, the three matrices of a gated MLP are as large as a GPT's two.
    model->hidden = (int)ane_round_up((size_t)model->width * 8 / 3, 32);
    read_sizes(spec, model);
    model->kv_heads = ane_spec_integer(spec, "kvheads", model->heads, 1);
    int head_size = ane_spec_integer(spec, "headsize", 0, 0);
    if (head_size) model->head_size = head_size;
    model->attention_bias = ane_spec_flag(spec, "attentionbias", false);
    model->mlp_bias = ane_spec_flag(spec, "mlpbias", false);
    read_rope(spec, model);
}

static const ane_transformer_family families[] = {
    {"gpt",
     {.tokens = "tokens",
      .positions = "positions",
      .blocks = "blocks",
      .attention_norm = "norm1",
      .qkv = "qkv",
      .attention_out = "proj",
      .mlp_norm = "norm2",
      .up = "up",
      .down = "down",
      .norm = "norm",
      .head = "head"},
     .lora_targets = "qkv",
     .read_arguments = read_gpt},
    {"gpt2",
     {.tokens = "transformer.wte",
      .positions = "transformer.wpe",
      .blocks = "transformer.h",
      .attention_norm = "ln_1",
      .qkv = "attn.c_attn",
      .attention_out = "attn.c_proj",
      .mlp_norm = "ln_2",
      .up = "mlp.c_fc",
      .down = "mlp.c_proj",
      .norm = "transformer.ln_f",
      .head = "lm_head"},
     .lora_targets = "c_attn",
     .read_arguments = read_gpt2},
    {"llama",
     {.tokens = "model.embed_tokens",
      .blocks = "model.layers",
      .attention_norm = "input_layernorm",
      .query = "self_attn.q_proj",
      .key = "self_attn.k_proj",
      .value = "self_attn.v_proj",
      .attention_out = "self_attn.o_proj",
      .mlp_norm = "post_attention_layernorm",
      .gate = "mlp.gate_proj",
      .up = "mlp.up_proj",
      .down = "mlp.down_proj",
      .norm = "model.norm",
      .head = "lm_head"},
     .rms_norm = true,
     .lora_targets = "q_proj,v_proj",
     .read_arguments = read_llama},
};

static const ane_transformer_family *find_family(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(families); i++)
        if (strcmp(name, families[i].name) == 0) return &families[i];
    return NULL;
}

bool ane_transformer_is_named(const char *name) {
    return find_family(name);
}

static void check_sizes(ane_spec_layer *spec, const ane_transformer *model) {
    ane_graph *graph = spec->graph;
    if (!model->head_size)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %d heads do not divide width %d", spec->name,
                       model->heads, model->width);
    if (model->heads % model->kv_heads)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %d heads of keys do not divide the %d heads",
                       spec->name, model->kv_heads, model->heads);
    if (model->hidden > MAX_HIDDEN || (int64_t)model->heads * model->head_size > MAX_HIDDEN)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: the limit for a layer is %d outputs", spec->name,
                       MAX_HIDDEN);
    if (model->vocabulary > MAX_VOCABULARY)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: the limit is a vocabulary of %d", spec->name,
                       MAX_VOCABULARY);
}

void ane_transformer_read(ane_spec_layer *spec, ane_transformer *out) {
    *out = (ane_transformer){.family = find_family(spec->name), .epsilon = 1e-5};
    out->layers = ane_spec_integer(spec, "layers", 4, 1);
    out->heads = out->kv_heads = ane_spec_integer(spec, "heads", 4, 1);
    out->width = ane_spec_integer(spec, "width", 128, 1);
    if (ane_spec_has_positional(spec))
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "%s: after layers, heads and width, use KEY=NUMBER", spec->name);
    if (out->layers > MAX_LAYERS || out->width > MAX_WIDTH) {
        ane_graph_fail(spec->graph, ANE_E_ARGUMENT,
                       "%s: the limits are %d layers and a width of %d", spec->name, MAX_LAYERS,
                       MAX_WIDTH);
        return;
    }
    out->head_size = out->width % out->heads ? 0 : out->width / out->heads;
    out->hidden = 4 * out->width;
    out->context = ane_spec_integer(spec, "context", 0, 0);
    out->dropout = ane_spec_number(spec, "dropout", 0);
    out->tied = ane_spec_flag(spec, "tied", true);
    out->family->read_arguments(spec, out);
    ane_spec_finish(spec);
    check_sizes(spec, out);
}

ane_status ane_transformer_parse(const char *spec, ane_transformer *out) {
    *out = (ane_transformer){0};
    ane_spec_layer layer;
    const char *rest = spec;
    if (!spec || !ane_spec_read_layer(NULL, &rest, &layer) || !find_family(layer.name))
        return ANE_OK;
    ANE_TRY(ane_graph_create(1, &layer.graph));  // The graph is only there to record a failure.
    ane_transformer_read(&layer, out);
    ane_status status = ane_graph_status(layer.graph);
    ane_graph_free(layer.graph);
    return status ? ane_fail(status, "model \"%.200s\": %s", spec, ane_last_error()) : ANE_OK;
}
