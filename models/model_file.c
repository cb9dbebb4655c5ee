// Saves and loads model files. Their metadata has all that is needed to rebuild the model.
#include <string.h>

#include "ane_train/base/config.h"
#include "models/adapters.h"
#include "models/import/source.h"
#include "models/stored_graph.h"

static const char *const loss_names[] = {
    [ANE_LOSS_CROSS_ENTROPY] = "cross-entropy", [ANE_LOSS_MSE] = "mse", [ANE_LOSS_BCE] = "bce"};

void ane_model_write_settings(const ane_model *model, ane_tensor_writer *file) {
    int64_t window = model->config.window;
    double smoothing = model->config.label_smoothing;
    ane_metadata_field fields[] = {{"window", .count = &window},
                                   {"label_smoothing", .real = &smoothing}};
    ane_metadata_write_version(file);
    if (model->spec) ane_metadata_write_text(file, "model", model->spec);
    ane_metadata_write_text(file, "schema", model->schema_text);
    ane_metadata_write_text(file, "loss", loss_names[model->config.loss]);
    ane_metadata_write(file, fields, ANE_LENGTH(fields));
}

ane_status ane_model_write(const ane_model *model, ane_session_writer *writer) {
    ane_model_write_settings(model, &writer->file);
    ane_adapters_write_settings(model, &writer->file);
    ane_stored_graph_write(model, &writer->file);
    return ane_session_add_arrays(model->session, ANE_STORE_VALUE, "", writer);
}

ane_status ane_model_save(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    ane_session_writer writer = {0};
    return ane_session_finish_file(&writer, ane_model_write(model, &writer), path);
}

ane_status ane_model_read_settings(const ane_tensor_file *file, ane_config *config) {
    const char *loss = ane_metadata_text(file, "loss");
    config->loss = ANE_LOSS_AUTO;
    for (ane_loss kind = ANE_LOSS_CROSS_ENTROPY; loss && kind <= ANE_LOSS_BCE; kind++)
        if (strcmp(loss, loss_names[kind]) == 0) config->loss = kind;
    if (!config->loss || !ane_metadata_text(file, "schema"))
        return ane_fail(ANE_E_FORMAT, "%s: does not describe its model: load it into a session",
                        file->path);
    int64_t window = 0;
    double smoothing = 0;
    ane_metadata_field fields[] = {{"window", .count = &window},
                                   {"label_smoothing", .real = &smoothing}};
    ANE_TRY(ane_metadata_read(file, fields, ANE_LENGTH(fields)));
    config->window = (int)ANE_MIN(window, INT32_MAX);
    config->label_smoothing = (float)smoothing;
    config->model = ane_metadata_text(file, "model");
    return ANE_OK;
}

static ane_status take_settings(const ane_import_source *source, ane_config *config) {
    config->class_weights = ANE_CLASS_WEIGHTS_NONE;  // They need a data set's counts.
    if (!source->pretrained.folder) ANE_TRY(ane_model_read_settings(&source->file, config));
    if (ane_import_source_spec(source)) config->build = NULL;
    if (ane_import_source_spec(source) || config->build || ane_stored_graph_is_in(&source->file))
        return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT,
                    "%s: this model was built in code and saved without its graph, so it needs its "
                    "build function",
                    source->file.path);
}

ane_status ane_model_load(const char *path, const ane_config *config, ane_model **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(path);
    ane_config settings;
    ane_import_source source;
    char *schema = NULL;
    ANE_TRY(ane_config_read(config, &settings));
    ANE_TRY(ane_import_source_open(path, true, &source));
    ane_status status = take_settings(&source, &settings);
    if (!status) status = ane_import_source_schema(&source, &schema);
    if (!status) status = ane_model_open(schema, &settings, &source, out);
    if (status && !strstr(ane_last_error(), path)) ane_set_error("%s: %s", path, ane_last_error());
    free(schema);
    ane_import_source_close(&source);
    return status;
}
