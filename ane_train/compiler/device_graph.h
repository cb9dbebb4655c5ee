// The device graph is a pass rewritten for a device. It has no reshapes, no matmul with an axis too
// long to compile, and only those convolutions that the device runs as they are. Each node gets a
// target, a layout and a partition.
#pragma once

#include "ane_train/compiler/layout.h"
#include "ane_train/compiler/rung.h"

// The compiler adds these ops to those of graph.h. Its MATMUL has rank 2 or 3, and an operand of
// rank 2 is multiplied with every matrix of an operand of rank 3.
enum {
    ANE_OP_PATCHES = ANE_OPS,  // (image) -> [batch, channels x kernel size, positions]
    ANE_OP_PATCHES_GRAD,       // (g) -> image
    ANE_OP_ONE_HOT,            // (labels) -> [rows, classes], smoothed by `scalar`.
    ANE_OP_RSQRT,              // (x): (x + scalar)^-0.5
    ANE_COMPILER_OPS
};

// These flags say what a node's value depends on, and so when it must be computed again.
enum {
    ANE_DEPENDS_ON_FEEDS = 1 << 0,       // Inputs that hold numbers.
    ANE_DEPENDS_ON_INDICES = 1 << 1,     // Inputs that hold indices, such as labels.
    ANE_DEPENDS_ON_PARAMETERS = 1 << 2,  // Parameters that training changes.
    ANE_DEPENDS_ON_ROWS = 1 << 3,        // The number of rows in the batch.
    ANE_DEPENDS_ON_LOSS_SCALE = 1 << 4,
    ANE_DEPENDS_ON_DROPOUT = 1 << 5,
    ANE_DEPENDS_ON_FROZEN = 1 << 6,  // Frozen parameters.
    ANE_DEPENDS_ON_WEIGHTS = ANE_DEPENDS_ON_PARAMETERS | ANE_DEPENDS_ON_FROZEN,
    ANE_DEPENDS_ON_ROWS_OR_SCALE = ANE_DEPENDS_ON_ROWS | ANE_DEPENDS_ON_LOSS_SCALE,
};

// A target says who computes a node.
typedef enum {
    ANE_TARGET_CPU = 0,  // The CPU backend computes it. This is the default for every op.
    ANE_TARGET_HELPER,   // A helper in runtime/host.c computes it, as the CPU backend lacks the op.
    ANE_TARGET_STAGED,   // The runtime makes it while it writes or reads a port, with no copy.
    ANE_TARGET_DEVICE,
    ANE_TARGET_LEAF,    // It is an input, a parameter or a constant, and is read where it is.
    ANE_TARGET_UNUSED,  // No result needs it.
} ane_compiler_target;

// An operand sees a node's elements in any shape that has as many, so a reshape needs no node.
typedef struct {
    int node;
    ane_shape shape;
} ane_compiler_operand;

typedef struct {
    int op;  // This is an ane_op, or one of the compiler's own ops.
    ane_attributes attributes;
    ane_shape shape;
    int operand_count;
    ane_compiler_operand operands[ANE_MAX_OPERANDS];
    int classes, batch_axis;  // An input copies these from its ane_value.
    unsigned depends;
    // A convolution's images have this pitch, unless they are on the device with another that suits
    // it. The elementwise nodes that lead to it have the same one, and all other nodes have 0.
    int pitch;
    bool exact;        // It computes the reported loss, so it stays in fp32.
    bool partly_used;  // Only some elements are used, so the others may overflow.

    bool trailing;  // No matmul needs the value, so the host can compute it at no cost in programs.
    bool positive;  // An op on the device, such as log, needs the elements to be above 0.

    const char *host_reason;  // If this is set, the node stays on the host, and this says why.
    ane_compiler_target target;
    // The next three apply on the device, where no op has more than two operands.
    ane_compiler_layout layout;     // The result has this layout.
    ane_compiler_layout wanted[2];  // The operands must have these layouts.
    bool baked[2];                  // The operand is a constant in the blob.
    // If the result is stacked images, the rules for other layouts see it in this one.
    ane_compiler_layout flattened;

    int partition;  // This is -1 if no partition computes the node.
    bool crosses;   // Another partition, or the session, needs the value in fp32.
} ane_compiler_node;

typedef struct {
    ane_rung rung;
    unsigned bakes;      // A value that has only these dependencies may go into a blob.
    const bool *frozen;  // This says which parameters are frozen. If it is NULL, none is.
    // Each value of the pass has a reason to stay on the host, or NULL. The array may be NULL.
    const char *const *host_reasons;
    bool backward;
    ane_compiler_node *nodes;  // Operands come before their users.
    int count;
    size_t capacity;
    int *results;  // This has the node of each of the pass's results.
    size_t result_count;
    int partition_count;
} ane_compiler_graph;

void ane_compiler_graph_free(ane_compiler_graph *graph);

static inline ane_compiler_node *ane_compiler_operand_node(const ane_compiler_graph *graph,
                                                           const ane_compiler_node *node,
                                                           int operand) {
    return &graph->nodes[node->operands[operand].node];
}

// Returns the last dimension if `back` is 1, the one before if it is 2, and 1 past the first.
static inline int ane_compiler_dim_from_end(ane_shape shape, int back) {
    return shape.rank >= back ? shape.dims[shape.rank - back] : 1;
}

// Whether the node's value changes only when parameters do.
static inline bool ane_compiler_node_is_weight(const ane_compiler_node *node) {
    return node->depends && !(node->depends & ~(unsigned)ANE_DEPENDS_ON_WEIGHTS);
}

// Whether the weight mode lets the node's value be a constant in a blob.
static inline bool ane_compiler_may_bake(const ane_compiler_graph *graph,
                                         const ane_compiler_node *node) {
    return node->depends && !(node->depends & ~graph->bakes);
}

// Whether a program on the graph's rung can turn one layout into the other.
bool ane_compiler_converts(const ane_compiler_graph *graph, const ane_compiler_layout *from,
                           const ane_compiler_layout *to);
// Whether the graph's rung allows the MIL that few people have reported on.
static inline bool ane_compiler_has_all_ops(const ane_compiler_graph *graph) {
    return !(graph->rung & (ANE_RUNG_BASIC_OPS | ANE_RUNG_PRODUCTS_ONLY));
}

// Returns which of a matmul's operands is baked as the weight of a 1x1 conv, or -1.
int ane_compiler_matmul_weight(const ane_compiler_graph *graph,
                               const ane_compiler_operand *operands);
// Whether the node is a matmul or a convolution, which are the ops that are worth a program.
static inline bool ane_compiler_is_product(const ane_compiler_node *node) {
    return node->op == ANE_OP_MATMUL || node->op == ANE_OP_CONV;
}
// Returns how many terms each element of a matmul or a convolution sums.
int ane_compiler_matmul_depth(const ane_compiler_node *matmul);
// Whether this operand is a constant that the MIL text holds as a scalar.
bool ane_compiler_is_immediate(const ane_compiler_graph *graph, const ane_compiler_node *node,
                               int operand);
