// Checks that each value holds what its type says, whether it is in the text or in a weight file.
#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/mil/check.h"

static const char *element_fault(mil_element element, const mil_literal *literal) {
    if (element.family == MIL_STRING)
        return literal->kind == MIL_LITERAL_STRING ? NULL : "an element is not a string";
    if (element.family == MIL_BOOL)
        return literal->kind == MIL_LITERAL_BOOL ? NULL : "an element is not true or false";
    if (literal->kind != MIL_LITERAL_NUMBER) return "an element is not a number";
    if (element.family == MIL_FLOAT) return NULL;
    if (literal->text[strspn(literal->text, "-0123456789")]) return "an element is not an integer";
    bool is_signed = element.family == MIL_INT;
    double limit = ldexp(1, element.bits - is_signed);
    bool fits = literal->number >= (is_signed ? -limit : 0) && literal->number <= limit - 1;
    return fits ? NULL : "an element is out of its type's range";
}

static bool has_items(const mil_literal *literal, mil_literal_kind kind, int64_t expected) {
    int64_t count = 0;
    for (const mil_literal *item = literal->items; item; item = item->next) count++;
    return literal->kind == kind && (expected == MIL_UNKNOWN || count == expected);
}

static const char *tensor_fault(const mil_type *type, int axis, const mil_literal *literal) {
    if (axis == type->shape.rank) return element_fault(type->element, literal);
    if (!has_items(literal, MIL_LITERAL_ARRAY, type->shape.dims[axis]))
        return "the elements are not nested as the shape says";
    const char *fault = NULL;
    for (const mil_literal *item = literal->items; item && !fault; item = item->next)
        fault = tensor_fault(type, axis + 1, item);
    return fault;
}

static const char *literal_fault(const mil_type *type, const mil_literal *literal);

// Checks that a tuple, or one pair of a dict, has one item for each member of its type.
static const char *members_fault(const mil_type *type, mil_literal_kind kind,
                                 const mil_literal *literal) {
    const mil_type *member = type->members;
    const mil_literal *item = literal->items;
    for (; member && item; member = member->next, item = item->next) {
        const char *fault = literal_fault(member, item);
        if (fault) return fault;
    }
    return literal->kind != kind || member || item ? "a tuple or pair has the wrong form" : NULL;
}

static const char *literal_fault(const mil_type *type, const mil_literal *literal) {
    if (type->kind == MIL_TENSOR) return tensor_fault(type, 0, literal);
    if (type->kind == MIL_TUPLE) return members_fault(type, MIL_LITERAL_TUPLE, literal);
    if (type->kind == MIL_STATE) return "a state has no value";
    bool is_dict = type->kind == MIL_DICT;
    if (is_dict ? literal->kind != MIL_LITERAL_BRACES
                : !has_items(literal, MIL_LITERAL_ARRAY, type->shape.dims[0]))
        return "a list or dict has the wrong form";
    const char *fault = NULL;
    for (const mil_literal *item = literal->items; item && !fault; item = item->next)
        fault = is_dict ? members_fault(type, MIL_LITERAL_BRACES, item)
                        : literal_fault(type->members, item);
    return fault;
}

const char *ane_mil_value_fault(const mil_value *value) {
    if (value->literal) return literal_fault(value->type, value->literal);
    if (value->type->kind != MIL_TENSOR || !ane_mil_shape_is_static(&value->type->shape))
        return "a BLOBFILE must be a tensor of a fixed shape";
    if (ane_mil_value_fault(value->path)) return "the path is not a string";
    const mil_type *offset = value->offset->type;
    if (!mil_is(offset, MIL_UINT) || offset->element.bits != 64 ||
        ane_mil_value_fault(value->offset))
        return "the offset is not a uint64";
    return NULL;
}

// Weight files

// The element type of each code in a blob.
static const char *const blob_types[ANE_MIL_BLOB_LAST_TYPE + 1] = {
    NULL,    "fp16",  "fp32",  "uint8", "int8",  "bf16",  "int16",  "uint16",  "int4",
    "uint1", "uint2", "uint4", "uint3", "uint6", "int32", "uint32", "fp8e4m3", "fp8e5m2"};

const ane_mil_weight_file *ane_mil_file_of(const mil_checked *checked, const mil_value *value) {
    const char *path = ane_mil_blob_path(value);
    for (size_t i = 0; path && i < checked->file_count; i++)
        if (strcmp(checked->files[i].path, path) == 0) return &checked->files[i];
    return NULL;
}

ane_status ane_mil_read_blob(const ane_mil_weight_file *file, const mil_value *value,
                             ane_mil_blob_tensor *out) {
    uint64_t record = strtoull(value->offset->literal->text, NULL, 10);
    ANE_TRY(ane_mil_blob_read(file->data, file->size, record, out));
    mil_phrase element = ane_mil_element_name(value->type->element);
    if (strcmp(blob_types[out->type], element.text) != 0)
        return ane_fail(ANE_E_FORMAT, "the record holds %s, not %s", blob_types[out->type],
                        element.text);
    double bytes = ceil(ane_mil_shape_count(&value->type->shape) * value->type->element.bits / 8);
    if (bytes == (double)out->bytes) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "the record holds %zu bytes, but %s takes %.0f", out->bytes,
                    ane_mil_type_name(value->type).text, bytes);
}

typedef struct {
    const char *paths[ANE_MIL_MAX_WEIGHT_FILES + 1];
    int count;
} path_set;

// Checks a weight file once, at the first BLOBFILE that names it.
static void check_file(mil_checked *checked, const mil_value *value, path_set *seen) {
    const char *path = ane_mil_blob_path(value);
    if (seen->count > ANE_MIL_MAX_WEIGHT_FILES) return;
    for (int i = 0; i < seen->count; i++)
        if (strcmp(seen->paths[i], path) == 0) return;
    seen->paths[seen->count++] = path;
    mil_findings *findings = &checked->findings;
    if (!ane_mil_file_of(checked, value))
        ane_mil_flag(findings, MIL_RULE_MISSING_FILE, value->place, "the weight file %s is absent",
                     path);
    if (seen->count == 2)
        ane_mil_flag(findings, MIL_RULE_SEVERAL_FILES, value->place,
                     "%s is a second weight file, which macOS 27 refuses", path);
    if (seen->count > ANE_MIL_MAX_WEIGHT_FILES)
        ane_mil_flag(findings, MIL_RULE_FILE_COUNT, value->place, "more than %d weight files",
                     ANE_MIL_MAX_WEIGHT_FILES);
}

void ane_mil_check_blobs(mil_checked *checked) {
    path_set seen = {0};
    for (const mil_value *value = checked->tree.blobs; value; value = value->next_blob) {
        if (!ane_mil_blob_path(value)) {
            ane_mil_flag(&checked->findings, MIL_RULE_BLOB, value->place,
                         "\"%s\" is not a file under @model_path/", value->path->literal->text);
            continue;
        }
        check_file(checked, value, &seen);
        const ane_mil_weight_file *file = ane_mil_file_of(checked, value);
        ane_mil_blob_tensor tensor;
        if (file && !ane_mil_value_fault(value) && ane_mil_read_blob(file, value, &tensor))
            ane_mil_flag(&checked->findings, MIL_RULE_BLOB, value->place, "%s: %s", file->path,
                         ane_last_error());
    }
}
