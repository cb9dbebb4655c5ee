#include "ane_train/compiler/partition_size.h"

#include <math.h>

#include "ane_train/base/memory.h"
#include "ane_train/compiler/ops.h"
#include "ane_train/compiler/ports.h"

struct ane_compiler_meter_node {
    int steps[ANE_MAX_OPERANDS];  // This many MIL ops lead from each operand to the result.
    int users;                    // A result of the pass counts as a user that is never added.
    // The rest is about the program with this serial number, which computes or reads the node.
    int serial;
    bool computed;
    int users_left, depth;
};

// Returns the length of the longest chain of instructions from `first` to `last`. `lengths` has
// room for all instructions.
static int chain_length(const ane_compiler_mil_builder *mil, int first, int last, int *lengths) {
    lengths[first] = 0;
    for (int id = first + 1; id <= last; id++) {
        const ane_compiler_instruction *instruction = &mil->instructions[id];
        lengths[id] = -1;
        for (int i = 0; i < instruction->operand_count; i++) {
            int operand = instruction->operands[i];
            if (operand >= first && lengths[operand] >= 0)
                lengths[id] = ANE_MAX(lengths[id], lengths[operand] + 1);
        }
    }
    return last < first ? 0 : ANE_MAX(lengths[last], 0);
}

// Returns a stand-in for an operand, in the layout that the node wants. Sets *entry to the
// instruction at which it enters, in the layout that it has in the program that makes it.
static ane_compiler_padded stand_in(ane_compiler_mil_builder *mil, const ane_compiler_graph *graph,
                                    const ane_compiler_node *node, int operand, int *entry) {
    const ane_compiler_node *source = ane_compiler_operand_node(graph, node, operand);
    const ane_compiler_layout *wanted = &node->wanted[operand];
    if (ane_compiler_is_immediate(graph, node, operand))
        return ane_compiler_mil_scalar(mil, source->attributes.scalar);
    bool converts = source->target == ANE_TARGET_DEVICE &&
                    ane_compiler_converts(graph, &source->layout, wanted);
    ane_compiler_port_tensor tensor = {
        .kind = node->baked[operand] ? ANE_PORT_TENSOR_BAKED : ANE_PORT_TENSOR_INPUT,
        .node = node->operands[operand].node,
        .layout = converts ? source->layout : *wanted};
    ane_compiler_padded x = ane_compiler_mil_input(mil, tensor, false);
    for (int axis = 0; axis < ANE_AXES; axis++) x.dirty[axis] = source->target == ANE_TARGET_DEVICE;
    *entry = x.instruction;
    return ane_compiler_mil_convert(mil, x, &tensor.layout, wanted);
}

// Emits a node by itself, to count the ops between each of its operands and its result.
static ane_status count_steps(const ane_compiler_graph *graph, const ane_compiler_node *node,
                              int *steps) {
    ane_compiler_program program = {.graph = graph};
    ane_compiler_mil_builder mil = {.program = &program};
    ane_compiler_padded operands[ANE_MAX_OPERANDS] = {0};
    int entries[ANE_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = stand_in(&mil, graph, node, i, &entries[i]);
    int last = ane_compiler_op_of(node->op)->emit(&mil, node, operands).instruction;
    int *lengths = mil.status ? NULL : ane_alloc((size_t)mil.instruction_count, sizeof *lengths);
    for (int i = 0; lengths && i < node->operand_count; i++)
        steps[i] = chain_length(&mil, entries[i], last, lengths);
    ane_status status = lengths ? ANE_OK : ANE_E_MEMORY;
    free(lengths);
    free(mil.instructions);
    ane_compiler_program_free(&program);
    return mil.status ? mil.status : status;
}

static bool is_shift(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    int exponent;
    return node->op == ANE_OP_MUL && ane_compiler_is_immediate(graph, node, 1) &&
           frexpf(ane_compiler_operand_node(graph, node, 1)->attributes.scalar, &exponent) == 0.5f;
}

// A lone multiplication by a power of two does not count toward a program's depth, so that a pass
// is cut in the same places whether or not it has been scaled. Apple's compiler is reported to fold
// such an op into its neighbour.
static bool adds_depth(const ane_compiler_graph *graph, const ane_compiler_node *node) {
    return !is_shift(graph, node) || is_shift(graph, ane_compiler_operand_node(graph, node, 0));
}

ane_status ane_compiler_meter_init(ane_compiler_meter *meter, const ane_compiler_graph *graph) {
    *meter = (ane_compiler_meter){.graph = graph,
                                  .nodes = ane_alloc((size_t)graph->count, sizeof *meter->nodes)};
    if (!meter->nodes) return ANE_E_MEMORY;
    for (size_t i = 0; i < graph->result_count; i++) meter->nodes[graph->results[i]].users++;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++)
            meter->nodes[node->operands[i].node].users++;
        if (node->target == ANE_TARGET_DEVICE && adds_depth(graph, node))
            ANE_TRY(count_steps(graph, node, meter->nodes[id].steps));
    }
    return ANE_OK;
}

void ane_compiler_meter_reset(ane_compiler_meter *meter) {
    meter->serial++;
    meter->size = (ane_compiler_program_size){0};
}

void ane_compiler_meter_add(ane_compiler_meter *meter, int id) {
    const ane_compiler_node *node = &meter->graph->nodes[id];
    ane_compiler_meter_node *own = &meter->nodes[id];
    own->serial = meter->serial;
    own->computed = true;
    own->users_left = own->users;
    own->depth = 0;
    meter->size.outputs++;
    for (int i = 0; i < node->operand_count; i++) {
        if (node->baked[i] || ane_compiler_is_immediate(meter->graph, node, i)) continue;
        ane_compiler_meter_node *source = &meter->nodes[node->operands[i].node];
        if (source->serial != meter->serial) {
            source->serial = meter->serial;
            source->computed = false;
            source->depth = 0;
            meter->size.inputs++;
        }
        if (source->computed) meter->size.outputs -= --source->users_left == 0;
        own->depth = ANE_MAX(own->depth, source->depth + own->steps[i]);
    }
    meter->size.depth = ANE_MAX(meter->size.depth, own->depth);
}
