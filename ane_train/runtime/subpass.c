#include "ane_train/runtime/subpass.h"

#include "ane_train/graph/ops.h"
#include "ane_train/runtime/self_check_noise.h"

typedef struct {
    const ane_runtime_workspace *workspace;
    int partition;
    ane_runtime_subpass_kind kind;
    ane_runtime_subpass *subpass;
    ane_graph *graph;
    ane_value **values;  // This has the value of each node translated so far, by its index.
    ane_runtime_noise noise;
} translation;

static ane_value *as_shape(const translation *t, ane_value *x, ane_shape shape) {
    if (!x || ane_shape_equal(x->shape, shape)) return x;
    return ane_graph_append(t->graph, ANE_OP_RESHAPE, &x, 1, shape, ANE_NO_ATTRIBUTES);
}

// Brings in a node that the partition does not compute: as a constant, a parameter or a feed.
static ane_value *from_outside(const translation *t, int id) {
    const ane_compiler_node *node = &t->workspace->graph->nodes[id];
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

static ane_value *operand(const translation *t, const ane_compiler_node *node, int index) {
    ane_compiler_operand wanted = node->operands[index];
    if (!t->values[wanted.node]) t->values[wanted.node] = from_outside(t, wanted.node);
    ane_value *x = as_shape(t, t->values[wanted.node], wanted.shape);
    if (node->op != ANE_OP_MATMUL || wanted.shape.rank == node->shape.rank) return x;
    const int *dims = wanted.shape.dims;
    return ane_broadcast(t->graph, x, ANE_SHAPE(node->shape.dims[0], dims[0], dims[1]));
}

static ane_value *compute(ane_graph *graph, const ane_compiler_node *node, ane_value **operands) {
    if (node->op == ANE_OP_IDENTITY) return operands[0];
    if (node->op == ANE_OP_RSQRT) {
        ane_value *sum = ane_add(graph, operands[0], ane_scalar(graph, node->attributes.scalar));
        return ane_div(graph, ane_scalar(graph, 1), ane_sqrt(graph, sum));
    }
    return ane_graph_append(graph, (ane_op)node->op, operands, node->operand_count, node->shape,
                            node->attributes);
}

static ane_value *translate(translation *t, const ane_compiler_node *node) {
    ane_value *operands[ANE_MAX_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) operands[i] = operand(t, node, i);
    ane_value *exact = compute(t->graph, node, operands);
    if (t->kind != ANE_SUBPASS_NOISY) return exact;
    return ane_runtime_noise_add(&t->noise, node, operands, exact);
}

static ane_status add_result(const translation *t, int id) {
    ane_pass *pass = t->subpass->pass;
    t->subpass->returned[pass->result_count] = id;
    return ane_pass_add_result(pass, (ane_result){ANE_RESULT_VALUE, t->values[id], -1, ""});
}

static ane_status add_results(const translation *t) {
    const ane_compiler_graph *graph = t->workspace->graph;
    const ane_compiler_program *compiled =
        &t->workspace->compiled->partitions[t->partition].program;
    for (int i = 0; i < compiled->tensor_count; i++)
        if (compiled->tensors[i].kind == ANE_PORT_TENSOR_OUTPUT)
            ANE_TRY(add_result(t, compiled->tensors[i].node));
    for (int id = 0; t->kind == ANE_SUBPASS_HOST && id < graph->count; id++)
        if (graph->nodes[id].partition == t->partition && graph->nodes[id].crosses)
            ANE_TRY(add_result(t, id));
    if (t->kind != ANE_SUBPASS_NOISY) return ANE_OK;
    ane_value *peak = t->noise.peak ? t->noise.peak : ane_scalar(t->graph, 0);
    return ane_pass_add_result(t->subpass->pass, (ane_result){ANE_RESULT_VALUE, peak, -1, ""});
}

static ane_status translate_partition(translation *t) {
    const ane_compiler_graph *graph = t->workspace->graph;
    ANE_TRY(ane_pass_create(t->workspace->compiled->pass->graph->batch, &t->subpass->pass));
    t->graph = t->noise.graph = t->subpass->pass->graph;
    for (int id = 0; id < graph->count; id++) {
        if (graph->nodes[id].partition != t->partition) continue;
        t->values[id] = translate(t, &graph->nodes[id]);
        ANE_TRY(ane_graph_status(t->graph));
    }
    ANE_TRY(add_results(t));
    return ane_pass_simplify(t->subpass->pass);
}

ane_status ane_runtime_subpass_create(const ane_runtime_workspace *workspace, int partition,
                                      ane_runtime_subpass_kind kind, ane_runtime_subpass *out) {
    const ane_compiler_graph *graph = workspace->graph;
    size_t members = 0;
    for (int id = 0; id < graph->count; id++) members += graph->nodes[id].partition == partition;
    *out = (ane_runtime_subpass){.fed = ane_alloc(members * ANE_MAX_OPERANDS, sizeof *out->fed),
                                 .feeds = ane_alloc(members * ANE_MAX_OPERANDS, sizeof *out->feeds),
                                 .returned = ane_alloc(members * 2, sizeof *out->returned)};
    translation t = {.workspace = workspace,
                     .partition = partition,
                     .kind = kind,
                     .subpass = out,
                     .values = ane_alloc((size_t)graph->count, sizeof *t.values)};
    bool allocated = out->fed && out->feeds && out->returned && t.values;
    ane_status status = allocated ? translate_partition(&t) : ANE_E_MEMORY;
    free(t.values);
    ane_executor *cpu = workspace->runtime->cpu;
    return status ? status : cpu->ops->plan(cpu, out->pass, &out->cpu_plan);
}

void ane_runtime_subpass_free(const ane_runtime_workspace *workspace,
                              ane_runtime_subpass *subpass) {
    if (subpass->cpu_plan)
        workspace->runtime->cpu->ops->free_plan(workspace->runtime->cpu, subpass->cpu_plan);
    ane_pass_free(subpass->pass);
    free(subpass->fed);
    free(subpass->feeds);
    free(subpass->returned);
    *subpass = (ane_runtime_subpass){0};
}

ane_status ane_runtime_subpass_run(const ane_runtime_workspace *workspace,
                                   ane_runtime_subpass *subpass, const ane_executor_run *run) {
    ane_runtime_state *runtime = workspace->runtime;
    ane_executor_run own = {.inputs = run->inputs, .loss_scale = run->loss_scale};
    own.inputs.feeds = subpass->feeds;
    own.inputs.serial = ++runtime->cpu_serial;
    bool overflowed;
    return runtime->cpu->ops->run(runtime->cpu, subpass->cpu_plan, &own, &overflowed);
}

const float *ane_runtime_subpass_result(const ane_runtime_workspace *workspace,
                                        const ane_runtime_subpass *subpass, size_t index) {
    ane_executor *cpu = workspace->runtime->cpu;
    return cpu->ops->result(cpu, subpass->cpu_plan, index);
}
