// Each partition takes every node that is ready for its target, and the host goes first, so that
// the programs are few. For conv -> relu -> max_pool -> linear on images [8, 1, 28, 28], with four
// 3x3 filters and no padding, the forward pass is:
//
//     partition  target  nodes
//     none       staged  patches [8, 9, 676], written straight into a port
//     0          device  matmul [8, 4, 676], add, relu
//     1          CPU     max_pool [8, 4, 13, 13]
//     2          device  matmul [8, 10], add
#include "ane_train/compiler/partition.h"

#include "ane_train/base/memory.h"

// Programs with about a hundred ports are reported to run. The limit on inputs leaves room for
// masks, and for tensors that enter in two layouts.
enum { MAX_INPUTS = 80, MAX_OUTPUTS = 96, MAX_NODES = 2048 };

typedef struct {
    bool done;
    bool late;       // The node waits until the last program with baked weights has run.
    int users_left;  // A result of the pass counts as a user that never runs.
    int entered;     // This is 1 + the latest partition that took the node as an input.
} progress;

typedef struct {
    ane_compiler_graph *graph;
    progress *states;
    int nodes_left, early_left;  // The second counts the device's nodes that are not late.
    bool has_matmuls;
} partitioner;

typedef struct {
    int nodes, matmuls, inputs, outputs;
} usage;

// In a baked backward pass, marks the nodes that no node with a baked operand needs. They go last,
// into programs that have no blob and so are compiled only once.
static void mark_late(partitioner *s) {
    const ane_compiler_graph *graph = s->graph;
    bool recompiles = graph->backward && graph->bakes & ANE_DEPENDS_ON_PARAMETERS;
    for (int id = 0; id < graph->count; id++) s->states[id].late = recompiles;
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->target == ANE_TARGET_DEVICE && (node->baked[0] || node->baked[1]))
            s->states[id].late = false;
        for (int i = 0; !s->states[id].late && i < node->operand_count; i++)
            s->states[node->operands[i].node].late = false;
    }
}

static void prepare(partitioner *s) {
    const ane_compiler_graph *graph = s->graph;
    mark_late(s);
    for (size_t i = 0; i < graph->result_count; i++) s->states[graph->results[i]].users_left++;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        s->states[id].done = node->target == ANE_TARGET_UNUSED || node->target == ANE_TARGET_LEAF;
        if (s->states[id].done) continue;
        s->nodes_left++;
        s->early_left += node->target == ANE_TARGET_DEVICE && !s->states[id].late;
        s->has_matmuls |= node->op == ANE_OP_MATMUL;
        for (int i = 0; i < node->operand_count; i++)
            s->states[node->operands[i].node].users_left++;
    }
}

static bool is_ready(const partitioner *s, int id, ane_compiler_target target) {
    const ane_compiler_node *node = &s->graph->nodes[id];
    if (node->target != target || s->states[id].done) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!s->states[node->operands[i].node].done) return false;
    return true;
}

static void take(partitioner *s, int id, int partition) {
    ane_compiler_node *node = &s->graph->nodes[id];
    node->partition = partition;
    s->states[id].done = true;
    s->nodes_left--;
    s->early_left -= node->target == ANE_TARGET_DEVICE && !s->states[id].late;
    for (int i = 0; i < node->operand_count; i++) s->states[node->operands[i].node].users_left--;
}

// Makes a partition of the nodes that are ready for `target` and whose dependencies are all in
// `allowed`. Returns whether there were any.
static bool take_host_partition(partitioner *s, ane_compiler_target target, unsigned allowed) {
    ane_compiler_graph *graph = s->graph;
    int before = s->nodes_left,
        partition = target == ANE_TARGET_STAGED ? -1 : graph->partition_count;
    for (int id = 0; id < graph->count; id++)
        if (is_ready(s, id, target) && !(graph->nodes[id].depends & ~allowed))
            take(s, id, partition);
    graph->partition_count += s->nodes_left < before && partition >= 0;
    return s->nodes_left < before;
}

// Whether a node may join the device partition that is being filled. An operand made in that
// partition must convert to the wanted layout, and cannot be baked.
static bool may_join(const partitioner *s, int id, const usage *used) {
    const ane_compiler_graph *graph = s->graph;
    const ane_compiler_node *node = &graph->nodes[id];
    if (node->op == ANE_OP_MATMUL && used->matmuls &&
        graph->rung & (ANE_RUNG_ONE_PRODUCT | ANE_RUNG_PRODUCTS_ONLY))
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        const ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
        if (source->partition == graph->partition_count &&
            (node->baked[i] || !ane_compiler_converts(graph, &source->layout, &node->wanted[i])))
            return false;
    }
    return true;
}

static void count_ports(partitioner *s, int id, usage *used) {
    const ane_compiler_node *node = &s->graph->nodes[id];
    used->nodes++;
    used->outputs++;
    used->matmuls += node->op == ANE_OP_MATMUL;
    for (int i = 0; i < node->operand_count; i++) {
        int source = node->operands[i].node;
        progress *state = &s->states[source];
        if (i > 0 && source == node->operands[0].node) continue;
        if (s->graph->nodes[source].partition == node->partition) {
            used->outputs -= state->users_left == 0;
        } else if (!node->baked[i] && !ane_compiler_is_immediate(s->graph, node, i)) {
            used->inputs += state->entered != node->partition + 1;
            state->entered = node->partition + 1;
        }
    }
}

static void take_device_partition(partitioner *s) {
    ane_compiler_graph *graph = s->graph;
    usage used = {0};
    bool late = s->early_left == 0;
    for (int id = 0; id < graph->count; id++) {
        if (used.inputs >= MAX_INPUTS || used.outputs >= MAX_OUTPUTS || used.nodes >= MAX_NODES)
            break;
        if (!is_ready(s, id, ANE_TARGET_DEVICE) || s->states[id].late != late ||
            !may_join(s, id, &used))
            continue;
        take(s, id, graph->partition_count);
        count_ports(s, id, &used);
    }
    if (used.nodes == 0) return;
    // A program without a matmul costs more in transfers than it saves, so it moves to the CPU,
    // unless the pass has no matmul at all.
    for (int id = 0; s->has_matmuls && !used.matmuls && id < graph->count; id++)
        if (graph->nodes[id].partition == graph->partition_count)
            graph->nodes[id].target = ANE_TARGET_CPU;
    graph->partition_count++;
}

// Marks the values that the host needs in fp32. A parameter's gradient on the device is not one of
// them, because the update reads it straight from its surface.
static void mark_crossings(ane_compiler_graph *graph, const ane_pass *pass) {
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++) {
            ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            source->crosses |= source->partition >= 0 && source->partition != node->partition;
        }
    }
    for (size_t i = 0; i < graph->result_count; i++) {
        ane_compiler_node *node = &graph->nodes[graph->results[i]];
        node->crosses |= node->target != ANE_TARGET_DEVICE ||
                         pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT;
    }
}

ane_status ane_compiler_partition_graph(ane_compiler_graph *graph, const ane_pass *pass) {
    partitioner s = {.graph = graph, .states = ane_alloc((size_t)graph->count, sizeof *s.states)};
    if (!s.states) return ANE_E_MEMORY;
    prepare(&s);
    // What depends only on the row count and the loss scale gets its own partition, which need not
    // run again until they change. So does what depends only on frozen parameters.
    take_host_partition(&s, ANE_TARGET_CPU, ANE_DEPENDS_ON_ROWS_OR_SCALE);
    take_host_partition(&s, ANE_TARGET_CPU, ANE_DEPENDS_ON_FROZEN);
    while (s.nodes_left > 0)
        if (!take_host_partition(&s, ANE_TARGET_CPU, ~0u) &&
            !take_host_partition(&s, ANE_TARGET_HELPER, ~0u) &&
            !take_host_partition(&s, ANE_TARGET_STAGED, ~0u))
            take_device_partition(&s);
    mark_crossings(graph, pass);
    free(s.states);
    return ANE_OK;
}
