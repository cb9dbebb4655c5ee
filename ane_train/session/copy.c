// Copies or blends weights from one session into another.
#include "ane_train/session/session.h"

static const ane_store_entry *parameter_named(const ane_session *session, const char *name) {
    const ane_graph_name *entry = ane_graph_named(session->graph, name);
    if (!entry || entry->kind != ANE_TENSOR_PARAMETER) return NULL;
    return &session->store->parameters[entry->value->attributes.index];
}

// Checks that `from` has each selected parameter, and finds the size of the largest.
static ane_status check_sources(const ane_session *to, const ane_session *from,
                                const bool *selected, size_t *largest) {
    for (size_t i = 0; i < to->store->count; i++) {
        if (!selected[i]) continue;
        const ane_tensor_info *info = &to->store->parameters[i].info;
        const ane_store_entry *source = parameter_named(from, info->name);
        if (!source)
            return ane_fail(ANE_E_ARGUMENT, "copy_weights: the source has no parameter %s",
                            info->name);
        if (!ane_shape_equal(source->info.shape, info->shape))
            return ane_fail(ANE_E_ARGUMENT, "copy_weights: %s is %s in the source, and %s here",
                            info->name, ane_shape_print(source->info.shape).text,
                            ane_shape_print(info->shape).text);
        *largest = ANE_MAX(*largest, info->count);
    }
    return ANE_OK;
}

static ane_status copy_selected(ane_session *to, const ane_session *from, const bool *selected,
                                float share) {
    size_t largest = 0;
    ANE_TRY(check_sources(to, from, selected, &largest));
    float *values = ane_alloc(largest, 2 * sizeof *values);
    if (!values) return ANE_E_MEMORY;
    float *old = values + largest;
    for (size_t i = 0; i < to->store->count; i++) {
        if (!selected[i]) continue;
        ane_store_entry *parameter = &to->store->parameters[i];
        ane_store_read(parameter_named(from, parameter->info.name), ANE_STORE_VALUE, values);
        if (share < 1) {
            ane_store_read(parameter, ANE_STORE_VALUE, old);
            for (size_t j = 0; j < parameter->info.count; j++)
                values[j] = old[j] + share * (values[j] - old[j]);
        }
        ane_store_write(parameter, ANE_STORE_VALUE, values);
    }
    to->weight_writes++;
    free(values);
    return ANE_OK;
}

ane_status ane_session_copy_weights(ane_session *to, const ane_session *from,
                                    const char *parameters, float share) {
    ANE_TRY(ane_session_check(to));
    ANE_TRY(ane_session_check(from));
    if (!(share >= 0 && share <= 1))
        return ane_fail(ANE_E_ARGUMENT, "copy_weights: the share must be from 0 to 1, not %g",
                        (double)share);
    bool *selected = ane_alloc(to->store->count, sizeof *selected);
    if (!selected) return ANE_E_MEMORY;
    ane_status status = ane_store_select(to->store, parameters ? parameters : "*", selected);
    if (!status) status = copy_selected(to, from, selected, share);
    free(selected);
    return status;
}
