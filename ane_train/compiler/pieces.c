#include "ane_train/compiler/pieces.h"

#include "ane_train/base/memory.h"

// The CPU backend copies shorter runs faster than the runtime converts them one by one.
enum { SHORTEST_RUN = 256 };

typedef struct {
    int count;     // A result of the pass counts as a use.
    int in_ports;  // This many of the uses read the value from an input of a program.
} uses;

// Returns how many elements a tensor has from the op's axis on.
static size_t run_length(const ane_compiler_node *op, ane_shape shape) {
    size_t length = 1;
    for (int axis = op->attributes.axis; axis < shape.rank; axis++)
        length *= (size_t)shape.dims[axis];
    return length;
}

static void count_uses(const ane_compiler_graph *graph, uses *all) {
    for (size_t i = 0; i < graph->result_count; i++) all[graph->results[i]].count++;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++) {
            all[node->operands[i].node].count++;
            all[node->operands[i].node].in_ports +=
                node->target == ANE_TARGET_DEVICE && !node->baked[i];
        }
    }
}

static bool can_stage_slice(const ane_compiler_graph *graph, const uses *all, int id) {
    const ane_compiler_node *node = &graph->nodes[id];
    return all[id].in_ports == all[id].count && run_length(node, node->shape) >= SHORTEST_RUN &&
           ane_compiler_operand_node(graph, node, 0)->op != ANE_OP_CONSTANT;
}

// Each operand must have no other use, and be a program's output or a like concat of those.
static bool can_stage_concat(const ane_compiler_graph *graph, const uses *all, int id) {
    const ane_compiler_node *node = &graph->nodes[id];
    for (int i = 0; i < node->operand_count; i++) {
        const ane_compiler_node *part = ane_compiler_operand_node(graph, node, i);
        size_t length = run_length(node, node->operands[i].shape);
        bool nests = part->target == ANE_TARGET_STAGED && part->op == ANE_OP_CONCAT &&
                     run_length(part, part->shape) == length;
        if (all[node->operands[i].node].count > 1 || length < SHORTEST_RUN ||
            (part->target != ANE_TARGET_DEVICE && !nests))
            return false;
    }
    return true;
}

static void place_slice(ane_compiler_result *result, int id) {
    const ane_compiler_node *node = &result->graph.nodes[id];
    size_t length = run_length(node, node->shape);
    size_t unit = length / (size_t)node->shape.dims[node->attributes.axis];
    result->pieces[id] = (ane_compiler_piece){.whole = node->operands[0].node,
                                              .start = (size_t)node->attributes.start * unit,
                                              .length = length,
                                              .stride = run_length(node, node->operands[0].shape)};
}

// Places a concat's operands side by side, within the place that the concat itself has.
static void place_operands(ane_compiler_result *result, int id) {
    const ane_compiler_node *node = &result->graph.nodes[id];
    ane_compiler_piece piece = result->pieces[id];
    if (piece.whole == id) piece.stride = run_length(node, node->shape);
    for (int i = 0; i < node->operand_count; i++) {
        piece.length = run_length(node, node->operands[i].shape);
        result->pieces[node->operands[i].node] = piece;
        piece.start += piece.length;
    }
}

static void stage_pieces(ane_compiler_result *result, const uses *all) {
    ane_compiler_graph *graph = &result->graph;
    for (int id = 0; id < graph->count; id++) {
        ane_compiler_node *node = &graph->nodes[id];
        size_t count = ane_shape_count(node->shape);
        result->pieces[id] = (ane_compiler_piece){id, 0, count, count};
        if (node->target != ANE_TARGET_CPU) continue;
        if ((node->op == ANE_OP_SLICE && can_stage_slice(graph, all, id)) ||
            (node->op == ANE_OP_CONCAT && can_stage_concat(graph, all, id))) {
            node->target = ANE_TARGET_STAGED;
            node->partition = -1;
        }
    }
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->target != ANE_TARGET_STAGED) continue;
        if (node->op == ANE_OP_CONCAT) place_operands(result, id);
        if (node->op != ANE_OP_SLICE) continue;
        place_slice(result, id);
        ane_compiler_operand_node(graph, node, 0)->crosses = true;
    }
}

ane_status ane_compiler_find_pieces(ane_compiler_result *result) {
    size_t count = (size_t)result->graph.count;
    result->pieces = ane_alloc(count, sizeof *result->pieces);
    uses *all = ane_alloc(count, sizeof *all);
    ane_status status = result->pieces && all ? ANE_OK : ANE_E_MEMORY;
    if (!status) {
        count_uses(&result->graph, all);
        stage_pieces(result, all);
    }
    free(all);
    return status;
}
