// The work graph: a pass rewritten for a device, with each node given a place, a form and a part.
// It has no convolutions and no reshapes, and no product with an axis too long to compile.
#pragma once

#include "ane_train/compiler/form.h"
#include "ane_train/compiler/rung.h"
#include "ane_train/graph/pass.h"

// The ops that the engine adds to those of graph.h. Its MATMUL has rank 2 or 3, and one operand of
// rank 2 may serve every matrix of the other.
enum {
    ANE_OP_PATCHES = ANE_OPS,  // (image) -> [batch, channels x kernel cells, positions]
    ANE_OP_PATCHES_GRAD,       // (g) -> image
    ANE_OP_ONE_HOT,            // (labels) -> [rows, classes], smoothed by `scalar`.
    ANE_OP_RSQRT,              // (x): (x + scalar)^-0.5
};

// What a node's value changes with.
enum {
    ANE_ON_FEEDS = 1 << 0,
    ANE_ON_INDICES = 1 << 1,  // Index inputs.
    ANE_ON_PARAMETERS = 1 << 2,
    ANE_ON_ROWS = 1 << 3,  // How many the batch has.
    ANE_ON_SEED = 1 << 4,
    ANE_ON_CHANCE = 1 << 5,
    ANE_ON_SETTINGS = ANE_ON_ROWS | ANE_ON_SEED,
};

typedef enum {
    ANE_UNUSED,
    ANE_LEAF,    // An input, a parameter or a constant: read where it is.
    ANE_STAGED,  // Patches that are written straight to the ports that take them.
    ANE_CPU,     // In a pass of the CPU backend.
    ANE_HOST,    // In the engine's own code.
    ANE_DEVICE,
} ane_place;

// A node's elements, seen in any shape that has as many.
typedef struct {
    int node;
    ane_shape shape;
} ane_operand;

typedef struct {
    int op;
    ane_attributes attributes;
    ane_shape shape;
    int operand_count;
    ane_operand operands[ANE_MAX_OPERANDS];
    int classes, batch_axis;  // For inputs.
    unsigned depends;
    bool exact;        // Stays in fp32.
    bool partly_used;  // Its other elements may overflow without harm.

    ane_place place;
    // On the device, where no op has more than two operands:
    ane_form form, wants[2];
    bool baked[2];  // The operand is a constant in the blob.

    int part;      // -1 for a node that no part computes.
    bool crosses;  // It is needed in fp32 after its part: by another, or by the session.
} ane_node;

typedef struct {
    ane_rung rung;
    bool baked, backward;
    ane_node *nodes;  // Operands come before their users.
    int count;
    size_t capacity;
    int *results;  // The node of each of the pass's results.
    size_t result_count;
    int part_count;
} ane_work;

// The three stages, in order. Free `work` whether or not they succeed.
ane_status ane_work_expand(const ane_pass *pass, ane_rung rung, bool baked, ane_work *work);
void ane_work_place(ane_work *work);
ane_status ane_work_schedule(ane_work *work, const ane_pass *pass);
void ane_work_free(ane_work *work);

static inline ane_node *ane_operand_node(const ane_work *work, const ane_node *node, int operand) {
    return &work->nodes[node->operands[operand].node];
}

static inline int ane_dim_from_end(ane_shape shape, int back) {
    return shape.rank >= back ? shape.dims[shape.rank - back] : 1;
}

// Whether it changes only when parameters do.
static inline bool ane_node_is_weight(const ane_node *node) {
    return node->depends == ANE_ON_PARAMETERS;
}

// Of a product, the operand that becomes a convolution's weight, or -1.
int ane_product_weight(const ane_work *work, const ane_operand *operands);
// The length of a product's inner axis.
int ane_product_depth(const ane_node *product);
// Whether this operand of an arithmetic op is written into the text as a scalar.
bool ane_is_immediate(const ane_work *work, const ane_node *node, int operand);
