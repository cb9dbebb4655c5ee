#include "models/adapters.h"

#include <string.h>

#include "ane_train/base/hash.h"
#include "models/layers/lora.h"

void ane_adapters_write_base(ane_model *model, const char *name, const float *values,
                             uint64_t *checksum) {
    const ane_graph_name *entry = ane_graph_named(model->graph, name);
    ane_store_entry *parameter = &model->session->store->parameters[entry->value->attributes.index];
    ane_store_write(parameter, ANE_STORE_VALUE, values);
    model->session->weight_writes++;
    if (!model->config.lora_rank) return;
    parameter->in_base = entry->frozen;
    ane_hash named = ane_hash_bytes((ane_hash){0}, name, strlen(name));
    *checksum += ane_hash_bytes(named, values, parameter->info.count * sizeof *values).low;
}

ane_status ane_adapters_set_base(ane_model *model, const char *reference, uint64_t checksum) {
    char *copy = ane_strdup(reference);
    if (!copy) return ANE_E_MEMORY;
    free(model->base);
    model->base = copy;
    model->base_checksum = checksum;
    return ANE_OK;
}

void ane_adapters_write_settings(const ane_model *model, ane_tensor_writer *file) {
    int64_t rank = model->config.lora_rank;
    double alpha = model->config.lora_alpha;
    uint64_t checksum = model->base_checksum;
    if (!rank) return;
    ane_metadata_field fields[] = {{"lora_rank", .count = &rank}, {"lora_alpha", .real = &alpha}};
    ane_metadata_write(file, fields, ANE_LENGTH(fields));
    ane_metadata_write_text(file, "lora_targets", model->config.lora_targets);
    if (!model->base) return;
    ane_metadata_write_text(file, "base", model->base);
    ane_metadata_write(file, &(ane_metadata_field){"base_checksum", .bits = &checksum}, 1);
}

bool ane_adapters_in_file(const ane_tensor_file *file) {
    return ane_metadata_text(file, "lora_rank");
}

// Gives a rank and an alpha of 0 for a file without adapters.
static ane_status read_settings(const ane_tensor_file *file, int *rank, float *alpha) {
    int64_t count = 0;
    double real = 0;
    ane_metadata_field fields[] = {{"lora_rank", .count = &count}, {"lora_alpha", .real = &real}};
    if (ane_adapters_in_file(file)) ANE_TRY(ane_metadata_read(file, fields, ANE_LENGTH(fields)));
    *rank = (int)ANE_MIN(count, INT32_MAX);
    *alpha = (float)real;
    return ANE_OK;
}

ane_status ane_adapters_take_settings(const ane_tensor_file *file, ane_config *config) {
    int rank;
    float alpha;
    ANE_TRY(read_settings(file, &rank, &alpha));
    if (!rank) return ANE_OK;
    const char *targets = ane_metadata_text(file, "lora_targets");
    if (!targets) targets = ANE_LORA_ALL_LINEAR;
    if ((config->lora_rank && config->lora_rank != rank) ||
        (config->lora_alpha != 0 && config->lora_alpha != alpha) ||
        (config->lora_targets && strcmp(config->lora_targets, targets) != 0))
        return ane_fail(ANE_E_ARGUMENT,
                        "%s: has adapters of rank %d and alpha %g on %s, which cannot change. For "
                        "other adapters, start from its base or from a merged copy of it",
                        file->path, rank, alpha, targets);
    config->lora_rank = rank;
    config->lora_alpha = alpha;
    config->lora_targets = targets;
    return ANE_OK;
}

ane_status ane_adapters_check_settings(const ane_model *model, const ane_tensor_file *file) {
    int rank;
    float alpha;
    ANE_TRY(read_settings(file, &rank, &alpha));
    const ane_config *ours = &model->config;
    if (rank == ours->lora_rank && alpha == ours->lora_alpha) return ANE_OK;
    if (!rank || !ours->lora_rank)
        return ane_fail(ANE_E_ARGUMENT, "%s: has %s, but this model has %s", file->path,
                        rank ? "adapters" : "no adapters", rank ? "none" : "some");
    return ane_fail(ANE_E_ARGUMENT, "%s: its adapters have rank %d and alpha %g, not %d and %g",
                    file->path, rank, alpha, ours->lora_rank, ours->lora_alpha);
}

ane_status ane_adapters_check_same(const ane_model *model, const ane_tensor_file *file) {
    ANE_TRY(ane_adapters_check_settings(model, file));
    const char *base = ane_metadata_text(file, "base");
    uint64_t checksum = 0;
    if (base)
        ANE_TRY(
            ane_metadata_read(file, &(ane_metadata_field){"base_checksum", .bits = &checksum}, 1));
    if (checksum == model->base_checksum) return ANE_OK;
    if (base && model->base && strcmp(base, model->base) == 0)
        return ane_fail(ANE_E_FORMAT,
                        "%s: its base %s has changed since the adapters were trained on it",
                        file->path, base);
    return ane_fail(ANE_E_ARGUMENT, "%s: its adapters were trained on %s, not on %s", file->path,
                    base ? base : "weights of its own", model->base ? model->base : "new weights");
}

static ane_status load_parameter(ane_store_entry *parameter, const ane_tensor_file *file) {
    const ane_tensor_info *info = &parameter->info;
    const ane_file_tensor *tensor = ane_tensor_file_find(file, info->name);
    if (!tensor && parameter->in_base) return ANE_OK;
    if (!tensor) return ane_fail(ANE_E_FORMAT, "%s: has no tensor %s", file->path, info->name);
    if (!ane_shape_equal(tensor->shape, info->shape))
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but this model's is %s", file->path,
                        info->name, ane_shape_print(tensor->shape).text,
                        ane_shape_print(info->shape).text);
    float *values = ane_alloc(info->count, sizeof *values);
    ane_status status = values ? ane_session_read_finite(file, tensor, values) : ANE_E_MEMORY;
    if (!status) ane_store_write(parameter, ANE_STORE_VALUE, values);
    free(values);
    return status;
}

ane_status ane_adapters_load(ane_model *model, const ane_tensor_file *file) {
    for (size_t i = 0; i < file->count; i++) {
        const char *name = file->tensors[i].name;
        if (strncmp(name, ANE_STORED_PREFIX, strlen(ANE_STORED_PREFIX)) != 0 &&
            !ane_graph_named(model->graph, name))
            return ane_fail(ANE_E_FORMAT, "%s: this model has no place for the tensor %s",
                            file->path, name);
    }
    ane_store *store = model->session->store;
    model->session->weight_writes++;
    for (size_t i = 0; i < store->count; i++) ANE_TRY(load_parameter(&store->parameters[i], file));
    return ANE_OK;
}
