// What the files that rewrite a pass as a work graph share.
#pragma once

#include "ane_train/compiler/work.h"
#include "ane_train/graph/ops.h"

typedef struct {
    ane_work *work;
    ane_status status;  // After a failure every node is node 0, with the shape that was asked for.
} ane_expansion;

static inline ane_operand ane_operand_as(ane_operand x, ane_shape shape) {
    return (ane_operand){x.node, shape};
}

ane_node ane_node_of_pair(int op, ane_operand a, ane_operand b, ane_shape shape);
// Appends `node` unless the graph has its equal. The builders below are made of this.
ane_operand ane_work_add(ane_expansion *e, ane_node node);
ane_operand ane_work_unary(ane_expansion *e, int op, ane_operand x, ane_shape shape,
                           ane_attributes attributes);
// `b` broadcasts to the shape of `a`.
ane_operand ane_work_arithmetic(ane_expansion *e, ane_op op, ane_operand a, ane_operand b);
ane_operand ane_work_scale(ane_expansion *e, ane_operand x, float factor);
ane_operand ane_work_sum_to(ane_expansion *e, ane_operand x, ane_shape shape);
ane_operand ane_work_slice(ane_expansion *e, ane_operand x, int axis, int start, int length);
ane_operand ane_work_concat(ane_expansion *e, ane_operand a, ane_operand b, int axis);
// The node, or a copy of it if it is a leaf, which has no dense fp32 of its own.
int ane_work_computed(ane_expansion *e, int id);

// For a MATMUL, a CONV or one of its gradients.
ane_operand ane_expand_product(ane_expansion *e, const ane_node *node);
