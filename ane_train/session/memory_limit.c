#include "ane_train/session/memory_limit.h"

#include <math.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/pool_cores.h"
#include "ane_train/graph/store.h"

static double bytes_of(const ane_value *node) {
    return (double)ane_shape_count(node->shape) * sizeof(float);
}

double ane_session_store_bytes(const ane_graph *graph) {
    double bytes = 0;
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER) continue;
        bytes += bytes_of(entry->value) *
                 (ane_named_is_trainable(entry) ? ANE_STORE_TRAINING_ARRAYS : 1);
    }
    return bytes;
}

// A backend may fuse away any tensor but the operands of matmuls and convolutions. So this counts
// the forward values that those read in the backward pass, which all exist when that pass begins.
// The figure is a lower bound, and never refuses what would have fitted.
ane_status ane_session_activation_bytes(const ane_pass *pass, double *out) {
    const ane_graph *graph = pass->graph;
    struct {
        bool is_backward, counted;
    } *nodes = ane_alloc(graph->node_count, sizeof *nodes);
    if (!nodes) return ANE_E_MEMORY;
    *out = 0;
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        // Every gradient is computed from the loss scale, and no forward value is.
        nodes[id].is_backward = node->op == ANE_OP_LOSS_SCALE;
        for (int i = 0; i < node->operand_count; i++)
            nodes[id].is_backward |= nodes[node->operands[i]->id].is_backward;
        ane_op_class op_class = ane_op_class_of(node->op);
        if (!nodes[id].is_backward || (op_class != ANE_CLASS_MATMUL && op_class != ANE_CLASS_CONV))
            continue;
        for (int i = 0; i < node->operand_count; i++) {
            const ane_value *x = node->operands[i];
            while (ane_op_class_of(x->op) == ANE_CLASS_MOVEMENT) x = x->operands[0];
            if (!x->operand_count || nodes[x->id].is_backward || nodes[x->id].counted) continue;
            nodes[x->id].counted = true;
            *out += bytes_of(x);
        }
    }
    free(nodes);
    return ANE_OK;
}

static double physical_memory(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? (double)pages * (double)sysconf(_SC_PAGESIZE) : INFINITY;
}

static double soft_limit(struct rlimit limit) {
    return limit.rlim_cur == RLIM_INFINITY ? INFINITY : (double)limit.rlim_cur;
}

typedef struct {
    char text[32];
} size_text;

static size_text print_size(double bytes) {
    size_text size;
    if (bytes >= 1e9)
        snprintf(size.text, sizeof size.text, "%.1f GB", bytes / 1e9);
    else
        snprintf(size.text, sizeof size.text, "%.0f MB", bytes / 1e6);
    return size;
}

ane_status ane_session_require_memory(double bytes, const char *what, const char *advice) {
    struct rlimit addresses = {RLIM_INFINITY, RLIM_INFINITY}, data = addresses;
    getrlimit(RLIMIT_AS, &addresses);
    getrlimit(RLIMIT_DATA, &data);
    const struct {
        double bytes;
        const char *source;
    } limits[] = {
        {physical_memory(), "this machine has"},
        {soft_limit(addresses), "this process's address space (ulimit -v) is limited to"},
        {soft_limit(data), "this process's data (ulimit -d) is limited to"},
        {(double)ane_cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"),
         "this process's control group is limited to"},
    };
    size_t lowest = 0;
    for (size_t i = 1; i < ANE_LENGTH(limits); i++)
        if (limits[i].bytes < limits[lowest].bytes) lowest = i;
    if (bytes <= limits[lowest].bytes) return ANE_OK;
    return ane_fail(ANE_E_MEMORY, "%s need at least %s of memory, but %s %s: %s", what,
                    print_size(bytes).text, limits[lowest].source,
                    print_size(limits[lowest].bytes).text, advice);
}
