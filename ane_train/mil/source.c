#include "ane_train/mil/source.h"

#include <string.h>
#include <sys/stat.h>

#include "ane_train/base/file.h"
#include "ane_train/base/fp16.h"

#define MAX_WEIGHT_FILE UINT32_MAX  // macOS refuses a larger one.

static ane_status parse(const ane_mil *mil, mil_tree *out) {
    mil_place where;
    ane_status status = ane_mil_parse((const char *)mil->text.data, mil->text.size, out, &where);
    if (status != ANE_E_FORMAT) return status;
    return ane_fail(status, "line %d, column %d: %s", where.line, where.column, ane_last_error());
}

static ane_mil_weight_file *find_file(const ane_mil *mil, const char *path) {
    for (size_t i = 0; i < mil->file_count; i++)
        if (strcmp(mil->files[i].path, path) == 0) return &mil->files[i];
    return NULL;
}

// Adds or replaces a weight file. It takes ownership of `contents`, even if it fails.
static ane_status adopt_file(ane_mil *mil, const char *path, ane_bytes contents) {
    ane_mil_weight_file *file = find_file(mil, path);
    if (!file) {
        char *name = ane_strdup(path);
        if (!name || ane_reserve(&mil->files, &mil->file_capacity, mil->file_count + 1,
                                 sizeof *mil->files)) {
            free(name);
            ane_bytes_free(&contents);
            return ANE_E_MEMORY;
        }
        file = &mil->files[mil->file_count++];
        *file = (ane_mil_weight_file){.path = name};
    }
    free((void *)file->data);
    file->data = contents.data;
    file->size = contents.size;
    return ANE_OK;
}

ane_status ane_mil_set_file(ane_mil *mil, const char *path, const void *data, size_t size) {
    ANE_REQUIRE(mil);
    ANE_REQUIRE(path);
    ANE_REQUIRE(data);
    if (!ane_mil_path_is_inside(path) || path[0] == '@')
        return ane_fail(ANE_E_ARGUMENT, "\"%s\" is not a path such as weights/weight.bin", path);
    ane_bytes copy = {ane_alloc(size, 1), size};
    if (!copy.data) return ANE_E_MEMORY;
    memcpy(copy.data, data, size);
    return adopt_file(mil, path, copy);
}

// Creating

ane_status ane_mil_create(const char *text, ane_mil **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(text);
    ane_mil *mil = ane_alloc(1, sizeof *mil);
    if (!mil) return ANE_E_MEMORY;
    mil->text = (ane_bytes){(uint8_t *)ane_strdup(text), strlen(text)};
    if (!mil->text.data) {
        free(mil);
        return ANE_E_MEMORY;
    }
    *out = mil;
    return ANE_OK;
}

// A file that is absent is left for the checker to report.
static ane_status read_weight_file(ane_mil *mil, const char *text_path, const char *name) {
    const char *slash = strrchr(text_path, '/');
    char *path = ane_format("%.*s%s", slash ? (int)(slash + 1 - text_path) : 0, text_path, name);
    if (!path) return ANE_E_MEMORY;
    struct stat about;
    ane_status status = ANE_OK;
    if (stat(path, &about) == 0 && S_ISREG(about.st_mode)) {
        ane_bytes contents;
        status = ane_file_read(path, MAX_WEIGHT_FILE, &contents);
        if (!status) status = adopt_file(mil, name, contents);
    }
    free(path);
    return status;
}

static ane_status read_files(ane_mil *mil, const char *path) {
    ANE_TRY(ane_file_read(path, MIL_MAX_TEXT, &mil->text));
    mil_tree tree;
    ane_status status = parse(mil, &tree);
    const mil_value *blob = status ? NULL : tree.blobs;
    if (status == ANE_E_FORMAT) status = ANE_OK;
    for (; blob && !status && mil->file_count <= ANE_MIL_MAX_WEIGHT_FILES; blob = blob->next_blob) {
        const char *name = ane_mil_blob_path(blob);
        if (name && !find_file(mil, name)) status = read_weight_file(mil, path, name);
    }
    ane_mil_tree_free(&tree);
    return status;
}

ane_status ane_mil_open(const char *path, ane_mil **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(path);
    struct stat about;
    bool is_folder = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    char *text_path = ane_format("%s%s", path, is_folder ? "/model.mil" : "");
    ane_mil *mil = ane_alloc(1, sizeof *mil);
    ane_status status = mil && text_path ? read_files(mil, text_path) : ANE_E_MEMORY;
    free(text_path);
    if (status)
        ane_mil_free(mil);
    else
        *out = mil;
    return status;
}

void ane_mil_free(ane_mil *mil) {
    if (!mil) return;
    for (size_t i = 0; i < mil->file_count; i++) {
        free((void *)mil->files[i].path);
        free((void *)mil->files[i].data);
    }
    free(mil->files);
    ane_bytes_free(&mil->text);
    ane_mil_findings_free(&mil->findings);
    ane_text_free(&mil->converted);
    free(mil);
}

// Constants

// Builds a weight file of zeros for the BLOBFILEs that name `path`. They must come in the order of
// their offsets, with no gaps, as in Apple's files.
static ane_status lay_out(const mil_tree *tree, const char *path, ane_mil_blob *blob) {
    for (const mil_value *value = tree->blobs; value; value = value->next_blob) {
        const char *own_path = ane_mil_blob_path(value);
        if (!own_path || strcmp(own_path, path) != 0) continue;
        if (ane_mil_value_fault(value) || !mil_is_fp16(value->type))
            return ane_fail(ANE_E_FORMAT, "line %d: only fp16 tensors can be laid out",
                            value->place.line);
        double offset = value->offset->literal->number;
        if (offset < (double)blob->size) continue;  // It names an earlier tensor again.
        double bytes = ane_mil_shape_count(&value->type->shape) * sizeof(ane_half);
        if (offset + bytes > MAX_WEIGHT_FILE)
            return ane_fail(ANE_E_FORMAT, "%s would be larger than 4 GiB", path);
        size_t record;
        ANE_TRY(ane_mil_blob_add(blob, ANE_MIL_BLOB_FP16, (size_t)bytes, &record));
        if ((double)record != offset)
            return ane_fail(ANE_E_FORMAT, "line %d: the offset is %.0f, but must be %zu",
                            value->place.line, offset, record);
    }
    return ANE_OK;
}

static const mil_value *find_blob_constant(const mil_tree *tree, const char *name) {
    for (const mil_statement *each = ane_mil_main(tree)->body.statements; each; each = each->next) {
        const mil_value *value = each->results ? each->results->value : NULL;
        if (!value || strcmp(each->results->name, name) != 0) continue;
        bool fits = !value->literal && mil_is_fp16(value->type) && !ane_mil_value_fault(value);
        return fits && ane_mil_blob_path(value) ? value : NULL;
    }
    return NULL;
}

static ane_status set_constant(ane_mil *mil, const mil_tree *tree, const char *name,
                               const float *values, size_t count) {
    const mil_value *value = find_blob_constant(tree, name);
    if (!value)
        return ane_fail(ANE_E_ARGUMENT, "there is no fp16 BLOBFILE constant called \"%s\"", name);
    double expected = ane_mil_shape_count(&value->type->shape);
    if ((double)count != expected)
        return ane_fail(ANE_E_ARGUMENT, "%s has %.0f values, not %zu", name, expected, count);
    const char *path = ane_mil_blob_path(value);
    if (!find_file(mil, path)) {
        ane_mil_blob blob = {0};
        ane_status status = lay_out(tree, path, &blob);
        if (status) ane_mil_blob_free(&blob);
        ANE_TRY(status);
        ANE_TRY(adopt_file(mil, path, (ane_bytes){blob.data, blob.size}));
    }
    ane_mil_blob_tensor tensor;
    ANE_TRY(ane_mil_read_blob(find_file(mil, path), value, &tensor));
    ane_half *halves = ane_alloc(count, sizeof *halves);  // The tensor may be unaligned.
    if (!halves) return ANE_E_MEMORY;
    ane_floats_to_halves(values, halves, count, 1);
    memcpy((void *)tensor.data, halves, tensor.bytes);
    free(halves);
    return ANE_OK;
}

ane_status ane_mil_set_constant(ane_mil *mil, const char *name, const float *values, size_t count) {
    ANE_REQUIRE(mil);
    ANE_REQUIRE(name);
    ANE_REQUIRE(values);
    mil_tree tree;
    ane_status status = parse(mil, &tree);
    if (!status) status = set_constant(mil, &tree, name, values, count);
    ane_mil_tree_free(&tree);
    return status;
}

// Converting and checking

ane_status ane_mil_convert(ane_mil *mil, const char *dialect, const char **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(mil);
    ANE_REQUIRE(dialect);
    bool is_old = strcmp(dialect, "1.0") == 0;
    if (!is_old && strcmp(dialect, "1.3") != 0)
        return ane_fail(ANE_E_ARGUMENT, "the dialect \"%s\" is neither 1.0 nor 1.3", dialect);
    ane_text_free(&mil->converted);
    mil_tree tree;
    ane_status status = parse(mil, &tree);
    if (!status)
        status = ane_mil_print(&tree, is_old ? MIL_DIALECT_1_0 : MIL_DIALECT_1_3, &mil->converted);
    ane_mil_tree_free(&tree);
    if (!status) *out = mil->converted.data;
    return status;
}

ane_status ane_mil_check_source(const ane_mil *mil, mil_checked *out) {
    return ane_mil_check_text((const char *)mil->text.data, mil->text.size, mil->files,
                              mil->file_count, out);
}
