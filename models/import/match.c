#include "models/import/match.h"

#include <cjson/cJSON.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

// A tensor's name is its layer's prefix and then its role, as in "fc1." and "weight".
static const char *role_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

// Tells whether the tensor is a checkpoint's training state, or a counter that only PyTorch needs.
static bool is_bookkeeping(const ane_file_tensor *tensor) {
    return strncmp(tensor->name, ANE_STORED_PREFIX, strlen(ANE_STORED_PREFIX)) == 0 ||
           strcmp(role_of(tensor->name), "num_batches_tracked") == 0;
}

static ane_shape with_channels_last(ane_shape shape) {
    if (shape.rank != 4) return shape;
    return ANE_SHAPE(shape.dims[0], shape.dims[2], shape.dims[3], shape.dims[1]);
}

static bool has_shape(const ane_tensor_file *file, ane_shape shape) {
    for (size_t i = 0; i < file->count; i++)
        if (ane_shape_equal(file->tensors[i].shape, shape)) return true;
    return false;
}

static bool has_format(const ane_tensor_file *file, const char *name) {
    const char *format = ane_tensor_file_metadata(file, "format");
    return format && strcmp(format, name) == 0;
}

// MLX names itself only if its user asks. But its writer gives null for empty metadata, and sorts
// the keys of each tensor, where the safetensors library puts "dtype" first.
static bool is_from_mlx(const ane_tensor_file *file) {
    if (has_format(file, "mlx")) return true;
    if (has_format(file, "pt") || !file->count) return false;
    const cJSON *tensor = cJSON_GetObjectItemCaseSensitive(file->header, file->tensors[0].name);
    return cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(file->header, "__metadata__")) ||
           strcmp(tensor->child->string, "data_offsets") == 0;
}

// The shape of any one convolution settles the layout, unless it reads both ways as [4, 3, 3, 3]
// does. If they all do, the file's writer decides.
static void find_layout(ane_import_match *match) {
    const ane_store *store = match->session->store;
    const ane_tensor_file *file = match->file;
    bool has_convolution = false;
    for (size_t i = 0; i < store->count; i++) {
        ane_shape shape = store->parameters[i].info.shape;
        if (shape.rank != 4) continue;
        has_convolution = true;
        match->channels_last = has_shape(file, with_channels_last(shape));
        if (match->channels_last != has_shape(file, shape)) return;
    }
    match->channels_last = has_convolution && is_from_mlx(file);
    match->layout_assumed = has_convolution && !match->channels_last && !has_format(file, "pt");
}

static bool shape_fits(const ane_import_match *match, size_t parameter, ane_shape in_file) {
    ane_shape shape = match->session->store->parameters[parameter].info.shape;
    if (match->channels_last) shape = with_channels_last(shape);
    if (match->resizable && match->resizable[parameter] && in_file.rank > 0 && in_file.dims[0] > 0)
        shape.dims[0] = in_file.dims[0];
    return ane_shape_equal(in_file, shape);
}

typedef struct {
    char text[256];
} sibling_name;

// Gives the name of the tensor with another role in the same layer.
static sibling_name sibling(const char *name, const char *role) {
    sibling_name result;
    snprintf(result.text, sizeof result.text, "%.*s%s", (int)(role_of(name) - name), name, role);
    return result;
}

// Tells whether the two tensors' layers have the same roles with the same shapes. That separates
// the bias of a convolution from the bias of the batch norm after it.
static bool layers_agree(const ane_import_match *match, const char *ours, const char *theirs) {
    static const char *const roles[] = {"weight", "bias", "running_mean"};
    for (size_t i = 0; i < ANE_LENGTH(roles); i++) {
        const ane_graph_name *entry =
            ane_graph_named(match->session->graph, sibling(ours, roles[i]).text);
        const ane_file_tensor *tensor =
            ane_tensor_file_find(match->file, sibling(theirs, roles[i]).text);
        if (entry && entry->kind != ANE_TENSOR_PARAMETER) entry = NULL;
        if (!entry != !tensor) return false;
        if (entry && !shape_fits(match, (size_t)entry->value->attributes.index, tensor->shape))
            return false;
    }
    return true;
}

// If the names differ only in their numbers, sets *order by those numbers and returns true.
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

// Among the tensors not yet taken that have the parameter's role and shape, finds the one with the
// lowest number in its name. It fails if their names give no order.
static ane_status find_by_order(const ane_import_match *match, size_t parameter, const bool *taken,
                                bool whole_layer, const ane_file_tensor **out) {
    const ane_tensor_file *file = match->file;
    const char *name = match->session->store->parameters[parameter].info.name;
    *out = NULL;
    for (size_t i = 0; i < file->count; i++) {
        const ane_file_tensor *tensor = &file->tensors[i];
        if (taken[i] || is_bookkeeping(tensor) ||
            strcmp(role_of(tensor->name), role_of(name)) != 0 ||
            !shape_fits(match, parameter, tensor->shape) ||
            (whole_layer && !layers_agree(match, name, tensor->name)))
            continue;
        int order = -1;
        if (*out && !compare_numbered(tensor->name, (*out)->name, &order))
            return ane_fail(ANE_E_FORMAT,
                            "%s: %s or %s could be %s: name them as nn.Sequential does", file->path,
                            (*out)->name, tensor->name, name);
        if (order < 0) *out = tensor;
    }
    return ANE_OK;
}

// Keras and Flax call a weight "kernel", as in "dense/kernel:0" or "params.Dense_0.kernel".
static const ane_file_tensor *find_keras_kernel(const ane_tensor_file *file) {
    for (size_t i = 0; i < file->count; i++) {
        const char *role = role_of(file->tensors[i].name), *slash = strrchr(role, '/');
        if (slash) role = slash + 1;
        if (strcmp(role, "kernel") == 0 || strcmp(role, "kernel:0") == 0) return &file->tensors[i];
    }
    return NULL;
}

static ane_status fail_unmatched(const ane_tensor_file *file, const ane_tensor_info *info) {
    const ane_file_tensor *kernel = find_keras_kernel(file);
    if (kernel)
        return ane_fail(ANE_E_FORMAT,
                        "%s: %s is in the transposed layout of Keras and Flax, with the outputs "
                        "last: transpose each kernel to [outputs, inputs] or [outputs, inputs, "
                        "height, width], and name the tensors LAYER.weight and LAYER.bias",
                        file->path, kernel->name);
    const ane_file_tensor *same_name = ane_tensor_file_find(file, info->name);
    if (same_name)
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but this model's is %s", file->path,
                        info->name, ane_shape_print(same_name->shape).text,
                        ane_shape_print(info->shape).text);
    return ane_fail(ANE_E_FORMAT, "%s: has no tensor for %s, which is %s", file->path, info->name,
                    ane_shape_print(info->shape).text);
}

static ane_status find_tensor(const ane_import_match *match, size_t parameter, const bool *taken,
                              const ane_file_tensor **out) {
    const ane_tensor_info *info = &match->session->store->parameters[parameter].info;
    if (match->by_name) {
        *out = ane_tensor_file_find(match->file, info->name);
    } else {
        ANE_TRY(find_by_order(match, parameter, taken, true, out));
        // A model built in code may group its parameters otherwise than the file does.
        if (!*out) ANE_TRY(find_by_order(match, parameter, taken, false, out));
    }
    if (*out && shape_fits(match, parameter, (*out)->shape)) return ANE_OK;
    return fail_unmatched(match->file, info);
}

static ane_status match_all(ane_import_match *match, bool *taken) {
    const ane_tensor_file *file = match->file;
    for (size_t i = 0; i < match->session->store->count; i++) {
        ANE_TRY(find_tensor(match, i, taken, &match->tensors[i]));
        taken[match->tensors[i] - file->tensors] = true;
    }
    for (size_t i = 0; i < file->count; i++)
        if (!taken[i] && !is_bookkeeping(&file->tensors[i]))
            return ane_fail(ANE_E_FORMAT, "%s: this model has no place for the tensor %s",
                            file->path, file->tensors[i].name);
    return ANE_OK;
}

ane_status ane_import_match_tensors(ane_import_match *match) {
    const ane_store *store = match->session->store;
    match->by_name = true;
    for (size_t i = 0; i < store->count; i++)
        if (!ane_tensor_file_find(match->file, store->parameters[i].info.name))
            match->by_name = false;
    find_layout(match);
    bool *taken = ane_alloc(match->file->count, sizeof *taken);
    match->tensors = ane_alloc(store->count, sizeof(const ane_file_tensor *));
    ane_status status = taken && match->tensors ? match_all(match, taken) : ANE_E_MEMORY;
    free(taken);
    return status;
}
