#include "ane_train/graph/node_check.h"

#include "ane_train/graph/ops.h"

// Tells whether the node is labels * relu(sign(labels - ANE_IGNORED_LABEL)), by which cross-entropy
// turns each ignored label into class 0.
static bool replaces_ignored_labels(const ane_value *node) {
    if (node->op != ANE_OP_MUL || !node->operands[0]->ignorable) return false;
    const ane_value *x = node->operands[1];
    if (x->op != ANE_OP_UNARY || x->attributes.function != ANE_UNARY_RELU) return false;
    x = x->operands[0];
    if (x->op != ANE_OP_UNARY || x->attributes.function != ANE_UNARY_SIGN) return false;
    x = x->operands[0];
    if (x->op != ANE_OP_STOP_GRADIENT) return false;
    x = x->operands[0];
    return x->op == ANE_OP_SUB && x->operands[0] == node->operands[0] &&
           x->operands[1]->op == ANE_OP_CONSTANT &&
           x->operands[1]->attributes.scalar == ANE_IGNORED_LABEL;
}

void ane_node_derive_classes(ane_value *node) {
    const ane_value *x = node->operands[0];
    if (node->op == ANE_OP_RESHAPE || node->op == ANE_OP_PERMUTE || node->op == ANE_OP_SLICE)
        ane_with_elements_of(node, x);
    else if (node->op == ANE_OP_ARGMAX)
        node->classes = ane_last_dim(x);
    else if (replaces_ignored_labels(node))
        node->classes = x->classes;
}

static bool broadcast_gives(ane_shape a, ane_shape b, ane_shape expected) {
    ane_shape both;
    return ane_shape_broadcast(a, b, &both) && ane_shape_equal(both, expected);
}

static bool is_matmul(ane_shape a, ane_shape b, ane_shape result, const ane_attributes *how) {
    int rank = result.rank, last = rank - 1;
    if (rank < 2 || a.rank != rank || b.rank != rank) return false;
    for (int i = 0; i < rank - 2; i++)
        if (a.dims[i] != result.dims[i] || b.dims[i] != result.dims[i]) return false;
    return a.dims[last - !how->transpose_a] == result.dims[last - 1] &&
           a.dims[last - how->transpose_a] == b.dims[last - !how->transpose_b] &&
           b.dims[last - how->transpose_b] == result.dims[last];
}

static bool is_permutation(ane_shape x, ane_shape result, const int *order) {
    bool taken[ANE_MAX_RANK] = {0};
    for (int i = 0; i < result.rank; i++) {
        int axis = order[i];
        if (axis < 0 || axis >= x.rank || taken[axis] || x.dims[axis] != result.dims[i])
            return false;
        taken[axis] = true;
    }
    return x.rank == result.rank;
}

// Tells whether `part` can be the range of `whole` that begins at `start` on `axis`.
static bool is_part(ane_shape part, ane_shape whole, int axis, int start) {
    if (axis < 0 || axis >= whole.rank || start < 0 || part.dims[axis] > whole.dims[axis] - start)
        return false;
    whole.dims[axis] = part.dims[axis];
    return ane_shape_equal(part, whole);
}

static bool is_concatenation(ane_shape a, ane_shape b, ane_shape result, int axis) {
    return is_part(a, result, axis, 0) && is_part(b, result, axis, 0) &&
           a.dims[axis] == result.dims[axis] - b.dims[axis];
}

// Tells whether sliding the window over `images` gives the rows and the sides of `result`.
static bool slides(ane_shape images, ane_shape result, const ane_attributes *window) {
    int kernel[2] = {window->kernel_height, window->kernel_width};
    if (images.rank != 4 || result.rank != 4 || images.dims[0] != result.dims[0] ||
        window->stride < 1 || window->padding < 0 || window->padding > ANE_MAX_PADDING)
        return false;
    for (int i = 0; i < 2; i++) {
        if (kernel[i] < 1) return false;
        int room = images.dims[2 + i] + 2 * window->padding - kernel[i];
        if (room < 0 || result.dims[2 + i] != room / window->stride + 1) return false;
    }
    return true;
}

static bool is_convolution(ane_shape images, ane_shape weight, ane_shape result,
                           const ane_attributes *window) {
    return slides(images, result, window) &&
           ane_shape_equal(weight, ANE_SHAPE(result.dims[1], images.dims[1], window->kernel_height,
                                             window->kernel_width));
}

static bool is_pool(ane_shape images, ane_shape result, const ane_attributes *window) {
    return slides(images, result, window) && images.dims[1] == result.dims[1] &&
           window->kernel_height == window->kernel_width &&
           window->padding <= window->kernel_height / 2;
}

static bool is_index_below(const ane_value *indices, int limit) {
    return indices->classes > 0 && indices->classes <= limit && !indices->ignorable;
}

static bool is_lookup(ane_shape table, const ane_value *indices, ane_shape result) {
    ane_shape expected = indices->shape;
    expected.dims[expected.rank++] = table.dims[1];
    return table.rank == 2 && is_index_below(indices, table.dims[0]) &&
           ane_shape_equal(result, expected);
}

static bool is_row_search(ane_shape x, ane_shape result) {
    if (x.rank == 0) return false;
    x.dims[x.rank - 1] = 1;
    return ane_shape_equal(x, result);
}

static bool is_softmax(ane_shape x, bool causal) {
    return causal ? x.rank >= 2 && x.dims[x.rank - 1] == x.dims[x.rank - 2] : x.rank >= 1;
}

static bool has_valid_batch_axis(const ane_value *node) {
    int axis = node->batch_axis;
    return axis == -1 || (axis >= 0 && axis < node->shape.rank &&
                          node->shape.dims[axis] % node->graph->batch == 0);
}

bool ane_node_is_valid(const ane_value *node) {
    ane_value *const *operands = node->operands;
    const ane_attributes *how = &node->attributes;
    int count = node->operand_count, batch = node->graph->batch;
    ane_shape result = node->shape, a = ane_value_shape(operands[0]);
    ane_shape b = ane_value_shape(operands[1]);
    bool keeps_shape = ane_shape_equal(a, result);
    if (!has_valid_batch_axis(node)) return false;
    switch (node->op) {
        case ANE_OP_INPUT:
            return count == 0 &&
                   (node->batch_axis < 0 || (node->batch_axis == 0 && result.dims[0] == batch));
        case ANE_OP_PARAMETER:
        case ANE_OP_CONSTANT:
        case ANE_OP_CONSTANT_TENSOR: return count == 0;
        case ANE_OP_ROW_MASK: return count == 0 && ane_shape_equal(result, ANE_SHAPE(batch));
        case ANE_OP_DROPOUT_MASK:
        case ANE_OP_UNIFORM_NOISE:
        case ANE_OP_NORMAL_NOISE: return count == 0 && how->scalar >= 0 && how->scalar < 1;
        case ANE_OP_MODE_SELECT: return count >= 2 && keeps_shape && ane_shape_equal(b, result);
        case ANE_OP_STOP_GRADIENT:
        case ANE_OP_UNARY: return count == 1 && keeps_shape;
        case ANE_OP_ADD:
        case ANE_OP_SUB:
        case ANE_OP_MUL:
        case ANE_OP_DIV:
        case ANE_OP_MAXIMUM:
        case ANE_OP_EQUAL: return count == 2 && broadcast_gives(a, b, result);
        case ANE_OP_MATMUL: return count == 2 && is_matmul(a, b, result, how);
        case ANE_OP_RESHAPE: return count == 1 && ane_shape_count(a) == ane_shape_count(result);
        case ANE_OP_PERMUTE: return count == 1 && is_permutation(a, result, how->order);
        case ANE_OP_SLICE: return count == 1 && is_part(result, a, how->axis, how->start);
        case ANE_OP_UNSLICE: return count == 1 && is_part(a, result, how->axis, how->start);
        case ANE_OP_CONCAT: return count == 2 && is_concatenation(a, b, result, how->axis);
        case ANE_OP_BROADCAST: return count == 1 && broadcast_gives(a, result, result);
        case ANE_OP_SUM_TO: return count == 1 && broadcast_gives(a, result, a);
        case ANE_OP_ROW_MAX:
        case ANE_OP_ARGMAX: return count == 1 && is_row_search(a, result);
        case ANE_OP_SOFTMAX: return count == 1 && keeps_shape && is_softmax(a, how->causal);
        case ANE_OP_NORMALIZE: return count == 1 && keeps_shape && a.rank >= 1 && how->scalar > 0;
        case ANE_OP_BATCH_STATS:
            return count == 2 && operands[1]->op == ANE_OP_ROW_MASK && a.rank >= 2 &&
                   a.dims[0] == batch && ane_shape_equal(result, ANE_SHAPE(2, a.dims[1]));
        case ANE_OP_BATCH_NORM:
            return count == 3 && keeps_shape && operands[1]->op == ANE_OP_BATCH_STATS &&
                   operands[1]->operands[0] == operands[0] && operands[2]->op == ANE_OP_ROW_MASK &&
                   how->scalar > 0;
        case ANE_OP_CONV: return count == 2 && is_convolution(a, b, result, how);
        case ANE_OP_CONV_GRAD_INPUT: return count == 2 && is_convolution(result, b, a, how);
        case ANE_OP_MAX_POOL:
        case ANE_OP_AVG_POOL: return count == 1 && is_pool(a, result, how);
        case ANE_OP_LOOKUP: return count == 2 && is_lookup(a, operands[1], result);
        case ANE_OP_CROSS_ENTROPY:
            return count == 2 && a.rank == 2 && is_index_below(operands[1], a.dims[1]) &&
                   ane_shape_equal(b, ANE_SHAPE(a.dims[0])) && ane_shape_equal(b, result);
        case ANE_OP_BINARY_CROSS_ENTROPY:
            return count == 2 && keeps_shape && ane_shape_equal(b, result);
        // Only passes have the remaining ops.
        case ANE_OP_LOSS_SCALE:
        case ANE_OP_IDENTITY:
        case ANE_OP_UNARY_GRAD:
        case ANE_OP_SOFTMAX_GRAD:
        case ANE_OP_NORMALIZE_GRAD:
        case ANE_OP_BATCH_NORM_GRAD:
        case ANE_OP_CONV_GRAD_WEIGHT:
        case ANE_OP_MAX_POOL_GRAD:
        case ANE_OP_AVG_POOL_GRAD:
        case ANE_OP_LOOKUP_GRAD:
        case ANE_OP_CROSS_ENTROPY_GRAD:
        case ANE_OPS: break;
    }
    return false;
}
