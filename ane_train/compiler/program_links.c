// The host scans the outputs that it reads for overflow, but it never sees a resident value. An
// overflow in such a value is found in one of two ways. Either later ops carry it into an output
// that is scanned, as sums and products do, or the program that makes the value watches it with its
// guard. For example, a residual stream reaches the last block through additions alone, and then a
// norm would turn infinity into 0. So only the last block's result needs a guard.
#include "ane_train/compiler/program_links.h"

#include <limits.h>
#include <string.h>

#include "ane_train/base/memory.h"

// A packed port and a lone matmul need the host to arrange their inputs. One size for all surfaces
// would have to be one size for the whole step, which could take far too much memory.
bool ane_compiler_shares_surfaces(ane_rung rung) {
    return !(rung &
             (ANE_RUNG_HOST_COPIES | ANE_RUNG_PACKED | ANE_RUNG_PRODUCTS_ONLY | ANE_RUNG_ONE_SIZE));
}

bool ane_compiler_can_link(const ane_compiler_graph *graph, const ane_compiler_node *source,
                           const ane_compiler_layout *wanted) {
    return ane_compiler_shares_surfaces(graph->rung) && source->target == ANE_TARGET_DEVICE &&
           ane_compiler_converts(graph, &source->layout, wanted);
}

// Crossings

static void find_readers(ane_compiler_result *result) {
    const ane_compiler_graph *graph = &result->graph;
    ane_compiler_crossing *crossings = result->crossings;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++) {
            const ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            if (source->target != ANE_TARGET_DEVICE || source->partition == node->partition)
                continue;
            bool links = node->target == ANE_TARGET_DEVICE && !node->baked[i] &&
                         ane_compiler_can_link(graph, source, &node->wanted[i]);
            crossings[node->operands[i].node].linked |= links;
            crossings[node->operands[i].node].to_host |= !links;
        }
    }
    for (int id = 0; id < graph->count; id++)
        crossings[id].resident = crossings[id].linked && !crossings[id].to_host;
    // An update reads a parameter's gradient straight from its surface.
    for (size_t i = 0; i < graph->result_count; i++) {
        ane_compiler_crossing *crossing = &crossings[graph->results[i]];
        crossing->resident = false;
        crossing->to_host |= graph->nodes[graph->results[i]].target == ANE_TARGET_DEVICE &&
                             result->pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT;
    }
}

// Whether an infinite element of this operand makes the node's result infinite, wherever the result
// depends on that element.
static bool carries_overflow(const ane_compiler_node *node, int operand) {
    switch (node->op) {
        case ANE_OP_ADD:
        case ANE_OP_SUB:
        case ANE_OP_MUL:
        case ANE_OP_MATMUL:
        case ANE_OP_CONV:
        case ANE_OP_UNSLICE:
        case ANE_OP_SUM_TO:
        case ANE_OP_PERMUTE:
        case ANE_OP_CONCAT:
        case ANE_OP_BROADCAST: return true;
        case ANE_OP_UNARY_GRAD:
        case ANE_OP_SOFTMAX_GRAD:
        case ANE_OP_NORMALIZE_GRAD: return operand == 1;
        default: return false;
    }
}

// Sets `guarded` where it is needed. `noticed` starts as false for each node, and `has_reader` for
// each partition. A program whose outputs are all resident guards the last of them in any case, as
// the host needs one output to tell that an evaluation took place.
static void choose_guarded(ane_compiler_result *result, bool *noticed, bool *has_reader) {
    const ane_compiler_graph *graph = &result->graph;
    for (size_t i = 0; i < graph->result_count; i++) noticed[graph->results[i]] = true;
    for (int id = 0; id < graph->count; id++) {
        noticed[id] |= result->crossings[id].to_host;
        if (noticed[id] && graph->nodes[id].target == ANE_TARGET_DEVICE)
            has_reader[graph->nodes[id].partition] = true;
    }
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->target != ANE_TARGET_DEVICE) continue;
        if (result->crossings[id].resident && (!noticed[id] || !has_reader[node->partition]))
            result->crossings[id].guarded = noticed[id] = has_reader[node->partition] = true;
        for (int i = 0; noticed[id] && i < node->operand_count; i++)
            noticed[node->operands[i].node] |= carries_overflow(node, i);
    }
}

// A guard's node is the constant 0, so the self-check expects that of it. The node is in no
// partition until its program has been emitted, because no emit rule makes it.
static ane_status add_guards(ane_compiler_result *result) {
    ane_compiler_graph *graph = &result->graph;
    ANE_TRY(ane_reserve(&graph->nodes, &graph->capacity,
                        (size_t)graph->count + (size_t)graph->partition_count,
                        sizeof *graph->nodes));
    for (int id = 0; id < graph->count; id++) {
        if (!result->crossings[id].guarded) continue;
        ane_compiler_program *program = &result->partitions[graph->nodes[id].partition].program;
        if (program->guard) continue;
        program->guard = graph->count;
        graph->nodes[graph->count++] =
            (ane_compiler_node){.op = ANE_OP_CONSTANT,
                                .target = ANE_TARGET_DEVICE,
                                .layout = {.size = {1, 1, 1}, .padded = {1, 1, 1}},
                                .partition = -1};
    }
    return ANE_OK;
}

ane_status ane_compiler_find_crossings(ane_compiler_result *result) {
    size_t nodes = (size_t)result->graph.count, partitions = (size_t)result->graph.partition_count;
    result->crossings = ane_alloc(nodes + partitions, sizeof *result->crossings);
    bool *flags = ane_alloc(nodes + partitions, sizeof *flags);
    if (result->crossings && flags) {
        find_readers(result);
        choose_guarded(result, flags, flags + nodes);
    }
    ane_status status = result->crossings && flags ? add_guards(result) : ANE_E_MEMORY;
    free(flags);
    return status;
}

// Buffers

// Returns the last partition whose program reads a resident output.
static int last_reader(const ane_compiler_graph *graph, int id) {
    int last = 0;
    for (int user = id + 1; user < graph->count; user++) {
        const ane_compiler_node *node = &graph->nodes[user];
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i].node == id) last = ANE_MAX(last, node->partition);
    }
    return last;
}

// Whether a port of `partition` can bind an existing buffer. An input shares one that holds the
// same tensor. A resident output takes over one of its shape that no program needs any more, so a
// surface is never an input and an output of one evaluation.
static bool can_bind(const ane_compiler_buffer *buffer, const ane_compiler_port *port,
                     const ane_compiler_port_tensor *tensor, int partition) {
    if (tensor->kind == ANE_PORT_TENSOR_OUTPUT)
        return tensor->resident && buffer->needed_until < partition &&
               !memcmp(buffer->dims, port->dims, sizeof port->dims);
    ane_compiler_port_tensor_kind kind = tensor->resident ? ANE_PORT_TENSOR_OUTPUT : tensor->kind;
    return buffer->latest->kind == kind && ane_compiler_same_contents(buffer->latest, tensor);
}

static void assign_buffer(ane_compiler_result *result, int partition,
                          const ane_compiler_port_tensor *tensor) {
    ane_compiler_program *program = &result->partitions[partition].program;
    ane_compiler_port *port = &program->ports[ane_compiler_port_index(program, tensor)];
    int index = ane_compiler_shares_surfaces(result->graph.rung) ? 0 : result->buffer_count;
    while (index < result->buffer_count &&
           !can_bind(&result->buffers[index], port, tensor, partition))
        index++;
    ane_compiler_buffer *buffer = &result->buffers[port->buffer = index];
    result->buffer_count = ANE_MAX(result->buffer_count, index + 1);
    memcpy(buffer->dims, port->dims, sizeof port->dims);
    if (buffer->port_count++ && tensor->kind != ANE_PORT_TENSOR_OUTPUT) return;
    buffer->latest = tensor;
    buffer->needed_until = tensor->resident ? last_reader(&result->graph, tensor->node) : INT_MAX;
}

ane_status ane_compiler_assign_buffers(ane_compiler_result *result) {
    size_t tensors = 0;
    for (int i = 0; i < result->graph.partition_count; i++)
        tensors += (size_t)result->partitions[i].program.tensor_count;
    result->buffers = ane_alloc(tensors, sizeof *result->buffers);
    if (!result->buffers) return ANE_E_MEMORY;
    for (int partition = 0; partition < result->graph.partition_count; partition++) {
        const ane_compiler_program *program = &result->partitions[partition].program;
        for (int i = 0; i < program->tensor_count; i++) {
            const ane_compiler_port_tensor *tensor = &program->tensors[i];
            // The first tensor of a packed port stands for all of them.
            if (tensor->kind != ANE_PORT_TENSOR_BAKED && tensor->first_row == 0)
                assign_buffer(result, partition, tensor);
        }
    }
    return ANE_OK;
}
