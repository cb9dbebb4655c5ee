// The compiler's first stage rewrites a pass as a device graph.
#pragma once

#include "ane_train/compiler/graph_builder.h"
#include "ane_train/graph/pass.h"

// Adds the pass's nodes to `graph`, in which only the fields before `backward` are set. Free the
// graph whether or not this succeeds.
ane_status ane_compiler_rewrite_pass(const ane_pass *pass, ane_compiler_graph *graph);

// A rewrite rule appends nodes that compute what `node` would, and returns the last of them.
// The table in ops.c says which op has which rule.
typedef ane_compiler_operand ane_compiler_rewrite_rule(ane_compiler_graph_builder *e,
                                                       const ane_compiler_node *node);

ane_compiler_rewrite_rule ane_compiler_rewrite_reshape, ane_compiler_rewrite_matmul,
    ane_compiler_rewrite_conv_grad_input, ane_compiler_rewrite_conv_grad_weight,
    ane_compiler_decompose_binary, ane_compiler_decompose_div, ane_compiler_decompose_unary,
    ane_compiler_decompose_unary_grad, ane_compiler_decompose_softmax_grad,
    ane_compiler_decompose_batch_stats, ane_compiler_decompose_batch_norm,
    ane_compiler_decompose_batch_norm_grad, ane_compiler_decompose_cross_entropy_grad;

// Appends a convolution as a matmul on patches, which the host extracts for the reason `why`.
ane_compiler_operand ane_compiler_add_conv_on_patches(ane_compiler_graph_builder *e,
                                                      const ane_compiler_node *node,
                                                      const char *why);
