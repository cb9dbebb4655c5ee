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

// Reads a parameter that has another number of rows in the file. Row i keeps its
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
    ane_store *store = session->store;
    size_t count = 0;
    for (size_t i = 0; i < store->count; i++) count += store->parameters[i].info.count;
    float *values = ane_alloc(count, sizeof *values), *next = values;
    ane_status status = values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < store->count; i++) {
        status = file_rows && match->resizable[i] ? read_resized(match, i, file_rows, next)
                                                  : read_tensor(match, i, next);
        next += store->parameters[i].info.count;
    }
    if (!status) {
        for (size_t i = 0; i < store->count; i++) store->parameters[i].in_base = false;
        ane_session_set_arrays(session, ANE_STORE_VALUE, values);
        report_matching(match);
    }
    free(values);
    return status;
}

ane_status ane_import_load(ane_session *session, const ane_tensor_file *file) {
    ane_import_match match = {.session = session, .file = file};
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

static void mark_if_row_for_each_output(const ane_model *model, const ane_value *x, bool *marks) {
    if (x->op == ANE_OP_RESHAPE) x = x->operands[0];
    if (x->op == ANE_OP_PARAMETER && (size_t)x->shape.dims[0] == model->width)
        marks[x->attributes.index] = true;
}

// Marks the parameters that have a row for each output. They are those between the output and the
// last matmul or convolution, and for text also the embedding, whose rows are the same characters.
static void mark_resizable(const ane_model *model, bool *marks) {
    const ane_graph *graph = model->graph;
    for (const ane_value *x = ane_graph_named(graph, "output")->value; x->operand_count;
         x = x->operands[0]) {
        if (x->op == ANE_OP_MATMUL && !x->attributes.transpose_b) break;
        if (x->operand_count == 2) mark_if_row_for_each_output(model, x->operands[1], marks);
        if (x->op == ANE_OP_MATMUL || x->op == ANE_OP_CONV) break;
    }
    for (size_t id = 0; model->schema.task == ANE_TASK_TEXT && id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_LOOKUP)
            mark_if_row_for_each_output(model, graph->nodes[id]->operands[0], marks);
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

// `resized` is a parameter whose rows differ in number, and `kept` of the outputs were loaded.
static void report_new_outputs(const ane_model *model, const ane_import_match *match,
                               size_t resized, size_t kept) {
    const char *name = model->session->store->parameters[resized].info.name;
    const char *path = match->file->path, *dot = strrchr(name, '.');
    int file_outputs = match->tensors[resized]->shape.dims[0];
    if (kept)
        ane_session_notify(model->session,
                           "%s: has %d outputs and this model has %zu; %zu were loaded by name, "
                           "which leaves %zu new",
                           path, file_outputs, model->width, kept, model->width - kept);
    else
        ane_session_notify(model->session,
                           "%s: has %d outputs and this model has %zu, so layer %.*s is new; the "
                           "other layers were loaded",
                           path, file_outputs, model->width,
                           (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

// Loads a file that may have another number of outputs. Where that is not the difference, or would
// leave nothing of use, it falls back on the exact load, whose error says what does not fit.
static ane_status load_resized(ane_model *model, const ane_import_match *match,
                               int32_t *file_rows) {
    size_t count = model->session->store->count, resized = count, fixed = 0, kept = 0;
    for (size_t i = 0; i < count; i++) {
        fixed += !match->resizable[i];
        if (match->resizable[i] && (size_t)match->tensors[i]->shape.dims[0] != model->width)
            resized = i;
    }
    if (resized == count) return ane_import_load(model->session, match->file);
    int file_outputs = match->tensors[resized]->shape.dims[0];
    ANE_TRY(find_rows_by_name(model, match->file, file_outputs, file_rows, &kept));
    if (!kept && (!fixed || model->schema.task == ANE_TASK_TEXT))
        return ane_import_load(model->session, match->file);
    ANE_TRY(load_matched(model->session, match, file_rows));
    report_new_outputs(model, match, resized, kept);
    return ANE_OK;
}

ane_status ane_import_load_model(ane_model *model, const ane_tensor_file *file, bool *is_new) {
    ane_status status = ane_import_load(model->session, file);
    if (status != ANE_E_FORMAT) return status;
    bool *resizable = ane_alloc(model->session->store->count, sizeof *resizable);
    int32_t *file_rows = ane_alloc(model->width, sizeof *file_rows);
    ane_import_match match = {.session = model->session, .file = file, .resizable = resizable};
    status = resizable && file_rows ? ANE_OK : ANE_E_MEMORY;
    if (!status) mark_resizable(model, resizable);
    if (!status) status = ane_import_match_tensors(&match);
    if (!status) status = load_resized(model, &match, file_rows);
    if (!status && is_new) memcpy(is_new, resizable, model->session->store->count * sizeof *is_new);
    free(match.tensors);
    free(file_rows);
    free(resizable);
    return status;
}
