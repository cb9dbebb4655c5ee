// Plans matmuls: the layout of their weights, and their division among threads.
#include "ane_train/cpu/plan.h"
#include "ane_train/cpu/scratch.h"

// Returns the layout in which a linear layer's weight [outputs, inputs] is stored: transposed, and
// cut into panels of outputs. The forward matmul then reads it without packing, and a strip of its
// gradient is contiguous. For example, [70, 784] is stored as [2, 784, 48], with element [o, i] at
// [o / 48, i, o % 48], and the last 26 columns of the second panel are zero.
static ane_store_layout panel_layout(ane_shape shape) {
    size_t outputs = (size_t)shape.dims[0], inputs = (size_t)shape.dims[1];
    size_t width = ane_cpu_panel_width(outputs);
    return (ane_store_layout){.block = width,
                              .block_stride = inputs * width,
                              .strides = {1, width},
                              .size = ane_cpu_divide_up(outputs, width) * inputs * width};
}

bool ane_cpu_panel_view(const ane_store_entry *parameter, ane_cpu_view *out) {
    if (parameter->info.shape.rank != 2) return false;
    ane_store_layout wanted = panel_layout(parameter->info.shape);
    const ane_store_layout *layout = &parameter->layout;
    *out = (ane_cpu_view){wanted.block, wanted.block, wanted.block_stride, true, NULL};
    return layout->block == wanted.block && layout->block_stride == wanted.block_stride &&
           layout->strides[0] == 1 && layout->strides[1] == wanted.block &&
           layout->size == wanted.size;
}

// Returns the only node that uses `node`, or NULL if it is not used exactly once.
static const ane_value *only_user(const ane_graph *graph, const ane_value *node) {
    const ane_value *user = NULL;
    for (size_t id = (size_t)node->id + 1; id < graph->node_count; id++)
        for (int i = 0; i < graph->nodes[id]->operand_count; i++) {
            if (graph->nodes[id]->operands[i] != node) continue;
            if (user) return NULL;
            user = graph->nodes[id];
        }
    return user;
}

ane_status ane_cpu_choose_layouts(const ane_executor_context *context) {
    const ane_graph *graph = context->graph;
    double blas_from = ane_cpu_options_for(context->config).blas_from;
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        if (node->op != ANE_OP_PARAMETER) continue;
        ane_store_entry *parameter = &context->store->parameters[node->attributes.index];
        const ane_value *user = node->shape.rank == 2 ? only_user(graph, node) : NULL;
        if (user && user->op == ANE_OP_MATMUL && user->operands[1] == node &&
            user->attributes.transpose_b && !ane_cpu_blas_takes(user, blas_from))
            ANE_TRY(ane_store_set_layout(parameter, panel_layout(node->shape)));
        else if (!ane_store_is_row_major(&parameter->layout, node->shape))
            ANE_TRY(ane_store_set_layout(parameter, ane_store_row_major(node->shape)));
    }
    return ANE_OK;
}

ane_cpu_step ane_cpu_matmul_step(const ane_cpu_plan *plan, const ane_value *node) {
    const ane_value *a = node->operands[0], *b = node->operands[1];
    ane_cpu_matmul matmul = {
        .m = ane_cpu_dim(node, -2),
        .n = ane_cpu_dim(node, -1),
        .k = ane_cpu_dim(a, node->attributes.transpose_a ? -2 : -1),
        .a = {.row_stride = ane_cpu_dim(a, -1), .transposed = node->attributes.transpose_a},
        .b = {.row_stride = ane_cpu_dim(b, -1), .transposed = node->attributes.transpose_b},
        .c = {.row_stride = ane_cpu_dim(node, -1)},
        .other = {.row_stride = ane_cpu_dim(node, -1)},
    };
    size_t count = ane_cpu_dims_from(node, 0);
    matmul.matrices = count / (matmul.m * matmul.n);
    bool blas = ane_cpu_blas_takes(node, plan->options.blas_from);
    return (ane_cpu_step){.kind = blas ? ANE_CPU_KERNEL_BLAS : ANE_CPU_KERNEL_MATMUL,
                          .count = count,
                          .node = node,
                          .matmul = matmul};
}

// Chooses how many rows the grid of parts over C [m, n] has, so that its largest part costs least.
// A part costs rows * columns for its sums, and more for reading its rows and columns.
static size_t best_row_parts(size_t m, size_t n, size_t width, size_t parts) {
    size_t best = 1, least = SIZE_MAX;
    for (size_t down = 1; down <= parts; down++) {
        if (parts % down) continue;
        size_t rows = ane_cpu_divide_up(m, down);
        size_t columns = ane_cpu_divide_up(ane_cpu_divide_up(n, width), parts / down) * width;
        size_t cost = rows * columns + ANE_CPU_LINE * (rows + columns);
        if (cost >= least) continue;
        least = cost;
        best = down;
    }
    return best;
}

void ane_cpu_matmul_divide(const ane_cpu_plan *plan, ane_cpu_step *step) {
    ane_cpu_matmul *p = &step->matmul;
    p->width = ane_cpu_panel_width(p->n);
    // The terms beside `rows * terms` are for loading B, however few rows use it, and for storing
    // or applying each result.
    double columns = (double)p->matrices * (double)ane_round_up(p->n, ANE_CPU_LINE);
    double rows = (double)p->m, terms = (double)p->k;
    double cycles = columns * ((rows + 4) * terms / 32 + rows * (step->parameter ? 0.5 : 0.125));
    step->parts = ane_cpu_plan_parts(plan, cycles);
    if (step->kind == ANE_CPU_KERNEL_BLAS) {
        if (ANE_CPU_BLAS_DIVIDES_WORK) step->parts = 1;
        return;
    }
    size_t parts = (size_t)step->parts;
    // A weight's gradient is divided by panels as its forward matmul was, so that each panel stays
    // in one core's cache.
    bool by_owner = step->parameter && p->c.block &&
                    best_row_parts(p->k, p->n, p->width, parts) == 1 &&
                    ane_cpu_divide_up(p->n, p->width) % parts == 0;
    p->row_parts = by_owner ? 1 : best_row_parts(p->m, p->n, p->width, parts);
    if (p->matrices % parts == 0 || p->matrices > 4 * parts) p->row_parts = 0;
    p->floats_per_part = (p->m * p->k + p->k * p->n + p->m * p->n) / parts;
    step->scratch = ane_cpu_matmul_scratch_of(p).total;
}
