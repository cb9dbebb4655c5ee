// GELU, SiLU and the norms are spelled out in plain arithmetic, which every converter takes.
#include "models/export/onnx.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/graph/pass.h"

typedef struct {
    ane_onnx *onnx;
    const ane_store *store;
    const ane_graph_name *input;
    // For each node of the pass:
    bool *needed;
    ane_onnx_value *values;  // Once it is written.
} exporter;

#define REFUSE(...) ane_fail(ANE_E_ARGUMENT, "cannot be exported to ONNX: " __VA_ARGS__)

ane_shape ane_onnx_shape(const ane_value *node) {
    ane_shape shape = node->shape;
    if (node->batch_axis >= 0) shape.dims[node->batch_axis] = ANE_BATCH;
    return shape;
}

static ane_onnx_value operand(const exporter *e, const ane_value *node, int index) {
    return e->values[node->operands[index]->id];
}

static ane_status parameter(exporter *e, const ane_value *node, ane_onnx_value *out) {
    const ane_store_entry *stored = &e->store->parameters[node->attributes.index];
    float *values = ane_alloc(stored->info.count, sizeof *values);
    if (!values) return ANE_E_MEMORY;
    ane_store_read(stored, ANE_STORE_VALUE, values);
    bool finite = true;
    for (size_t i = 0; i < stored->info.count; i++) finite &= isfinite(values[i]) != 0;
    *out = ane_onnx_floats(e->onnx, stored->info.name, values, node->shape);
    free(values);
    if (finite) return ANE_OK;
    return ane_fail(ANE_E_DIVERGED, "%s is no longer finite, so nothing was exported",
                    stored->info.name);
}

static ane_onnx_value gelu(ane_onnx *onnx, ane_onnx_value x) {
    ane_onnx_value y = ane_onnx_binary(onnx, "Mul", x, x);
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.044715f));
    y = ane_onnx_binary(onnx, "Add", y, ane_onnx_scalar(onnx, 1));
    y = ane_onnx_binary(onnx, "Mul", y, x);
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.7978845608f));  // sqrt(2 / pi)
    y = ane_onnx_unary(onnx, "Tanh", y);
    y = ane_onnx_binary(onnx, "Add", y, ane_onnx_scalar(onnx, 1));
    y = ane_onnx_binary(onnx, "Mul", y, ane_onnx_scalar(onnx, 0.5f));
    return ane_onnx_binary(onnx, "Mul", y, x);
}

static ane_onnx_value unary(ane_onnx *onnx, ane_unary function, ane_onnx_value x) {
    static const char *const ops[ANE_UNARIES] = {
        [ANE_UNARY_RELU] = "Relu",    [ANE_UNARY_TANH] = "Tanh", [ANE_UNARY_SIGMOID] = "Sigmoid",
        [ANE_UNARY_SILU] = "Sigmoid", [ANE_UNARY_EXP] = "Exp",   [ANE_UNARY_LOG] = "Log",
        [ANE_UNARY_SQRT] = "Sqrt",    [ANE_UNARY_ABS] = "Abs"};
    if (function == ANE_UNARY_GELU) return gelu(onnx, x);
    ane_onnx_value y = ane_onnx_unary(onnx, ops[function], x);
    return function == ANE_UNARY_SILU ? ane_onnx_binary(onnx, "Mul", x, y) : y;
}

static ane_onnx_value normalize(ane_onnx *onnx, const ane_value *node, ane_onnx_value x) {
    int last = node->shape.rank - 1;
    if (node->attributes.centered)
        x = ane_onnx_binary(onnx, "Sub", x, ane_onnx_mean(onnx, x, last));
    ane_onnx_value spread = ane_onnx_mean(onnx, ane_onnx_binary(onnx, "Mul", x, x), last);
    spread = ane_onnx_binary(onnx, "Add", spread, ane_onnx_scalar(onnx, node->attributes.scalar));
    return ane_onnx_binary(onnx, "Div", x, ane_onnx_unary(onnx, "Sqrt", spread));
}

static ane_status softmax(ane_onnx *onnx, const ane_value *node, ane_onnx_value x,
                          ane_onnx_value *out) {
    int last = node->shape.rank - 1, side = node->shape.dims[last];
    if (node->attributes.causal) {
        size_t count = (size_t)side * (size_t)side;
        float *mask = ane_alloc(count, sizeof *mask);
        if (!mask) return ANE_E_MEMORY;
        for (size_t i = 0; i < count; i++)
            mask[i] = i % (size_t)side > i / (size_t)side ? -INFINITY : 0;
        x = ane_onnx_binary(onnx, "Add", x,
                            ane_onnx_floats(onnx, NULL, mask, ANE_SHAPE(side, side)));
        free(mask);
    }
    *out = ane_onnx_on_axis(onnx, "Softmax", &x, 1, last);
    return ANE_OK;
}

static ane_onnx_value permute(ane_onnx *onnx, ane_onnx_value x, const int *order, int rank) {
    return ane_onnx_node(onnx, "Transpose", &x, 1,
                         (ane_onnx_attribute[]){{"perm", order, rank}, {0}});
}

static ane_onnx_value transpose_matrices(ane_onnx *onnx, ane_onnx_value x, int rank) {
    int order[ANE_MAX_RANK] = {0, 1, 2, 3};
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    return permute(onnx, x, order, rank);
}

// A matrix product, a convolution or a pool. `bias` may be NULL.
static ane_onnx_value layer(exporter *e, const ane_value *node, const ane_value *bias) {
    const ane_attributes *a = &node->attributes;
    ane_onnx_value inputs[3] = {0};
    int count = node->operand_count, rank = node->shape.rank;
    for (int i = 0; i < count; i++) inputs[i] = operand(e, node, i);
    if (bias) inputs[count++] = e->values[bias->id];
    if (node->op != ANE_OP_MATMUL) {
        ane_onnx_attribute window[] = {
            {"kernel_shape", (int[]){a->kernel_height, a->kernel_width}, 2},
            {"strides", (int[]){a->stride, a->stride}, 2},
            {"pads", (int[]){a->padding, a->padding, a->padding, a->padding}, 4},
            {0}};
        const char *pool = node->op == ANE_OP_MAX_POOL ? "MaxPool" : "AveragePool";
        return ane_onnx_node(e->onnx, node->op == ANE_OP_CONV ? "Conv" : pool, inputs, count,
                             window);
    }
    if (rank == 2) {
        ane_onnx_attribute transposes[] = {
            {"transA", (int[]){a->transpose_a}, 0}, {"transB", (int[]){a->transpose_b}, 0}, {0}};
        return ane_onnx_node(e->onnx, "Gemm", inputs, count, transposes);
    }
    if (a->transpose_a) inputs[0] = transpose_matrices(e->onnx, inputs[0], rank);
    if (a->transpose_b) inputs[1] = transpose_matrices(e->onnx, inputs[1], rank);
    return ane_onnx_node(e->onnx, "MatMul", inputs, 2, NULL);
}

// The parameter that `sum` adds to each channel of a product or a convolution, or NULL.
static const ane_value *bias_of(const ane_value *sum) {
    if (sum->op != ANE_OP_ADD) return NULL;
    const ane_value *y = sum->operands[0], *added = sum->operands[1];
    if (y->op == ANE_OP_CONV && added->op == ANE_OP_RESHAPE &&
        ane_shape_equal(added->shape, ANE_SHAPE(1, y->shape.dims[1], 1, 1)))
        added = added->operands[0];
    else if (y->op != ANE_OP_MATMUL || y->shape.rank != 2)
        return NULL;
    bool fits = ane_shape_equal(added->shape, ANE_SHAPE(y->shape.dims[1]));
    return added->op == ANE_OP_PARAMETER && fits ? added : NULL;
}

static ane_onnx_value reshape(ane_onnx *onnx, const ane_value *node, ane_onnx_value x) {
    ane_shape shape = ane_onnx_shape(node);  // ANE_BATCH is ONNX's -1: whatever is left.
    return ane_onnx_binary(onnx, "Reshape", x, ane_onnx_integers(onnx, shape.dims, shape.rank));
}

static ane_onnx_value slice(ane_onnx *onnx, const ane_value *node, ane_onnx_value x) {
    int axis = node->attributes.axis, start = node->attributes.start;
    int end = start + node->shape.dims[axis];
    ane_onnx_value inputs[4] = {x};
    inputs[1] = ane_onnx_integers(onnx, &start, 1);
    inputs[2] = ane_onnx_integers(onnx, &end, 1);
    inputs[3] = ane_onnx_integers(onnx, &axis, 1);
    return ane_onnx_node(onnx, "Slice", inputs, 4, NULL);
}

static ane_onnx_value sum_to(ane_onnx *onnx, const ane_value *node, ane_onnx_value x) {
    ane_shape from = node->operands[0]->shape;
    int axes[ANE_MAX_RANK], count = 0, dropped = from.rank - node->shape.rank;
    for (int axis = 0; axis < from.rank; axis++)
        if (axis < dropped || node->shape.dims[axis - dropped] != from.dims[axis])
            axes[count++] = axis;
    ane_onnx_value sum = ane_onnx_sum(onnx, x, axes, count);
    return dropped ? reshape(onnx, node, sum) : sum;
}

// Whether an operand that is not batched has a row for each of the batch's all the same.
static bool is_tied_to_batch_size(const ane_value *node) {
    bool broadcasts = node->op >= ANE_OP_ADD && node->op <= ANE_OP_DIV;
    bool stacked = node->op == ANE_OP_MATMUL && node->batch_axis < node->shape.rank - 2;
    if (node->batch_axis < 0 || !(broadcasts || stacked || node->op == ANE_OP_CONCAT)) return false;
    for (int i = 0; i < 2; i++) {
        const ane_value *x = node->operands[i];
        int axis = node->batch_axis - (node->shape.rank - x->shape.rank);
        if (x->batch_axis < 0 && axis >= 0 &&
            (x->shape.dims[axis] > 1 || node->op == ANE_OP_CONCAT))
            return true;
    }
    return false;
}

static ane_status write_source(exporter *e, const ane_value *node, ane_onnx_value *out) {
    if (node->op == ANE_OP_PARAMETER) return parameter(e, node, out);
    if (node->op == ANE_OP_ROW_MASK) return REFUSE("the model sums over the rows of a batch");
    if (node->op == ANE_OP_CONSTANT && node->shape.rank == 0) {
        *out = ane_onnx_scalar(e->onnx, node->attributes.scalar);
        return ANE_OK;
    }
    if (node->op != ANE_OP_INPUT) return REFUSE("the model uses %s", ane_op_name(node->op));
    if (node->attributes.index != e->input->value->attributes.index)
        return REFUSE("the output depends on an input other than \"%s\"", e->input->name);
    *out = ane_onnx_input(e->onnx, e->input->name, ane_onnx_shape(node), node->classes != 0);
    return ANE_OK;
}

static ane_status write_node(exporter *e, const ane_value *node, ane_onnx_value *out) {
    if (node->operand_count == 0) return write_source(e, node, out);
    if (is_tied_to_batch_size(node))
        return REFUSE("its %s of %s and %s fits one batch size only", ane_op_name(node->op),
                      ane_shape_print(node->operands[0]->shape).text,
                      ane_shape_print(node->operands[1]->shape).text);
    if (bias_of(node)) {
        *out = layer(e, node->operands[0], bias_of(node));
        return ANE_OK;
    }
    ane_onnx *onnx = e->onnx;
    const ane_attributes *attributes = &node->attributes;
    ane_onnx_value x = operand(e, node, 0), pair[] = {x, operand(e, node, node->operand_count - 1)};
    switch (node->op) {
        case ANE_OP_ADD: *out = ane_onnx_node(onnx, "Add", pair, 2, NULL); break;
        case ANE_OP_SUB: *out = ane_onnx_node(onnx, "Sub", pair, 2, NULL); break;
        case ANE_OP_MUL: *out = ane_onnx_node(onnx, "Mul", pair, 2, NULL); break;
        case ANE_OP_DIV: *out = ane_onnx_node(onnx, "Div", pair, 2, NULL); break;
        case ANE_OP_UNARY: *out = unary(onnx, attributes->function, x); break;
        case ANE_OP_MATMUL:
        case ANE_OP_CONV:
        case ANE_OP_MAX_POOL:
        case ANE_OP_AVG_POOL: *out = layer(e, node, NULL); break;
        case ANE_OP_RESHAPE: *out = reshape(onnx, node, x); break;
        case ANE_OP_PERMUTE: *out = permute(onnx, x, attributes->order, node->shape.rank); break;
        case ANE_OP_SLICE: *out = slice(onnx, node, x); break;
        case ANE_OP_CONCAT:
            *out = ane_onnx_on_axis(onnx, "Concat", pair, 2, attributes->axis);
            break;
        case ANE_OP_SUM_TO: *out = sum_to(onnx, node, x); break;
        case ANE_OP_SOFTMAX: return softmax(onnx, node, x, out);
        case ANE_OP_NORMALIZE: *out = normalize(onnx, node, x); break;
        case ANE_OP_LOOKUP: *out = ane_onnx_on_axis(onnx, "Gather", pair, 2, 0); break;
        default: return REFUSE("the model uses %s", ane_op_name(node->op));
    }
    return ANE_OK;
}

// A sum with a bias is written as one op on the product's own operands.
static void mark_needed(exporter *e, const ane_value *result) {
    e->needed[result->id] = true;
    for (int id = result->id; id >= 0; id--) {
        if (!e->needed[id]) continue;
        const ane_value *node = result->graph->nodes[id], *bias = bias_of(node);
        if (bias) {
            e->needed[bias->id] = true;
            node = node->operands[0];
        }
        for (int i = 0; i < node->operand_count; i++) e->needed[node->operands[i]->id] = true;
    }
}

static ane_status write_pass(exporter *e, const ane_pass *pass, const char *output,
                             ane_onnx_value *out) {
    const ane_value *result = NULL;
    for (size_t i = 0; i < pass->result_count; i++)
        if (strcmp(pass->results[i].name, output) == 0) result = pass->results[i].value;
    if (!result) return REFUSE("the graph has no output \"%s\"", output);
    e->needed = ane_alloc(pass->graph->node_count, sizeof *e->needed);
    e->values = ane_alloc(pass->graph->node_count, sizeof *e->values);
    if (!e->needed || !e->values) return ANE_E_MEMORY;
    mark_needed(e, result);
    for (int id = 0; id <= result->id; id++)
        if (e->needed[id]) ANE_TRY(write_node(e, pass->graph->nodes[id], &e->values[id]));
    *out = e->values[result->id];
    return ANE_OK;
}

ane_status ane_onnx_add_graph(ane_onnx *onnx, const ane_graph *graph, const ane_store *store,
                              const char *input, const char *output, ane_onnx_value *out) {
    exporter e = {.onnx = onnx, .store = store, .input = ane_graph_named(graph, input)};
    if (!e.input) return REFUSE("the graph has no input \"%s\"", input);
    if (graph->mixes_rows) return REFUSE("its %s mixes the rows of a batch", graph->mixes_rows);
    ane_pass *pass;
    ANE_TRY(ane_pass_build(graph, &(ane_pass_request){.training = false}, &pass));
    ane_status status = write_pass(&e, pass, output, out);
    free(e.needed);
    free(e.values);
    ane_pass_free(pass);
    return status;
}
