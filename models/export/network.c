#include "models/export/network.h"

#include <string.h>

#include "ane_train/cpu/cpu.h"
#include "ane_train/graph/ops.h"

// Tells whether the node lines the batch up with a fixed axis of an operand, as x [batch, 4] plus a
// parameter [8, 4] does in a batch of 8.
static bool is_tied_to_batch_size(const ane_value *node) {
    bool broadcasts = ane_op_class_of(node->op) == ANE_CLASS_BINARY;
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

static ane_status check_node(const char *format, const ane_value *node, int input_index) {
    if (node->op == ANE_OP_ROW_MASK)
        return ANE_EXPORT_REFUSE(format, "%s", "the model sums over the rows of a batch");
    if (node->op == ANE_OP_INPUT && node->attributes.index != input_index)
        return ANE_EXPORT_REFUSE(format, "%s", "the output depends on an input other than \"x\"");
    if (is_tied_to_batch_size(node))
        return ANE_EXPORT_REFUSE(format, "its %s of %s and %s fits one batch size only",
                                 ane_op_name(node->op),
                                 ane_shape_print(node->operands[0]->shape).text,
                                 ane_shape_print(node->operands[1]->shape).text);
    return ANE_OK;
}

// Builds a pass whose only result is the model's output, and checks that it can be exported.
static ane_status build_pass(const ane_model *model, const char *format, ane_pass **out) {
    if (model->graph->mixes_rows)
        return ANE_EXPORT_REFUSE(format, "its %s mixes the rows of a batch",
                                 model->graph->mixes_rows);
    ANE_TRY(ane_pass_build(model->graph, &(ane_pass_request){.training = false}, out));
    ane_pass *pass = *out;
    for (size_t i = 0; i < pass->result_count; i++)
        if (strcmp(pass->results[i].name, "output") == 0) pass->results[0] = pass->results[i];
    pass->result_count = 1;
    ANE_TRY(ane_pass_simplify(pass));
    int input_index = ane_graph_named(model->graph, "x")->value->attributes.index;
    for (size_t id = 0; id < pass->graph->node_count; id++)
        ANE_TRY(check_node(format, pass->graph->nodes[id], input_index));
    return ANE_OK;
}

// This is what becomes of one node of the pass.
typedef struct {
    ane_value *fixed;     // A node that does not depend on the input has this copy in `constants`.
    bool computed;        // The node is a result of `constants`.
    ane_value *exported;  // The node's value in the exported graph.
} node_copies;

typedef struct {
    const ane_graph *from;
    ane_graph *to;
    ane_pass *constants;  // This pass computes what does not depend on the input.
    node_copies *copies;  // There is one for each node of `from`.
} network_copy;

static bool is_stored(const ane_value *node) {
    return node->op == ANE_OP_PARAMETER || node->op == ANE_OP_CONSTANT_TENSOR ||
           (node->op == ANE_OP_CONSTANT && node->shape.rank == 0);
}

// A convolution's bias is a parameter that is reshaped to [1, channels, 1, 1]. It is exported as
// those two nodes, so that the walk can join it to the convolution under its own name.
static bool is_exported_as_it_is(const ane_value *node) {
    return is_stored(node) || (node->op == ANE_OP_RESHAPE && node->shape.rank == 4 &&
                               node->operands[0]->op == ANE_OP_PARAMETER);
}

// Copies the node into the pass `constants`, if it does not depend on the input or on chance.
static void copy_if_fixed(network_copy *copy, const ane_value *node) {
    bool source = ane_op_class_of(node->op) == ANE_CLASS_SOURCE;
    if (node->batch_axis >= 0 || (source && !is_stored(node) && node->op != ANE_OP_CONSTANT))
        return;
    ane_value *operands[ANE_MAX_OPERANDS];
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = copy->copies[node->operands[i]->id].fixed;
        if (!operands[i]) return;
    }
    copy->copies[node->id].fixed = ane_graph_copy_node(copy->constants->graph, node, operands);
}

// Makes a result of each computed constant that the rest of the network reads. A result's
// `parameter` is the id of its node.
static ane_status list_constants(network_copy *copy) {
    for (size_t id = 0; id < copy->from->node_count; id++) {
        const ane_value *node = copy->from->nodes[id];
        copy_if_fixed(copy, node);
        ANE_TRY(ane_graph_status(copy->constants->graph));
        for (int i = 0; !copy->copies[id].fixed && i < node->operand_count; i++) {
            const ane_value *operand = node->operands[i];
            node_copies *copies = &copy->copies[operand->id];
            if (!copies->fixed || copies->computed || is_exported_as_it_is(operand)) continue;
            copies->computed = true;
            ANE_TRY(ane_pass_add_result(
                copy->constants, (ane_result){ANE_RESULT_VALUE, copies->fixed, operand->id, ""}));
        }
    }
    return ANE_OK;
}

static ane_status run_constants(network_copy *copy, ane_executor *cpu, void *plan) {
    ane_executor_run run = {.inputs = {.rows = copy->from->batch, .serial = 1}, .loss_scale = 1};
    bool overflowed;
    ANE_TRY(cpu->ops->run(cpu, plan, &run, &overflowed));
    for (size_t i = 0; i < copy->constants->result_count; i++) {
        const ane_result *result = &copy->constants->results[i];
        copy->copies[result->parameter].exported =
            ane_constant_tensor(copy->to, result->value->shape, cpu->ops->result(cpu, plan, i));
    }
    if (copy->to->status != ANE_E_ARGUMENT) return ane_graph_status(copy->to);
    return ane_fail(ANE_E_DIVERGED, "the weights are no longer finite, so nothing was exported");
}

static ane_status compute_constants(network_copy *copy, const ane_session *session) {
    if (!copy->constants->result_count) return ANE_OK;
    ANE_TRY(ane_pass_simplify(copy->constants));
    ane_executor *cpu;
    ANE_TRY(ane_cpu_create(&(ane_executor_context){.store = session->store, .pool = session->pool},
                           &cpu));
    void *plan = NULL;
    ane_status status = cpu->ops->plan(cpu, copy->constants, &plan);
    if (!status) status = run_constants(copy, cpu, plan);
    if (plan) cpu->ops->free_plan(cpu, plan);
    cpu->ops->free(cpu);
    return status;
}

// Gives softmax(x + mask), where the mask is a large negative number above the diagonal of each
// square matrix. The number is finite in fp16 too.
static ane_value *causal_softmax(ane_graph *graph, ane_value *x) {
    static const float hidden = -30000;
    int side = x->shape.dims[x->shape.rank - 1];
    size_t length = (size_t)side;
    float *mask = ane_alloc(length * length, sizeof *mask);
    for (size_t i = 0; mask && i < length * length; i++)
        mask[i] = i % length > i / length ? hidden : 0;
    return ane_softmax(
        graph, ane_add(graph, x, ane_constant_tensor_taking(graph, ANE_SHAPE(side, side), mask)));
}

static ane_status copy_nodes(network_copy *copy, ane_value *sample) {
    for (size_t id = 0; id < copy->from->node_count; id++) {
        const ane_value *node = copy->from->nodes[id];
        node_copies *copies = &copy->copies[id];
        if (copies->fixed && !is_exported_as_it_is(node)) continue;
        ane_value *operands[ANE_MAX_OPERANDS] = {0};
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = copy->copies[node->operands[i]->id].exported;
        if (node->op == ANE_OP_INPUT)
            copies->exported = sample;
        else if (node->op == ANE_OP_SOFTMAX && node->attributes.causal && operands[0])
            copies->exported = causal_softmax(copy->to, operands[0]);
        else
            copies->exported = ane_graph_copy_node(copy->to, node, operands);
        ANE_TRY(ane_graph_status(copy->to));
    }
    return ANE_OK;
}

ane_status ane_export_add_network(const ane_model *model, const char *format, ane_value *sample,
                                  ane_value **output) {
    ane_pass *pass = NULL;
    network_copy copy = {.to = sample->graph};
    ane_status status = build_pass(model, format, &pass);
    if (!status) {
        copy.from = pass->graph;
        copy.copies = ane_alloc(pass->graph->node_count, sizeof *copy.copies);
        status = copy.copies ? ane_pass_create(pass->graph->batch, &copy.constants) : ANE_E_MEMORY;
    }
    if (!status) status = list_constants(&copy);
    if (!status) status = compute_constants(&copy, model->session);
    if (!status) status = copy_nodes(&copy, sample);
    if (!status) *output = copy.copies[pass->results[0].value->id].exported;
    free(copy.copies);
    ane_pass_free(copy.constants);
    ane_pass_free(pass);
    return status;
}
