// Writes a model with its adapters added into its weights. A GPT-2 or a Llama that has a tokenizer
// is written as transformers writes it, and any other model as a model file of ours.
#include <string.h>

#include "ane_train/base/file.h"
#include "models/export/adapter.h"
#include "models/import/architectures.h"
#include "models/import/hub.h"
#include "models/layers/lora.h"
#include "models/stored_graph.h"

enum { MAX_SETTINGS_BYTES = 64 << 20 };

// Reads the parameter that is called the first `length` bytes of `layer` and then `role`. *out is
// NULL if there is none, and the caller frees it otherwise.
static ane_status read_sibling(const ane_model *model, const char *layer, size_t length,
                               const char *role, float **out) {
    char *name = ane_format("%.*s%s", (int)length, layer, role);
    const ane_graph_name *entry = name ? ane_graph_named(model->graph, name) : NULL;
    size_t count = entry ? ane_shape_count(entry->value->shape) : 0;
    *out = entry ? ane_alloc(count, sizeof **out) : NULL;
    ane_status status = !name || (entry && !*out) ? ANE_E_MEMORY : ANE_OK;
    if (*out) status = ane_session_read(model->session, name, *out, count);
    free(name);
    return status;
}

// Computes W += scale B A, where W is [outputs, inputs], B [outputs, rank] and A [rank, inputs].
static void add_product(float *weight, ane_shape shape, const float *b, const float *a, size_t rank,
                        float scale) {
    size_t outputs = (size_t)shape.dims[0], inputs = (size_t)shape.dims[1];
    for (size_t row = 0; row < outputs; row++)
        for (size_t r = 0; r < rank; r++)
            for (size_t column = 0; column < inputs; column++)
                weight[row * inputs + column] += scale * b[row * rank + r] * a[r * inputs + column];
}

// Reads a parameter that is not an adapter, with its layer's adapter added if it has one.
static ane_status read_merged(const ane_model *model, const ane_store_entry *parameter,
                              float *values) {
    const char *name = parameter->info.name;
    size_t length = ane_lora_layer_length(name, ".weight");
    ane_store_read(parameter, ANE_STORE_VALUE, values);
    if (!length || !model->config.lora_rank) return ANE_OK;
    float *a, *b = NULL;
    ane_status status = read_sibling(model, name, length, ANE_LORA_A, &a);
    if (!status) status = read_sibling(model, name, length, ANE_LORA_B, &b);
    if (!status && a && b)
        add_product(values, parameter->info.shape, b, a, (size_t)model->config.lora_rank,
                    model->config.lora_alpha / (float)model->config.lora_rank);
    free(a);
    free(b);
    return status;
}

static ane_status add_tensor(const ane_model *model, const ane_architecture *architecture,
                             const ane_store_entry *parameter, ane_tensor_writer *file) {
    const ane_tensor_info *info = &parameter->info;
    const int *dims = info->shape.dims;
    bool transposed = architecture && ane_architecture_transposes(architecture, info);
    float *stored = ane_tensor_writer_add(file, "", info->name,
                                          transposed ? ANE_SHAPE(dims[1], dims[0]) : info->shape);
    if (!stored) return ane_fail_memory();
    if (!transposed) return read_merged(model, parameter, stored);
    float *values = ane_alloc(info->count, sizeof *values);
    ane_status status = values ? read_merged(model, parameter, values) : ANE_E_MEMORY;
    if (!status) ane_import_transpose(values, (size_t)dims[0], (size_t)dims[1], stored);
    free(values);
    return status;
}

static ane_status write_weights(const ane_model *model, const ane_architecture *architecture,
                                const char *folder) {
    const ane_store *store = model->session->store;
    ane_tensor_writer file = {0};
    ane_status status = ANE_OK;
    if (architecture) {
        ane_tensor_writer_note(&file, "format", "pt");
    } else {
        ane_model_write_settings(model, &file);
        ane_stored_graph_write(model, &file);
    }
    for (size_t i = 0; !status && i < store->count; i++)
        if (!ane_lora_is_adapter(store->parameters[i].info.name))
            status = add_tensor(model, architecture, &store->parameters[i], &file);
    return ane_export_tensors(&file, status, folder, ANE_HUB_WEIGHTS);
}

static ane_status write_config(const ane_model *model, const ane_architecture *architecture,
                               ane_transformer transformer, const char *folder) {
    transformer.vocabulary = model->schema.outputs;
    if (!transformer.positions) transformer.positions = model->config.window;
    int32_t end = ane_tokenizer_end(model->schema.tokenizer);
    cJSON *config = cJSON_CreateObject();
    if (!config) return ane_fail_memory();
    ane_status status = architecture->write_config(&transformer, config);
    // Without these two, transformers would assume the tokens of the original GPT-2 or Llama.
    if (!status && !(cJSON_AddNullToObject(config, "bos_token_id") &&
                     (end < 0 ? cJSON_AddNullToObject(config, "eos_token_id")
                              : cJSON_AddNumberToObject(config, "eos_token_id", end)) &&
                     cJSON_AddStringToObject(config, "torch_dtype", "float32")))
        status = ane_fail_memory();
    if (!status) status = ane_export_json(config, folder, "config.json");
    cJSON_Delete(config);
    return status;
}

static ane_status copy_if_there(const char *from, const char *name, const char *to) {
    char *path = ane_path_join(from, name);
    if (!path) return ANE_E_MEMORY;
    ane_bytes bytes = {0};
    ane_status status =
        ane_is_file(path) ? ane_file_read(path, MAX_SETTINGS_BYTES, &bytes) : ANE_OK;
    if (bytes.data) status = ane_file_replace_in(to, name, bytes.data, bytes.size);
    ane_bytes_free(&bytes);
    free(path);
    return status;
}

// The settings of the base's folder, which may be NULL, replace ours, since they have more, such as
// a chat template.
static ane_status write_tokenizer(const ane_tokenizer *tokenizer, const char *base_folder,
                                  const char *folder) {
    static const char *const settings[] = {"tokenizer_config.json", "special_tokens_map.json",
                                           "generation_config.json", "chat_template.jinja"};
    const char *json = ane_tokenizer_json(tokenizer);
    ANE_TRY(ane_file_replace_in(folder, "tokenizer.json", json, strlen(json)));
    int32_t end = ane_tokenizer_end(tokenizer);
    cJSON *config = cJSON_CreateObject();
    bool built = cJSON_AddStringToObject(config, "tokenizer_class", "PreTrainedTokenizerFast") &&
                 (end < 0 ||
                  cJSON_AddStringToObject(config, "eos_token", ane_tokenizer_name(tokenizer, end)));
    ane_status status = built ? ANE_OK : ane_fail_memory();
    if (!status) status = ane_export_json(config, folder, settings[0]);
    cJSON_Delete(config);
    for (size_t i = 0; !status && base_folder && i < ANE_LENGTH(settings); i++)
        status = copy_if_there(base_folder, settings[i], folder);
    return status;
}

// Refuses a folder in which the model's base, or a run, would be overwritten.
static ane_status check_folder(const ane_model *model, const char *base_folder,
                               const char *folder) {
    char *weights = ane_path_join(folder, ANE_HUB_WEIGHTS);
    if (!weights) return ANE_E_MEMORY;
    bool is_base = (base_folder && ane_is_same_file(base_folder, folder)) ||
                   (model->base && ane_is_same_file(model->base, weights));
    free(weights);
    if (is_base)
        return ane_fail(ANE_E_ARGUMENT,
                        "%s holds the base of these adapters: choose another folder", folder);
    cJSON *config;
    ANE_TRY(ane_json_read_in(folder, "config.json", &config));
    bool is_other = config && !ane_json_member(config, "model_type");
    cJSON_Delete(config);
    if (!is_other) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT,
                    "%s holds a run or another kind of model: choose another folder", folder);
}

static ane_status write_folder(const ane_model *model, const char *base_folder,
                               const char *folder) {
    ane_transformer transformer;
    ANE_TRY(ane_transformer_parse(model->spec, &transformer));
    // A model of characters has no tokenizer.json, so only a file of ours can describe it.
    const ane_architecture *architecture = transformer.family && ane_schema_has_bpe(&model->schema)
                                               ? ane_architecture_named(transformer.family->name)
                                               : NULL;
    ANE_TRY(ane_folder_create(folder));
    ANE_TRY(check_folder(model, base_folder, folder));
    ANE_TRY(write_weights(model, architecture, folder));
    if (!architecture) return ANE_OK;
    ANE_TRY(write_tokenizer(model->schema.tokenizer, base_folder, folder));
    return write_config(model, architecture, transformer, folder);
}

ane_status ane_model_export_merged(ane_model *model, const char *folder) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(folder);
    char *base_folder = NULL;
    if (model->base && !ane_is_file(model->base)) ANE_TRY(ane_hub_find(model->base, &base_folder));
    ane_status status = write_folder(model, base_folder, folder);
    free(base_folder);
    return status;
}
