#include "optim/average.h"

#include <string.h>

ane_status ane_average_allocate(ane_optimizer *optimizer) {
    const ane_graph *graph = optimizer->session->graph;
    for (size_t i = 0; optimizer->config.average_decay > 0 && i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || entry->frozen) continue;
        size_t index = (size_t)entry->value->attributes.index;
        if (ane_objective_covers(optimizer->objective, index))
            ANE_TRY(ane_store_add_array(&optimizer->session->store->parameters[index],
                                        ANE_STORE_AVERAGE));
    }
    return ANE_OK;
}

static void start_average(const ane_store_entry *parameter) {
    memcpy(parameter->arrays[ANE_STORE_AVERAGE], parameter->arrays[ANE_STORE_VALUE],
           parameter->layout.size * sizeof(float));
}

static void update_share(void *context, int thread, int threads) {
    const ane_optimizer *optimizer = context;
    const ane_store *store = optimizer->session->store;
    float share = 1 - optimizer->config.average_decay;
    for (size_t i = (size_t)thread; i < store->count; i += (size_t)threads) {
        const ane_store_entry *parameter = &store->parameters[i];
        const float *value = parameter->arrays[ANE_STORE_VALUE];
        float *average = parameter->arrays[ANE_STORE_AVERAGE];
        if (!average || !ane_objective_covers(optimizer->objective, i)) continue;
        if (!optimizer->parameters[i].has_average) start_average(parameter);
        optimizer->parameters[i].has_average = true;
        for (size_t j = 0, size = parameter->layout.size; j < size; j++)
            average[j] += share * (value[j] - average[j]);
    }
}

void ane_average_update(ane_optimizer *optimizer) {
    if (optimizer->config.average_decay > 0)
        ane_pool_run(optimizer->session->pool, update_share, optimizer);
}

// Plans point at the arrays, so their contents change places and not the pointers.
static void swap_contents(ane_store_entry *parameter) {
    float *value = parameter->arrays[ANE_STORE_VALUE];
    float *average = parameter->arrays[ANE_STORE_AVERAGE];
    for (size_t j = 0, size = parameter->layout.size; j < size; j++) {
        float kept = value[j];
        value[j] = average[j];
        average[j] = kept;
    }
    parameter->version++;
}

bool ane_average_swap(ane_optimizer *optimizer, bool average) {
    ane_session *session = optimizer->session;
    bool overwritten =
        optimizer->uses_average && session->weight_writes != optimizer->weight_writes;
    if (optimizer->config.average_decay == 0 ||
        (average == optimizer->uses_average && !overwritten))
        return false;
    for (size_t i = 0; i < session->store->count; i++) {
        if (!optimizer->parameters[i].has_average) continue;
        if (overwritten)
            start_average(&session->store->parameters[i]);
        else
            swap_contents(&session->store->parameters[i]);
    }
    optimizer->uses_average = average;
    optimizer->weight_writes = session->weight_writes;
    return !overwritten;
}

ane_status ane_optimizer_use_average(ane_optimizer *optimizer, bool average) {
    ANE_REQUIRE(optimizer);
    if (optimizer->config.average_decay == 0)
        return ane_fail(ANE_E_ARGUMENT, "this optimizer keeps no average: set average_decay");
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    ane_average_swap(optimizer, average);
    return ANE_OK;
}
