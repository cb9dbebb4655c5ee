// Adds adapters to the linear layers of a graph while it is being built.
#include "models/layers/lora.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/text.h"
#include "models/layers/parameters.h"

enum { MAX_RANK = 4096 };

typedef struct {
    int rank;
    float scale;
    const char *targets;  // This is NULL for all linear layers.
} lora_settings;

static bool ends_with(const char *name, size_t length, const char *end, size_t end_length) {
    return length >= end_length && memcmp(name + length - end_length, end, end_length) == 0;
}

size_t ane_lora_layer_length(const char *name, const char *role) {
    size_t length = strlen(name);
    return ends_with(name, length, role, strlen(role)) ? length - strlen(role) : 0;
}

bool ane_lora_is_adapter(const char *name) {
    return ane_lora_layer_length(name, ANE_LORA_A) || ane_lora_layer_length(name, ANE_LORA_B);
}

float ane_lora_alpha(int rank, float alpha) {
    return alpha != 0 ? alpha : 2 * (float)rank;
}

// Moves *list to its next target and returns that target's length, which is 0 at the list's end.
static size_t next_target(const char **list) {
    *list += strspn(*list, ", ");
    return strcspn(*list, ", ");
}

// A target covers the layer of that name, and those whose names end in a dot and the target.
static bool covers(const char *target, size_t target_length, const char *layer, size_t length) {
    return ends_with(layer, length, target, target_length) &&
           (length == target_length || layer[length - target_length - 1] == '.');
}

static bool is_target(const char *targets, const char *layer) {
    if (!targets) return strcmp(layer, "lm_head") != 0;
    for (size_t length; (length = next_target(&targets)); targets += length)
        if (covers(targets, length, layer, strlen(layer))) return true;
    return false;
}

// The scale is applied between the two products, where the matrix is smallest.
static ane_value *adapt(void *context, ane_graph *graph, const char *name, ane_value *x,
                        ane_value *y) {
    const lora_settings *lora = context;
    if (!is_target(lora->targets, name)) return y;
    int inputs = ane_last_dim(x);
    ane_value *a = ane_layers_fan_in_parameter(graph, name, &ANE_LORA_A[1],
                                               ANE_SHAPE(lora->rank, inputs), inputs);
    ane_value *b = ane_layers_parameter(
        graph, name, &ANE_LORA_B[1], ANE_SHAPE(ane_last_dim(y), lora->rank), ANE_INIT_CONSTANT, 0);
    ane_value *low_rank = ane_scale(graph, ane_project(graph, "lora", x, a, true), lora->scale);
    return ane_add(graph, y, ane_project(graph, "lora", low_rank, b, true));
}

// Returns whether any adapter from `first_name` on is in a layer that the target covers. A target
// of NULL covers all.
static bool has_adapter(const ane_graph *graph, size_t first_name, const char *target,
                        size_t target_length) {
    for (size_t i = first_name; i < graph->name_count; i++) {
        const char *name = graph->names[i].name;
        size_t length = ane_lora_layer_length(name, ANE_LORA_A);
        if (length && (!target || covers(target, target_length, name, length))) return true;
    }
    return false;
}

static void check_targets(ane_graph *graph, size_t first_name, const char *targets) {
    for (size_t length; targets && (length = next_target(&targets)); targets += length)
        if (!has_adapter(graph, first_name, targets, length))
            ane_graph_fail(graph, ANE_E_ARGUMENT,
                           "lora: no linear layer is called \"%.*s\", or has a name that ends in "
                           "it; \"" ANE_LORA_ALL_LINEAR "\" adapts them all",
                           (int)ANE_MIN(length, 100), targets);
    if (!has_adapter(graph, first_name, NULL, 0))
        ane_graph_fail(graph, ANE_E_ARGUMENT, "lora: there is no linear layer to adapt");
}

ane_value *ane_lora(ane_graph *graph, int rank, float alpha, const char *targets,
                    ane_build_fn build, void *context, ane_value *x) {
    if (!ane_graph_accepts_any(graph, "lora", x)) return NULL;
    if (!build) return ane_graph_fail(graph, ANE_E_ARGUMENT, "lora: the build function is NULL");
    if (rank < 1 || rank > MAX_RANK)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "lora: the rank must be from 1 to %d, not %d",
                              MAX_RANK, rank);
    if (!(alpha >= 0 && isfinite(alpha)))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "lora: alpha must be positive, not %g", alpha);
    if (graph->after_linear)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "lora: these layers already get adapters");
    if (targets && strcmp(targets, ANE_LORA_ALL_LINEAR) == 0) targets = NULL;
    lora_settings lora = {rank, ane_lora_alpha(rank, alpha) / (float)rank, targets};
    size_t first_name = graph->name_count;
    graph->after_linear = adapt;
    graph->after_linear_context = &lora;
    ane_value *output = build(context, graph, x);
    graph->after_linear = NULL;
    graph->after_linear_context = NULL;
    check_targets(graph, first_name, targets);
    for (size_t i = first_name; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind == ANE_TENSOR_PARAMETER && !ane_lora_is_adapter(entry->name))
            entry->frozen = true;
    }
    return graph->status ? NULL : output;
}
