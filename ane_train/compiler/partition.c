// Each partition takes every node that is ready for its target, and the host goes first, so that
// the programs are few. For conv -> relu -> max_pool -> linear on images [8, 1, 28, 28], with four
// 3x3 filters and no padding, and with patches and pools on the host, the forward pass is:
//
//     partition  target  nodes
//     none       staged  patches [8, 9, 676], written straight into a port
//     0          device  matmul [8, 4, 676], add, relu
//     1          CPU     max_pool [8, 4, 13, 13]
//     2          device  matmul [8, 10], add
//
// If that makes some program large, the graph is partitioned again, with cuts between its blocks.
#include "ane_train/compiler/partition.h"

#include "ane_train/base/memory.h"
#include "ane_train/compiler/blocks.h"

enum { MAX_NODES = 2048 };

typedef struct {
    ane_compiler_graph *graph;
    ane_compiler_meter meter;
    int *order;  // The device's nodes are taken in this order, as far as they are ready.
    int device_nodes;
    bool *cuts;         // No program takes both order[i - 1] and order[i] if cuts[i] is set.
    bool *done;         // This has an element for each node of the graph.
    int first_waiting;  // The nodes before this position in `order` are done.
    int nodes_left;
    bool has_large_program;
} partitioner;

// Marks the nodes that have a baked operand, and all that those need.
static void mark_needed_by_baked(const ane_compiler_graph *graph, bool *needed) {
    for (int id = graph->count - 1; id >= 0; id--) {
        const ane_compiler_node *node = &graph->nodes[id];
        needed[id] |= node->target == ANE_TARGET_DEVICE && (node->baked[0] || node->baked[1]);
        for (int i = 0; needed[id] && i < node->operand_count; i++)
            needed[node->operands[i].node] = true;
    }
}

static void append_to_order(partitioner *p, const bool *early, bool wanted) {
    for (int id = 0; id < p->graph->count; id++)
        if (p->graph->nodes[id].target == ANE_TARGET_DEVICE && early[id] == wanted)
            p->order[p->device_nodes++] = id;
}

// If trained weights are baked, the work that needs none of them goes last, into programs that have
// no blob and so are compiled only once. Returns the position at which that work starts.
static int choose_order(partitioner *p) {
    bool *early = p->done;
    if (p->graph->backward && p->graph->bakes & ANE_DEPENDS_ON_PARAMETERS)
        mark_needed_by_baked(p->graph, early);
    append_to_order(p, early, true);
    int first_late = p->device_nodes;
    append_to_order(p, early, false);
    return first_late;
}

static bool is_ready(const partitioner *p, int id) {
    const ane_compiler_node *node = &p->graph->nodes[id];
    if (p->done[id]) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!p->done[node->operands[i].node]) return false;
    return true;
}

static void take(partitioner *p, int id, int partition) {
    p->graph->nodes[id].partition = partition;
    p->done[id] = true;
    p->nodes_left--;
}

// Makes a partition of the nodes that are ready for `target` and whose dependencies are all in
// `allowed`. Returns whether there were any.
static bool take_host_partition(partitioner *p, ane_compiler_target target, unsigned allowed) {
    ane_compiler_graph *graph = p->graph;
    int before = p->nodes_left,
        partition = target == ANE_TARGET_STAGED ? -1 : graph->partition_count;
    for (int id = 0; id < graph->count; id++)
        if (graph->nodes[id].target == target && is_ready(p, id) &&
            !(graph->nodes[id].depends & ~allowed))
            take(p, id, partition);
    graph->partition_count += p->nodes_left < before && partition >= 0;
    return p->nodes_left < before;
}

// Whether a node may join the device partition that is being filled. An operand made in that
// partition must convert to the wanted layout, and cannot be baked.
static bool may_join(const ane_compiler_graph *graph, const ane_compiler_node *node,
                     bool has_product) {
    if (has_product && ane_compiler_is_product(node) &&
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

// Call this only when the host has nothing to do. The first waiting node is then ready, because
// everything that it needs comes before it in the order.
static void take_device_partition(partitioner *p) {
    ane_compiler_graph *graph = p->graph;
    while (p->done[p->order[p->first_waiting]]) p->first_waiting++;
    ane_compiler_meter_reset(&p->meter);
    bool has_product = false;
    int taken = 0;
    for (int at = p->first_waiting; at < p->device_nodes && taken < MAX_NODES; at++) {
        int id = p->order[at];
        if (taken && p->cuts[at]) break;
        if (!is_ready(p, id) || !may_join(graph, &graph->nodes[id], has_product)) continue;
        ane_compiler_meter_add(&p->meter, id);
        if (taken && !ane_compiler_size_within(p->meter.size, ANE_COMPILER_LARGEST_PROGRAM)) break;
        take(p, id, graph->partition_count);
        has_product |= ane_compiler_is_product(&graph->nodes[id]);
        taken++;
    }
    p->has_large_program |= !ane_compiler_size_within(p->meter.size, ANE_COMPILER_SMALL_PROGRAM);
    graph->partition_count++;
}

static void take_all(partitioner *p) {
    ane_compiler_graph *graph = p->graph;
    graph->partition_count = p->nodes_left = p->first_waiting = 0;
    for (int id = 0; id < graph->count; id++) {
        ane_compiler_node *node = &graph->nodes[id];
        node->partition = -1;
        p->done[id] = node->target == ANE_TARGET_UNUSED || node->target == ANE_TARGET_LEAF;
        p->nodes_left += !p->done[id];
    }
    // What depends only on the row count and the loss scale gets its own partition, which need not
    // run again until they change. So does what depends only on frozen parameters.
    take_host_partition(p, ANE_TARGET_CPU, ANE_DEPENDS_ON_ROWS_OR_SCALE);
    take_host_partition(p, ANE_TARGET_CPU, ANE_DEPENDS_ON_FROZEN);
    while (p->nodes_left > 0)
        if (!take_host_partition(p, ANE_TARGET_CPU, ~0u) &&
            !take_host_partition(p, ANE_TARGET_HELPER, ~0u) &&
            !take_host_partition(p, ANE_TARGET_STAGED, ~0u))
            take_device_partition(p);
}

// A program without a matmul costs more in transfers than it saves, so it moves to the CPU, unless
// the pass has no matmul at all. `has_product` has room for a flag for each partition.
static void move_programs_without_products(const partitioner *p, bool *has_product) {
    bool any_product = false;
    for (int i = 0; i < p->graph->partition_count; i++) has_product[i] = false;
    for (int at = 0; at < p->device_nodes; at++) {
        const ane_compiler_node *node = &p->graph->nodes[p->order[at]];
        if (ane_compiler_is_product(node)) any_product = has_product[node->partition] = true;
    }
    for (int at = 0; any_product && at < p->device_nodes; at++) {
        ane_compiler_node *node = &p->graph->nodes[p->order[at]];
        if (has_product[node->partition]) continue;
        node->target = ANE_TARGET_CPU;
        node->host_reason = "a program without a matmul is not worth its transfers";
    }
}

static void mark_crossings(ane_compiler_graph *graph) {
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        for (int i = 0; node->target != ANE_TARGET_UNUSED && i < node->operand_count; i++) {
            ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
            source->crosses |= source->partition >= 0 && source->partition != node->partition;
        }
    }
    for (size_t i = 0; i < graph->result_count; i++) graph->nodes[graph->results[i]].crosses = true;
}

static ane_status partition(partitioner *p) {
    ANE_TRY(ane_compiler_meter_init(&p->meter, p->graph));
    int first_late = choose_order(p);
    p->cuts[first_late] = true;
    take_all(p);
    if (p->has_large_program) {
        // The early programs are compiled again after each update, so they stay as few as can be.
        ANE_TRY(ane_compiler_cut_at_blocks(&p->meter, p->order + first_late,
                                           p->device_nodes - first_late, p->cuts + first_late));
        p->cuts[first_late] = true;
        take_all(p);
    }
    move_programs_without_products(p, p->done);
    mark_crossings(p->graph);
    return ANE_OK;
}

ane_status ane_compiler_partition_graph(ane_compiler_graph *graph) {
    size_t count = (size_t)graph->count;
    partitioner p = {.graph = graph,
                     .order = ane_alloc(count, sizeof *p.order),
                     .cuts = ane_alloc(count + 1, sizeof *p.cuts),
                     .done = ane_alloc(count, sizeof *p.done)};
    ane_status status = p.order && p.cuts && p.done ? partition(&p) : ANE_E_MEMORY;
    free(p.meter.nodes);
    free(p.order);
    free(p.cuts);
    free(p.done);
    return status;
}
