// Loops over broadcast, permuted and summed tensors.
#include "ane_train/cpu/plan.h"

// The dimensions in the order that they lie in, with ones before them to fill the rank.
static void lying_dims(ane_shape shape, ane_format_kind format, size_t dims[ANE_MAX_RANK]) {
    int skipped = ANE_MAX_RANK - shape.rank;
    for (int i = 0; i < ANE_MAX_RANK; i++) dims[i] = 1;
    for (int i = 0; i < shape.rank; i++) {
        int axis = format == ANE_PLAIN || i == 0 ? i : i == shape.rank - 1 ? 1 : i + 1;
        dims[skipped + i] = (size_t)shape.dims[axis];
    }
}

static void broadcast_strides(ane_shape shape, ane_format_kind format,
                              size_t strides[ANE_MAX_RANK]) {
    size_t dims[ANE_MAX_RANK], stride = 1;
    lying_dims(shape, format, dims);
    for (int i = ANE_MAX_RANK - 1; i >= 0; i--) {
        strides[i] = dims[i] == 1 ? 0 : stride;
        stride *= dims[i];
    }
}

// Joins neighbouring axes that every tensor runs through evenly, for long inner loops.
static ane_walk merge_axes(const ane_walk *walk) {
    ane_walk merged = {.dims = {1, 1, 1, 1}};
    int to = ANE_MAX_RANK;
    for (int axis = ANE_MAX_RANK - 1; axis >= 0; axis--) {
        if (walk->dims[axis] == 1) continue;
        bool joins = to < ANE_MAX_RANK;
        for (int t = 0; joins && t < 3; t++)
            joins = walk->strides[t][axis] == merged.strides[t][to] * merged.dims[to];
        if (!joins) to--;
        for (int t = 0; !joins && t < 3; t++) merged.strides[t][to] = walk->strides[t][axis];
        merged.dims[to] *= walk->dims[axis];
    }
    return merged;
}

ane_walk ane_walk_of(const ane_value *node, ane_format_kind format) {
    const ane_value *x = node->operands[0];
    ane_walk walk = {0};
    lying_dims(node->op == ANE_OP_SUM_TO ? x->shape : node->shape, format, walk.dims);
    broadcast_strides(node->shape, format, walk.strides[0]);
    for (int i = 0; i < node->operand_count; i++)
        broadcast_strides(node->operands[i]->shape, format, walk.strides[i + 1]);
    for (int i = 0; node->op == ANE_OP_PERMUTE && i < x->shape.rank; i++)
        walk.strides[1][ANE_MAX_RANK - x->shape.rank + i] =
            ane_dims_from(x, node->attributes.order[i] + 1);
    return merge_axes(&walk);
}

ane_walk ane_walk_over_rows(size_t rows, size_t columns) {
    return merge_axes(&(ane_walk){{1, 1, rows, columns}, {{0, 0, 0, 1}, {0, 0, columns, 1}}});
}
