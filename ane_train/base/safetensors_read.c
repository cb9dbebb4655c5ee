#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "ane_train/base/file.h"
#include "ane_train/base/fp16.h"
#include "ane_train/base/json.h"
#include "ane_train/base/safetensors.h"

enum { LENGTH_BYTES = 8, MAX_HEADER = 64 << 20, READ_BYTES = 1 << 15 };
static const size_t MAX_FILE = (size_t)64 << 30;

// Gives the bytes of one element, or 0 for a type that this reader does not know.
static size_t element_size(const char *dtype) {
    static const struct {
        const char *name;
        size_t size;
    } types[] = {{"F32", 4}, {"F16", 2}, {"BF16", 2}, {"F64", 8},     {"I64", 8},
                 {"U64", 8}, {"I32", 4}, {"U32", 4},  {"I16", 2},     {"U16", 2},
                 {"I8", 1},  {"U8", 1},  {"BOOL", 1}, {"F8_E4M3", 1}, {"F8_E5M2", 1}};
    for (size_t i = 0; i < ANE_LENGTH(types); i++)
        if (strcmp(dtype, types[i].name) == 0) return types[i].size;
    return 0;
}

static bool read_whole_number(const cJSON *item, size_t limit, size_t *out) {
    if (!cJSON_IsNumber(item)) return false;
    double value = item->valuedouble;
    if (!(value >= 0 && value <= (double)limit) || value != floor(value)) return false;
    *out = (size_t)value;
    return true;
}

static bool read_shape(const cJSON *list, ane_shape *shape) {
    if (!cJSON_IsArray(list)) return false;
    for (const cJSON *item = list->child; item; item = item->next) {
        size_t dim;
        if (shape->rank == ANE_LENGTH(shape->dims) || !read_whole_number(item, INT32_MAX, &dim))
            return false;
        shape->dims[shape->rank++] = (int)dim;
    }
    return true;
}

static ane_status read_entry(const char *path, const cJSON *entry, size_t data_start,
                             size_t data_size, ane_file_tensor *out) {
    out->name = entry->string;
    out->dtype = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(entry, "dtype"));
    size_t size = out->dtype ? element_size(out->dtype) : 0, begin, end;
    if (!size) return ane_fail(ANE_E_FORMAT, "%s: tensor %s has no known dtype", path, out->name);
    if (!read_shape(cJSON_GetObjectItemCaseSensitive(entry, "shape"), &out->shape))
        return ane_fail(ANE_E_FORMAT, "%s: tensor %s has no valid shape", path, out->name);
    const cJSON *offsets = cJSON_GetObjectItemCaseSensitive(entry, "data_offsets");
    if (!read_whole_number(cJSON_GetArrayItem(offsets, 1), data_size, &end) ||
        !read_whole_number(cJSON_GetArrayItem(offsets, 0), end, &begin))
        return ane_fail(ANE_E_FORMAT,
                        "%s: tensor %s does not lie within the %zu bytes of data: is the file cut?",
                        path, out->name, data_size);
    out->count = ane_shape_count(out->shape);
    if (out->count > data_size || out->count * size != end - begin)
        return ane_fail(ANE_E_FORMAT, "%s: the shape of tensor %s does not fill its %zu bytes",
                        path, out->name, end - begin);
    out->offset = data_start + begin;
    return ANE_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ane_file_tensor *)a)->name, ((const ane_file_tensor *)b)->name);
}

static ane_status read_entries(ane_tensor_file *file, size_t data_start, size_t file_size) {
    file->tensors = ane_alloc((size_t)cJSON_GetArraySize(file->header), sizeof *file->tensors);
    if (!file->tensors) return ANE_E_MEMORY;
    for (const cJSON *entry = file->header->child; entry; entry = entry->next)
        if (strcmp(entry->string, "__metadata__") != 0)
            ANE_TRY(read_entry(file->path, entry, data_start, file_size - data_start,
                               &file->tensors[file->count++]));
    qsort(file->tensors, file->count, sizeof *file->tensors, compare_names);
    for (size_t i = 1; i < file->count; i++)
        if (compare_names(&file->tensors[i - 1], &file->tensors[i]) == 0)
            return ane_fail(ANE_E_FORMAT, "%s: two tensors are named %s", file->path,
                            file->tensors[i].name);
    return ANE_OK;
}

static ane_status read_header(ane_tensor_file *file, size_t file_size) {
    const uint8_t *bytes = file->bytes.data;
    if (file->bytes.size <= LENGTH_BYTES || bytes[LENGTH_BYTES] != '{') {
        bool zip = file->bytes.size > 4 && memcmp(bytes, "PK\3\4", 4) == 0;
        return ane_fail(ANE_E_FORMAT, "%s: not a safetensors file%s", file->path,
                        zip ? ", but a .pt or .npz archive: save the weights as safetensors" : "");
    }
    uint64_t length;
    memcpy(&length, bytes, sizeof length);
    if (length > MAX_HEADER || length > file->bytes.size - LENGTH_BYTES)
        return ane_fail(ANE_E_FORMAT,
                        "%s: a header of %llu bytes is longer than the file, or the limit of %d",
                        file->path, (unsigned long long)length, MAX_HEADER);
    ane_status status = ane_json_parse((const char *)bytes + LENGTH_BYTES, length, &file->header);
    if (status) return ane_fail(status, "%s: its header: %s", file->path, ane_last_error());
    return read_entries(file, LENGTH_BYTES + length, file_size);
}

ane_status ane_tensor_file_parse(const char *path, ane_bytes bytes, ane_tensor_file *out) {
    *out = (ane_tensor_file){.path = ane_strdup(path), .bytes = bytes};
    ane_status status = out->path ? read_header(out, bytes.size) : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < out->count; i++)
        out->tensors[i].data = bytes.data + out->tensors[i].offset;
    if (status) ane_tensor_file_close(out);
    return status;
}

ane_status ane_tensor_file_open(const char *path, ane_tensor_file *out) {
    *out = (ane_tensor_file){0};
    ane_bytes bytes;
    ANE_TRY(ane_file_read(path, MAX_FILE, &bytes));
    return ane_tensor_file_parse(path, bytes, out);
}

static ane_status read_at(const ane_tensor_file *file, size_t offset, void *bytes, size_t size) {
    if (fseeko(file->stream, (off_t)offset, SEEK_SET) == 0 &&
        fread(bytes, 1, size, file->stream) == size)
        return ANE_OK;
    return ane_fail(ANE_E_IO, "cannot read %s: %s", file->path,
                    feof(file->stream) ? "it ends too soon" : strerror(errno));
}

static ane_status open_stream(ane_tensor_file *file) {
    struct stat info;
    file->stream = fopen(file->path, "rbe");
    if (!file->stream || fstat(fileno(file->stream), &info) != 0)
        return ane_fail(ANE_E_IO, "cannot open %s: %s", file->path, strerror(errno));
    size_t file_size = (size_t)info.st_size;
    uint64_t length = 0;
    if (file_size >= LENGTH_BYTES) ANE_TRY(read_at(file, 0, &length, LENGTH_BYTES));
    // Of a header that is too long, one byte is enough for read_header() to say what is wrong.
    size_t wanted = LENGTH_BYTES + (length && length <= MAX_HEADER ? length : 1);
    file->bytes.size = ANE_MIN(file_size, wanted);
    file->bytes.data = ane_alloc(file->bytes.size, 1);
    if (!file->bytes.data) return ANE_E_MEMORY;
    ANE_TRY(read_at(file, 0, file->bytes.data, file->bytes.size));
    return read_header(file, file_size);
}

ane_status ane_tensor_file_open_header(const char *path, ane_tensor_file *out) {
    *out = (ane_tensor_file){.path = ane_strdup(path)};
    ane_status status = out->path ? open_stream(out) : ANE_E_MEMORY;
    if (status) ane_tensor_file_close(out);
    return status;
}

void ane_tensor_file_close(ane_tensor_file *file) {
    if (file->stream) fclose(file->stream);
    free(file->path);
    free(file->tensors);
    ane_bytes_free(&file->bytes);
    cJSON_Delete(file->header);
    *file = (ane_tensor_file){0};
}

const char *ane_tensor_file_metadata(const ane_tensor_file *file, const char *key) {
    const cJSON *metadata = cJSON_GetObjectItemCaseSensitive(file->header, "__metadata__");
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(metadata, key));
}

const ane_file_tensor *ane_tensor_file_find(const ane_tensor_file *file, const char *name) {
    ane_file_tensor wanted = {.name = name};
    return bsearch(&wanted, file->tensors, file->count, sizeof wanted, compare_names);
}

static float from_f16(const uint8_t *at) {
    return ane_half_to_float((ane_half)(at[0] | at[1] << 8));
}

static float from_bf16(const uint8_t *at) {
    float value = 0;
    memcpy((uint8_t *)&value + 2, at, 2);
    return value;
}

static float from_f32(const uint8_t *at) {
    float value;
    memcpy(&value, at, sizeof value);
    return value;
}

static float from_f64(const uint8_t *at) {
    double value;
    memcpy(&value, at, sizeof value);
    return (float)value;
}

static float from_i32(const uint8_t *at) {
    int32_t value;
    memcpy(&value, at, sizeof value);
    return (float)value;
}

static ane_status read_values(const ane_tensor_file *file, const ane_file_tensor *tensor,
                              float (*load)(const uint8_t *at), float *values) {
    uint8_t buffer[READ_BYTES];
    size_t size = element_size(tensor->dtype), per_read = sizeof buffer / size;
    for (size_t done = 0; done < tensor->count; done += per_read) {
        size_t count = ANE_MIN(per_read, tensor->count - done);
        if (!tensor->data)
            ANE_TRY(read_at(file, tensor->offset + done * size, buffer, count * size));
        const uint8_t *bytes = tensor->data ? tensor->data + done * size : buffer;
        for (size_t i = 0; i < count; i++) values[done + i] = load(bytes + i * size);
    }
    return ANE_OK;
}

ane_status ane_tensor_file_read(const ane_tensor_file *file, const ane_file_tensor *tensor,
                                float *values) {
    static const struct {
        const char *dtype;
        float (*load)(const uint8_t *at);
    } readers[] = {{"F32", from_f32},
                   {"F16", from_f16},
                   {"BF16", from_bf16},
                   {"F64", from_f64},
                   {"I32", from_i32}};
    for (size_t r = 0; r < ANE_LENGTH(readers); r++)
        if (strcmp(tensor->dtype, readers[r].dtype) == 0)
            return read_values(file, tensor, readers[r].load, values);
    return ane_fail(ANE_E_FORMAT, "%s: tensor %s is %s: save it as F32, F16 or BF16", file->path,
                    tensor->name, tensor->dtype);
}
