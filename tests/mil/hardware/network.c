#include "tests/mil/hardware/network.h"

#include "tests/support/sessions.h"

enum { BLOB_RECORD = 64 };  // The file's header and each tensor's record take this many bytes.

static tensor new_tensor(network *net, ane_shape shape) {
    tensor result = {.shape = shape};
    snprintf(result.name.text, sizeof result.name.text, "t%04d", net->names++);
    return result;
}

tensor net_input(network *net, ane_shape shape) {
    tensor x = new_tensor(net, shape);
    ane_mil_write_input(&net->writer, x.name.text, shape);
    return x;
}

tensor net_weight(network *net, ane_shape shape, const double *values) {
    tensor weight = new_tensor(net, shape);
    ane_mil_write_weight(&net->writer, weight.name.text, shape, "weights/weight.bin",
                         BLOB_RECORD + net->blob_bytes);
    net->blob_bytes += BLOB_RECORD + ane_round_up(2 * ane_shape_count(shape), BLOB_RECORD);
    if (!values) return weight;
    assert_true(net->known_count < NETWORK_MAX_VALUES);
    net->known[net->known_count].weight = weight;
    net->known[net->known_count++].values = values;
    return weight;
}

void net_output(network *net, tensor x) {
    ane_mil_write_output(&net->writer, x.name.text);
}

tensor net_op(network *net, ane_shape shape, const char *op, const ane_mil_arg *arguments,
              int count) {
    tensor result = new_tensor(net, shape);
    ane_mil_write_op(&net->writer, result.name.text, shape, op, arguments, count);
    return result;
}

tensor net_unary(network *net, const char *op, tensor x) {
    return net_op(net, x.shape, op, ANE_MIL_ARGS(ane_mil_variable("x", x.name.text)));
}

tensor net_binary(network *net, const char *op, tensor x, tensor y) {
    return net_op(
        net, x.shape, op,
        ANE_MIL_ARGS(ane_mil_variable("x", x.name.text), ane_mil_variable("y", y.name.text)));
}

tensor net_with_number(network *net, const char *op, tensor x, float y) {
    return net_op(net, x.shape, op,
                  ANE_MIL_ARGS(ane_mil_variable("x", x.name.text), ane_mil_fp16("y", y)));
}

tensor net_reduce(network *net, const char *op, tensor x, int axis) {
    x.shape.dims[axis] = 1;
    return net_op(net, x.shape, op,
                  ANE_MIL_ARGS(ane_mil_ints("axes", &axis, 1), ane_mil_bool("keep_dims", true),
                               ane_mil_variable("x", x.name.text)));
}

tensor net_reshape(network *net, tensor x, ane_shape shape) {
    return net_op(net, shape, "reshape",
                  ANE_MIL_ARGS(ane_mil_ints("shape", shape.dims, shape.rank),
                               ane_mil_variable("x", x.name.text)));
}

tensor net_swap_axes(network *net, tensor x, int a, int b) {
    int order[] = {0, 1, 2, 3};
    order[a] = b;
    order[b] = a;
    ane_shape shape = x.shape;
    shape.dims[a] = x.shape.dims[b];
    shape.dims[b] = x.shape.dims[a];
    return net_op(
        net, shape, "transpose",
        ANE_MIL_ARGS(ane_mil_ints("perm", order, shape.rank), ane_mil_variable("x", x.name.text)));
}

tensor net_matmul(network *net, tensor x, bool transpose_x, tensor y, bool transpose_y) {
    ane_shape shape = x.shape;
    int last = shape.rank - 1;
    shape.dims[last - 1] = x.shape.dims[transpose_x ? last : last - 1];
    shape.dims[last] = y.shape.dims[transpose_y ? last - 1 : last];
    return net_op(
        net, shape, "matmul",
        ANE_MIL_ARGS(ane_mil_bool("transpose_x", transpose_x),
                     ane_mil_bool("transpose_y", transpose_y), ane_mil_variable("x", x.name.text),
                     ane_mil_variable("y", y.name.text)));
}

tensor net_conv(network *net, tensor x, tensor weight, int padding) {
    const int ones[] = {1, 1}, pads[] = {padding, padding, padding, padding};
    ane_shape shape = x.shape;
    shape.dims[1] = weight.shape.dims[0];
    for (int axis = 2; axis < 4; axis++)
        shape.dims[axis] += 2 * padding + 1 - weight.shape.dims[axis];
    return net_op(
        net, shape, "conv",
        ANE_MIL_ARGS(ane_mil_ints("dilations", ones, 2), ane_mil_int("groups", 1),
                     ane_mil_ints("pad", pads, 4), ane_mil_string("pad_type", "custom"),
                     ane_mil_ints("strides", ones, 2), ane_mil_variable("weight", weight.name.text),
                     ane_mil_variable("x", x.name.text)));
}

static tensor project(network *net, tensor x, const double *weight, const double *bias) {
    int width = x.shape.dims[1];
    tensor y = net_matmul(net, x, false, net_weight(net, ANE_SHAPE(width, width), weight), true);
    return net_binary(net, "add", y, net_weight(net, ANE_SHAPE(1, width), bias));
}

tensor net_attention(network *net, tensor x, int heads, double *const weights[4],
                     double *const biases[4]) {
    int tokens = x.shape.dims[0], depth = x.shape.dims[1] / heads;
    tensor by_head[3];
    for (int i = 0; i < 3; i++) {
        tensor flat = project(net, x, weights[i], biases[i]);
        by_head[i] =
            net_swap_axes(net, net_reshape(net, flat, ANE_SHAPE(tokens, heads, depth)), 0, 1);
    }
    tensor scores = net_matmul(net, by_head[0], false, net_swap_axes(net, by_head[1], 1, 2), false);
    scores = net_with_number(net, "mul", scores, 1 / sqrtf((float)depth));
    scores = net_op(net, scores.shape, "softmax",
                    ANE_MIL_ARGS(ane_mil_int("axis", -1), ane_mil_variable("x", scores.name.text)));
    tensor mixed = net_swap_axes(net, net_matmul(net, scores, false, by_head[2], false), 0, 1);
    return project(net, net_reshape(net, mixed, x.shape), weights[3], biases[3]);
}

char *net_finish(network *net) {
    ane_text text = {0};
    assert_ok(ane_mil_writer_finish(&net->writer, &text));
    ane_mil_writer_free(&net->writer);
    return text.data;
}

// Rounds straight from double to fp16, as NumPy does. Going through float would round twice.
static float *rounded(const double *values, size_t count) {
    float *result = malloc(count * sizeof *result);
    assert_non_null(result);
    for (size_t i = 0; i < count; i++) {
        double place = ldexp(1, ANE_MAX(ilogb(values[i]), -14) - 10);
        result[i] = (float)(nearbyint(values[i] / place) * place);
    }
    return result;
}

static ane_mil_program *compile(network *net) {
    char *text = net_finish(net);
    ane_mil *mil;
    assert_ok(ane_mil_create(text, &mil));
    free(text);
    for (size_t i = 0; i < net->known_count; i++) {
        const tensor *weight = &net->known[i].weight;
        size_t count = ane_shape_count(weight->shape);
        float *values = rounded(net->known[i].values, count);
        assert_ok(ane_mil_set_constant(mil, weight->name.text, values, count));
        free(values);
    }
    ane_config config = config_on(ANE_BACKEND_SIM);
    ane_mil_program *program;
    assert_ok(ane_mil_compile(mil, &config, &program));
    ane_mil_free(mil);
    return program;
}

float *net_run(network *net, tensor x, const double *values, tensor y) {
    net_output(net, y);
    ane_mil_program *program = compile(net);
    size_t x_count = ane_shape_count(x.shape), y_count = ane_shape_count(y.shape);
    float *input = rounded(values, x_count), *output = malloc(y_count * sizeof *output);
    ane_mil_request *request;
    assert_ok(ane_mil_request_create(program, &request));
    assert_ok(ane_mil_request_write(request, x.name.text, input, x_count));
    assert_ok(ane_mil_request_submit(request));
    assert_ok(ane_mil_request_wait(request));
    assert_ok(ane_mil_request_read(request, y.name.text, output, y_count));
    ane_mil_request_free(request);
    ane_mil_program_free(program);
    free(input);
    return output;
}
