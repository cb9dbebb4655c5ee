// Matching a file's tensors to a model's parameters. Files from PyTorch modules and from MLX name
// their layers otherwise ("fc1.weight", "layers.0.weight"), and MLX keeps channels last.
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/session/session.h"

typedef struct {
    const ane_session *session;
    const ane_tensor_file *file;
    bool *taken;  // For each tensor of the file.
    bool by_name, channels_last;
} importer;

static const char *last_part(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

// What a checkpoint holds besides the weights, and a counter that only PyTorch needs.
static bool is_bookkeeping(const ane_file_tensor *tensor) {
    return strncmp(tensor->name, ANE_STORED_PREFIX, strlen(ANE_STORED_PREFIX)) == 0 ||
           strcmp(last_part(tensor->name), "num_batches_tracked") == 0;
}

static ane_shape shape_in_file(const importer *from, ane_shape shape) {
    if (!from->channels_last || shape.rank != 4) return shape;
    return ANE_SHAPE(shape.dims[0], shape.dims[2], shape.dims[3], shape.dims[1]);
}

// Orders names that differ only in their numbers, by those numbers. False for any other pair.
static bool compare_numbered(const char *a, const char *b, int *order) {
    *order = 0;
    while (*a || *b) {
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            char *after_a, *after_b;
            unsigned long number_a = strtoul(a, &after_a, 10), number_b = strtoul(b, &after_b, 10);
            if (*order == 0) *order = (number_a > number_b) - (number_a < number_b);
            a = after_a;
            b = after_b;
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return true;
}

// The first untaken tensor of this kind and shape, unless their order is anybody's guess.
static ane_status match_by_order(const importer *from, const ane_tensor_info *info,
                                 const ane_file_tensor **out) {
    const ane_tensor_file *file = from->file;
    *out = NULL;
    for (size_t i = 0; i < file->count; i++) {
        const ane_file_tensor *tensor = &file->tensors[i];
        if (from->taken[i] || is_bookkeeping(tensor) ||
            strcmp(last_part(tensor->name), last_part(info->name)) != 0 ||
            !ane_shape_equal(tensor->shape, shape_in_file(from, info->shape)))
            continue;
        int order = -1;
        if (*out && !compare_numbered(tensor->name, (*out)->name, &order))
            return ane_fail(ANE_E_FORMAT,
                            "%s: %s or %s could be %s: name them as nn.Sequential does", file->path,
                            (*out)->name, tensor->name, info->name);
        if (order < 0) *out = tensor;
    }
    return ANE_OK;
}

static ane_status match(const importer *from, const ane_tensor_info *info,
                        const ane_file_tensor **out) {
    const ane_file_tensor *namesake = ane_tensor_file_find(from->file, info->name);
    *out = namesake;
    if (!from->by_name) ANE_TRY(match_by_order(from, info, out));
    if (*out && ane_shape_equal((*out)->shape, shape_in_file(from, info->shape))) return ANE_OK;
    if (namesake)
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but this model's is %s", from->file->path,
                        info->name, ane_shape_print(namesake->shape).text,
                        ane_shape_print(info->shape).text);
    return ane_fail(ANE_E_FORMAT, "%s: has no tensor for %s, which is %s", from->file->path,
                    info->name, ane_shape_print(info->shape).text);
}

// The channels that each row of this parameter runs over: a convolution's, or those of the image
// that was flattened for a linear layer. 1 for any other.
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

static ane_status move_channels_first(const ane_tensor_info *info, size_t channels, float *values) {
    if (channels == 1) return ANE_OK;
    size_t length = info->count / (size_t)info->shape.dims[0], pixels = length / channels;
    float *old = ane_alloc(length, sizeof *old);
    if (!old) return ANE_E_MEMORY;
    for (float *row = values; row < values + info->count; row += length) {
        memcpy(old, row, length * sizeof *old);
        for (size_t i = 0; i < pixels * channels; i++)
            row[i % channels * pixels + i / channels] = old[i];
    }
    free(old);
    return ANE_OK;
}

static ane_status import_all(const importer *from, float *values) {
    const ane_store *store = from->session->store;
    const ane_tensor_file *file = from->file;
    for (size_t i = 0; i < store->count; i++) {
        const ane_tensor_info *info = &store->parameters[i].info;
        const ane_file_tensor *tensor;
        ANE_TRY(match(from, info, &tensor));
        from->taken[tensor - file->tensors] = true;
        ANE_TRY(ane_read_weights(file, tensor, values));
        if (from->channels_last)
            ANE_TRY(move_channels_first(info, channels_in_row(from->session->graph, info), values));
        values += info->count;
    }
    for (size_t i = 0; i < file->count; i++)
        if (!from->taken[i] && !is_bookkeeping(&file->tensors[i]))
            return ane_fail(ANE_E_FORMAT, "%s: this model has no place for the tensor %s",
                            file->path, file->tensors[i].name);
    return ANE_OK;
}

static bool has_shape(const ane_tensor_file *file, ane_shape shape) {
    for (size_t i = 0; i < file->count; i++)
        if (ane_shape_equal(file->tensors[i].shape, shape)) return true;
    return false;
}

// MLX does not always say that it wrote a file, but its convolutions' shapes do.
static bool keeps_channels_last(const ane_store *store, const ane_tensor_file *file) {
    const char *format = ane_tensor_file_metadata(file, "format");
    const importer swapped = {.channels_last = true};
    for (size_t i = 0; i < store->count; i++) {
        ane_shape shape = store->parameters[i].info.shape;
        if (shape.rank != 4) continue;
        if (format && strcmp(format, "mlx") == 0) return true;
        if (!has_shape(file, shape) && has_shape(file, shape_in_file(&swapped, shape))) return true;
    }
    return false;
}

ane_status ane_session_import(const ane_session *session, const ane_tensor_file *file,
                              float *values) {
    const ane_store *store = session->store;
    importer from = {session, file, ane_alloc(file->count, sizeof(bool)), true,
                     keeps_channels_last(store, file)};
    if (!from.taken) return ANE_E_MEMORY;
    for (size_t i = 0; i < store->count; i++)
        from.by_name = from.by_name && ane_tensor_file_find(file, store->parameters[i].info.name);
    ane_status status = import_all(&from, values);
    free(from.taken);
    if (!status && (!from.by_name || from.channels_last)) {
        char message[ANE_ERROR_CAPACITY];
        snprintf(message, sizeof message, "%s: tensors were matched by %s%s", file->path,
                 from.by_name ? "name" : "shape and order, as their names differ from the model's",
                 from.channels_last ? ", and their channels moved first" : "");
        ane_session_notify(session, message);
    }
    return status;
}
