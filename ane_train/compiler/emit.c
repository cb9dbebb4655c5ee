#include "ane_train/compiler/emit.h"

#include "ane_train/compiler/ops.h"
#include "ane_train/compiler/ports.h"
#include "ane_train/mil/blob.h"

typedef struct {
    const ane_compiler_graph *graph;
    int partition;
    ane_compiler_mil_builder *mil;
    ane_compiler_padded *values;  // This has the value of each node emitted so far, by its index.
    bool may_convert;
} emitter;

// Returns an operand in the layout that the node wants. One from outside the partition gets a port.
static ane_compiler_padded operand(const emitter *e, const ane_compiler_node *node, int index) {
    int id = node->operands[index].node;
    const ane_compiler_node *source = &e->graph->nodes[id];
    const ane_compiler_layout *wanted = &node->wanted[index];
    if (ane_compiler_is_immediate(e->graph, node, index))
        return ane_compiler_mil_scalar(e->mil, source->attributes.scalar);
    if (source->partition == e->partition)
        return ane_compiler_mil_convert(e->mil, e->values[id], &source->layout, wanted);
    ane_compiler_port_tensor tensor = {
        .kind = node->baked[index] ? ANE_PORT_TENSOR_BAKED : ANE_PORT_TENSOR_INPUT,
        .node = id,
        .layout = *wanted};
    if (source->op == ANE_OP_CONSTANT)
        tensor = (ane_compiler_port_tensor){.kind = ANE_PORT_TENSOR_FILL,
                                            .node = -1,
                                            .scalar = source->attributes.scalar,
                                            .layout = *wanted};
    // The host writes a constant only once, so it also does any transposing that one needs.
    return ane_compiler_mil_input(e->mil, tensor, e->may_convert && source->depends);
}

static ane_compiler_padded emit_node(const emitter *e, const ane_compiler_node *node) {
    ane_compiler_padded operands[2] = {0};
    for (int i = 0; i < node->operand_count; i++) operands[i] = operand(e, node, i);
    return ane_compiler_op_of(node->op)->emit(e->mil, node, operands);
}

static bool is_result(const ane_compiler_graph *graph, int id) {
    for (size_t i = 0; i < graph->result_count; i++)
        if (graph->results[i] == id) return true;
    return false;
}

static void emit_nodes(const emitter *e) {
    const ane_compiler_graph *graph = e->graph;
    for (int id = 0; id < graph->count; id++)
        if (graph->nodes[id].partition == e->partition)
            e->values[id] = emit_node(e, &graph->nodes[id]);
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->partition == e->partition && (node->crosses || is_result(graph, id)))
            ane_compiler_mil_output(e->mil, id, e->values[id], &node->layout, e->may_convert);
    }
}

ane_status ane_compiler_emit_program(const ane_compiler_graph *graph, int partition,
                                     ane_compiler_program *program) {
    ane_compiler_mil_builder builder = {.program = program,
                                        .next_record = ANE_MIL_BLOB_FIRST_RECORD},
                             *mil = &builder;
    emitter e = {graph, partition, mil, ane_alloc((size_t)graph->count, sizeof *e.values),
                 !(graph->rung & ANE_RUNG_PRODUCTS_ONLY)};
    if (!e.values) return ANE_E_MEMORY;
    emit_nodes(&e);
    ane_status status = ane_compiler_mil_lay_out_ports(mil, graph->rung & ANE_RUNG_PACKED);
    if (!status && program->packed) {
        mil->instruction_count = 0;
        emit_nodes(&e);
        status = mil->status;
    }
    if (!status) status = ane_compiler_mil_print(mil, graph->rung & ANE_RUNG_OLD_DIALECT);
    free(mil->instructions);
    free(e.values);
    return status;
}
