// Reads and writes a session's tensors, by name or all parameters at once.
#include "ane_train/session/session.h"

const ane_tensor_info *ane_session_tensor(const ane_session *session, size_t index) {
    if (!session || index >= session->graph_names) return NULL;
    ane_tensor_info *tensor = &session->tensors[index];
    if (session->graph_edits != session->graph->edits)
        tensor->trainable = ane_named_is_trainable(&session->graph->names[index]);
    return tensor;
}

ane_status ane_session_find(const ane_session *session, const char *name,
                            const ane_graph_name **out) {
    ANE_TRY(ane_session_check(session));
    ANE_REQUIRE(name);
    *out = ane_graph_named(session->graph, name);
    return *out ? ANE_OK : ane_fail(ANE_E_ARGUMENT, "no tensor is named \"%s\"", name);
}

static ane_store_entry *stored(const ane_session *session, const ane_graph_name *entry) {
    return &session->store->parameters[entry->value->attributes.index];
}

// Finds a tensor, of which `count` values must be the whole or, with a batch axis, the first rows.
static ane_status find_sized(const ane_session *session, const char *name, const void *values,
                             size_t count, const ane_graph_name **out) {
    ANE_TRY(ane_session_find(session, name, out));
    if (!values) return ane_fail(ANE_E_ARGUMENT, "the values for %s are NULL", name);
    const ane_value *value = (*out)->value;
    size_t total = ane_shape_count(value->shape);
    size_t unit = value->batch_axis == 0 ? total / (size_t)session->graph->batch : total;
    if (count > 0 && count <= total && count % unit == 0) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "%s is %s, which %zu values do not fit", name,
                    ane_shape_print(value->shape).text, count);
}

static void set_replacement(ane_session *session, const ane_graph_name *entry, bool replaced) {
    int *feed = &session->replaced_by[entry - session->graph->names];
    if (replaced == (*feed >= 0)) return;
    // An activation may have several names, and the latest write under any of them counts.
    for (size_t i = 0; replaced && i < session->graph_names; i++)
        if (session->graph->names[i].value == entry->value) session->replaced_by[i] = -1;
    *feed = replaced ? (int)(ane_feed_of(session, entry) - session->feeds) : -1;
    size_t count = 0;
    for (size_t i = 0; i < session->graph_names; i++) count += session->replaced_by[i] >= 0;
    session->replacing = count > 0;
    // Switching one activation between written and computed keeps the plans of both ways.
    const ane_graph_name *sole = replaced && count == 1 ? entry : NULL;
    if (!count || (sole && sole == session->sole_replacement)) return;
    ane_session_drop_replaced_plans(session);
    session->sole_replacement = sole;
}

ane_status ane_session_write(ane_session *session, const char *name, const float *values,
                             size_t count) {
    const ane_graph_name *entry;
    ANE_TRY(ane_session_find(session, name, &entry));
    if (entry->kind == ANE_TENSOR_ACTIVATION && !values) {
        set_replacement(session, entry, false);
        return ANE_OK;
    }
    ANE_TRY(find_sized(session, name, values, count, &entry));
    if (entry->kind == ANE_TENSOR_PARAMETER) {
        ane_store_write(stored(session, entry), ANE_STORE_VALUE, values);
        session->weight_writes++;
        return ANE_OK;
    }
    ANE_TRY(ane_feed_write(session, ane_feed_of(session, entry), ANE_F32, values, count));
    if (entry->kind == ANE_TENSOR_ACTIVATION) set_replacement(session, entry, true);
    return ANE_OK;
}

ane_status ane_session_write_indices(ane_session *session, const char *name, const int32_t *indices,
                                     size_t count) {
    const ane_graph_name *entry;
    ANE_TRY(find_sized(session, name, indices, count, &entry));
    if (entry->kind != ANE_TENSOR_INPUT)
        return ane_fail(ANE_E_ARGUMENT, "%s is not an input", name);
    return ane_feed_write(session, ane_feed_of(session, entry), ANE_I32, indices, count);
}

ane_status ane_session_watch(ane_session *session, const char *name) {
    const ane_graph_name *entry;
    ANE_TRY(ane_session_find(session, name, &entry));
    bool *watched = &session->watched[entry - session->graph->names];
    if (*watched || entry->kind == ANE_TENSOR_PARAMETER) return ANE_OK;
    *watched = true;
    ane_session_drop_plans(session);
    return ANE_OK;
}

static ane_status read_result(ane_session *session, const ane_graph_name *entry,
                              ane_result_kind kind, float *values, size_t count) {
    const ane_session_plan *latest = session->latest;
    bool gradient = kind == ANE_RESULT_VALUE_GRADIENT;
    for (size_t i = 0; latest && i < latest->pass->result_count; i++) {
        const ane_result *result = &latest->pass->results[i];
        if (result->kind != kind || result->name != entry->name) continue;
        const float *found = session->executor->ops->result(session->executor, latest->plan, i);
        float divisor = gradient ? session->latest_loss_scale : 1;
        for (size_t j = 0; j < count; j++) values[j] = found[j] / divisor;
        return ANE_OK;
    }
    if (gradient && entry->value->classes)
        return ane_fail(ANE_E_ARGUMENT, "%s holds indices, which have no gradient", entry->name);
    return ane_fail(ANE_E_ARGUMENT, "%s%s was not kept: watch it, then run a %spass",
                    gradient ? "the gradient of " : "", entry->name, gradient ? "backward " : "");
}

ane_status ane_session_read(ane_session *session, const char *name, float *values, size_t count) {
    const ane_graph_name *entry;
    ANE_TRY(find_sized(session, name, values, count, &entry));
    if (entry->kind == ANE_TENSOR_ACTIVATION)
        return read_result(session, entry, ANE_RESULT_VALUE, values, count);
    if (entry->kind == ANE_TENSOR_PARAMETER) {
        ane_store_read(stored(session, entry), ANE_STORE_VALUE, values);
        return ANE_OK;
    }
    const ane_feed *feed = ane_feed_of(session, entry);
    if (!feed->now.count) return ane_fail(ANE_E_ARGUMENT, "the input %s is not set", name);
    ane_feed_read(feed, values, count);
    return ANE_OK;
}

static ane_status require_trainable(const ane_graph_name *entry) {
    if (ane_named_is_trainable(entry)) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "%s is not a parameter that is trained", entry->name);
}

ane_status ane_session_read_gradient(ane_session *session, const char *name, float *values,
                                     size_t count) {
    const ane_graph_name *entry;
    ANE_TRY(find_sized(session, name, values, count, &entry));
    if (entry->kind != ANE_TENSOR_PARAMETER)
        return read_result(session, entry, ANE_RESULT_VALUE_GRADIENT, values, count);
    ANE_TRY(require_trainable(entry));
    ANE_TRY(ane_session_require_gradients(session));
    ane_store_read(stored(session, entry), ANE_STORE_GRADIENT, values);
    return ANE_OK;
}

ane_status ane_session_write_gradient(ane_session *session, const char *name, const float *values,
                                      size_t count) {
    const ane_graph_name *entry;
    ANE_TRY(find_sized(session, name, values, count, &entry));
    ANE_TRY(require_trainable(entry));
    ane_session_define_gradients(session);
    ane_store_write(stored(session, entry), ANE_STORE_GRADIENT, values);
    return ANE_OK;
}

size_t ane_session_parameter_count(const ane_session *session) {
    size_t size = 0;
    for (size_t i = 0; i < session->store->count; i++)
        if (!session->store->parameters[i].in_base)
            size += session->store->parameters[i].info.count;
    return size;
}

void ane_session_get_arrays(const ane_session *session, ane_store_array array, float *values) {
    for (size_t i = 0; i < session->store->count; i++) {
        if (session->store->parameters[i].in_base) continue;
        ane_store_read(&session->store->parameters[i], array, values);
        values += session->store->parameters[i].info.count;
    }
}

void ane_session_set_arrays(ane_session *session, ane_store_array array, const float *values) {
    session->weight_writes += array == ANE_STORE_VALUE;
    for (size_t i = 0; i < session->store->count; i++) {
        ane_store_entry *parameter = &session->store->parameters[i];
        if (parameter->in_base) continue;
        ane_store_write(parameter, array, values);
        values += parameter->info.count;
    }
}

void ane_session_zero_arrays(ane_session *session, ane_store_array array) {
    for (size_t i = 0; i < session->store->count; i++)
        ane_store_zero(&session->store->parameters[i], array);
}
