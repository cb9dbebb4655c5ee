#include "models/import/load.h"

#include <string.h>

#include "models/import/match.h"
#include "models/model.h"

// Gives the number of channels that each row of the parameter runs over: those of a convolution, or
// those of the image that was flattened for a linear layer. Any other parameter gives 1.
static size_t channels_in_row(const ane_graph *graph, const ane_tensor_info *info) {
    if (info->shape.rank == 4) return (size_t)info->shape.dims[1];
    const ane_value *weight = ane_graph_named(graph, info->name)->value;
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        if (node->op != ANE_OP_MATMUL || node->operands[1] != weight) continue;
        const ane_value *x = node->operands[0];
        while (x->shape.rank == 2 && x->operand_count && x->op != ANE_OP_MATMUL) x = x->operands[0];
        if (x->shape.rank == 4) return (size_t)x->shape.dims[1];
    }
    return 1;
}

// Transposes each row of the tensor from [pixels, channels] to [channels, pixels].
static ane_status move_channels_first(const ane_file_tensor *tensor, size_t channels,
                                      float *values) {
    if (channels == 1) return ANE_OK;
    size_t length = tensor->count / (size_t)tensor->shape.dims[0], pixels = length / channels;
    float *old = ane_alloc(length, sizeof *old);
    if (!old) return ANE_E_MEMORY;
    for (float *row = values; row < values + tensor->count; row += length) {
        memcpy(old, row, length * sizeof *old);
        for (size_t i = 0; i < pixels * channels; i++)
            row[i % channels * pixels + i / channels] = old[i];
    }
    free(old);
    return ANE_OK;
}

// Reads the tensor that was matched to the parameter, in PyTorch's layout.
static ane_status read_tensor(const ane_import_match *match, size_t parameter, float *values) {
    const ane_session *session = match->session;
    const ane_file_tensor *tensor = match->tensors[parameter];
    ANE_TRY(ane_session_read_finite(match->file, tensor, values));
    if (!match->channels_last) return ANE_OK;
    const ane_tensor_info *info = &session->store->parameters[parameter].info;
    return move_channels_first(tensor, channels_in_row(session->graph, info), values);
}

// Reads a parameter of a last layer that has another number of outputs in the file. Row i keeps its
// present values if file_rows[i] is negative, and else becomes that row of the file.
static ane_status read_resized(const ane_import_match *match, size_t parameter,
                               const int32_t *file_rows, float *values) {
    const ane_store_entry *entry = &match->session->store->parameters[parameter];
    const ane_file_tensor *tensor = match->tensors[parameter];
    size_t rows = (size_t)entry->info.shape.dims[0], length = entry->info.count / rows;
    ane_store_read(entry, ANE_STORE_VALUE, values);
    float *in_file = ane_alloc(tensor->count, sizeof *in_file);
    ane_status status = in_file ? read_tensor(match, parameter, in_file) : ANE_E_MEMORY;
    for (size_t row = 0; !status && row < rows; row++)
        if (file_rows[row] >= 0 && file_rows[row] < tensor->shape.dims[0])
            memcpy(values + row * length, in_file + (size_t)file_rows[row] * length,
                   length * sizeof *values);
    free(in_file);
    return status;
}

static void report_matching(const ane_import_match *match) {
    if (match->by_name && !match->channels_last) return;
    const char *layout = "";
    if (match->channels_last) layout = ", and their channels moved first, as the file is MLX's";
    if (match->layout_assumed)
        layout =
            "; convolutions were taken to be in PyTorch's layout, since their shapes also fit "
            "MLX's (set the metadata \"format\" to \"pt\" or \"mlx\" to settle it)";
    ane_session_notify(
        match->session, "%s: tensors were matched by %s%s", match->file->path,
        match->by_name ? "name" : "shape and order, as their names differ from the model's",
        layout);
}

// Reads every tensor before it sets any, so that a failure changes nothing.
static ane_status load_matched(ane_session *session, const ane_import_match *match,
                               const int32_t *file_rows) {
    float *values = ane_alloc(ane_session_parameter_count(session), sizeof *values), *next = values;
    ane_status status = values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < session->store->count; i++) {
        status = file_rows && i >= match->first_resizable ? read_resized(match, i, file_rows, next)
                                                          : read_tensor(match, i, next);
        next += session->store->parameters[i].info.count;
    }
    if (!status) {
        ane_session_set_arrays(session, ANE_STORE_VALUE, values);
        report_matching(match);
    }
    free(values);
    return status;
}

ane_status ane_import_load(ane_session *session, const ane_tensor_file *file) {
    ane_import_match match = {
        .session = session, .file = file, .first_resizable = session->store->count};
    ane_status status = ane_import_match_tensors(&match);
    if (!status) status = load_matched(session, &match, NULL);
    free(match.tensors);
    return status;
}

ane_status ane_session_load(ane_session *session, const char *path) {
    ANE_TRY(ane_session_check(session));
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_session_open_file(path, &file));
    ane_status status = ane_import_load(session, &file);
    ane_tensor_file_close(&file);
    return status;
}

// Gives the index of the last layer's first parameter. That layer is the last weight matrix and the
// vectors after it, all with a row for each output. A model with no such layer gives the number of
// its parameters.
static size_t find_last_layer(const ane_model *model) {
    const ane_store *store = model->session->store;
    for (size_t i = store->count; model->schema.task != ANE_TASK_TEXT && i-- > 0;) {
        ane_shape shape = store->parameters[i].info.shape;
        if (shape.rank == 0 || (size_t)shape.dims[0] != model->width) break;
        if (shape.rank >= 2) return i;
    }
    return store->count;
}

// For each of the model's outputs, finds the file's output of the same name, or -1. Only our own
// files name their outputs, and a single logit for two classes has no name.
static ane_status find_rows_by_name(const ane_model *model, const ane_tensor_file *file,
                                    int file_outputs, int32_t *file_rows, size_t *found) {
    const char *text = ane_metadata_text(file, "schema");
    ane_schema schema = {0};
    if (text) ANE_TRY(ane_schema_parse(text, &schema));
    bool comparable = schema.task == model->schema.task && schema.outputs == file_outputs &&
                      model->width == (size_t)model->schema.outputs;
    for (size_t i = 0; i < model->width; i++) {
        const char *name = model->schema.names.items[i];
        file_rows[i] = comparable ? ane_names_find(&schema.names, name, strlen(name)) : -1;
        *found += file_rows[i] >= 0;
    }
    ane_schema_free(&schema);
    return ANE_OK;
}

static ane_status load_with_new_last_layer(ane_model *model, const ane_import_match *match) {
    int file_outputs = match->tensors[match->first_resizable]->shape.dims[0];
    size_t kept = 0;
    int32_t *file_rows = ane_alloc(model->width, sizeof *file_rows);
    ane_status status = file_rows ? ANE_OK : ANE_E_MEMORY;
    if (!status) status = find_rows_by_name(model, match->file, file_outputs, file_rows, &kept);
    if (!status) status = load_matched(model->session, match, file_rows);
    free(file_rows);
    ANE_TRY(status);
    const char *name = model->session->store->parameters[match->first_resizable].info.name;
    const char *dot = strrchr(name, '.');
    ane_session_notify(model->session,
                       "%s: has %d outputs and this model has %zu, so layer %.*s is new%s; the "
                       "other layers were loaded",
                       match->file->path, file_outputs, model->width,
                       (int)(dot ? (size_t)(dot - name) : strlen(name)), name,
                       kept ? ", except for the outputs whose names the file has" : "");
    return ANE_OK;
}

static ane_status load_into_model(ane_model *model, const ane_tensor_file *file) {
    ane_status status = ane_import_load(model->session, file);
    size_t last_layer = find_last_layer(model);
    // If the last layer is the only one, a file of another size has nothing to give.
    if (status != ANE_E_FORMAT || last_layer == 0 || last_layer == model->session->store->count)
        return status;
    ane_import_match match = {
        .session = model->session, .file = file, .first_resizable = last_layer};
    status = ane_import_match_tensors(&match);
    if (!status) {
        // With the same number of outputs the first failure stands, and loading again reports it.
        bool resized = (size_t)match.tensors[last_layer]->shape.dims[0] != model->width;
        status = resized ? load_with_new_last_layer(model, &match)
                         : ane_import_load(model->session, file);
    }
    free(match.tensors);
    return status;
}

ane_status ane_model_load_weights(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_session_open_file(path, &file));
    ane_status status = load_into_model(model, &file);
    ane_tensor_file_close(&file);
    return status;
}
