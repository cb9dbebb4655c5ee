#include "models/import/pretrained.h"

#include <string.h>

#include "ane_train/base/file.h"
#include "models/adapters.h"
#include "models/import/hub.h"
#include "models/layers/lora.h"

static ane_status read_spec(ane_pretrained *pretrained) {
    ANE_TRY(ane_architecture_find(pretrained->config, &pretrained->architecture));
    ane_text spec = {0};
    ane_status status = pretrained->architecture->read_spec(pretrained->config, &spec);
    pretrained->spec = spec.data;
    ANE_TRY(status);
    ANE_TRY(ane_text_status(&spec));
    ane_transformer transformer;
    status = ane_transformer_parse(pretrained->spec, &transformer);
    return status == ANE_E_ARGUMENT ? ANE_E_FORMAT : status;
}

static ane_status read_config(ane_pretrained *pretrained) {
    const char *folder = pretrained->folder;
    ANE_TRY(ane_json_read_in(folder, "config.json", &pretrained->config));
    if (!pretrained->config)
        return ane_fail(ANE_E_FORMAT, "%s: is not a pretrained model, since it has no config.json",
                        folder);
    ane_status status = read_spec(pretrained);
    return status ? ane_fail(status, "%s/config.json: %s", folder, ane_last_error()) : ANE_OK;
}

static ane_status open_files(ane_pretrained *pretrained) {
    ane_names names = {0};
    ane_status status = ane_hub_weight_files(pretrained->folder, &names);
    if (!status) pretrained->files = ane_alloc(names.count, sizeof *pretrained->files);
    if (!status && !pretrained->files) status = ANE_E_MEMORY;
    for (size_t i = 0; !status && i < names.count; i++) {
        char *path = ane_path_join(pretrained->folder, names.items[i]);
        status = path ? ane_tensor_file_open_header(path, &pretrained->files[i]) : ANE_E_MEMORY;
        pretrained->file_count += !status;
        free(path);
    }
    ane_names_free(&names);
    return status;
}

ane_status ane_pretrained_open(const char *source, ane_pretrained *out) {
    *out = (ane_pretrained){0};
    ane_status status = ane_hub_find(source, &out->folder);
    if (!status) status = read_config(out);
    if (!status) status = open_files(out);
    if (status) ane_pretrained_close(out);
    return status;
}

void ane_pretrained_close(ane_pretrained *pretrained) {
    for (size_t i = 0; i < pretrained->file_count; i++)
        ane_tensor_file_close(&pretrained->files[i]);
    free(pretrained->files);
    free(pretrained->spec);
    free(pretrained->folder);
    cJSON_Delete(pretrained->config);
    *pretrained = (ane_pretrained){0};
}

typedef struct {
    const ane_tensor_file *file;
    const ane_file_tensor *tensor;  // This is NULL if no file has it.
} located_tensor;

static located_tensor find_exact(const ane_pretrained *pretrained, const char *name) {
    located_tensor found = {0};
    for (size_t i = 0; !found.tensor && i < pretrained->file_count; i++) {
        found.file = &pretrained->files[i];
        found.tensor = ane_tensor_file_find(found.file, name);
    }
    return found;
}

static bool is_tied_embedding(const ane_pretrained *pretrained, const ane_graph *graph,
                              const char *name) {
    const ane_architecture *architecture = pretrained->architecture;
    return architecture->embedding && strcmp(name, architecture->embedding) == 0 &&
           !ane_graph_named(graph, architecture->head);
}

static located_tensor find_parameter(const ane_pretrained *pretrained, const ane_graph *graph,
                                     const char *name) {
    const char *prefix = pretrained->architecture->optional_prefix;
    located_tensor found = find_exact(pretrained, name);
    if (!found.tensor && prefix && strncmp(name, prefix, strlen(prefix)) == 0)
        found = find_exact(pretrained, name + strlen(prefix));
    if (!found.tensor && is_tied_embedding(pretrained, graph, name))
        found = find_exact(pretrained, pretrained->architecture->head);
    return found;
}

static ane_status check_parameter(const ane_pretrained *pretrained, const ane_tensor_info *info,
                                  located_tensor found) {
    if (!found.tensor)
        return ane_fail(ANE_E_FORMAT, "%s: config.json calls for the tensor %s, but it is missing",
                        pretrained->folder, info->name);
    ane_shape shape = info->shape;
    if (ane_architecture_transposes(pretrained->architecture, info))
        shape = ANE_SHAPE(shape.dims[1], shape.dims[0]);
    if (!ane_shape_equal(found.tensor->shape, shape))
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but config.json calls for %s",
                        found.file->path, found.tensor->name,
                        ane_shape_print(found.tensor->shape).text, ane_shape_print(shape).text);
    // Whole numbers would be quantised weights, which mean nothing without their scales.
    if (!strchr("FB", found.tensor->dtype[0]))
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but weights must be F32, F16 or BF16",
                        found.file->path, found.tensor->name, found.tensor->dtype);
    return ANE_OK;
}

static bool is_in_classifier(const ane_architecture *architecture, const char *name) {
    const char *layer = architecture->classifier;
    return layer && strncmp(name, layer, strlen(layer)) == 0 && name[strlen(layer)] == '.';
}

// Returns whether the tensor may be in the files without being a parameter.
static bool is_spare(const ane_architecture *architecture, const char *name) {
    size_t length = strlen(name);
    for (const char *const *end = architecture->buffers; *end; end++)
        if (length >= strlen(*end) && strcmp(name + length - strlen(*end), *end) == 0) return true;
    return is_in_classifier(architecture, name) ||
           (architecture->head && strcmp(name, architecture->head) == 0);
}

static ane_status check_none_left(const ane_pretrained *pretrained, const ane_names *used) {
    for (size_t i = 0; i < pretrained->file_count; i++) {
        const ane_tensor_file *file = &pretrained->files[i];
        for (size_t j = 0; j < file->count; j++) {
            const char *name = file->tensors[j].name;
            if (find_exact(pretrained, name).file != file)
                return ane_fail(ANE_E_FORMAT, "%s: another shard has %s too", file->path, name);
            if (ane_names_find(used, name, strlen(name)) < 0 &&
                !is_spare(pretrained->architecture, name))
                return ane_fail(ANE_E_FORMAT, "%s: config.json has no place for the tensor %s",
                                file->path, name);
        }
    }
    return ANE_OK;
}

static bool same_names(const ane_names *a, const ane_names *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0) return false;
    return a->count == b->count;
}

// Tells whether the model needs a classifier of its own, because its outputs are not those of the
// pretrained model. An architecture without a classifier cannot have other outputs.
static ane_status compare_outputs(const ane_pretrained *pretrained, const ane_model *model,
                                  bool *new_classifier) {
    char *text;
    ane_schema schema = {0};
    ANE_TRY(pretrained->architecture->read_schema(pretrained->folder, pretrained->config, &text));
    bool same = strcmp(text, model->schema_text) == 0;
    ane_status status = same ? ANE_OK : ane_schema_parse(text, &schema);
    *new_classifier = !same && !(schema.task == model->schema.task &&
                                 same_names(&schema.names, &model->schema.names));
    ane_schema_free(&schema);
    free(text);
    if (status || !*new_classifier || pretrained->architecture->classifier) return status;
    return ane_fail(ANE_E_ARGUMENT,
                    "%s: has other tokens than the data: read the data with the model's schema",
                    pretrained->folder);
}

static bool is_loaded(const ane_pretrained *pretrained, const ane_graph_name *entry,
                      bool new_classifier) {
    return entry->kind == ANE_TENSOR_PARAMETER && !ane_lora_is_adapter(entry->name) &&
           !(new_classifier && is_in_classifier(pretrained->architecture, entry->name));
}

// Checks the files against the model. A new classifier is trained even under adapters.
static ane_status match(const ane_pretrained *pretrained, ane_model *model, bool *new_classifier) {
    ane_graph *graph = model->graph;
    ANE_TRY(compare_outputs(pretrained, model, new_classifier));
    ane_names used = {0};
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < graph->name_count; i++) {
        if (!is_loaded(pretrained, &graph->names[i], *new_classifier)) continue;
        ane_tensor_info info = ane_named_info(&graph->names[i]);
        located_tensor found = find_parameter(pretrained, graph, info.name);
        status = check_parameter(pretrained, &info, found);
        if (!status)
            status = ane_names_add(&used, found.tensor->name, strlen(found.tensor->name), NULL);
    }
    if (!status) status = check_none_left(pretrained, &used);
    ane_names_free(&used);
    if (!status && *new_classifier && model->config.lora_rank)
        ane_graph_thaw(graph, pretrained->architecture->classifier);
    return status;
}

ane_status ane_pretrained_prepare(const ane_pretrained *pretrained, ane_model *model) {
    bool new_classifier;
    ANE_TRY(match(pretrained, model, &new_classifier));
    for (size_t i = 0; i < model->graph->name_count; i++) {
        ane_graph_name *entry = &model->graph->names[i];
        if (!is_loaded(pretrained, entry, new_classifier)) continue;
        entry->init = ANE_INIT_CONSTANT;
        entry->init_scale = 0;
    }
    return ANE_OK;
}

// Reads a tensor into new memory, which the caller frees even after a failure.
static ane_status read_new(located_tensor found, float **out) {
    *out = ane_alloc(found.tensor->count, sizeof **out);
    return *out ? ane_session_read_finite(found.file, found.tensor, *out) : ANE_E_MEMORY;
}

// If the files have a head although it is tied, it must be a copy of the embedding.
static ane_status check_tied_head(const ane_pretrained *pretrained, located_tensor embedding,
                                  const float *values) {
    located_tensor head = find_exact(pretrained, pretrained->architecture->head);
    if (!head.tensor || head.tensor == embedding.tensor) return ANE_OK;
    float *copy;
    ane_status status = read_new(head, &copy);
    bool same = !status && ane_shape_equal(head.tensor->shape, embedding.tensor->shape) &&
                memcmp(copy, values, head.tensor->count * sizeof *copy) == 0;
    free(copy);
    if (status || same) return status;
    return ane_fail(ANE_E_FORMAT, "%s: tie_word_embeddings is true, but %s differs from %s",
                    pretrained->folder, head.tensor->name, embedding.tensor->name);
}

static ane_status load_parameter(const ane_pretrained *pretrained, ane_model *model,
                                 const ane_tensor_info *info, uint64_t *checksum) {
    const ane_graph *graph = model->graph;
    located_tensor found = find_parameter(pretrained, graph, info->name);
    ANE_TRY(check_parameter(pretrained, info, found));
    float *values, *transposed = NULL;
    ane_status status = read_new(found, &values);
    if (!status && is_tied_embedding(pretrained, graph, info->name))
        status = check_tied_head(pretrained, found, values);
    if (!status && ane_architecture_transposes(pretrained->architecture, info)) {
        transposed = ane_alloc(info->count, sizeof *transposed);
        if (transposed)
            ane_import_transpose(values, (size_t)info->shape.dims[1], (size_t)info->shape.dims[0],
                                 transposed);
        else
            status = ANE_E_MEMORY;
    }
    if (!status)
        ane_adapters_write_base(model, info->name, transposed ? transposed : values, checksum);
    free(transposed);
    free(values);
    return status;
}

ane_status ane_pretrained_load(const ane_pretrained *pretrained, ane_model *model,
                               uint64_t *checksum) {
    bool new_classifier;
    ANE_TRY(match(pretrained, model, &new_classifier));
    for (size_t i = 0; i < model->graph->name_count; i++) {
        const ane_graph_name *entry = &model->graph->names[i];
        ane_tensor_info info = ane_named_info(entry);
        if (is_loaded(pretrained, entry, new_classifier))
            ANE_TRY(load_parameter(pretrained, model, &info, checksum));
    }
    return ANE_OK;
}

void ane_pretrained_report(const ane_pretrained *pretrained, const ane_model *model) {
    ane_text keys = {0};
    for (const char *const *key = pretrained->architecture->dropouts; *key; key++)
        if (cJSON_GetNumberValue(ane_json_member(pretrained->config, *key)) > 0)
            ane_text_printf(&keys, "%s%s", keys.length ? ", " : "", *key);
    if (keys.length)
        ane_session_notify(model->session,
                           "fine-tuning uses no dropout, although config.json sets %s", keys.data);
    ane_text_free(&keys);
}
