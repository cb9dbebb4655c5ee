// Turns a part of a work graph back into a pass, for the CPU backend.
#include <math.h>

#include "ane_train/graph/ops.h"
#include "ane_train/runtime/plan.h"

typedef struct {
    const ane_plan *plan;
    int part;
    ane_subpass_kind kind;
    ane_subpass *subpass;
    ane_graph *graph;
    ane_value **values;  // By node.
} translation;

static ane_value *as_shape(const translation *t, ane_value *x, ane_shape shape) {
    if (!x || ane_shape_equal(x->shape, shape)) return x;
    return ane_graph_append(t->graph, ANE_OP_RESHAPE, &x, 1, shape, ANE_NO_ATTRIBUTES);
}

static ane_value *from_outside(const translation *t, int id) {
    const ane_node *node = &t->plan->work.nodes[id];
    bool on_host = t->kind == ANE_SUBPASS_HOST;
    if (node->op == ANE_OP_CONSTANT || (node->op == ANE_OP_PARAMETER && on_host))
        return ane_graph_append(t->graph, (ane_op)node->op, NULL, 0, node->shape, node->attributes);
    ane_attributes feed = {.index = t->graph->input_count++};
    ane_value *input = ane_graph_append(t->graph, ANE_OP_INPUT, NULL, 0, node->shape, feed);
    t->subpass->fed[t->subpass->feed_count++] = id;
    if (input && node->op == ANE_OP_INPUT && on_host) {
        input->classes = node->classes;
        input->batch_axis = node->batch_axis;
    }
    return input;
}

static ane_value *operand(const translation *t, const ane_node *node, int index) {
    ane_operand wanted = node->operands[index];
    if (!t->values[wanted.node]) t->values[wanted.node] = from_outside(t, wanted.node);
    ane_value *x = as_shape(t, t->values[wanted.node], wanted.shape);
    if (node->op != ANE_OP_MATMUL || wanted.shape.rank == node->shape.rank) return x;
    const int *dims = wanted.shape.dims;
    return ane_broadcast(t->graph, x, ANE_SHAPE(node->shape.dims[0], dims[0], dims[1]));
}

static ane_value *translate(const translation *t, const ane_node *node) {
    ane_graph *graph = t->graph;
    ane_value *operands[ANE_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) operands[i] = operand(t, node, i);
    if (node->op == ANE_OP_IDENTITY) return operands[0];
    if (node->op == ANE_OP_RSQRT) {
        ane_value *sum = ane_add(graph, operands[0], ane_scalar(graph, node->attributes.scalar));
        return ane_div(graph, ane_scalar(graph, 1), ane_sqrt(graph, sum));
    }
    return ane_graph_append(graph, (ane_op)node->op, operands, node->operand_count, node->shape,
                            node->attributes);
}

// About the most that an honest device gets wrong in one op.
typedef struct {
    float relative, absolute;
    float offset;  // A table's error is alike in neighbouring values, so sums do not average it.
} fp16_error;

static fp16_error error_of(const ane_node *node) {
    bool tabled = node->attributes.function != ANE_UNARY_RELU;
    switch (node->op) {
        case ANE_OP_MATMUL:
            return (fp16_error){0x1p-11f, 0x1p-16f * sqrtf((float)ane_product_depth(node)), 0};
        case ANE_OP_UNARY:
            return tabled ? (fp16_error){0x1p-10f, 0x1p-9f, 0x1p-9f} : (fp16_error){0};
        case ANE_OP_UNARY_GRAD: return (fp16_error){tabled ? 0x1p-7f : 0, 0x1p-24f, 0};
        case ANE_OP_RSQRT:
        case ANE_OP_SOFTMAX:
        case ANE_OP_NORMALIZE:
        case ANE_OP_NORMALIZE_GRAD: return (fp16_error){0x1p-8f, 0x1p-24f, 0};
        case ANE_OP_ADD:
        case ANE_OP_SUB:
        case ANE_OP_MUL:
        case ANE_OP_SUM_TO:
        case ANE_OP_SOFTMAX_GRAD: return (fp16_error){0x1p-11f, 0x1p-24f, 0};
        default: return (fp16_error){0};
    }
}

// x (1 ± relative) ± absolute + offset
static ane_value *disturb(const translation *t, int id, ane_value *x) {
    ane_graph *graph = t->graph;
    fp16_error error = error_of(&t->plan->work.nodes[id]);
    if (!x || error.absolute == 0) return x;
    ane_attributes coin = {.index = id, .scalar = 0.5f};
    ane_value *sign = ane_graph_append(graph, ANE_OP_DROPOUT_MASK, NULL, 0, x->shape, coin);
    sign = ane_sub(graph, sign, ane_scalar(graph, 1));
    ane_value *size = ane_scale(graph, ane_abs(graph, x), error.relative);
    size = ane_add(graph, size, ane_scalar(graph, error.absolute));
    x = ane_add(graph, x, ane_mul(graph, sign, size));
    return ane_add(graph, x, ane_scalar(graph, error.offset));
}

static ane_status add_result(const translation *t, int id) {
    ane_pass *pass = t->subpass->pass;
    t->subpass->returned[pass->result_count] = id;
    return ane_pass_add_result(pass, (ane_result){ANE_RESULT_VALUE, t->values[id], -1, ""});
}

static ane_status add_results(const translation *t) {
    const ane_work *work = &t->plan->work;
    const ane_code *code = &t->plan->parts[t->part].program.code;
    for (int i = 0; i < code->slot_count; i++)
        if (code->slots[i].kind == ANE_SLOT_OUTPUT) ANE_TRY(add_result(t, code->slots[i].node));
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        bool is_sum = node->op == ANE_OP_MATMUL || node->op == ANE_OP_SUM_TO;
        bool wanted =
            t->kind == ANE_SUBPASS_HOST ? node->crosses : t->kind == ANE_SUBPASS_NOISY && is_sum;
        if (node->part == t->part && wanted) ANE_TRY(add_result(t, id));
    }
    return ANE_OK;
}

static ane_status translate_part(translation *t) {
    const ane_work *work = &t->plan->work;
    ANE_TRY(ane_pass_create(t->plan->pass->graph->batch, &t->subpass->pass));
    t->graph = t->subpass->pass->graph;
    for (int id = 0; id < work->count; id++) {
        if (work->nodes[id].part != t->part) continue;
        t->values[id] = translate(t, &work->nodes[id]);
        if (t->kind == ANE_SUBPASS_NOISY) t->values[id] = disturb(t, id, t->values[id]);
        ANE_TRY(ane_graph_status(t->graph));
    }
    ANE_TRY(add_results(t));
    return ane_pass_simplify(t->subpass->pass);
}

ane_status ane_subpass_create(const ane_plan *plan, int part, ane_subpass_kind kind,
                              ane_subpass *out) {
    const ane_work *work = &plan->work;
    size_t members = 0;
    for (int id = 0; id < work->count; id++) members += work->nodes[id].part == part;
    *out = (ane_subpass){.fed = ane_alloc(members * ANE_MAX_OPERANDS, sizeof *out->fed),
                         .feeds = ane_alloc(members * ANE_MAX_OPERANDS, sizeof *out->feeds),
                         .returned = ane_alloc(members * 2, sizeof *out->returned)};
    translation t = {plan, part, kind, out, NULL, ane_alloc((size_t)work->count, sizeof *t.values)};
    bool allocated = out->fed && out->feeds && out->returned && t.values;
    ane_status status = allocated ? translate_part(&t) : ANE_E_MEMORY;
    free(t.values);
    ane_executor *cpu = plan->engine->cpu;
    return status ? status : cpu->ops->plan(cpu, out->pass, &out->plan);
}

void ane_subpass_free(const ane_plan *plan, ane_subpass *subpass) {
    ane_executor *cpu = plan->engine->cpu;
    if (subpass->plan) cpu->ops->free_plan(cpu, subpass->plan);
    ane_pass_free(subpass->pass);
    free(subpass->fed);
    free(subpass->feeds);
    free(subpass->returned);
    *subpass = (ane_subpass){0};
}

ane_status ane_subpass_run(const ane_plan *plan, ane_subpass *subpass,
                           const ane_executor_run *run) {
    ane_engine *engine = plan->engine;
    ane_executor_run own = {.inputs = run->inputs, .loss_scale = run->loss_scale};
    own.inputs.feeds = subpass->feeds;
    own.inputs.serial = ++engine->cpu_serial;
    bool overflowed;
    return engine->cpu->ops->run(engine->cpu, subpass->plan, &own, &overflowed);
}

const float *ane_subpass_result(const ane_plan *plan, const ane_subpass *subpass, size_t index) {
    ane_executor *cpu = plan->engine->cpu;
    return cpu->ops->result(cpu, subpass->plan, index);
}
