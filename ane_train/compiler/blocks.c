// A loop over layers leaves a repeating pattern in the order of the nodes, whatever the layers and
// their parameters are called. A training step of a transformer with blocks A has two such repeats:
//
//     embedding  A A A A  head, loss  A' A' A' A'  embedding's gradient
//
// where A' is a block's backward pass. Each repeat is cut where the fewest values pass from one
// block to the next, which in a transformer is at the residual stream.
#include "ane_train/compiler/blocks.h"

#include <limits.h>

#include "ane_train/base/hash.h"
#include "ane_train/base/memory.h"

enum {
    LEAST_BLOCKS = 3,
    LONGEST_BLOCK = 1024,  // This counts nodes, and bounds the time of the search.
    // Blocks with baked weights cannot share a program. With at most this many programs for each
    // repeat, both passes of training and a pass for evaluation can stay loaded together.
    MOST_BAKED_PROGRAMS = 12,
};

typedef struct {
    ane_compiler_meter *meter;
    const int *order;
    uint64_t *signatures;  // Nodes that do the same work have the same one. Positions index this.
    int *last_use;         // This is scratch space, with an element for each node of the graph.
    bool *cuts;
} search;

// A repeat is the positions from `start` to `end`, where the signatures recur every `period`.
typedef struct {
    int start, end, period;
} repeat;

static const ane_compiler_node *node_at(const search *s, int position) {
    return &s->meter->graph->nodes[s->order[position]];
}

static uint64_t signature_of(const ane_compiler_node *node) {
    const ane_compiler_layout *layout = &node->layout;
    const int traits[] = {node->op,         (int)node->attributes.function,
                          layout->size[0],  layout->size[1],
                          layout->size[2],  layout->transposed,
                          layout->channels, node->baked[0],
                          node->baked[1]};
    return ane_hash_bytes((ane_hash){0}, traits, sizeof traits).low;
}

// Finds the longest repeat between two positions, with its shortest period. If there is none, the
// period is 0.
static repeat longest_repeat(const search *s, int start, int end) {
    repeat best = {0};
    for (int period = 1; period <= ANE_MIN(LONGEST_BLOCK, (end - start) / LEAST_BLOCKS); period++) {
        int first = start;
        for (int at = start; at + period <= end; at++) {
            if (at + period < end && s->signatures[at] == s->signatures[at + period]) continue;
            int length = at + period - first;
            if (length >= LEAST_BLOCKS * period && length > best.end - best.start)
                best = (repeat){first, first + length, period};
            first = at + 1;
        }
    }
    return best;
}

static bool fits(const search *s, int start, int end, ane_compiler_program_size limit) {
    ane_compiler_meter_reset(s->meter);
    for (int at = start; at < end; at++) ane_compiler_meter_add(s->meter, s->order[at]);
    return ane_compiler_size_within(s->meter->size, limit);
}

// Whether the periods use the same weights, as the steps of a recurrent layer do. Steps are small,
// so they are packed into as few programs as possible, and not cut like blocks.
static bool is_unrolled(const search *s, repeat r) {
    const ane_compiler_graph *graph = s->meter->graph;
    bool has_weights = false;
    for (int at = r.start; at < r.start + r.period; at++) {
        const ane_compiler_node *node = node_at(s, at), *next = node_at(s, at + r.period);
        for (int i = 0; i < node->operand_count; i++) {
            if (!ane_compiler_node_is_weight(ane_compiler_operand_node(graph, node, i))) continue;
            if (node->operands[i].node != next->operands[i].node) return false;
            has_weights = true;
        }
    }
    return has_weights;
}

// Returns the position in the first period at which to cut. It counts the values that are made in
// the period before a cut and used in the period after it, and takes the first cut with the fewest.
static int narrowest_cut(const search *s, repeat r) {
    int best = 0, fewest = INT_MAX;
    for (int at = r.start; at < r.start + 3 * r.period; at++) {
        const ane_compiler_node *node = node_at(s, at);
        s->last_use[s->order[at]] = at;
        for (int i = 0; i < node->operand_count; i++) s->last_use[node->operands[i].node] = at;
    }
    for (int cut = r.start + r.period; cut < r.start + 2 * r.period; cut++) {
        int values = 0;
        for (int at = cut - r.period; at < cut; at++) values += s->last_use[s->order[at]] >= cut;
        if (values >= fewest) continue;
        fewest = values;
        best = cut - r.period;
    }
    return best;
}

static bool bakes(const search *s, repeat r) {
    for (int at = r.start; at < r.start + r.period; at++)
        if (node_at(s, at)->baked[0] || node_at(s, at)->baked[1]) return true;
    return false;
}

static int blocks_per_program(const search *s, repeat r, int blocks) {
    int wanted = bakes(s, r) ? (blocks + MOST_BAKED_PROGRAMS - 1) / MOST_BAKED_PROGRAMS : 1;
    int taken = 1;
    while (taken < blocks &&
           fits(s, r.start, r.start + (taken + 1) * r.period,
                taken < wanted ? ANE_COMPILER_LARGEST_PROGRAM : ANE_COMPILER_SMALL_PROGRAM))
        taken++;
    return taken;
}

// Blocks that are left over at the end join whatever follows the repeat.
static void cut_repeat(const search *s, repeat r) {
    r.start = narrowest_cut(s, r);
    int blocks = (r.end - r.start) / r.period, taken = blocks_per_program(s, r, blocks);
    for (int at = r.start; taken < blocks && at <= r.end; at += taken * r.period)
        s->cuts[at] = true;
}

static void cut_between(const search *s, int start, int end) {
    if (fits(s, start, end, ANE_COMPILER_SMALL_PROGRAM)) return;
    repeat r = longest_repeat(s, start, end);
    if (!r.period) return;
    if (!is_unrolled(s, r)) cut_repeat(s, r);
    cut_between(s, start, r.start);
    cut_between(s, r.end, end);
}

// Removes the cuts that would leave a program without a product.
static void merge_programs_without_products(const search *s, int count) {
    int latest_cut = 0;
    bool has_product = false;
    for (int at = 0; at < count; at++) {
        s->cuts[at] &= has_product;
        if (s->cuts[at]) latest_cut = at;
        has_product = (has_product && !s->cuts[at]) || ane_compiler_is_product(node_at(s, at));
    }
    s->cuts[latest_cut] &= has_product;
}

ane_status ane_compiler_cut_at_blocks(ane_compiler_meter *meter, const int *order, int count,
                                      bool *cuts) {
    search s = {meter, order, ane_alloc((size_t)count, sizeof *s.signatures),
                ane_alloc((size_t)meter->graph->count, sizeof *s.last_use), cuts};
    ane_status status = s.signatures && s.last_use ? ANE_OK : ANE_E_MEMORY;
    if (!status) {
        for (int at = 0; at < count; at++) s.signatures[at] = signature_of(node_at(&s, at));
        cut_between(&s, 0, count);
        merge_programs_without_products(&s, count);
    }
    free(s.signatures);
    free(s.last_use);
    return status;
}
