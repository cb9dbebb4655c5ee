// Rewrites a pass as a work graph.
#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/engine/work.h"

typedef struct {
    ane_work *work;
    ane_status status;  // After a failure every node is node 0, with the shape that was asked for.
} expansion;

static const ane_attributes NO_ATTRIBUTES;

static bool same_node(const ane_node *a, const ane_node *b) {
    if (a->op != b->op || a->exact != b->exact || !ane_shape_equal(a->shape, b->shape))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i].node != b->operands[i].node ||
            !ane_shape_equal(a->operands[i].shape, b->operands[i].shape))
            return false;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and 0 is not -0 here.
    return memcmp(&a->attributes, &b->attributes, sizeof a->attributes) == 0;
}

static unsigned own_dependence(const ane_node *node) {
    switch (node->op) {
        case ANE_OP_INPUT: return node->classes ? ANE_ON_INDICES : ANE_ON_FEEDS;
        case ANE_OP_PARAMETER: return ANE_ON_PARAMETERS;
        case ANE_OP_ROW_MASK: return ANE_ON_ROWS;
        case ANE_OP_SEED: return ANE_ON_SEED;
        case ANE_OP_DROPOUT_MASK: return ANE_ON_CHANCE;
        default: return 0;
    }
}

// Appends `node` unless the graph has its equal.
static ane_operand add(expansion *e, ane_node node) {
    ane_work *work = e->work;
    if (!e->status)
        e->status =
            ane_reserve(&work->nodes, &work->capacity, (size_t)work->count + 1, sizeof node);
    if (e->status) return (ane_operand){0, node.shape};
    int first = 0;
    node.depends = own_dependence(&node);
    node.part = -1;
    for (int i = 0; i < node.operand_count; i++) {
        node.depends |= ane_operand_node(work, &node, i)->depends;
        first = ANE_MAX(first, node.operands[i].node + 1);
    }
    for (int id = first; id < work->count; id++)
        if (same_node(&work->nodes[id], &node)) return (ane_operand){id, node.shape};
    work->nodes[work->count] = node;
    return (ane_operand){work->count++, node.shape};
}

static ane_operand unary(expansion *e, int op, ane_operand x, ane_shape shape,
                         ane_attributes attributes) {
    return add(e, (ane_node){.op = op,
                             .attributes = attributes,
                             .shape = shape,
                             .operand_count = 1,
                             .operands = {x}});
}

static ane_node pair(int op, ane_operand a, ane_operand b, ane_shape shape) {
    return (ane_node){.op = op, .shape = shape, .operand_count = 2, .operands = {a, b}};
}

// `b` broadcasts to the shape of `a`.
static ane_operand arithmetic(expansion *e, ane_op op, ane_operand a, ane_operand b) {
    return add(e, pair((int)op, a, b, a.shape));
}

static ane_operand scale(expansion *e, ane_operand x, float factor) {
    if (factor == 1) return x;
    ane_operand constant = add(e, (ane_node){.op = ANE_OP_CONSTANT, .attributes.scalar = factor});
    return arithmetic(e, ANE_OP_MUL, x, constant);
}

static ane_operand reshape(ane_operand x, ane_shape shape) {
    return (ane_operand){x.node, shape};
}

static ane_operand sum_to(expansion *e, ane_operand x, ane_shape shape) {
    if (ane_shape_count(x.shape) == ane_shape_count(shape)) return reshape(x, shape);
    return unary(e, ANE_OP_SUM_TO, x, shape, NO_ATTRIBUTES);
}

static ane_operand slice(expansion *e, ane_operand x, int axis, int start, int length) {
    ane_shape shape = x.shape;
    shape.dims[axis] = length;
    return unary(e, ANE_OP_SLICE, x, shape, (ane_attributes){.axis = axis, .start = start});
}

static ane_operand concat(expansion *e, ane_operand a, ane_operand b, int axis) {
    ane_node node = pair(ANE_OP_CONCAT, a, b, a.shape);
    node.shape.dims[axis] += b.shape.dims[axis];
    node.attributes.axis = axis;
    return add(e, node);
}

// Products

typedef struct {
    ane_operand operands[2];
    bool transposed[2];
} factors;

// The axes of a product, and ABSENT for one that an operand lacks.
enum { STACK, LEFT, RIGHT, INNER, PRODUCT_AXES, ABSENT = -1 };

static int axis_in(const factors *f, int operand, int axis) {
    int rank = f->operands[operand].shape.rank;
    if (axis == STACK) return rank == 3 ? 0 : ABSENT;
    if (axis == (operand == 0 ? RIGHT : LEFT)) return ABSENT;
    bool is_last = (axis == INNER) == (operand == 0);
    return is_last != f->transposed[operand] ? rank - 1 : rank - 2;
}

static int length_of(const factors *f, int axis) {
    for (int i = 0; i < 2; i++)
        if (axis_in(f, i, axis) != ABSENT) return f->operands[i].shape.dims[axis_in(f, i, axis)];
    return 1;
}

static ane_shape stack_shape(const factors *f, int rows, int columns) {
    bool stacked = f->operands[0].shape.rank == 3 || f->operands[1].shape.rank == 3;
    return stacked ? ANE_SHAPE(length_of(f, STACK), rows, columns) : ANE_SHAPE(rows, columns);
}

static factors piece_of(expansion *e, factors f, int axis, int start, int length) {
    for (int i = 0; i < 2; i++) {
        int at = axis_in(&f, i, axis);
        if (at != ABSENT) f.operands[i] = slice(e, f.operands[i], at, start, length);
    }
    return f;
}

static ane_node product_node(const factors *f) {
    ane_shape shape = stack_shape(f, length_of(f, LEFT), length_of(f, RIGHT));
    ane_node node = pair(ANE_OP_MATMUL, f->operands[0], f->operands[1], shape);
    node.attributes.transpose_a = f->transposed[0];
    node.attributes.transpose_b = f->transposed[1];
    return node;
}

// An operand as a full stack, with the inner axis last.
static ane_operand inner_axis_last(expansion *e, const factors *f, int operand) {
    ane_operand x = f->operands[operand];
    int rank = x.shape.rank, outer = length_of(f, operand ? RIGHT : LEFT);
    if (axis_in(f, operand, INNER) != rank - 1) {
        ane_attributes swap = {0};
        swap.order[rank - 2] = rank - 1;
        swap.order[rank - 1] = rank - 2;
        ane_shape shape = x.shape;
        shape.dims[rank - 2] = outer;
        shape.dims[rank - 1] = length_of(f, INNER);
        x = unary(e, ANE_OP_PERMUTE, x, shape, swap);
    }
    ane_shape full = stack_shape(f, outer, length_of(f, INNER));
    return full.rank == rank ? x : unary(e, ANE_OP_BROADCAST, x, full, NO_ATTRIBUTES);
}

// With one input and no slices, a product is a corner of that of both operands with themselves.
static ane_operand corner_of_square(expansion *e, const factors *f) {
    ane_operand a = inner_axis_last(e, f, 0), b = inner_axis_last(e, f, 1);
    int rows = a.shape.rank - 2, left = length_of(f, LEFT);
    ane_operand both = concat(e, a, b, rows);
    ane_node square = product_node(&(factors){{both, both}, {false, true}});
    square.partly_used = true;
    ane_operand top = slice(e, add(e, square), rows, 0, left);
    return slice(e, top, rows + 1, left, length_of(f, RIGHT));
}

static ane_operand product(expansion *e, factors f) {
    const ane_rung bare = ANE_RUNG_PACKED | ANE_RUNG_PRODUCTS_ONLY;
    bool squared =
        !e->status && (e->work->rung & bare) == bare && ane_product_weight(e->work, f.operands) < 0;
    for (int axis = 0; axis < PRODUCT_AXES; axis++) {
        int length = length_of(&f, axis);
        if (length <= (squared ? ANE_LONGEST_AXIS / 2 : ANE_LONGEST_AXIS)) continue;
        int half = (int)ane_round_up((size_t)length / 2, ANE_ALIGNMENT);
        ane_operand first = product(e, piece_of(e, f, axis, 0, half));
        ane_operand second = product(e, piece_of(e, f, axis, half, length - half));
        if (axis == INNER) return arithmetic(e, ANE_OP_ADD, first, second);
        return concat(e, first, second, axis == STACK ? 0 : first.shape.rank - 3 + axis);
    }
    return squared ? corner_of_square(e, &f) : add(e, product_node(&f));
}

static ane_operand as_stack(ane_operand x) {
    int rows = ane_dim_from_end(x.shape, 2), columns = ane_dim_from_end(x.shape, 1);
    int groups = (int)ane_shape_count(x.shape) / rows / columns;
    return reshape(x, groups == 1 ? ANE_SHAPE(rows, columns) : ANE_SHAPE(groups, rows, columns));
}

// Convolutions: for each image, the weights [out, cells] times its patches [cells, positions].

static ane_operand as_planes(ane_operand image) {
    const int *dims = image.shape.dims;
    return reshape(image, ANE_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

static ane_shape filter_shape(ane_shape weight) {
    return ANE_SHAPE(weight.dims[0], (int)ane_shape_count(weight) / weight.dims[0]);
}

static ane_attributes window_of(const ane_node *node, ane_shape weight) {
    return (ane_attributes){.kernel_height = weight.dims[2],
                            .kernel_width = weight.dims[3],
                            .stride = node->attributes.stride,
                            .padding = node->attributes.padding};
}

// The node, or a copy of it if it is a leaf, which has no dense fp32 of its own.
static int computed(expansion *e, int id) {
    if (e->status || e->work->nodes[id].op > ANE_OP_CONSTANT) return id;
    ane_shape shape = e->work->nodes[id].shape;
    return unary(e, ANE_OP_IDENTITY, (ane_operand){id, shape}, shape, NO_ATTRIBUTES).node;
}

static ane_operand patches(expansion *e, const ane_node *node, ane_shape weight, ane_shape out) {
    ane_shape shape =
        ANE_SHAPE(out.dims[0], filter_shape(weight).dims[1], out.dims[2] * out.dims[3]);
    if (!e->status && ane_shape_count(shape) > INT32_MAX)
        e->status = ane_fail(ANE_E_ARGUMENT, "conv: patches of %s are too many: lower the batch",
                             ane_shape_print(shape).text);
    ane_operand image = node->operands[0];
    if (e->work->nodes[image.node].op == ANE_OP_CONSTANT) image.node = computed(e, image.node);
    return unary(e, ANE_OP_PATCHES, image, shape, window_of(node, weight));
}

static ane_operand convolution(expansion *e, const ane_node *node) {
    ane_operand weight = node->operands[1];
    ane_operand cells = patches(e, node, weight.shape, node->shape);
    return product(e, (factors){.operands = {reshape(weight, filter_shape(weight.shape)), cells}});
}

static ane_operand convolution_input_gradient(expansion *e, const ane_node *node) {
    ane_operand weight = node->operands[1], g = as_planes(node->operands[0]);
    ane_operand filters = reshape(weight, filter_shape(weight.shape));
    ane_operand cells = product(e, (factors){{filters, g}, {true, false}});
    return unary(e, ANE_OP_PATCHES_GRAD, cells, node->shape, window_of(node, weight.shape));
}

// Each image has its own product, which keeps the sums short of the accumulator's limit.
static ane_operand convolution_weight_gradient(expansion *e, const ane_node *node) {
    ane_operand g = node->operands[1], cells = patches(e, node, node->shape, g.shape);
    ane_operand each = product(e, (factors){{as_planes(g), cells}, {false, true}});
    return sum_to(e, each, filter_shape(node->shape));
}

// Batch norm, with x seen as [batch, channels, cells] and a statistic as [channels, 1].

static ane_operand as_cells(ane_operand x) {
    const int *dims = x.shape.dims;
    int cells = (int)ane_shape_count(x.shape) / dims[0] / dims[1];
    return reshape(x, ANE_SHAPE(dims[0], dims[1], cells));
}

static ane_operand by_row(ane_operand mask) {
    return reshape(mask, ANE_SHAPE(mask.shape.dims[0], 1, 1));
}

// In two stages, since neither the whole sum nor one over its length would fit fp16.
static ane_operand channel_mean(expansion *e, ane_operand x, ane_operand mask, float factor) {
    const int *dims = x.shape.dims;
    ane_operand shares = arithmetic(e, ANE_OP_DIV, mask, sum_to(e, mask, (ane_shape){0}));
    ane_operand rows = sum_to(e, x, ANE_SHAPE(dims[0], dims[1], 1));
    rows = arithmetic(e, ANE_OP_MUL, rows, by_row(shares));
    return scale(e, sum_to(e, rows, ANE_SHAPE(dims[1], 1)), factor / (float)dims[2]);
}

static ane_operand batch_statistics(expansion *e, const ane_node *node) {
    ane_operand x = as_cells(node->operands[0]), mask = node->operands[1];
    ane_operand mean = channel_mean(e, x, mask, 1);
    // Shrunk so that a row's sum of squares is no more than a few times their mean.
    float shrink = exp2f(floorf(log2f(fminf(1, 16 / (float)x.shape.dims[2])) / 2));
    ane_operand centered = scale(e, arithmetic(e, ANE_OP_SUB, x, mean), shrink);
    ane_operand squares = arithmetic(e, ANE_OP_MUL, centered, centered);
    ane_operand variance = channel_mean(e, squares, mask, 1 / (shrink * shrink));
    ane_shape row = ANE_SHAPE(1, x.shape.dims[1]);
    return concat(e, reshape(mean, row), reshape(variance, row), 0);
}

static ane_operand statistic(expansion *e, ane_operand both, int which) {
    int channels = both.shape.dims[1];
    const ane_node *node = &e->work->nodes[both.node];
    bool joined = node->op == ANE_OP_CONCAT && node->attributes.axis == 0 &&
                  ane_shape_count(node->operands[0].shape) == (size_t)channels;
    ane_operand row = joined ? node->operands[which] : slice(e, both, 0, which, 1);
    return reshape(row, ANE_SHAPE(channels, 1));
}

static ane_operand inverse_deviation(expansion *e, const ane_node *node) {
    ane_operand variance = statistic(e, node->operands[1], 1);
    ane_attributes epsilon = {.scalar = node->attributes.scalar};
    return unary(e, ANE_OP_RSQRT, variance, variance.shape, epsilon);
}

static ane_operand batch_norm(expansion *e, const ane_node *node) {
    ane_operand mean = statistic(e, node->operands[1], 0);
    ane_operand centered = arithmetic(e, ANE_OP_SUB, as_cells(node->operands[0]), mean);
    return arithmetic(e, ANE_OP_MUL, centered, inverse_deviation(e, node));
}

static ane_operand batch_norm_gradient(expansion *e, const ane_node *node) {
    ane_operand n = as_cells(node->operands[0]), g = as_cells(node->operands[3]);
    ane_operand mask = node->operands[2];
    ane_operand along = channel_mean(e, arithmetic(e, ANE_OP_MUL, g, n), mask, 1);
    ane_operand rest = arithmetic(e, ANE_OP_SUB, g, channel_mean(e, g, mask, 1));
    rest = arithmetic(e, ANE_OP_SUB, rest, arithmetic(e, ANE_OP_MUL, n, along));
    rest = arithmetic(e, ANE_OP_MUL, rest, inverse_deviation(e, node));
    return arithmetic(e, ANE_OP_MUL, rest, by_row(mask));
}

// The rest

static ane_operand cross_entropy_gradient(expansion *e, const ane_node *node) {
    ane_operand chances = unary(e, ANE_OP_SOFTMAX, node->operands[0], node->shape, NO_ATTRIBUTES);
    ane_operand target = unary(e, ANE_OP_ONE_HOT, node->operands[1], node->shape, node->attributes);
    ane_operand weights = reshape(node->operands[2], ANE_SHAPE(node->shape.dims[0], 1));
    return arithmetic(e, ANE_OP_MUL, arithmetic(e, ANE_OP_SUB, chances, target), weights);
}

// The device has no division, but it can multiply by the reciprocal of a constant.
static ane_operand quotient(expansion *e, const ane_node *node) {
    const ane_node *divisor = ane_operand_node(e->work, node, 1);
    if (divisor->op != ANE_OP_CONSTANT || !isnormal(1 / divisor->attributes.scalar) ||
        !ane_shape_equal(node->operands[0].shape, node->shape))
        return add(e, *node);
    return scale(e, node->operands[0], 1 / divisor->attributes.scalar);
}

// Whether a permutation moves only axes of length 1.
static bool keeps_order(const ane_node *node) {
    int previous = -1;
    for (int i = 0; i < node->shape.rank; i++) {
        if (node->shape.dims[i] == 1) continue;
        if (node->attributes.order[i] < previous) return false;
        previous = node->attributes.order[i];
    }
    return true;
}

static ane_operand rewrite(expansion *e, const ane_node *node) {
    bool only_products = e->work->rung & ANE_RUNG_PRODUCTS_ONLY;
    const ane_operand *operands = node->operands;
    switch (node->op) {
        case ANE_OP_RESHAPE: return operands[0];
        case ANE_OP_PERMUTE: return keeps_order(node) ? operands[0] : add(e, *node);
        case ANE_OP_MATMUL:
            return product(e,
                           (factors){{as_stack(operands[0]), as_stack(operands[1])},
                                     {node->attributes.transpose_a, node->attributes.transpose_b}});
        case ANE_OP_CONV: return convolution(e, node);
        case ANE_OP_CONV_GRAD_INPUT: return convolution_input_gradient(e, node);
        case ANE_OP_CONV_GRAD_WEIGHT: return convolution_weight_gradient(e, node);
        default: break;
    }
    if (only_products || node->exact) return add(e, *node);
    switch (node->op) {
        case ANE_OP_DIV: return quotient(e, node);
        case ANE_OP_BATCH_STATS: return batch_statistics(e, node);
        case ANE_OP_BATCH_NORM: return batch_norm(e, node);
        case ANE_OP_BATCH_NORM_GRAD: return batch_norm_gradient(e, node);
        case ANE_OP_CROSS_ENTROPY_GRAD:
            if (e->work->rung & ANE_RUNG_HOST_SOFTMAX) break;
            return cross_entropy_gradient(e, node);
        default: break;
    }
    return add(e, *node);
}

// `made` has the work graph's node for each earlier value of the pass.
static int translate(expansion *e, const ane_value *value, const int *made, bool exact) {
    ane_node node = {.op = (int)value->op,
                     .attributes = value->attributes,
                     .shape = value->shape,
                     .operand_count = value->operand_count,
                     .classes = value->classes,
                     .batch_axis = value->batch_axis,
                     .exact = exact};
    for (int i = 0; i < value->operand_count; i++)
        node.operands[i] = (ane_operand){made[value->operands[i]->id], value->operands[i]->shape};
    return e->status ? 0 : rewrite(e, &node).node;
}

static bool is_loss_arithmetic(const ane_value *value) {
    switch (value->op) {
        case ANE_OP_SUM_TO:
        case ANE_OP_RESHAPE:
        case ANE_OP_SUB:
        case ANE_OP_MUL:
        case ANE_OP_CROSS_ENTROPY:
        case ANE_OP_BINARY_CROSS_ENTROPY: return true;
        case ANE_OP_ADD:
        case ANE_OP_DIV:
        case ANE_OP_UNARY: return ane_shape_count(value->shape) == 1;
        default: return false;
    }
}

// The reported loss gets its own copy, in fp32, of all that follows the model's outputs.
static int exact_loss(expansion *e, const ane_pass *pass, int *made) {
    const ane_value *loss = pass->results[pass->loss].value;
    bool *in_loss = ane_alloc(pass->graph->node_count, sizeof *in_loss);
    if (!in_loss) {
        e->status = ANE_E_MEMORY;
        return 0;
    }
    in_loss[loss->id] = true;
    for (int id = loss->id; id >= 0; id--) {
        const ane_value *value = pass->graph->nodes[id];
        bool is_data = e->work->nodes[made[id]].depends & ~(unsigned)ANE_ON_SETTINGS;
        in_loss[id] = in_loss[id] && is_data && is_loss_arithmetic(value);
        for (int i = 0; in_loss[id] && i < value->operand_count; i++)
            in_loss[value->operands[i]->id] = true;
    }
    for (int id = 0; id <= loss->id; id++)
        if (in_loss[id]) made[id] = translate(e, pass->graph->nodes[id], made, true);
    free(in_loss);
    return made[loss->id];
}

ane_status ane_work_expand(const ane_pass *pass, ane_rung rung, bool baked, ane_work *work) {
    *work = (ane_work){.rung = rung, .baked = baked, .backward = pass->backward};
    work->result_count = pass->result_count;
    work->results = ane_alloc(pass->result_count, sizeof *work->results);
    int *made = ane_alloc(pass->graph->node_count, sizeof *made);
    expansion e = {work, made && work->results ? ANE_OK : ANE_E_MEMORY};
    for (size_t id = 0; !e.status && id < pass->graph->node_count; id++)
        made[id] = translate(&e, pass->graph->nodes[id], made, false);
    for (size_t i = 0; !e.status && i < pass->result_count; i++)
        work->results[i] = computed(&e, made[pass->results[i].value->id]);
    if (!e.status && pass->loss >= 0)
        work->results[pass->loss] = computed(&e, exact_loss(&e, pass, made));
    free(made);
    return e.status;
}

void ane_work_free(ane_work *work) {
    free(work->nodes);
    free(work->results);
}
