#include "ane_train/runtime/self_check_noise.h"

#include "ane_train/compiler/ops.h"

// Sums overflow at 32,768 and other values at 65,504. A sum's terms may cancel, so it keeps the
// wider margin.
static const float LARGEST_SAFE_SUM = 8192, LARGEST_SAFE_VALUE = 32768;
static const ane_compiler_fp16_error ROUNDING = {0x1p-11f, 0x1p-24f, 0};

// Returns x (1 ± relative) ± absolute + offset. The signs come from a dropout mask of rate 0.5,
// whose elements are 0 or 2.
static ane_value *disturb(ane_runtime_noise *noise, ane_value *x, ane_compiler_fp16_error error) {
    ane_graph *graph = noise->graph;
    if (!x || error.absolute == 0) return x;
    ane_attributes coin = {.index = noise->masks++, .scalar = 0.5f};
    ane_value *sign = ane_graph_append(graph, ANE_OP_DROPOUT_MASK, NULL, 0, x->shape, coin);
    sign = ane_sub(graph, sign, ane_scalar(graph, 1));
    ane_value *size = ane_scale(graph, ane_abs(graph, x), error.relative);
    size = ane_add(graph, size, ane_scalar(graph, error.absolute));
    x = ane_add(graph, x, ane_mul(graph, sign, size));
    return ane_add(graph, x, ane_scalar(graph, error.offset));
}

// Returns the mean over the last axis, rounded.
static ane_value *row_mean(ane_runtime_noise *noise, ane_value *x) {
    if (!x) return NULL;
    ane_shape shape = x->shape;
    int width = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = 1;
    ane_value *sum = ane_graph_append(noise->graph, ANE_OP_SUM_TO, &x, 1, shape, ANE_NO_ATTRIBUTES);
    return disturb(noise, ane_scale(noise->graph, sum, 1 / (float)width), ROUNDING);
}

// A norm and its gradient subtract terms that may nearly cancel, above all in short rows. Their
// errors are then a share of those terms and not of the result, so each term is disturbed.
// With c = x - mean(x), r = (mean(c c) + epsilon)^-0.5 and n = c r, this returns n or, if g is not
// NULL, r (g - n mean(g n) - mean(g)).
static ane_value *imitate_norm(ane_runtime_noise *noise, const ane_attributes *how,
                               ane_compiler_fp16_error error, ane_value *x, ane_value *g) {
    ane_graph *graph = noise->graph;
    if (how->centered) x = ane_sub(graph, x, row_mean(noise, x));
    ane_value *variance = row_mean(noise, ane_mul(graph, x, x));
    ane_value *root =
        ane_sqrt(graph, ane_abs(graph, ane_add(graph, variance, ane_scalar(graph, how->scalar))));
    ane_value *n = disturb(noise, ane_div(graph, x, root), error);
    if (!g) return n;
    ane_value *rest = ane_sub(graph, g, ane_mul(graph, n, row_mean(noise, ane_mul(graph, g, n))));
    if (how->centered) rest = ane_sub(graph, disturb(noise, rest, ROUNDING), row_mean(noise, g));
    return disturb(noise, ane_div(graph, rest, root), error);
}

static void raise_peak(ane_runtime_noise *noise, ane_value *x, float largest_safe) {
    ane_graph *graph = noise->graph;
    if (!x) return;
    ane_shape row = ANE_SHAPE(1, (int)ane_shape_count(x->shape));
    x = ane_abs(graph, ane_graph_append(graph, ANE_OP_RESHAPE, &x, 1, row, ANE_NO_ATTRIBUTES));
    x = ane_graph_append(graph, ANE_OP_ROW_MAX, &x, 1, ANE_SHAPE(1, 1), ANE_NO_ATTRIBUTES);
    x = ane_scale(graph, x, 1 / largest_safe);
    noise->peak = noise->peak ? ane_maximum(graph, noise->peak, x) : x;
}

ane_value *ane_runtime_noise_add(ane_runtime_noise *noise, const ane_compiler_node *node,
                                 ane_value *const *operands, ane_value *exact) {
    const ane_compiler_op *row = ane_compiler_op_of(node->op);
    if (!exact || !row->fp16_error) return exact;
    bool is_sum = ane_compiler_is_product(node) || node->op == ANE_OP_SUM_TO;
    raise_peak(noise, exact, is_sum ? LARGEST_SAFE_SUM : LARGEST_SAFE_VALUE);
    if (node->op != ANE_OP_NORMALIZE && node->op != ANE_OP_NORMALIZE_GRAD)
        return disturb(noise, exact, row->fp16_error(node));
    return imitate_norm(noise, &node->attributes, row->fp16_error(node), operands[0],
                        node->op == ANE_OP_NORMALIZE_GRAD ? operands[1] : NULL);
}
