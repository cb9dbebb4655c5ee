// A session's parameters, to and from files.
#include <math.h>

#include "ane_train/session/session.h"

static bool all_finite(const float *values, size_t count) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) finite &= isfinite(values[i]) != 0;
    return finite;
}

size_t ane_session_parameter_count(const ane_session *session) {
    size_t size = 0;
    for (size_t i = 0; i < session->store->count; i++)
        size += session->store->parameters[i].info.count;
    return size;
}

void ane_session_get_arrays(const ane_session *session, ane_store_array plane, float *values) {
    for (size_t i = 0; i < session->store->count; i++) {
        ane_store_read(&session->store->parameters[i], plane, values);
        values += session->store->parameters[i].info.count;
    }
}

void ane_session_set_arrays(ane_session *session, ane_store_array plane, const float *values) {
    for (size_t i = 0; i < session->store->count; i++) {
        ane_store_write(&session->store->parameters[i], plane, values);
        values += session->store->parameters[i].info.count;
    }
}

ane_status ane_session_add_arrays(const ane_session *session, ane_store_array plane,
                                  const char *prefix, ane_tensor_writer *writer) {
    for (size_t i = 0; i < session->store->count; i++) {
        const ane_store_entry *parameter = &session->store->parameters[i];
        const ane_tensor_info *info = &parameter->info;
        float *values = ane_tensor_writer_add(writer, prefix, info->name, info->shape);
        if (!values) return ane_fail_memory();
        ane_store_read(parameter, plane, values);
        if (!all_finite(values, info->count))
            return ane_fail(ANE_E_DIVERGED, "%s%s is no longer finite, so nothing was saved",
                            prefix, info->name);
    }
    return ANE_OK;
}

ane_status ane_read_weights(const ane_tensor_file *file, const ane_file_tensor *tensor,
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
    return ane_read_weights(file, tensor, values);
}

ane_status ane_session_read_arrays(const ane_session *session, const ane_tensor_file *file,
                                   const char *prefix, float *values) {
    for (size_t i = 0; i < session->store->count; i++) {
        const ane_tensor_info *info = &session->store->parameters[i].info;
        char *name = ane_format("%s%s", prefix, info->name);
        ane_status status = name ? read_parameter(file, name, info->shape, values) : ANE_E_MEMORY;
        free(name);
        ANE_TRY(status);
        values += info->count;
    }
    return ANE_OK;
}

ane_status ane_session_save(ane_session *session, const char *path) {
    ANE_REQUIRE(session);
    ANE_REQUIRE(path);
    ane_tensor_writer writer = {0};
    ane_tensor_writer_note(&writer, "format", "pt");
    ane_status status = ane_session_add_arrays(session, ANE_STORE_VALUE, "", &writer);
    if (!status) status = ane_tensor_writer_save(&writer, path);
    ane_tensor_writer_free(&writer);
    return status;
}

ane_status ane_session_load_file(ane_session *session, const ane_tensor_file *file) {
    float *values = ane_alloc(ane_session_parameter_count(session), sizeof *values);
    ane_status status = values ? ane_session_import(session, file, values) : ANE_E_MEMORY;
    if (!status) ane_session_set_arrays(session, ANE_STORE_VALUE, values);
    free(values);
    return status;
}

ane_status ane_session_load(ane_session *session, const char *path) {
    ANE_TRY(ane_session_check(session));
    ANE_REQUIRE(path);
    ane_tensor_file file;
    ANE_TRY(ane_tensor_file_open(path, &file));
    ane_status status = ane_session_load_file(session, &file);
    ane_tensor_file_close(&file);
    return status;
}
