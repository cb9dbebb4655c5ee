#include "ane_train/compiler/compiler.h"

#include <math.h>

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/describe.h"
#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/partition.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/rewrite.h"

static double device_share(const ane_compiler_graph *graph) {
    double all[2] = {0}, on_device[2] = {0};
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->partition < 0) continue;
        bool is_matmul = node->op == ANE_OP_MATMUL;
        double cost = (double)ane_shape_count(node->shape) *
                      (is_matmul ? ane_compiler_matmul_depth(node) : 1);
        all[is_matmul] += cost;
        if (node->target == ANE_TARGET_DEVICE) on_device[is_matmul] += cost;
    }
    return all[1] > 0 ? on_device[1] / all[1] : on_device[0] / fmax(all[0], 1);
}

// Whether the host writes or reads a port tensor in every training step.
static bool moves_each_step(const ane_compiler_result *result,
                            const ane_compiler_port_tensor *tensor) {
    if (tensor->kind != ANE_PORT_TENSOR_INPUT) return tensor->kind == ANE_PORT_TENSOR_OUTPUT;
    const ane_compiler_node *node = &result->graph.nodes[tensor->node];
    if (node->op != ANE_OP_PARAMETER)
        return node->depends & ~(unsigned)ANE_DEPENDS_ON_ROWS_OR_SCALE;
    const ane_graph_name *entry = ane_compiler_find_leaf(result->user_graph, node);
    return !entry || !entry->frozen || entry->next_state;
}

static ane_status add_program(ane_compiler_result *result, int partition) {
    ane_compiler_program *program = &result->partitions[partition].program;
    ANE_TRY(ane_compiler_emit_program(&result->graph, partition, program));
    result->program_count++;
    for (int i = 0; i < program->tensor_count; i++)
        if (moves_each_step(result, &program->tensors[i]))
            result->host_bytes +=
                ane_compiler_layout_count(&program->tensors[i].layout) * sizeof(ane_half);
    return ane_compiler_describe_ports(result, program);
}

ane_status ane_compiler_compile(const ane_pass *pass, const ane_graph *user_graph, ane_rung rung,
                                ane_weights weights, ane_compiler_result *out) {
    *out = (ane_compiler_result){.pass = pass, .user_graph = user_graph};
    ane_compiler_graph *graph = &out->graph;
    bool baked = weights == ANE_WEIGHTS_BAKED && !(rung & ANE_RUNG_UNBAKED);
    ANE_TRY(ane_compiler_rewrite(pass, rung, baked, graph));
    ane_compiler_place(graph);
    ANE_TRY(ane_compiler_partition_graph(graph, pass));
    out->device_share = device_share(graph);
    out->partitions = ane_alloc((size_t)graph->partition_count, sizeof *out->partitions);
    if (!out->partitions) return ANE_E_MEMORY;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->partition < 0) continue;
        out->partitions[node->partition].target = node->target;
        out->partitions[node->partition].depends |= node->depends;
    }
    for (int i = 0; i < graph->partition_count; i++)
        if (out->partitions[i].target == ANE_TARGET_DEVICE) ANE_TRY(add_program(out, i));
    return ANE_OK;
}

void ane_compiler_result_free(ane_compiler_result *result) {
    for (int i = 0; result->partitions && i < result->graph.partition_count; i++)
        ane_compiler_program_free(&result->partitions[i].program);
    free(result->partitions);
    ane_compiler_graph_free(&result->graph);
}
