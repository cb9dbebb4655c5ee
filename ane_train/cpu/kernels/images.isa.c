// Convolution, as products with a matrix of patches, and pooling.
#include "ane_train/cpu/kernels/kernels.h"

// Copies an image into its patches, or adds the patches back into it.
static void move_patches(const ane_attributes *a, const ane_value *x, const ane_value *y,
                         const float *from, float *to, bool back) {
    int height = x->shape.dims[2], width = x->shape.dims[3];
    size_t at = 0;
    for (int channel = 0; channel < x->shape.dims[1]; channel++)
        for (int ky = 0; ky < a->kernel_height; ky++)
            for (int kx = 0; kx < a->kernel_width; kx++)
                for (int oy = 0; oy < y->shape.dims[2]; oy++)
                    for (int ox = 0; ox < y->shape.dims[3]; ox++, at++) {
                        int iy = oy * a->stride + ky - a->padding;
                        int ix = ox * a->stride + kx - a->padding;
                        bool inside = iy >= 0 && iy < height && ix >= 0 && ix < width;
                        int cell = (channel * height + iy) * width + ix;
                        if (!back) to[at] = inside ? from[cell] : 0;
                        if (back && inside) to[cell] += from[at];
                    }
}

void KERNEL(conv)(const ane_cpu_step *step, const ane_part *part) {
    const ane_value *y = step->node, *x = y->operands[0];
    size_t k = ane_dims_from(y->operands[1], 1), cells = ane_dims_from(y, 2), m = ane_dim(y, 1);
    float *patches = part->scratch + ANE_GEMM_SCRATCH;
    ane_range images = ane_share(part, ane_dim(y, 0), 1);
    for (size_t i = images.begin; i < images.end; i++) {
        move_patches(&y->attributes, x, y, step->in[0] + i * ane_dims_from(x, 1), patches, false);
        KERNEL(gemm)
        (m, cells, k, (ane_matrix){step->in[1], k, 1}, (ane_matrix){patches, cells, 1},
         step->out + i * m * cells, cells, false, part->scratch);
    }
}

void KERNEL(conv_grad_input)(const ane_cpu_step *step, const ane_part *part) {
    const ane_value *x = step->node, *y = x->operands[0];
    size_t k = ane_dims_from(x->operands[1], 1), cells = ane_dims_from(y, 2), m = ane_dim(y, 1);
    float *patches = part->scratch + ANE_GEMM_SCRATCH;
    ane_range images = ane_share(part, ane_dim(y, 0), 1);
    for (size_t i = images.begin; i < images.end; i++) {
        ane_matrix g = {step->in[0] + i * m * cells, cells, 1};
        KERNEL(gemm)
        (k, cells, m, (ane_matrix){step->in[1], 1, k}, g, patches, cells, false, part->scratch);
        float *out = step->out + i * ane_dims_from(x, 1);
        fill_floats(out, 0, ane_dims_from(x, 1));
        move_patches(&x->attributes, x, y, patches, out, true);
    }
}

void KERNEL(conv_grad_weight)(const ane_cpu_step *step, const ane_part *part) {
    const ane_value *weight = step->node, *x = weight->operands[0], *y = weight->operands[1];
    size_t k = ane_dims_from(weight, 1), cells = ane_dims_from(y, 2), m = ane_dim(y, 1);
    float *patches = part->scratch + ANE_GEMM_SCRATCH;
    ane_range rows = ane_share(part, m, 1);
    for (size_t i = 0; i < ane_dim(y, 0); i++) {
        move_patches(&weight->attributes, x, y, step->in[0] + i * ane_dims_from(x, 1), patches,
                     false);
        ane_matrix g = {step->in[1] + (i * m + rows.begin) * cells, cells, 1};
        KERNEL(gemm)
        (rows.end - rows.begin, k, cells, g, (ane_matrix){patches, 1, cells},
         step->out + rows.begin * k, k, i > 0, part->scratch);
    }
}

static size_t first_largest(const ane_attributes *a, const float *window, size_t width) {
    size_t best = 0;
    for (size_t ky = 0; ky < (size_t)a->kernel_height; ky++)
        for (size_t at = ky * width; at < ky * width + (size_t)a->kernel_width; at++)
            if (window[at] > window[best] || __builtin_isnan(window[at])) best = at;
    return best;
}

static void pool(const ane_cpu_step *step, const ane_part *part, const ane_value *x,
                 const ane_value *y) {
    const ane_attributes *a = &step->node->attributes;
    ane_op op = step->node->op;
    size_t width = ane_dim(x, 3), cells = ane_dims_from(x, 2), stride = (size_t)a->stride;
    float share = 1 / (float)(a->kernel_height * a->kernel_width);
    ane_range planes = ane_share(part, ane_dim(x, 0) * ane_dim(x, 1), 1);
    for (size_t plane = planes.begin; plane < planes.end; plane++) {
        if (x == step->node) fill_floats(step->out + plane * cells, 0, cells);
        size_t small = plane * ane_dims_from(y, 2);
        for (size_t oy = 0; oy < ane_dim(y, 2); oy++)
            for (size_t ox = 0; ox < ane_dim(y, 3); ox++, small++) {
                size_t corner = plane * cells + (oy * width + ox) * stride;
                if (op == ANE_OP_MAX_POOL || op == ANE_OP_MAX_POOL_GRAD) {
                    size_t best = corner + first_largest(a, step->in[0] + corner, width);
                    if (op == ANE_OP_MAX_POOL) step->out[small] = step->in[0][best];
                    if (op == ANE_OP_MAX_POOL_GRAD) step->out[best] += step->in[1][small];
                    continue;
                }
                if (op == ANE_OP_AVG_POOL) step->out[small] = 0;
                for (size_t ky = 0; ky < (size_t)a->kernel_height; ky++)
                    for (size_t kx = 0; kx < (size_t)a->kernel_width; kx++) {
                        size_t at = corner + ky * width + kx;
                        if (op == ANE_OP_AVG_POOL) step->out[small] += step->in[0][at] * share;
                        if (op == ANE_OP_AVG_POOL_GRAD) step->out[at] += step->in[0][small] * share;
                    }
            }
    }
}

void KERNEL(pool)(const ane_cpu_step *step, const ane_part *part) {
    pool(step, part, step->node->operands[0], step->node);
}

void KERNEL(pool_grad)(const ane_cpu_step *step, const ane_part *part) {
    pool(step, part, step->node, step->node->operands[step->node->operand_count - 1]);
}
