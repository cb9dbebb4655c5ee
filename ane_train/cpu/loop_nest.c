// Plans the nested loops of ops that broadcast, permute or sum.
#include "ane_train/cpu/plan.h"

// Writes the dimensions in their order in memory, after enough ones to make four. Channels last,
// [8, 3, 5] gives {1, 8, 5, 3}.
static void dims_in_memory(ane_shape shape, ane_cpu_format format, size_t dims[ANE_MAX_RANK]) {
    int skipped = ANE_MAX_RANK - shape.rank;
    for (int i = 0; i < ANE_MAX_RANK; i++) dims[i] = 1;
    for (int i = 0; i < shape.rank; i++) {
        int axis = format == ANE_CPU_ROW_MAJOR || i == 0 ? i : i == shape.rank - 1 ? 1 : i + 1;
        dims[skipped + i] = (size_t)shape.dims[axis];
    }
}

static void broadcast_strides(ane_shape shape, ane_cpu_format format,
                              size_t strides[ANE_MAX_RANK]) {
    size_t dims[ANE_MAX_RANK], stride = 1;
    dims_in_memory(shape, format, dims);
    for (int i = ANE_MAX_RANK - 1; i >= 0; i--) {
        strides[i] = dims[i] == 1 ? 0 : stride;
        stride *= dims[i];
    }
}

// Merges neighbouring axes that are contiguous in all three tensors, so that the inner loop is
// long. Adding two tensors of [8, 5, 3] becomes one loop of 120.
static ane_cpu_loop_nest merge_axes(const ane_cpu_loop_nest *loops) {
    ane_cpu_loop_nest merged = {.dims = {1, 1, 1, 1}};
    int to = ANE_MAX_RANK;
    for (int axis = ANE_MAX_RANK - 1; axis >= 0; axis--) {
        if (loops->dims[axis] == 1) continue;
        bool joins = to < ANE_MAX_RANK;
        for (int t = 0; joins && t < 3; t++)
            joins = loops->strides[t][axis] == merged.strides[t][to] * merged.dims[to];
        if (!joins) to--;
        for (int t = 0; !joins && t < 3; t++) merged.strides[t][to] = loops->strides[t][axis];
        merged.dims[to] *= loops->dims[axis];
    }
    return merged;
}

ane_cpu_loop_nest ane_cpu_loop_nest_of(const ane_value *node, ane_cpu_format format) {
    const ane_value *x = node->operands[0];
    ane_cpu_loop_nest loops = {0};
    dims_in_memory(node->op == ANE_OP_SUM_TO ? x->shape : node->shape, format, loops.dims);
    broadcast_strides(node->shape, format, loops.strides[0]);
    for (int i = 0; i < node->operand_count; i++)
        broadcast_strides(node->operands[i]->shape, format, loops.strides[i + 1]);
    for (int i = 0; node->op == ANE_OP_PERMUTE && i < x->shape.rank; i++)
        loops.strides[1][ANE_MAX_RANK - x->shape.rank + i] =
            ane_cpu_dims_from(x, node->attributes.order[i] + 1);
    return merge_axes(&loops);
}

ane_cpu_loop_nest ane_cpu_loop_nest_over_rows(size_t rows, size_t columns) {
    return merge_axes(
        &(ane_cpu_loop_nest){{1, 1, rows, columns}, {{0, 0, 0, 1}, {0, 0, columns, 1}}});
}

bool ane_cpu_loop_nest_sums_rows(const ane_cpu_loop_nest *loops, size_t columns) {
    return loops->dims[0] * loops->dims[1] == 1 && loops->dims[3] == columns &&
           loops->strides[0][2] == 0 && loops->strides[0][3] == 1;
}
