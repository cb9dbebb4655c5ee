#include "models/import/source.h"

#include <string.h>

#include "ane_train/base/file.h"
#include "models/adapters.h"
#include "models/import/hub.h"
#include "models/import/load.h"

// A run's folder and a pretrained model's both hold model.safetensors. For a run's, this gives the
// path of that file, and otherwise NULL.
static ane_status find_own_file(const char *folder, char **out) {
    *out = ane_path_join(folder, ANE_HUB_WEIGHTS);
    if (!*out) return ANE_E_MEMORY;
    ane_tensor_file file = {0};
    ane_status status = ane_is_file(*out) ? ane_tensor_file_open_header(*out, &file) : ANE_OK;
    if (!file.header || !ane_metadata_text(&file, "version")) {
        free(*out);
        *out = NULL;
    }
    ane_tensor_file_close(&file);
    return status;
}

static bool is_model_name(const char *name) {
    return !ane_path_exists(name) && ane_hub_is_name(name) && !strstr(name, ".safetensors");
}

static ane_status open_without_base(const char *name, bool own, ane_import_source *out) {
    bool by_name = is_model_name(name), is_folder = ane_is_folder(name);
    char *own_file = NULL;
    if (is_folder) ANE_TRY(find_own_file(name, &own_file));
    const char *path = own_file ? own_file : name;
    out->reference = by_name ? ane_strdup(name) : ane_path_absolute(path);
    ane_status status;
    if (!out->reference)
        status = ANE_E_MEMORY;
    else if (by_name || (is_folder && !own_file))
        status = ane_pretrained_open(name, &out->pretrained);
    else
        status = (own ? ane_session_open_own_file : ane_session_open_file)(path, &out->file);
    free(own_file);
    return status;
}

static const char *base_of(const ane_import_source *source) {
    return source->file.header ? ane_metadata_text(&source->file, "base") : NULL;
}

static ane_status open_base(ane_import_source *source) {
    const char *reference = base_of(source);
    if (!reference) return ANE_OK;
    source->base = ane_alloc(1, sizeof *source->base);
    if (!source->base) return ANE_E_MEMORY;
    ane_status status = open_without_base(reference, false, source->base);
    if (!status && base_of(source->base))
        status = ane_fail(ANE_E_FORMAT, "it has changed, and now holds only adapters too");
    if (!status) return ANE_OK;
    return ane_fail(status, "%s: holds adapters, and their base %s cannot be opened: %s",
                    source->file.path, reference, ane_last_error());
}

ane_status ane_import_source_open(const char *name, bool own, ane_import_source *out) {
    *out = (ane_import_source){0};
    ane_status status = open_without_base(name, own, out);
    if (!status) status = open_base(out);
    if (status) ane_import_source_close(out);
    return status;
}

static void close_without_base(ane_import_source *source) {
    free(source->reference);
    ane_pretrained_close(&source->pretrained);
    ane_tensor_file_close(&source->file);
}

void ane_import_source_close(ane_import_source *source) {
    close_without_base(source);
    if (source->base) close_without_base(source->base);
    free(source->base);
    *source = (ane_import_source){0};
}

const char *ane_import_source_spec(const ane_import_source *source) {
    if (source->pretrained.folder) return source->pretrained.spec;
    return ane_metadata_text(&source->file, "model");
}

ane_status ane_import_source_schema(const ane_import_source *source, char **out) {
    const ane_pretrained *pretrained = &source->pretrained;
    *out = NULL;
    if (pretrained->folder)
        return pretrained->architecture->read_schema(pretrained->folder, pretrained->config, out);
    const char *schema = ane_metadata_text(&source->file, "schema");
    if (schema) *out = ane_strdup(schema);
    return schema && !*out ? ANE_E_MEMORY : ANE_OK;
}

ane_status ane_import_source_settings(const ane_import_source *source, ane_config *config) {
    const ane_tensor_file *file = &source->file;
    if (ane_import_source_spec(source)) config->model = ane_import_source_spec(source);
    if (source->pretrained.folder || !ane_metadata_text(file, "schema")) return ANE_OK;
    ane_config stored = *config;
    ANE_TRY(ane_metadata_check_version(file));
    ANE_TRY(ane_model_read_settings(file, &stored));
    if (!config->window) config->window = stored.window;
    return ane_adapters_take_settings(file, config);
}

ane_status ane_import_source_prepare(const ane_import_source *source, ane_model *model) {
    const ane_pretrained *pretrained =
        source->base ? &source->base->pretrained : &source->pretrained;
    if (!pretrained->folder) return ANE_OK;
    ane_status status = ane_pretrained_prepare(pretrained, model);
    if (status != ANE_E_FORMAT || !source->base) return status;
    return ane_fail(status, "%s: its base has changed: %s", source->file.path, ane_last_error());
}

// Loads a file without adapters into a model with them, by way of a copy of the model that has
// none. A last layer that the file cannot supply is trained along with the adapters.
static ane_status copy_base_from(ane_model *plain, const ane_tensor_file *file, ane_model *model,
                                 uint64_t *checksum) {
    const ane_store *store = plain->session->store;
    bool *is_new = ane_alloc(store->count, sizeof *is_new);
    ane_status status = is_new ? ane_import_load_model(plain, file, is_new) : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < store->count; i++) {
        const ane_tensor_info *info = &store->parameters[i].info;
        float *values = ane_alloc(info->count, sizeof *values);
        if (values) ane_store_read(&store->parameters[i], ANE_STORE_VALUE, values);
        if (!values)
            status = ANE_E_MEMORY;
        else if (is_new[i])
            status = ane_session_write(model->session, info->name, values, info->count);
        else
            ane_adapters_write_base(model, info->name, values, checksum);
        if (is_new[i]) ane_graph_thaw(model->graph, info->name);
        free(values);
    }
    free(is_new);
    return status;
}

static ane_status load_file_as_base(const ane_tensor_file *file, bool quietly, ane_model *model,
                                    uint64_t *checksum) {
    ane_config config = model->config;
    config.backend = ANE_BACKEND_CPU;
    config.threads = 1;
    config.lora_rank = 0;
    config.lora_alpha = 0;
    config.lora_targets = NULL;
    if (quietly) config.on_event = NULL;
    ane_model *plain;
    ANE_TRY(ane_model_create_like(model, &config, &plain));
    ane_status status = copy_base_from(plain, file, model, checksum);
    ane_model_free(plain);
    return status;
}

// Loads all but the adapters and, if the model has adapters, makes the source its base.
static ane_status load_base(const ane_import_source *source, bool quietly, ane_model *model) {
    uint64_t checksum = 0;
    if (source->pretrained.folder)
        ANE_TRY(ane_pretrained_load(&source->pretrained, model, &checksum));
    else
        ANE_TRY(load_file_as_base(&source->file, quietly, model, &checksum));
    return model->config.lora_rank ? ane_adapters_set_base(model, source->reference, checksum)
                                   : ANE_OK;
}

ane_status ane_import_source_load(const ane_import_source *source, bool exact, ane_model *model) {
    const ane_tensor_file *file = &source->file;
    if (source->pretrained.folder) return load_base(source, false, model);
    if (source->base) {
        ANE_TRY(ane_adapters_check_settings(model, file));
        ane_status status = load_base(source->base, true, model);
        if (status) return ane_fail(status, "%s: its base: %s", file->path, ane_last_error());
        ANE_TRY(ane_adapters_check_same(model, file));
        return ane_adapters_load(model, file);
    }
    if (model->config.lora_rank && !ane_adapters_in_file(file))
        return load_base(source, false, model);
    return exact ? ane_import_load(model->session, file) : ane_import_load_model(model, file, NULL);
}

ane_status ane_model_load_weights(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    ane_import_source source;
    ANE_TRY(ane_import_source_open(path, false, &source));
    ane_status status = ane_import_source_load(&source, false, model);
    ane_import_source_close(&source);
    ane_model_refresh_info(model);
    return status;
}

static ane_status inspect(const ane_import_source *source, char **spec, char **schema,
                          int *lora_rank) {
    ane_config config = {0};
    ANE_TRY(ane_import_source_settings(source, &config));
    *lora_rank = config.lora_rank;
    if (config.model) *spec = ane_strdup(config.model);
    return config.model && !*spec ? ANE_E_MEMORY : ane_import_source_schema(source, schema);
}

ane_status ane_model_inspect(const char *source, char **spec, char **schema, int *lora_rank) {
    ANE_REQUIRE(spec);
    ANE_REQUIRE(schema);
    *spec = *schema = NULL;
    ANE_REQUIRE(source);
    ANE_REQUIRE(lora_rank);
    ane_import_source opened;
    ANE_TRY(ane_import_source_open(source, false, &opened));
    ane_status status = inspect(&opened, spec, schema, lora_rank);
    ane_import_source_close(&opened);
    if (!status) return ANE_OK;
    free(*spec);
    *spec = NULL;
    return status;
}
