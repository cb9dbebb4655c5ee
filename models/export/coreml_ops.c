#include "models/export/coreml_ops.h"

#include <math.h>

#include "ane_train/base/memory.h"

#define ARGUMENTS ANE_COREML_ARGUMENTS

// One step as its row's function sees it.
typedef struct {
    ane_coreml_program *program;
    const ane_value *node;
    const char *op;         // This is the operation that the row names.
    ane_coreml_type type;   // The operands and the result have this type.
    ane_shape shape;        // This is the result's shape.
    ane_coreml_value x, y;  // These are the operands.
    const ane_coreml_value *bias;
} coreml_step;

typedef struct {
    ane_coreml_value (*write)(const coreml_step *step);
    const char *op;  // This is NULL where the function chooses the operations itself.
} coreml_row;

ane_shape ane_coreml_shape(const ane_value *node) {
    ane_shape shape = node->shape;
    if (node->batch_axis >= 0) shape.dims[node->batch_axis] /= node->graph->batch;
    return shape;
}

static ane_coreml_value put(const coreml_step *step, const char *op, ane_shape shape,
                            const ane_coreml_argument *arguments) {
    return ane_coreml_operation(step->program, op, step->type, shape, arguments);
}

static ane_coreml_value integers(const coreml_step *step, const int *values, int count) {
    return ane_coreml_integers(step->program, values, count);
}

static ane_coreml_value reshape(const coreml_step *step, ane_coreml_value x, ane_shape shape) {
    if (ane_shape_equal(x.shape, shape)) return x;
    return put(step, "reshape", shape,
               ARGUMENTS({"x", x}, {"shape", integers(step, shape.dims, shape.rank)}));
}

// Gives the part of x that starts at `begin` and has the step's shape.
static ane_coreml_value slice(const coreml_step *step, ane_coreml_value x, const int *begin) {
    ane_shape shape = step->shape;
    if (ane_shape_equal(x.shape, shape)) return x;
    return put(step, "slice_by_size", shape,
               ARGUMENTS({"x", x}, {"begin", integers(step, begin, shape.rank)},
                         {"size", integers(step, shape.dims, shape.rank)}));
}

// Puts x at `begin` among zeros of this shape.
static ane_coreml_value pad(const coreml_step *step, ane_coreml_value x, const int *begin,
                            ane_shape shape) {
    if (ane_shape_equal(x.shape, shape)) return x;
    int widths[ANE_MAX_RANK][2];
    for (int axis = 0; axis < shape.rank; axis++) {
        widths[axis][0] = begin[axis];
        widths[axis][1] = shape.dims[axis] - x.shape.dims[axis] - begin[axis];
    }
    return put(step, "pad", shape,
               ARGUMENTS({"x", x}, {"pad", integers(step, (const int *)widths, 2 * shape.rank)},
                         {"mode", ane_coreml_string(step->program, "constant")},
                         {"constant_val", ane_coreml_float(step->program, 0, step->type)}));
}

// Reduces these axes of x, and keeps them with length 1.
static ane_coreml_value reduce(const coreml_step *step, const char *op, ane_coreml_value x,
                               const int *axes, int count) {
    ane_shape shape = x.shape;
    for (int i = 0; i < count; i++) shape.dims[axes[i]] = 1;
    return put(step, op, shape,
               ARGUMENTS({"x", x}, {"axes", integers(step, axes, count)},
                         {"keep_dims", ane_coreml_bool(step->program, true)}));
}

static ane_coreml_value write_unary(const coreml_step *step) {
    return put(step, step->op, step->shape, ARGUMENTS({"x", step->x}));
}

static ane_coreml_value write_binary(const coreml_step *step) {
    return put(step, step->op, step->shape, ARGUMENTS({"x", step->x}, {"y", step->y}));
}

static ane_coreml_value write_equal(const coreml_step *step) {
    ane_coreml_value same =
        ane_coreml_operation(step->program, step->op, ANE_COREML_BOOL, step->shape,
                             ARGUMENTS({"x", step->x}, {"y", step->y}));
    return ane_coreml_cast(step->program, same, step->type);
}

static ane_coreml_value write_gelu(const coreml_step *step) {
    ane_coreml_value mode = ane_coreml_string(step->program, "TANH_APPROXIMATION");
    return put(step, step->op, step->shape, ARGUMENTS({"x", step->x}, {"mode", mode}));
}

// Core ML's log is log(x + epsilon).
static ane_coreml_value write_log(const coreml_step *step) {
    ane_coreml_value zero = ane_coreml_float(step->program, 0, step->type);
    return put(step, step->op, step->shape, ARGUMENTS({"x", step->x}, {"epsilon", zero}));
}

// A linear layer has a constant weight [outputs, inputs] and a bias. Any other product is a matmul.
static ane_coreml_value write_matmul(const coreml_step *step) {
    const ane_attributes *a = &step->node->attributes;
    bool constant = step->node->operands[1]->op == ANE_OP_PARAMETER;
    if (step->bias && constant && a->transpose_b && !a->transpose_a)
        return put(step, "linear", step->shape,
                   ARGUMENTS({"x", step->x}, {"weight", step->y}, {"bias", *step->bias}));
    ane_coreml_value product =
        put(step, "matmul", step->shape,
            ARGUMENTS({"x", step->x}, {"y", step->y},
                      {"transpose_x", ane_coreml_bool(step->program, a->transpose_a)},
                      {"transpose_y", ane_coreml_bool(step->program, a->transpose_b)}));
    if (!step->bias) return product;
    return put(step, "add", step->shape, ARGUMENTS({"x", product}, {"y", *step->bias}));
}

static ane_coreml_value write_reshape(const coreml_step *step) {
    return reshape(step, step->x, step->shape);
}

static ane_coreml_value write_permute(const coreml_step *step) {
    ane_coreml_value order = integers(step, step->node->attributes.order, step->shape.rank);
    return put(step, step->op, step->shape, ARGUMENTS({"x", step->x}, {"perm", order}));
}

static ane_coreml_value write_slice(const coreml_step *step) {
    int begin[ANE_MAX_RANK] = {0};
    begin[step->node->attributes.axis] = step->node->attributes.start;
    return slice(step, step->x, begin);
}

static ane_coreml_value write_unslice(const coreml_step *step) {
    int begin[ANE_MAX_RANK] = {0};
    begin[step->node->attributes.axis] = step->node->attributes.start;
    return pad(step, step->x, begin, step->shape);
}

static ane_coreml_value write_concat(const coreml_step *step) {
    return put(step, step->op, step->shape,
               ARGUMENTS({"values", step->x}, {"values", step->y},
                         {"axis", ane_coreml_integer(step->program, step->node->attributes.axis)},
                         {"interleave", ane_coreml_bool(step->program, false)}));
}

// Gives x the result's rank, and then repeats each axis of length 1.
static ane_coreml_value write_broadcast(const coreml_step *step) {
    ane_shape from = step->shape;
    int repeats[ANE_MAX_RANK], added = from.rank - step->x.shape.rank;
    for (int axis = 0; axis < from.rank; axis++) {
        from.dims[axis] = axis < added ? 1 : step->x.shape.dims[axis - added];
        repeats[axis] = step->shape.dims[axis] / from.dims[axis];
    }
    ane_coreml_value x = reshape(step, step->x, from);
    return put(step, step->op, step->shape,
               ARGUMENTS({"x", x}, {"reps", integers(step, repeats, from.rank)}));
}

static ane_coreml_value write_sum_to(const coreml_step *step) {
    int axes[ANE_MAX_RANK], count = ane_export_summed_axes(step->node, axes);
    return reshape(step, count ? reduce(step, step->op, step->x, axes, count) : step->x,
                   step->shape);
}

static ane_coreml_value write_row_max(const coreml_step *step) {
    return reduce(step, step->op, step->x, (int[]){step->shape.rank - 1}, 1);
}

static ane_coreml_value write_argmax(const coreml_step *step) {
    return ane_coreml_operation(
        step->program, step->op, ANE_COREML_INT32, step->shape,
        ARGUMENTS({"x", step->x}, {"axis", ane_coreml_integer(step->program, -1)},
                  {"keep_dims", ane_coreml_bool(step->program, true)}));
}

static ane_coreml_value write_softmax(const coreml_step *step) {
    return put(step, step->op, step->shape,
               ARGUMENTS({"x", step->x}, {"axis", ane_coreml_integer(step->program, -1)}));
}

// Core ML has a layer norm, but an RMS norm is spelled out as x rsqrt(mean(x x) + epsilon). That is
// done in fp32, because the squares of a language model's activations overflow fp16.
static ane_coreml_value write_normalize(const coreml_step *step) {
    int last = step->shape.rank - 1;
    float epsilon = step->node->attributes.scalar;
    if (step->node->attributes.centered)
        return put(step, "layer_norm", step->shape,
                   ARGUMENTS({"x", step->x}, {"axes", integers(step, &last, 1)},
                             {"epsilon", ane_coreml_float(step->program, epsilon, step->type)}));
    coreml_step wide = *step;
    wide.type = ANE_COREML_FP32;
    ane_coreml_value x = ane_coreml_cast(step->program, step->x, wide.type);
    ane_coreml_value y = put(&wide, "mul", x.shape, ARGUMENTS({"x", x}, {"y", x}));
    y = reduce(&wide, "reduce_mean", y, &last, 1);
    y = put(&wide, "rsqrt", y.shape,
            ARGUMENTS({"x", y}, {"epsilon", ane_coreml_float(step->program, epsilon, wide.type)}));
    return put(&wide, "mul", x.shape, ARGUMENTS({"x", x}, {"y", y}));
}

enum { MOST_WINDOW_ARGUMENTS = 8 };

// Writes a convolution or a pool. `arguments` has room for the four that all of them share, after
// the `count` that it holds, and is zero after those.
static ane_coreml_value put_windowed(const coreml_step *step, ane_shape shape, int padding,
                                     ane_coreml_argument *arguments, int count) {
    int stride = step->node->attributes.stride;
    arguments[count++] = (ane_coreml_argument){"x", step->x};
    arguments[count++] =
        (ane_coreml_argument){"strides", integers(step, (int[]){stride, stride}, 2)};
    arguments[count++] =
        (ane_coreml_argument){"pad_type", ane_coreml_string(step->program, "custom")};
    arguments[count] = (ane_coreml_argument){
        "pad", integers(step, (int[]){padding, padding, padding, padding}, 4)};
    return put(step, step->op, shape, arguments);
}

static ane_coreml_value put_convolution(const coreml_step *step, ane_shape shape, int padding) {
    ane_coreml_argument arguments[MOST_WINDOW_ARGUMENTS + 1] = {
        {"weight", step->y},
        {"dilations", integers(step, (int[]){1, 1}, 2)},
        {"groups", ane_coreml_integer(step->program, 1)}};
    int count = 3;
    if (step->bias) arguments[count++] = (ane_coreml_argument){"bias", *step->bias};
    return put_windowed(step, shape, padding, arguments, count);
}

static ane_coreml_value write_conv(const coreml_step *step) {
    return put_convolution(step, step->shape, step->node->attributes.padding);
}

// Convolves without padding, adds zeros where an output padding reaches past that result, and then
// cuts the padding off.
static ane_coreml_value write_transposed_conv(const coreml_step *step) {
    int padding = step->node->attributes.padding;
    ane_shape full = step->shape, padded = step->shape;
    for (int axis = 2; axis < 4; axis++) {
        full.dims[axis] = ane_export_transposed_length(step->node, axis);
        padded.dims[axis] = ANE_MAX(full.dims[axis], padding + step->shape.dims[axis]);
    }
    ane_coreml_value y = pad(step, put_convolution(step, full, 0), (int[]){0, 0, 0, 0}, padded);
    return slice(step, y, (int[]){0, 0, padding, padding});
}

static ane_coreml_value write_pool(const coreml_step *step) {
    const ane_attributes *a = &step->node->attributes;
    ane_coreml_value no = ane_coreml_bool(step->program, false);
    ane_coreml_argument arguments[MOST_WINDOW_ARGUMENTS + 1] = {
        {"kernel_sizes", integers(step, (int[]){a->kernel_height, a->kernel_width}, 2)},
        {"ceil_mode", no}};
    int count = 2;
    if (step->node->op == ANE_OP_AVG_POOL)
        arguments[count++] = (ane_coreml_argument){"exclude_padding_from_average", no};
    return put_windowed(step, step->shape, a->padding, arguments, count);
}

static ane_coreml_value write_lookup(const coreml_step *step) {
    return put(step, step->op, step->shape,
               ARGUMENTS({"x", step->x}, {"indices", step->y},
                         {"axis", ane_coreml_integer(step->program, 0)}));
}

// The ops without a row belong to training: losses, gradients, noise and batch statistics.
// ANE_OP_UNARY has a row for each function in the table after this one. Inputs and constants need
// no row.
static const coreml_row op_rows[ANE_OPS] = {
    [ANE_OP_ADD] = {write_binary, "add"},
    [ANE_OP_SUB] = {write_binary, "sub"},
    [ANE_OP_MUL] = {write_binary, "mul"},
    [ANE_OP_DIV] = {write_binary, "real_div"},
    [ANE_OP_MAXIMUM] = {write_binary, "maximum"},
    [ANE_OP_EQUAL] = {write_equal, "equal"},
    [ANE_OP_MATMUL] = {write_matmul, NULL},
    [ANE_OP_RESHAPE] = {write_reshape, NULL},
    [ANE_OP_PERMUTE] = {write_permute, "transpose"},
    [ANE_OP_SLICE] = {write_slice, NULL},
    [ANE_OP_UNSLICE] = {write_unslice, NULL},
    [ANE_OP_CONCAT] = {write_concat, "concat"},
    [ANE_OP_BROADCAST] = {write_broadcast, "tile"},
    [ANE_OP_SUM_TO] = {write_sum_to, "reduce_sum"},
    [ANE_OP_ROW_MAX] = {write_row_max, "reduce_max"},
    [ANE_OP_ARGMAX] = {write_argmax, "reduce_argmax"},
    [ANE_OP_SOFTMAX] = {write_softmax, "softmax"},
    [ANE_OP_NORMALIZE] = {write_normalize, NULL},
    [ANE_OP_CONV] = {write_conv, "conv"},
    [ANE_OP_CONV_GRAD_INPUT] = {write_transposed_conv, "conv_transpose"},
    [ANE_OP_MAX_POOL] = {write_pool, "max_pool"},
    [ANE_OP_AVG_POOL] = {write_pool, "avg_pool"},
    [ANE_OP_LOOKUP] = {write_lookup, "gather"},
};

static const coreml_row unary_rows[ANE_UNARIES] = {
    [ANE_UNARY_RELU] = {write_unary, "relu"},
    [ANE_UNARY_GELU] = {write_gelu, "gelu"},
    [ANE_UNARY_TANH] = {write_unary, "tanh"},
    [ANE_UNARY_SIGMOID] = {write_unary, "sigmoid"},
    [ANE_UNARY_SILU] = {write_unary, "silu"},
    [ANE_UNARY_EXP] = {write_unary, "exp"},
    [ANE_UNARY_LOG] = {write_log, "log"},
    [ANE_UNARY_SQRT] = {write_unary, "sqrt"},
    [ANE_UNARY_ABS] = {write_unary, "abs"},
    [ANE_UNARY_SIGN] = {write_unary, "sign"},
    [ANE_UNARY_SOFTPLUS] = {write_unary, "softplus"},
    [ANE_UNARY_SIN] = {write_unary, "sin"},
    [ANE_UNARY_COS] = {write_unary, "cos"},
};

typedef struct {
    ane_coreml_program *program;
    const ane_export_walk *walk;
    ane_coreml_type precision;
    // This has each node's value so far, by node id. A constant is written when it is first read,
    // in the type that its reader needs, and has the type 0 until then.
    ane_coreml_value *values;
} coreml_writer;

static bool is_constant(const ane_value *node) {
    return node->op == ANE_OP_PARAMETER || node->op == ANE_OP_CONSTANT ||
           node->op == ANE_OP_CONSTANT_TENSOR;
}

static ane_status write_constant(const coreml_writer *writer, const ane_value *node,
                                 ane_coreml_type type) {
    static const float largest_half = 65504;
    const char *name;
    float *values;
    ane_status status = ane_export_read_constant(writer->walk, node, &name, &values);
    for (size_t i = 0; !status && type == ANE_COREML_FP16 && i < ane_shape_count(node->shape); i++)
        if (fabsf(values[i]) > largest_half)
            status = ane_fail(ANE_E_ARGUMENT, "%s holds %g, which fp16 cannot: export it in fp32",
                              name ? name : "a constant", values[i]);
    if (!status)
        writer->values[node->id] =
            ane_coreml_floats(writer->program, values, type, ane_coreml_shape(node));
    free(values);
    return status;
}

static ane_status read_operand(const coreml_writer *writer, const ane_value *node,
                               ane_coreml_type type, ane_coreml_value *out) {
    if (is_constant(node) && writer->values[node->id].type != type)
        ANE_TRY(write_constant(writer, node, type == ANE_COREML_INT32 ? ANE_COREML_FP32 : type));
    *out = ane_coreml_cast(writer->program, writer->values[node->id], type);
    return ANE_OK;
}

// Indices are moved and compared in fp32, since fp16 holds whole numbers only up to 2048.
static ane_coreml_type type_for(const coreml_writer *writer, const ane_value *node) {
    bool in_network = node->id > writer->walk->sample->id && node->id <= writer->walk->output->id;
    return in_network && !node->classes && node->op != ANE_OP_EQUAL ? writer->precision
                                                                    : ANE_COREML_FP32;
}

static ane_status write_step(const coreml_writer *writer, const ane_export_step *from) {
    const ane_value *node = from->node;
    const coreml_row *row =
        node->op == ANE_OP_UNARY ? &unary_rows[node->attributes.function] : &op_rows[node->op];
    if (!row->write) return ane_export_refuse(writer->walk, node);
    coreml_step step = {.program = writer->program,
                        .node = node,
                        .op = row->op,
                        .type = type_for(writer, node),
                        .shape = ane_coreml_shape(node)};
    ANE_TRY(read_operand(writer, node->operands[0], step.type, &step.x));
    if (node->operand_count > 1)
        ANE_TRY(read_operand(writer, node->operands[1],
                             node->op == ANE_OP_LOOKUP ? ANE_COREML_INT32 : step.type, &step.y));
    ane_coreml_value bias;
    if (from->bias) {
        ANE_TRY(read_operand(writer, from->bias, step.type, &bias));
        step.bias = &bias;
    }
    writer->values[from->result] = row->write(&step);
    return ANE_OK;
}

ane_status ane_coreml_write_steps(ane_coreml_program *program, const ane_export_walk *walk,
                                  const ane_coreml_value *inputs, ane_coreml_type precision,
                                  ane_coreml_value *prediction) {
    coreml_writer writer = {program, walk, precision,
                            ane_alloc(walk->graph->node_count, sizeof *writer.values)};
    ane_status status = writer.values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < walk->step_count; i++) {
        const ane_value *node = walk->steps[i].node;
        if (node->op == ANE_OP_INPUT)
            writer.values[node->id] = inputs[node->attributes.index];
        else if (!is_constant(node))
            status = write_step(&writer, &walk->steps[i]);
    }
    if (!status) status = read_operand(&writer, walk->prediction, ANE_COREML_FP32, prediction);
    free(writer.values);
    return status;
}
