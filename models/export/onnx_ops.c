// GELU, SiLU and the norms are spelled out in plain arithmetic, which every converter takes.
#include "models/export/onnx_ops.h"

#include "ane_train/base/memory.h"

// One step as its row's function sees it.
typedef struct {
    ane_onnx *onnx;
    const ane_export_walk *walk;
    const ane_value *node;
    const char *op;  // This is the ONNX op that the row names.
    // These are the node's operands and then its bias, if it has one.
    ane_onnx_value inputs[ANE_MAX_OPERANDS + 1];
    int input_count;
    ane_onnx_value sample;  // The first axis of this value is the batch.
    ane_onnx_value result;
} onnx_step;

typedef struct {
    ane_status (*write)(onnx_step *step);
    const char *op;  // This is NULL where the function chooses the ONNX ops itself.
} onnx_row;

static ane_status write_with(onnx_step *step, const ane_onnx_attribute *attributes) {
    step->result = ane_onnx_node(step->onnx, step->op, step->inputs, step->input_count, attributes);
    return ANE_OK;
}

// Serves an op that ONNX has with the same operands and no attributes.
static ane_status write_plain(onnx_step *step) {
    return write_with(step, NULL);
}

static ane_status write_on_axis(onnx_step *step) {
    return write_with(step, (ane_onnx_attribute[]){{"axis", &step->node->attributes.axis, 0}, {0}});
}

// Indices arrive as integers, and are floats within the graph, as they are in ours.
static ane_status write_input(onnx_step *step) {
    bool indices = step->node->classes != 0;
    step->result = ane_onnx_input(step->onnx, "x", ane_export_shape(step->node), indices);
    if (indices) step->result = ane_onnx_cast(step->onnx, step->result, false);
    return ANE_OK;
}

static ane_status write_tensor(onnx_step *step) {
    const char *name;
    float *values;
    ane_status status = ane_export_read_constant(step->walk, step->node, &name, &values);
    if (!status) step->result = ane_onnx_floats(step->onnx, name, values, step->node->shape);
    free(values);
    return status;
}

static ane_status write_equal(onnx_step *step) {
    write_plain(step);
    step->result = ane_onnx_cast(step->onnx, step->result, false);
    return ANE_OK;
}

static ane_status write_lookup(onnx_step *step) {
    step->inputs[1] = ane_onnx_cast(step->onnx, step->inputs[1], true);
    return write_plain(step);
}

// gelu(x) = 0.5 x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3)))
static ane_status write_gelu(onnx_step *step) {
    ane_onnx *onnx = step->onnx;
    ane_onnx_value x = step->inputs[0], y = ane_onnx_binary(onnx, "Mul", x, x);
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.044715f));
    y = ane_onnx_binary(onnx, "Add", y, ane_onnx_scalar(onnx, 1));
    y = ane_onnx_binary(onnx, "Mul", y, x);
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.7978845608f));
    y = ane_onnx_unary(onnx, "Tanh", y);
    y = ane_onnx_binary(onnx, "Add", y, ane_onnx_scalar(onnx, 1));
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.5f));
    step->result = ane_onnx_binary(onnx, "Mul", y, x);
    return ANE_OK;
}

// silu(x) = x sigmoid(x)
static ane_status write_silu(onnx_step *step) {
    ane_onnx_value x = step->inputs[0];
    step->result = ane_onnx_binary(step->onnx, "Mul", x, ane_onnx_unary(step->onnx, "Sigmoid", x));
    return ANE_OK;
}

// Writes c / sqrt(mean(c c) + epsilon) over the last axis, where c is x or x - mean(x).
static ane_status write_normalize(onnx_step *step) {
    ane_onnx *onnx = step->onnx;
    const ane_attributes *attributes = &step->node->attributes;
    int last = step->node->shape.rank - 1;
    ane_onnx_value c = step->inputs[0];
    if (attributes->centered) c = ane_onnx_binary(onnx, "Sub", c, ane_onnx_mean(onnx, c, last));
    ane_onnx_value variance = ane_onnx_mean(onnx, ane_onnx_binary(onnx, "Mul", c, c), last);
    variance = ane_onnx_binary(onnx, "Add", variance, ane_onnx_scalar(onnx, attributes->scalar));
    step->result = ane_onnx_binary(onnx, "Div", c, ane_onnx_unary(onnx, "Sqrt", variance));
    return ANE_OK;
}

static ane_status write_row_max(onnx_step *step) {
    return write_with(step, (ane_onnx_attribute[]){{"axes", (int[]){-1}, 1}, {0}});
}

static ane_status write_argmax(onnx_step *step) {
    write_with(step, (ane_onnx_attribute[]){{"axis", (int[]){-1}, 0}, {0}});
    step->result = ane_onnx_cast(step->onnx, step->result, false);
    return ANE_OK;
}

static ane_status write_permute(onnx_step *step) {
    const ane_value *node = step->node;
    return write_with(
        step, (ane_onnx_attribute[]){{"perm", node->attributes.order, node->shape.rank}, {0}});
}

static ane_onnx_value swap_last_two_axes(ane_onnx *onnx, ane_onnx_value x, int rank) {
    int order[ANE_MAX_RANK] = {0, 1, 2, 3};
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    return ane_onnx_node(onnx, "Transpose", &x, 1,
                         (ane_onnx_attribute[]){{"perm", order, rank}, {0}});
}

// Gemm takes transposes and a bias, but only matrices. MatMul takes stacks of them.
static ane_status write_matmul(onnx_step *step) {
    const ane_attributes *a = &step->node->attributes;
    ane_onnx_value *inputs = step->inputs;
    int rank = step->node->shape.rank;
    if (rank == 2) {
        ane_onnx_attribute transposes[] = {
            {"transA", (int[]){a->transpose_a}, 0}, {"transB", (int[]){a->transpose_b}, 0}, {0}};
        step->result = ane_onnx_node(step->onnx, "Gemm", inputs, step->input_count, transposes);
        return ANE_OK;
    }
    if (a->transpose_a) inputs[0] = swap_last_two_axes(step->onnx, inputs[0], rank);
    if (a->transpose_b) inputs[1] = swap_last_two_axes(step->onnx, inputs[1], rank);
    step->result = ane_onnx_node(step->onnx, "MatMul", inputs, 2, NULL);
    return ANE_OK;
}

// Serves convolutions and pools, which describe their windows alike.
static ane_status write_windowed(onnx_step *step) {
    const ane_attributes *a = &step->node->attributes;
    ane_onnx_attribute window[] = {
        {"kernel_shape", (int[]){a->kernel_height, a->kernel_width}, 2},
        {"strides", (int[]){a->stride, a->stride}, 2},
        {"pads", (int[]){a->padding, a->padding, a->padding, a->padding}, 4},
        {step->node->op == ANE_OP_AVG_POOL ? "count_include_pad" : NULL, (int[]){1}, 0},
        {0}};
    return write_with(step, window);
}

// The output padding is what the result has beyond the full length less the padding at both ends.
static ane_status write_transposed_conv(onnx_step *step) {
    const ane_attributes *a = &step->node->attributes;
    int beyond[2];
    for (int axis = 2; axis < 4; axis++)
        beyond[axis - 2] = step->node->shape.dims[axis] + 2 * a->padding -
                           ane_export_transposed_length(step->node, axis);
    ane_onnx_attribute window[] = {
        {"strides", (int[]){a->stride, a->stride}, 2},
        {"pads", (int[]){a->padding, a->padding, a->padding, a->padding}, 4},
        {"output_padding", beyond, 2},
        {0}};
    return write_with(step, window);
}

// ANE_BATCH is -1, which ONNX reads as "whatever length is left".
static ane_onnx_value reshape_like(ane_onnx *onnx, ane_onnx_value x, const ane_value *node) {
    ane_shape shape = ane_export_shape(node);
    return ane_onnx_binary(onnx, "Reshape", x, ane_onnx_integers(onnx, shape.dims, shape.rank));
}

static ane_status write_reshape(onnx_step *step) {
    step->result = reshape_like(step->onnx, step->inputs[0], step->node);
    return ANE_OK;
}

static ane_status write_slice(onnx_step *step) {
    int axis = step->node->attributes.axis, start = step->node->attributes.start;
    int end = start + step->node->shape.dims[axis];
    step->inputs[step->input_count++] = ane_onnx_integers(step->onnx, &start, 1);
    step->inputs[step->input_count++] = ane_onnx_integers(step->onnx, &end, 1);
    step->inputs[step->input_count++] = ane_onnx_integers(step->onnx, &axis, 1);
    return write_plain(step);
}

// ONNX lists the zeros before each axis, and then those after each.
static ane_status write_unslice(onnx_step *step) {
    const ane_value *node = step->node;
    int axis = node->attributes.axis, rank = node->shape.rank, widths[2 * ANE_MAX_RANK] = {0};
    widths[axis] = node->attributes.start;
    widths[rank + axis] =
        node->shape.dims[axis] - node->operands[0]->shape.dims[axis] - widths[axis];
    step->inputs[step->input_count++] = ane_onnx_integers(step->onnx, widths, 2 * rank);
    return write_plain(step);
}

// Repeats x to the node's shape, which is computed as fixed + per_sample * (the batch's length).
static ane_status expand(onnx_step *step, ane_onnx_value x) {
    ane_onnx *onnx = step->onnx;
    ane_shape fixed = step->node->shape;
    int axis = step->node->batch_axis, per_sample[ANE_MAX_RANK] = {0};
    if (axis >= 0) {
        per_sample[axis] = fixed.dims[axis] / step->walk->graph->batch;
        fixed.dims[axis] = 0;
    }
    ane_onnx_value shape = ane_onnx_integers(onnx, fixed.dims, fixed.rank);
    if (axis >= 0) {
        ane_onnx_value lengths = ane_onnx_unary(onnx, "Shape", step->sample);
        ane_onnx_value batch =
            ane_onnx_binary(onnx, "Gather", lengths, ane_onnx_integers(onnx, (int[]){0}, 1));
        ane_onnx_value varying =
            ane_onnx_binary(onnx, "Mul", batch, ane_onnx_integers(onnx, per_sample, fixed.rank));
        shape = ane_onnx_binary(onnx, "Add", shape, varying);
    }
    step->result = ane_onnx_binary(onnx, "Expand", x, shape);
    return ANE_OK;
}

static ane_status write_broadcast(onnx_step *step) {
    return expand(step, step->inputs[0]);
}

static ane_status write_constant(onnx_step *step) {
    step->result = ane_onnx_scalar(step->onnx, step->node->attributes.scalar);
    return step->node->shape.rank ? expand(step, step->result) : ANE_OK;
}

// Sums the axes that the result lacks or has with length 1, and then drops those that it lacks.
static ane_status write_sum_to(onnx_step *step) {
    int axes[ANE_MAX_RANK], count = ane_export_summed_axes(step->node, axes);
    bool dropped = step->node->operands[0]->shape.rank > step->node->shape.rank;
    ane_onnx_value sum = ane_onnx_sum(step->onnx, step->inputs[0], axes, count);
    step->result = dropped ? reshape_like(step->onnx, sum, step->node) : sum;
    return ANE_OK;
}

// The ops without a row belong to training: losses, gradients, noise and batch statistics.
// ANE_OP_UNARY has a row for each function in the table after this one.
static const onnx_row op_rows[ANE_OPS] = {
    [ANE_OP_INPUT] = {write_input, NULL},
    [ANE_OP_PARAMETER] = {write_tensor, NULL},
    [ANE_OP_CONSTANT_TENSOR] = {write_tensor, NULL},
    [ANE_OP_CONSTANT] = {write_constant, NULL},
    [ANE_OP_ADD] = {write_plain, "Add"},
    [ANE_OP_SUB] = {write_plain, "Sub"},
    [ANE_OP_MUL] = {write_plain, "Mul"},
    [ANE_OP_DIV] = {write_plain, "Div"},
    [ANE_OP_MAXIMUM] = {write_plain, "Max"},
    [ANE_OP_EQUAL] = {write_equal, "Equal"},
    [ANE_OP_MATMUL] = {write_matmul, NULL},
    [ANE_OP_RESHAPE] = {write_reshape, NULL},
    [ANE_OP_PERMUTE] = {write_permute, "Transpose"},
    [ANE_OP_SLICE] = {write_slice, "Slice"},
    [ANE_OP_UNSLICE] = {write_unslice, "Pad"},
    [ANE_OP_CONCAT] = {write_on_axis, "Concat"},
    [ANE_OP_BROADCAST] = {write_broadcast, NULL},
    [ANE_OP_SUM_TO] = {write_sum_to, NULL},
    [ANE_OP_ROW_MAX] = {write_row_max, "ReduceMax"},
    [ANE_OP_ARGMAX] = {write_argmax, "ArgMax"},
    [ANE_OP_SOFTMAX] = {write_plain, "Softmax"},
    [ANE_OP_NORMALIZE] = {write_normalize, NULL},
    [ANE_OP_CONV] = {write_windowed, "Conv"},
    [ANE_OP_CONV_GRAD_INPUT] = {write_transposed_conv, "ConvTranspose"},
    [ANE_OP_MAX_POOL] = {write_windowed, "MaxPool"},
    [ANE_OP_AVG_POOL] = {write_windowed, "AveragePool"},
    [ANE_OP_LOOKUP] = {write_lookup, "Gather"},
};

static const onnx_row unary_rows[ANE_UNARIES] = {
    [ANE_UNARY_RELU] = {write_plain, "Relu"},
    [ANE_UNARY_GELU] = {write_gelu, NULL},
    [ANE_UNARY_TANH] = {write_plain, "Tanh"},
    [ANE_UNARY_SIGMOID] = {write_plain, "Sigmoid"},
    [ANE_UNARY_SILU] = {write_silu, NULL},
    [ANE_UNARY_EXP] = {write_plain, "Exp"},
    [ANE_UNARY_LOG] = {write_plain, "Log"},
    [ANE_UNARY_SQRT] = {write_plain, "Sqrt"},
    [ANE_UNARY_ABS] = {write_plain, "Abs"},
    [ANE_UNARY_SIGN] = {write_plain, "Sign"},
    [ANE_UNARY_SOFTPLUS] = {write_plain, "Softplus"},
    [ANE_UNARY_SIN] = {write_plain, "Sin"},
    [ANE_UNARY_COS] = {write_plain, "Cos"},
};

static const onnx_row *row_for(const ane_value *node) {
    return node->op == ANE_OP_UNARY ? &unary_rows[node->attributes.function] : &op_rows[node->op];
}

// `values` has the result of each earlier step, by node id.
static ane_status write_step(ane_onnx *onnx, const ane_export_walk *walk,
                             const ane_export_step *from, ane_onnx_value *values) {
    const ane_value *node = from->node;
    const onnx_row *row = row_for(node);
    if (!row->write) return ane_export_refuse(walk, node);
    onnx_step step = {.onnx = onnx, .walk = walk, .node = node, .op = row->op};
    step.sample = values[walk->sample->id];
    for (int i = 0; i < node->operand_count; i++)
        step.inputs[step.input_count++] = values[node->operands[i]->id];
    if (from->bias) step.inputs[step.input_count++] = values[from->bias->id];
    ANE_TRY(row->write(&step));
    values[from->result] = step.result;
    return ANE_OK;
}

ane_status ane_onnx_write_graph(ane_onnx *onnx, const ane_export_walk *walk) {
    ane_onnx_value *values = ane_alloc(walk->graph->node_count, sizeof *values);
    ane_status status = values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < walk->step_count; i++)
        status = write_step(onnx, walk, &walk->steps[i], values);
    if (!status) {
        const ane_value *output = walk->output, *prediction = walk->prediction;
        ane_onnx_output(onnx, "output", values[output->id], ane_export_shape(output));
        ane_onnx_output(onnx, "prediction", values[prediction->id], ane_export_shape(prediction));
    }
    free(values);
    return status;
}
