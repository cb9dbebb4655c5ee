// Attention and rotary positions, which are made of other ops.
#include <math.h>

#include "ane_train/base/config.h"
#include "ane_train/graph/ops.h"

// This is subtracted from a masked score. Its exponential is 0, and the sum still fits in fp16.
static const float MASK_PENALTY = 16384;

void ane_attend_options_init(ane_attend_options *options, size_t size) {
    static const ane_attend_options defaults = {.heads = 1};
    ane_sized_init(options, size, &defaults, sizeof defaults);
}

// Reshapes [batch, time, width] to [batch, time, heads, width / heads].
static ane_value *by_head(ane_graph *graph, ane_value *x, int heads) {
    const int *dims = x->shape.dims;
    return ane_reshape(graph, x, ANE_SHAPE(dims[0], dims[1], heads, dims[2] / heads));
}

// Rearranges [batch, time, width] to [batch, heads, time, width / heads].
static ane_value *split_heads(ane_graph *graph, ane_value *x, int heads) {
    return ane_transpose(graph, by_head(graph, x, heads), 1, 2);
}

// Reshapes x [batch, a, b, columns] to [batch, count, a * b / count, columns].
static ane_value *regroup(ane_graph *graph, ane_value *x, int count) {
    if (!x || x->shape.dims[1] == count) return x;
    const int *dims = x->shape.dims;
    return ane_reshape(graph, x, ANE_SHAPE(dims[0], count, dims[1] * dims[2] / count, dims[3]));
}

static bool accepts_attention(ane_graph *graph, const ane_value *query, const ane_value *key,
                              const ane_value *value, const ane_attend_options *options) {
    if (!ane_graph_accepts(graph, "attend", query) || !ane_graph_accepts(graph, "attend", key) ||
        !ane_graph_accepts(graph, "attend", value))
        return false;
    int width = ane_last_dim(query), heads = options->heads, key_heads = options->key_heads;
    if (heads < 1 || width % heads != 0) {
        ane_graph_fail(graph, ANE_E_ARGUMENT, "attend: %d heads do not divide width %d of %s",
                       heads, width, ane_shape_print(query->shape).text);
        return false;
    }
    if (key_heads < 1 || heads % key_heads != 0) {
        ane_graph_fail(graph, ANE_E_ARGUMENT, "attend: %d key heads do not divide %d heads",
                       key_heads, heads);
        return false;
    }
    ane_shape expected = query->shape;
    if (!options->causal) expected.dims[1] = key->shape.dims[1];
    expected.dims[2] = width / heads * key_heads;
    if (query->shape.rank != 3 || !ane_shape_equal(key->shape, expected))
        ane_graph_fail_shapes(graph, "attend",
                              "query and key must be [batch, time, width], with heads of one width",
                              query->shape, key->shape);
    if (!ane_shape_equal(key->shape, value->shape))
        ane_graph_fail_shapes(graph, "attend", "key and value differ", key->shape, value->shape);
    return !graph->status;
}

static ane_value *mask_scores(ane_graph *graph, ane_value *scores, ane_value *mask) {
    if (!scores || !ane_graph_accepts(graph, "attend", mask)) return NULL;
    ane_shape both;
    if (!ane_shape_broadcast(mask->shape, scores->shape, &both) ||
        !ane_shape_equal(both, scores->shape))
        return ane_graph_fail_shapes(graph, "attend", "the mask does not broadcast to the scores",
                                     mask->shape, scores->shape);
    ane_value *hidden = ane_complement(graph, ane_nonzero(graph, mask));
    return ane_add(graph, scores, ane_scale(graph, hidden, -MASK_PENALTY));
}

// The heads that share a key head are neighbours, so their queries are stacked as the rows of one
// matrix, and the keys and values are not copied.
ane_value *ane_attend_with(ane_graph *graph, ane_value *query, ane_value *key, ane_value *value,
                           const ane_attend_options *options) {
    ane_attend_options chosen = ane_attend_options_default();
    if (!ane_graph_read_options(graph, options, &chosen, sizeof chosen, "ane_attend_options"))
        return NULL;
    if (!chosen.key_heads) chosen.key_heads = chosen.heads;
    if (!accepts_attention(graph, query, key, value, &chosen)) return NULL;
    int heads = chosen.heads, groups = chosen.key_heads;
    ane_value *queries = regroup(graph, split_heads(graph, query, heads), groups);
    ane_value *scores =
        ane_append_matmul(graph, queries, false, split_heads(graph, key, groups), true);
    scores = ane_scale(graph, regroup(graph, scores, heads),
                       sqrtf((float)heads / (float)ane_last_dim(query)));
    if (chosen.mask) scores = mask_scores(graph, scores, chosen.mask);
    ane_value *weights = regroup(graph, ane_softmax_rows(graph, scores, chosen.causal), groups);
    ane_value *mixed =
        ane_append_matmul(graph, weights, false, split_heads(graph, value, groups), false);
    return ane_reshape(graph, ane_transpose(graph, regroup(graph, mixed, heads), 1, 2),
                       query->shape);
}

ane_value *ane_attend(ane_graph *graph, ane_value *query, ane_value *key, ane_value *value,
                      int heads, bool causal) {
    ane_attend_options options = {.size = sizeof options, .heads = heads, .causal = causal};
    return ane_attend_with(graph, query, key, value, &options);
}

// Gives [positions, width]. A row holds the cosines of its angles twice, or their negated sines and
// then their sines.
static ane_value *rotation_table(ane_graph *graph, int positions, int width, float base,
                                 bool sines) {
    ane_shape shape = ANE_SHAPE(positions, width);
    if (!ane_graph_accepts_shape(graph, "rotary", shape)) return NULL;
    float *values = ane_alloc(ane_shape_count(shape), sizeof *values);
    for (int i = 0; values && i < width / 2; i++) {
        double frequency = pow(base, -2.0 * i / width);
        for (int position = 0; position < positions; position++) {
            float *row = values + (size_t)position * (size_t)width;
            float value = (float)(sines ? sin(position * frequency) : cos(position * frequency));
            row[i] = sines ? -value : value;
            row[i + width / 2] = value;
        }
    }
    return ane_constant_tensor_taking(graph, shape, values);
}

// Gives the table's rows for each position of x, as [1 or batch, time, 1, width].
static ane_value *rotation_factors(ane_graph *graph, const ane_value *x, int width, float base,
                                   ane_value *positions, bool sines) {
    int time = x->shape.dims[1];
    ane_value *rows =
        rotation_table(graph, positions ? positions->classes : time, width, base, sines);
    if (positions) rows = ane_lookup(graph, rows, positions);
    int samples = positions && positions->shape.rank == 2 ? x->shape.dims[0] : 1;
    return ane_reshape(graph, rows, ANE_SHAPE(samples, time, 1, width));
}

ane_value *ane_rotate_heads(ane_graph *graph, ane_value *x, int heads, ane_value *cosines,
                            ane_value *signed_sines) {
    ane_value *split = x ? by_head(graph, x, heads) : NULL;
    if (!split) return NULL;
    int half = ane_last_dim(split) / 2;
    ane_value *first = ane_slice(graph, split, 3, 0, half);
    ane_value *swapped = ane_concat(graph, ane_slice(graph, split, 3, half, half), first, 3);
    ane_value *kept = ane_mul(graph, split, cosines);
    return ane_reshape(graph, ane_add(graph, kept, ane_mul(graph, swapped, signed_sines)),
                       x->shape);
}

ane_value *ane_rotary(ane_graph *graph, ane_value *x, int heads, float base, ane_value *positions) {
    if (!ane_graph_accepts(graph, "rotary", x)) return NULL;
    const int *dims = x->shape.dims;
    if (x->shape.rank != 3 || heads < 1 || dims[2] % heads != 0 || dims[2] / heads % 2 != 0)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "rotary: %s is not [batch, time, width] with %d heads of even width",
                              ane_shape_print(x->shape).text, heads);
    if (!(base >= 1 && isfinite(base)))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "rotary: the base must be at least 1, not %g",
                              base);
    if (positions && !ane_graph_accepts_indices(graph, "rotary", positions)) return NULL;
    if (positions && !ane_shape_equal(positions->shape, ANE_SHAPE(dims[1])) &&
        !ane_shape_equal(positions->shape, ANE_SHAPE(dims[0], dims[1])))
        return ane_graph_fail_shapes(graph, "rotary",
                                     "the positions must be [time] or [batch, time]", x->shape,
                                     positions->shape);
    int width = dims[2] / heads;
    ane_value *cosines = rotation_factors(graph, x, width, base, positions, false);
    return ane_rotate_heads(graph, x, heads, cosines,
                            rotation_factors(graph, x, width, base, positions, true));
}
