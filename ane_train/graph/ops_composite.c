// Elementwise ops that are built from those of ops_elementwise.c, and so need no kernel of their
// own. The formulas are exact in fp16 wherever the op only selects a value.
#include <math.h>

#include "ane_train/graph/ops.h"

enum { MAX_WHOLE_EXPONENT = 1 << 24 };

ane_value *ane_neg(ane_graph *graph, ane_value *x) {
    return ane_graph_accepts(graph, "neg", x) ? ane_scale(graph, x, -1) : NULL;
}

ane_value *ane_minimum(ane_graph *graph, ane_value *a, ane_value *b) {
    const char *op = "minimum";
    if (!ane_graph_accepts(graph, op, a) || !ane_graph_accepts(graph, op, b) ||
        !ane_graph_accepts_broadcast(graph, op, a, b))
        return NULL;
    ane_value *negated_a = ane_neg(graph, a), *negated_b = ane_neg(graph, b);
    return ane_neg(graph, ane_maximum(graph, negated_a, negated_b));
}

// Gives maximum(x, bound), where x gets no gradient at a tie.
static ane_value *at_least(ane_graph *graph, ane_value *x, float bound) {
    ane_value *node = ane_maximum(graph, x, ane_scalar(graph, bound));
    if (node) node->attributes.scalar = -0.5f;
    return node;
}

ane_value *ane_clamp(ane_graph *graph, ane_value *x, float low, float high) {
    if (!ane_graph_accepts(graph, "clamp", x)) return NULL;
    if (!(low <= high && low < INFINITY && high > -INFINITY))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "clamp: no number is from %g to %g", low,
                              high);
    if (isfinite(low)) x = at_least(graph, x, low);
    return isfinite(high) ? ane_neg(graph, at_least(graph, ane_neg(graph, x), -high)) : x;
}

// With p = relu(x), this is p + slope (x - p).
ane_value *ane_leaky_relu(ane_graph *graph, ane_value *x, float slope) {
    if (!ane_graph_accepts(graph, "leaky_relu", x)) return NULL;
    if (!isfinite(slope))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "leaky_relu: the slope is not finite");
    ane_value *positive = ane_relu(graph, x);
    return ane_add(graph, positive, ane_scale(graph, ane_sub(graph, x, positive), slope));
}

ane_value *ane_nonzero(ane_graph *graph, ane_value *x) {
    ane_value *sign = ane_sign(graph, ane_stop_gradient(graph, x));
    return ane_mul(graph, sign, sign);
}

// Raises x to a power of at least 1, by repeated squaring.
static ane_value *whole_power(ane_graph *graph, ane_value *x, int exponent) {
    if (exponent == 1) return x;
    ane_value *half = whole_power(graph, x, exponent / 2), *square = ane_mul(graph, half, half);
    return exponent % 2 ? ane_mul(graph, square, x) : square;
}

ane_value *ane_pow(ane_graph *graph, ane_value *x, float exponent) {
    if (!ane_graph_accepts(graph, "pow", x)) return NULL;
    if (!(fabsf(exponent) <= MAX_WHOLE_EXPONENT))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "pow: the exponent %g is out of range",
                              exponent);
    if (exponent == 0) return ane_batched(ane_constant(graph, x->shape, 1), x->batch_axis);
    if (exponent < 0) return ane_pow(graph, ane_div(graph, ane_scalar(graph, 1), x), -exponent);
    if (exponent == floorf(exponent)) return whole_power(graph, x, (int)exponent);
    if (exponent == 0.5f) return ane_sqrt(graph, x);
    // This is exp(exponent log(x)). Zeros go through it as ones, to keep their gradient finite.
    ane_value *nonzero = ane_nonzero(graph, x);
    ane_value *logarithm = ane_log(graph, ane_add(graph, x, ane_complement(graph, nonzero)));
    return ane_mul(graph, ane_exp(graph, ane_scale(graph, logarithm, exponent)), nonzero);
}

ane_value *ane_equal(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_binary(graph, ANE_OP_EQUAL, a, b);
}

// Gives a > b as relu(sign(a - b)).
static ane_value *exceeds(ane_graph *graph, ane_value *a, ane_value *b) {
    ane_value *gap = ane_stop_gradient(graph, ane_binary(graph, ANE_OP_SUB, a, b));
    return ane_relu(graph, ane_sign(graph, gap));
}

ane_value *ane_greater(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_graph_accepts_broadcast(graph, "greater", a, b) ? exceeds(graph, a, b) : NULL;
}

ane_value *ane_less(ane_graph *graph, ane_value *a, ane_value *b) {
    return ane_graph_accepts_broadcast(graph, "less", a, b) ? exceeds(graph, b, a) : NULL;
}

ane_value *ane_greater_equal(ane_graph *graph, ane_value *a, ane_value *b) {
    if (!ane_graph_accepts_broadcast(graph, "greater_equal", a, b)) return NULL;
    return ane_complement(graph, exceeds(graph, b, a));
}

ane_value *ane_less_equal(ane_graph *graph, ane_value *a, ane_value *b) {
    if (!ane_graph_accepts_broadcast(graph, "less_equal", a, b)) return NULL;
    return ane_complement(graph, exceeds(graph, a, b));
}

// With c being 1 or 0, this is c a + (1 - c) b.
ane_value *ane_where(ane_graph *graph, ane_value *condition, ane_value *a, ane_value *b) {
    const char *op = "where";
    if (!ane_graph_accepts(graph, op, condition) || !ane_graph_accepts(graph, op, a) ||
        !ane_graph_accepts(graph, op, b) || !ane_graph_accepts_broadcast(graph, op, a, b) ||
        !ane_graph_accepts_broadcast(graph, op, condition, a) ||
        !ane_graph_accepts_broadcast(graph, op, condition, b))
        return NULL;
    ane_value *chosen = ane_nonzero(graph, condition), *from_a = ane_mul(graph, a, chosen);
    return ane_add(graph, from_a, ane_mul(graph, b, ane_complement(graph, chosen)));
}
