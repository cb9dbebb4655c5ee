// Writes a model's adapters as PEFT saves its own.
#include <string.h>

#include "ane_train/base/file.h"
#include "models/export/adapter.h"
#include "models/import/architectures.h"
#include "models/layers/lora.h"

// PEFT wraps a model twice, and these are the wrappers' names.
static const char PEFT_PREFIX[] = "base_model.model.";

ane_status ane_export_json(const cJSON *json, const char *folder, const char *name) {
    locale_t previous = ane_c_locale_enter();
    char *text = cJSON_Print(json);
    ane_c_locale_leave(previous);
    if (!text) return ane_fail_memory();
    ane_status status = ane_file_replace_in(folder, name, text, strlen(text));
    cJSON_free(text);
    return status;
}

ane_status ane_export_tensors(ane_tensor_writer *file, ane_status status, const char *folder,
                              const char *name) {
    char *path = ane_path_join(folder, name);
    if (!status) status = path ? ane_tensor_writer_save(file, path) : ANE_E_MEMORY;
    ane_tensor_writer_free(file);
    free(path);
    return status;
}

// Adds the first `length` bytes of the name to the list, unless they are its last item.
static bool list_layer(cJSON *list, const char *name, size_t length) {
    const char *last = list->child ? list->child->prev->valuestring : "";
    if (strlen(last) == length && strncmp(last, name, length) == 0) return true;
    char *layer = ane_strndup(name, length);
    bool added = layer && cJSON_AddItemToArray(list, cJSON_CreateString(layer));
    free(layer);
    return added;
}

// A parameter that is neither an adapter nor the base's, such as a new classifier, goes with the
// adapters. PEFT calls its layer a module to save. Without a base, it is left to the user.
static bool is_saved_whole(const ane_model *model, const ane_store_entry *parameter) {
    return model->base && !parameter->in_base && !ane_lora_is_adapter(parameter->info.name);
}

static bool list_layers(const ane_model *model, cJSON *config) {
    cJSON *targets = cJSON_AddArrayToObject(config, "target_modules");
    cJSON *whole = cJSON_AddArrayToObject(config, "modules_to_save");
    const ane_store *store = model->session->store;
    bool listed = targets && whole;
    for (size_t i = 0; listed && i < store->count; i++) {
        const char *name = store->parameters[i].info.name, *dot = strrchr(name, '.');
        size_t length = ane_lora_layer_length(name, ANE_LORA_A);
        if (length) listed = list_layer(targets, name, length);
        if (dot && is_saved_whole(model, &store->parameters[i]))
            listed = list_layer(whole, name, (size_t)(dot - name));
    }
    return listed;
}

static ane_status write_config(const ane_model *model, const char *folder) {
    ane_transformer transformer;
    ANE_TRY(ane_transformer_parse(model->spec, &transformer));
    const ane_architecture *architecture =
        transformer.family ? ane_architecture_named(transformer.family->name) : NULL;
    cJSON *config = cJSON_CreateObject();
    bool built =
        cJSON_AddStringToObject(config, "peft_type", "LORA") &&
        (!architecture || cJSON_AddStringToObject(config, "task_type", "CAUSAL_LM")) &&
        (!model->base || cJSON_AddStringToObject(config, "base_model_name_or_path", model->base)) &&
        cJSON_AddNumberToObject(config, "r", model->config.lora_rank) &&
        cJSON_AddNumberToObject(config, "lora_alpha", model->config.lora_alpha) &&
        cJSON_AddNumberToObject(config, "lora_dropout", 0) &&
        cJSON_AddStringToObject(config, "bias", "none") &&
        cJSON_AddBoolToObject(config, "fan_in_fan_out",
                              architecture && architecture->transposed_prefix) &&
        cJSON_AddTrueToObject(config, "inference_mode") && list_layers(model, config);
    ane_status status = built ? ANE_OK : ane_fail_memory();
    if (!status) status = ane_export_json(config, folder, "adapter_config.json");
    cJSON_Delete(config);
    return status;
}

static ane_status add_tensors(const ane_model *model, ane_tensor_writer *file) {
    const ane_store *store = model->session->store;
    for (size_t i = 0; i < store->count; i++) {
        const ane_store_entry *parameter = &store->parameters[i];
        const ane_tensor_info *info = &parameter->info;
        if (!ane_lora_is_adapter(info->name) && !is_saved_whole(model, parameter)) continue;
        float *values = ane_tensor_writer_add(file, PEFT_PREFIX, info->name, info->shape);
        if (!values) return ane_fail_memory();
        ane_store_read(parameter, ANE_STORE_VALUE, values);
    }
    return ANE_OK;
}

ane_status ane_model_export_adapter(ane_model *model, const char *folder) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(folder);
    if (!model->config.lora_rank) return ane_fail(ANE_E_ARGUMENT, "this model has no adapters");
    ANE_TRY(ane_folder_create(folder));
    ane_tensor_writer file = {0};
    ane_tensor_writer_note(&file, "format", "pt");
    ANE_TRY(
        ane_export_tensors(&file, add_tensors(model, &file), folder, "adapter_model.safetensors"));
    return write_config(model, folder);
}
