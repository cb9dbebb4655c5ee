#include "ane_train/session/files.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/hash.h"
#include "ane_train/session/session.h"

static const char CHECKSUM_KEY[] = "checksum";

static bool all_finite(const float *values, size_t count) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) finite &= isfinite(values[i]) != 0;
    return finite;
}

// A file's checksum is the sum of this over its tensors. So it still holds after another program
// has renamed the tensors or written them in another order.
static uint64_t tensor_checksum(const void *values, size_t count) {
    return ane_hash_bytes((ane_hash){0}, values, count * sizeof(float)).low;
}

// Checks a tensor that was just added to the writer and filled, and adds it to the checksum.
static ane_status finish_tensor(const char *prefix, const char *name, const float *values,
                                size_t count, ane_session_writer *writer) {
    if (!all_finite(values, count))
        return ane_fail(ANE_E_DIVERGED, "%s%s is no longer finite, so nothing was saved", prefix,
                        name);
    writer->checksum += tensor_checksum(values, count);
    return ANE_OK;
}

ane_status ane_session_add_tensor(const char *prefix, const char *name, ane_shape shape,
                                  const float *given, ane_session_writer *writer) {
    float *values = ane_tensor_writer_add(&writer->file, prefix, name, shape);
    if (!values) return ane_fail_memory();
    memcpy(values, given, ane_shape_count(shape) * sizeof *values);
    return finish_tensor(prefix, name, values, ane_shape_count(shape), writer);
}

ane_status ane_session_add_array(const ane_store_entry *parameter, ane_store_array array,
                                 const char *prefix, ane_session_writer *writer) {
    const ane_tensor_info *info = &parameter->info;
    float *values = ane_tensor_writer_add(&writer->file, prefix, info->name, info->shape);
    if (!values) return ane_fail_memory();
    ane_store_read(parameter, array, values);
    return finish_tensor(prefix, info->name, values, info->count, writer);
}

ane_status ane_session_add_arrays(const ane_session *session, ane_store_array array,
                                  const char *prefix, ane_session_writer *writer) {
    for (size_t i = 0; i < session->store->count; i++)
        if (!session->store->parameters[i].in_base || writer->with_base)
            ANE_TRY(ane_session_add_array(&session->store->parameters[i], array, prefix, writer));
    return ANE_OK;
}

ane_status ane_session_add_values(const ane_session *session, const float *values,
                                  const char *prefix, ane_session_writer *writer) {
    for (size_t i = 0; i < session->store->count; i++) {
        if (session->store->parameters[i].in_base) continue;
        const ane_tensor_info *info = &session->store->parameters[i].info;
        ANE_TRY(ane_session_add_tensor(prefix, info->name, info->shape, values, writer));
        values += info->count;
    }
    return ANE_OK;
}

ane_status ane_session_finish_file(ane_session_writer *writer, ane_status status,
                                   const char *path) {
    ane_metadata_write(&writer->file,
                       &(ane_metadata_field){CHECKSUM_KEY, .bits = &writer->checksum}, 1);
    if (!status) status = ane_tensor_writer_save(&writer->file, path);
    ane_tensor_writer_free(&writer->file);
    return status;
}

ane_status ane_session_save(ane_session *session, const char *path) {
    ANE_REQUIRE(session);
    ANE_REQUIRE(path);
    ane_session_writer writer = {.with_base = true};
    ane_tensor_writer_note(&writer.file, "format", "pt");
    ane_status status = ane_session_add_arrays(session, ANE_STORE_VALUE, "", &writer);
    return ane_session_finish_file(&writer, status, path);
}

static ane_status verify_checksum(const ane_tensor_file *file) {
    if (!ane_metadata_text(file, CHECKSUM_KEY)) return ANE_OK;
    uint64_t stored = 0, computed = 0;
    ANE_TRY(ane_metadata_read(file, &(ane_metadata_field){CHECKSUM_KEY, .bits = &stored}, 1));
    for (size_t i = 0; i < file->count; i++) {
        const ane_file_tensor *tensor = &file->tensors[i];
        // We write only F32. Any type of another size shows that a program has converted the file,
        // since damage to a type's name would not fit the tensor's offsets.
        if (strcmp(tensor->dtype + 1, "32") != 0) return ANE_OK;
        computed += tensor_checksum(tensor->data, tensor->count);
    }
    if (computed == stored) return ANE_OK;
    return ane_fail(ANE_E_FORMAT,
                    "%s: is damaged: its tensors do not match its checksum (if you changed them on "
                    "purpose, remove the metadata key " ANE_STORED_PREFIX "%s)",
                    file->path, CHECKSUM_KEY);
}

ane_status ane_session_open_file(const char *path, ane_tensor_file *out) {
    ANE_TRY(ane_tensor_file_open(path, out));
    ane_status status = verify_checksum(out);
    if (status) ane_tensor_file_close(out);
    return status;
}

ane_status ane_session_open_own_file(const char *path, ane_tensor_file *out) {
    ANE_TRY(ane_tensor_file_open(path, out));
    ane_status status = ane_metadata_check_version(out);
    if (!status) status = verify_checksum(out);
    if (status) ane_tensor_file_close(out);
    return status;
}

ane_status ane_session_read_finite(const ane_tensor_file *file, const ane_file_tensor *tensor,
                                   float *values) {
    ANE_TRY(ane_tensor_file_read(file, tensor, values));
    if (all_finite(values, tensor->count)) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: %s holds NaN or infinity", file->path, tensor->name);
}

static ane_status read_parameter(const ane_tensor_file *file, const char *name, ane_shape shape,
                                 float *values) {
    const ane_file_tensor *tensor = ane_tensor_file_find(file, name);
    if (!tensor) return ane_fail(ANE_E_FORMAT, "%s: has no tensor %s", file->path, name);
    if (!ane_shape_equal(tensor->shape, shape))
        return ane_fail(ANE_E_FORMAT, "%s: %s is %s, but this model's is %s", file->path, name,
                        ane_shape_print(tensor->shape).text, ane_shape_print(shape).text);
    return ane_session_read_finite(file, tensor, values);
}

ane_status ane_session_read_array(const ane_tensor_info *parameter, const ane_tensor_file *file,
                                  const char *prefix, float *values) {
    char *name = ane_format("%s%s", prefix, parameter->name);
    ane_status status = name ? read_parameter(file, name, parameter->shape, values) : ANE_E_MEMORY;
    free(name);
    return status;
}

ane_status ane_session_read_arrays(const ane_session *session, const ane_tensor_file *file,
                                   const char *prefix, float *values) {
    for (size_t i = 0; i < session->store->count; i++) {
        const ane_store_entry *parameter = &session->store->parameters[i];
        if (parameter->in_base) continue;
        ANE_TRY(ane_session_read_array(&parameter->info, file, prefix, values));
        values += parameter->info.count;
    }
    return ANE_OK;
}
