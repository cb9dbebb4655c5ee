// The config.json of GPT-2 and of Llama, read into a spec and written from one.
#include <math.h>
#include <string.h>

#include "datasets/schema.h"
#include "datasets/text/json_files.h"
#include "models/import/architectures.h"
#include "models/layers/transformer.h"

typedef enum { SETTING_INTEGER, SETTING_REAL, SETTING_FLAG } setting_type;

// A setting of config.json that is an argument of the spec. A list of them ends in {0}.
typedef struct {
    const char *key, *argument;
    setting_type type;
    size_t offset;  // The value lies here in an ane_transformer.
    // transformers assumes this if the key is absent. NAN leaves the value to the spec.
    double absent;
} setting;

// A setting that we implement for a few values only. They are JSON, and the first is the one that
// we write. An absent or null setting is always accepted. A list of them ends in {0}.
typedef struct {
    const char *key, *values[4];
} fixed_setting;

#define FIELD(name) offsetof(ane_transformer, name)

static const setting gpt2_settings[] = {
    {"n_layer", "layers", SETTING_INTEGER, FIELD(layers), 12},
    {"n_head", "heads", SETTING_INTEGER, FIELD(heads), 12},
    {"n_embd", "width", SETTING_INTEGER, FIELD(width), 768},
    {"n_inner", "hidden", SETTING_INTEGER, FIELD(hidden), NAN},
    {"n_positions", "positions", SETTING_INTEGER, FIELD(positions), 1024},
    {"vocab_size", "vocabulary", SETTING_INTEGER, FIELD(vocabulary), 50257},
    {"layer_norm_epsilon", "epsilon", SETTING_REAL, FIELD(epsilon), 1e-5},
    {"tie_word_embeddings", "tied", SETTING_FLAG, FIELD(tied), 1},
    {0},
};

static const fixed_setting gpt2_fixed[] = {
    {"model_type", {"\"gpt2\""}},
    {"architectures", {"[\"GPT2LMHeadModel\"]", "[\"GPT2Model\"]"}},
    {"activation_function", {"\"gelu_new\"", "\"gelu_pytorch_tanh\"", "\"gelu_fast\""}},
    {"scale_attn_weights", {"true"}},
    {"scale_attn_by_inverse_layer_idx", {"false"}},
    {0},
};

static const setting llama_settings[] = {
    {"num_hidden_layers", "layers", SETTING_INTEGER, FIELD(layers), 32},
    {"num_attention_heads", "heads", SETTING_INTEGER, FIELD(heads), 32},
    {"hidden_size", "width", SETTING_INTEGER, FIELD(width), 4096},
    {"num_key_value_heads", "kv_heads", SETTING_INTEGER, FIELD(kv_heads), NAN},
    {"head_dim", "head_size", SETTING_INTEGER, FIELD(head_size), NAN},
    {"intermediate_size", "hidden", SETTING_INTEGER, FIELD(hidden), 11008},
    {"max_position_embeddings", "positions", SETTING_INTEGER, FIELD(positions), 2048},
    {"vocab_size", "vocabulary", SETTING_INTEGER, FIELD(vocabulary), 32000},
    {"rms_norm_eps", "epsilon", SETTING_REAL, FIELD(epsilon), 1e-6},
    {"attention_bias", "attention_bias", SETTING_FLAG, FIELD(attention_bias), NAN},
    {"mlp_bias", "mlp_bias", SETTING_FLAG, FIELD(mlp_bias), NAN},
    {"tie_word_embeddings", "tied", SETTING_FLAG, FIELD(tied), 0},
    {0},
};

static const fixed_setting llama_fixed[] = {
    {"model_type", {"\"llama\""}},
    {"architectures", {"[\"LlamaForCausalLM\"]", "[\"LLaMAForCausalLM\"]", "[\"LlamaModel\"]"}},
    {"hidden_act", {"\"silu\"", "\"swish\""}},
    {0},
};

static const setting rope_theta[] = {
    {"rope_theta", "rope_theta", SETTING_REAL, FIELD(rope_theta), NAN},
    {0},
};

// All of these must be there if the type of rotation is "llama3".
static const setting rope_scaling[] = {
    {"factor", "rope_factor", SETTING_REAL, FIELD(rope_scaling.factor), NAN},
    {"low_freq_factor", "rope_low", SETTING_REAL, FIELD(rope_scaling.low), NAN},
    {"high_freq_factor", "rope_high", SETTING_REAL, FIELD(rope_scaling.high), NAN},
    {"original_max_position_embeddings", "rope_positions", SETTING_INTEGER,
     FIELD(rope_scaling.original_positions), NAN},
    {0},
};

// These settings change what a model computes, and we have only the value that turns each off.
static const fixed_setting turned_off[] = {
    {"quantization_config", {0}},
    {"quantization", {0}},
    {"auto_map", {0}},
    {"sliding_window", {0}},
    {"attention_chunk_size", {0}},
    {"pruned_heads", {"{}"}},
    {"add_cross_attention", {"false"}},
    {"is_encoder_decoder", {"false"}},
    {"is_causal", {"true"}},
    {"rope_interleaved", {"false"}},
    {"rope_traditional", {"false"}},
    {"partial_rotary_factor", {"1"}},
    {0},
};

static ane_status check_fixed(const cJSON *config, const fixed_setting *rows) {
    for (const fixed_setting *row = rows; row->key; row++) {
        const cJSON *value = ane_json_member(config, row->key);
        bool accepted = !value;
        for (size_t i = 0; !accepted && row->values[i]; i++) {
            cJSON *known;
            ANE_TRY(ane_json_parse(row->values[i], strlen(row->values[i]), &known));
            accepted = cJSON_Compare(value, known, true);
            cJSON_Delete(known);
        }
        if (!accepted)
            return ane_json_refuse(row->key,
                                   cJSON_IsArray(value) && value->child ? value->child : value);
    }
    return ANE_OK;
}

static ane_status read_value(const cJSON *object, const setting *row, double *out) {
    const cJSON *member = ane_json_member(object, row->key);
    *out = row->absent;
    if (!member) return ANE_OK;
    if (row->type == SETTING_FLAG) {
        bool flag = false;
        ANE_TRY(ane_json_flag(object, row->key, &flag));
        *out = flag;
        return ANE_OK;
    }
    bool whole = row->type == SETTING_INTEGER;
    *out = whole ? ane_json_index(member, INT32_MAX) : cJSON_GetNumberValue(member);
    if (*out > 0 && isfinite(*out)) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s must be a positive %snumber", row->key,
                    whole ? "whole " : "");
}

static ane_status read_settings(const cJSON *object, const setting *rows, ane_text *spec) {
    for (const setting *row = rows; row->key; row++) {
        double value;
        ANE_TRY(read_value(object, row, &value));
        if (isnan(value)) continue;
        bool first = row->offset == FIELD(layers);
        ane_text_printf(spec, "%c%s=%.10g", first ? ':' : ',', row->argument, value);
    }
    return ANE_OK;
}

static ane_status read_gpt2_spec(const cJSON *config, ane_text *spec) {
    ANE_TRY(check_fixed(config, gpt2_fixed));
    ANE_TRY(check_fixed(config, turned_off));
    ane_text_printf(spec, "gpt2");
    return read_settings(config, gpt2_settings, spec);
}

// Older files have rope_theta beside an optional object rope_scaling. Newer ones have all of it in
// rope_parameters.
static ane_status read_rope(const cJSON *config, ane_text *spec) {
    const char *key = ane_json_member(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const cJSON *rope = ane_json_member(config, key);
    if (rope && !cJSON_IsObject(rope)) return ane_json_refuse(key, rope);
    const cJSON *type = ane_json_member(rope, "rope_type");
    if (!type) type = ane_json_member(rope, "type");
    const char *name = type ? cJSON_GetStringValue(type) : "default";
    bool scaled = name && strcmp(name, "llama3") == 0;
    if (!scaled && !(name && strcmp(name, "default") == 0)) {
        ane_status status = ane_json_refuse("rope_type", type);
        return ane_fail(status, "%s: %s", key, ane_last_error());
    }
    ANE_TRY(check_fixed(rope, turned_off));
    ANE_TRY(read_settings(ane_json_member(rope, "rope_theta") ? rope : config, rope_theta, spec));
    for (const setting *row = rope_scaling; row->key; row++)
        if (scaled != (ane_json_member(rope, row->key) != NULL))
            return ane_fail(ANE_E_FORMAT, "%s: rope_type %s %s %s", key, name,
                            scaled ? "needs" : "takes no", row->key);
    return read_settings(rope, rope_scaling, spec);
}

static ane_status read_llama_spec(const cJSON *config, ane_text *spec) {
    ANE_TRY(check_fixed(config, llama_fixed));
    ANE_TRY(check_fixed(config, turned_off));
    ane_text_printf(spec, "llama");
    ANE_TRY(read_settings(config, llama_settings, spec));
    return read_rope(config, spec);
}

static bool write_settings(const ane_transformer *model, const setting *rows, cJSON *object) {
    for (const setting *row = rows; row->key; row++) {
        const void *field = (const char *)model + row->offset;
        cJSON *value = NULL;
        switch (row->type) {
            case SETTING_INTEGER:
                value = cJSON_AddNumberToObject(object, row->key, *(const int *)field);
                break;
            case SETTING_REAL:
                value = cJSON_AddNumberToObject(object, row->key, *(const double *)field);
                break;
            case SETTING_FLAG:
                value = cJSON_AddBoolToObject(object, row->key, *(const bool *)field);
                break;
        }
        if (!value) return false;
    }
    return true;
}

static bool write_fixed(const fixed_setting *rows, cJSON *config) {
    for (const fixed_setting *row = rows; row->key; row++)
        if (!cJSON_AddRawToObject(config, row->key, row->values[0])) return false;
    return true;
}

static ane_status write_gpt2_config(const ane_transformer *model, cJSON *config) {
    bool written = write_fixed(gpt2_fixed, config) && write_settings(model, gpt2_settings, config);
    return written ? ANE_OK : ane_fail_memory();
}

// This writes the older form of the rotation's settings, which every version of transformers reads.
static ane_status write_llama_config(const ane_transformer *model, cJSON *config) {
    bool written = write_fixed(llama_fixed, config) &&
                   write_settings(model, llama_settings, config) &&
                   write_settings(model, rope_theta, config);
    if (written && model->rope_scaling.factor != 1) {
        cJSON *rope = cJSON_AddObjectToObject(config, "rope_scaling");
        written = cJSON_AddStringToObject(rope, "rope_type", "llama3") &&
                  write_settings(model, rope_scaling, rope);
    }
    return written ? ANE_OK : ane_fail_memory();
}

static ane_status read_schema(const char *folder, const cJSON *config, char **out) {
    ane_schema schema;
    int32_t vocabulary = ane_json_index(ane_json_member(config, "vocab_size"), INT32_MAX);
    ANE_TRY(ane_schema_for_tokenizer(folder, ANE_MAX(vocabulary, 0), &schema));
    ane_status status = ane_schema_print(&schema, out);
    ane_schema_free(&schema);
    return status;
}

static bool is_gpt2(const cJSON *config) {
    return ane_json_text_is(config, "model_type", "gpt2");
}

static bool is_llama(const cJSON *config) {
    return ane_json_text_is(config, "model_type", "llama");
}

const ane_architecture ane_architecture_gpt2 = {
    .name = "gpt2",
    .matches = is_gpt2,
    .read_spec = read_gpt2_spec,
    .read_schema = read_schema,
    .write_config = write_gpt2_config,
    .optional_prefix = "transformer.",
    .transposed_prefix = "transformer.h.",
    .embedding = "transformer.wte.weight",
    .head = "lm_head.weight",
    .buffers = {".attn.bias", ".attn.masked_bias"},
    .dropouts = {"attn_pdrop", "embd_pdrop", "resid_pdrop"},
};

const ane_architecture ane_architecture_llama = {
    .name = "llama",
    .matches = is_llama,
    .read_spec = read_llama_spec,
    .read_schema = read_schema,
    .write_config = write_llama_config,
    .optional_prefix = "model.",
    .embedding = "model.embed_tokens.weight",
    .head = "lm_head.weight",
    .buffers = {".rotary_emb.inv_freq"},
    .dropouts = {"attention_dropout"},
};
