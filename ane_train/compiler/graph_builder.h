// Appends nodes to a device graph.
#pragma once

#include "ane_train/compiler/device_graph.h"
#include "ane_train/graph/ops.h"

typedef struct {
    ane_compiler_graph *graph;
    const int *pitches;  // This has a pitch for each value of the pass that is being rewritten.
    ane_status status;   // After a failure, every call returns node 0 in the shape asked for.
} ane_compiler_graph_builder;

static inline ane_compiler_operand ane_compiler_operand_as(ane_compiler_operand x,
                                                           ane_shape shape) {
    return (ane_compiler_operand){x.node, shape};
}

ane_compiler_node ane_compiler_node_of_pair(int op, ane_compiler_operand a, ane_compiler_operand b,
                                            ane_shape shape);
// Appends `node`, or returns an equal node that the graph has already. The functions below call it.
ane_compiler_operand ane_compiler_add_node(ane_compiler_graph_builder *e, ane_compiler_node node);
ane_compiler_operand ane_compiler_add_unary(ane_compiler_graph_builder *e, int op,
                                            ane_compiler_operand x, ane_shape shape,
                                            ane_attributes attributes);
// Computes `a op b`, where `b` broadcasts to the shape of `a`.
ane_compiler_operand ane_compiler_add_arithmetic(ane_compiler_graph_builder *e, ane_op op,
                                                 ane_compiler_operand a, ane_compiler_operand b);
ane_compiler_operand ane_compiler_add_scale(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                            float factor);
ane_compiler_operand ane_compiler_add_sum_to(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                             ane_shape shape);
// If x is itself a slice or a concat along the axis, this takes the elements from where those came.
ane_compiler_operand ane_compiler_add_slice(ane_compiler_graph_builder *e, ane_compiler_operand x,
                                            int axis, int start, int length);
ane_compiler_operand ane_compiler_add_concat(ane_compiler_graph_builder *e, ane_compiler_operand a,
                                             ane_compiler_operand b, int axis);
// Returns a node whose value is a dense fp32 array: `id` itself, or a copy if it is a leaf.
int ane_compiler_materialize(ane_compiler_graph_builder *e, int id);
