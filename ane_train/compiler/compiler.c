#include "ane_train/compiler/compiler.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/describe.h"
#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/partition.h"
#include "ane_train/compiler/pieces.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/program_links.h"
#include "ane_train/compiler/rewrite.h"

static double device_share(const ane_compiler_graph *graph) {
    double all[2] = {0}, on_device[2] = {0};
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->partition < 0) continue;
        bool is_matmul = ane_compiler_is_product(node);
        double cost = (double)ane_shape_count(node->shape) *
                      (is_matmul ? ane_compiler_matmul_depth(node) : 1);
        all[is_matmul] += cost;
        if (node->target == ANE_TARGET_DEVICE) on_device[is_matmul] += cost;
    }
    return all[1] > 0 ? on_device[1] / all[1] : on_device[0] / fmax(all[0], 1);
}

// Whether the host writes or reads a port tensor in every training step. An input that several
// programs bind is written for the first of them.
static bool moves_each_step(const ane_compiler_result *result, const ane_compiler_program *program,
                            const ane_compiler_port_tensor *tensor) {
    if (tensor->resident) return false;
    if (tensor->kind == ANE_PORT_TENSOR_OUTPUT)
        return !program->guard || tensor->node != program->guard;
    if (tensor->kind != ANE_PORT_TENSOR_INPUT) return false;
    if (!program->packed && result->buffers[program->ports[tensor->port].buffer].latest != tensor)
        return false;
    unsigned depends = result->graph.nodes[tensor->node].depends;
    return depends != ANE_DEPENDS_ON_FROZEN && depends & ~(unsigned)ANE_DEPENDS_ON_ROWS_OR_SCALE;
}

static bool repeats_earlier_program(const ane_compiler_result *result, int partition) {
    const ane_compiler_program *program = &result->partitions[partition].program;
    for (int i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].kind == ANE_PORT_TENSOR_BAKED) return false;
    for (int i = 0; i < partition; i++) {
        const ane_text *text = &result->partitions[i].program.text;
        if (text->length == program->text.length && !strcmp(text->data, program->text.data))
            return true;
    }
    return false;
}

static ane_status emit_program(ane_compiler_result *result, int partition) {
    ane_compiler_program *program = &result->partitions[partition].program;
    program->graph = &result->graph;
    program->crossings = result->crossings;
    ANE_TRY(ane_compiler_emit_program(&result->graph, partition, program));
    if (program->guard) result->graph.nodes[program->guard].partition = partition;
    for (int i = 0; i < program->tensor_count; i++)
        if (program->tensors[i].kind == ANE_PORT_TENSOR_OUTPUT)
            result->crossings[program->tensors[i].node].output = &program->tensors[i];
    result->partitions[partition].repeats = repeats_earlier_program(result, partition);
    result->program_count++;
    result->distinct_programs += !result->partitions[partition].repeats;
    return ANE_OK;
}

static ane_status describe_program(ane_compiler_result *result, int partition) {
    ane_compiler_program *program = &result->partitions[partition].program;
    for (int i = 0; i < program->tensor_count; i++)
        if (moves_each_step(result, program, &program->tensors[i]))
            result->host_bytes +=
                ane_compiler_layout_count(&program->tensors[i].layout) * sizeof(ane_half);
    return ane_compiler_describe_ports(result, program);
}

static ane_status for_each_program(ane_compiler_result *result,
                                   ane_status (*step)(ane_compiler_result *, int)) {
    for (int i = 0; i < result->graph.partition_count; i++)
        if (result->partitions[i].target == ANE_TARGET_DEVICE) ANE_TRY(step(result, i));
    return ANE_OK;
}

// Returns the dependencies that a value may have and still be baked.
static unsigned baked_dependencies(ane_weights weights, ane_rung rung) {
    if (rung & ANE_RUNG_UNBAKED) return 0;
    switch (weights) {
        case ANE_WEIGHTS_BAKED: return ANE_DEPENDS_ON_WEIGHTS;
        case ANE_WEIGHTS_MIXED: return ANE_DEPENDS_ON_FROZEN;
        case ANE_WEIGHTS_INPUTS: break;
    }
    return 0;
}

static bool *find_frozen(const ane_graph *user_graph) {
    bool *frozen = ane_alloc((size_t)user_graph->parameter_count, sizeof *frozen);
    for (size_t i = 0; frozen && i < user_graph->name_count; i++) {
        const ane_graph_name *entry = &user_graph->names[i];
        if (entry->kind == ANE_TENSOR_PARAMETER)
            frozen[entry->value->attributes.index] = entry->frozen;
    }
    return frozen;
}

ane_status ane_compiler_compile(const ane_pass *pass, const ane_graph *user_graph, ane_rung rung,
                                ane_weights weights, ane_compiler_result *out) {
    return ane_compiler_compile_in_range(pass, NULL, user_graph, rung, weights, out);
}

ane_status ane_compiler_compile_in_range(const ane_pass *pass, const float *peaks,
                                         const ane_graph *user_graph, ane_rung rung,
                                         ane_weights weights, ane_compiler_result *out) {
    *out = (ane_compiler_result){
        .pass = pass, .user_graph = user_graph, .frozen = find_frozen(user_graph)};
    if (!out->frozen) return ANE_E_MEMORY;
    if (peaks) {
        ANE_TRY(ane_compiler_scale_pass(pass, peaks, &out->scaled));
        out->pass = out->scaled.pass;
    }
    ane_compiler_graph *graph = &out->graph;
    *graph = (ane_compiler_graph){.rung = rung,
                                  .bakes = baked_dependencies(weights, rung),
                                  .frozen = out->frozen,
                                  .host_reasons = out->scaled.host_reasons};
    ANE_TRY(ane_compiler_rewrite_pass(out->pass, graph));
    ane_compiler_place(graph);
    ANE_TRY(ane_compiler_partition_graph(graph));
    ANE_TRY(ane_compiler_find_pieces(out));
    out->device_share = device_share(graph);
    out->partitions = ane_alloc((size_t)graph->partition_count, sizeof *out->partitions);
    if (!out->partitions) return ANE_E_MEMORY;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->partition < 0) continue;
        out->partitions[node->partition].target = node->target;
        out->partitions[node->partition].depends |= node->depends;
    }
    ANE_TRY(ane_compiler_find_crossings(out));
    ANE_TRY(for_each_program(out, emit_program));
    ANE_TRY(ane_compiler_assign_buffers(out));
    return for_each_program(out, describe_program);
}

bool ane_compiler_has_shared_buffers(const ane_compiler_result *result) {
    for (int i = 0; i < result->buffer_count; i++)
        if (result->buffers[i].port_count > 1) return true;
    return false;
}

void ane_compiler_result_free(ane_compiler_result *result) {
    for (int i = 0; result->partitions && i < result->graph.partition_count; i++)
        ane_compiler_program_free(&result->partitions[i].program);
    free(result->partitions);
    free(result->frozen);
    free(result->crossings);
    free(result->pieces);
    free(result->buffers);
    ane_compiler_graph_free(&result->graph);
    ane_compiler_scaled_pass_free(&result->scaled);
}
