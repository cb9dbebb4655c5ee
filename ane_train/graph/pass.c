// Builds a pass from the user's graph: copies it, lists its results, differentiates and simplifies.
#include "ane_train/graph/pass.h"

#include "ane_train/graph/autodiff.h"
#include "ane_train/graph/ops.h"

ane_status ane_pass_create(int batch, ane_pass **out) {
    *out = ane_alloc(1, sizeof **out);
    if (!*out) return ANE_E_MEMORY;
    (*out)->loss = -1;
    ane_status status = ane_graph_create(batch, &(*out)->graph);
    if (status) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void ane_pass_free(ane_pass *pass) {
    if (!pass) return;
    ane_graph_free(pass->graph);
    free(pass->results);
    free(pass);
}

ane_status ane_pass_add_result(ane_pass *pass, ane_result result) {
    ANE_TRY(ane_graph_status(pass->graph));
    ANE_TRY(
        ane_reserve(&pass->results, &pass->result_capacity, pass->result_count + 1, sizeof result));
    pass->results[pass->result_count++] = result;
    return ANE_OK;
}

static int replacing_feed(const ane_graph *graph, const ane_pass_request *request,
                          const ane_value *node) {
    for (size_t i = 0; request->replaced_by && i < graph->name_count; i++)
        if (graph->names[i].value == node && request->replaced_by[i] >= 0)
            return request->replaced_by[i];
    return -1;
}

// Whether any operand of a MODE_SELECT after its first two is a frozen parameter.
static bool has_frozen_statistics(const ane_graph *graph, const ane_value *select) {
    for (int operand = 2; operand < select->operand_count; operand++)
        for (size_t i = 0; i < graph->name_count; i++)
            if (graph->names[i].value == select->operands[operand] && graph->names[i].frozen)
                return true;
    return false;
}

// Copies every node, even unused ones, so that the copies keep the ids of the originals.
static ane_status copy_forward(const ane_graph *graph, const ane_pass_request *request,
                               ane_graph *copy) {
    for (size_t id = 0; id < graph->node_count && !copy->status; id++) {
        ane_value node = *graph->nodes[id];
        int feed = replacing_feed(graph, request, graph->nodes[id]);
        if (feed >= 0) {
            node = (ane_value){.op = ANE_OP_INPUT,
                               .attributes.index = feed,
                               .shape = node.shape,
                               .classes = node.classes,
                               .ignorable = node.ignorable,
                               .block = node.block,
                               .batch_axis = node.batch_axis == 0 ? 0 : -1};
        } else if (node.op == ANE_OP_MODE_SELECT) {
            // The choice becomes an IDENTITY node and not the operand itself, as the operand may
            // have other users and then has a different gradient.
            node.op = ANE_OP_IDENTITY;
            bool training = request->training && !has_frozen_statistics(graph, &node);
            node.operands[0] = node.operands[training ? 0 : 1];
            node.operand_count = 1;
        }
        for (int i = 0; i < node.operand_count; i++)
            node.operands[i] = copy->nodes[node.operands[i]->id];
        ane_graph_copy_node(copy, &node, node.operands);
    }
    return ane_graph_status(copy);
}

static bool is_watched(const ane_pass_request *request, size_t name) {
    return request->watched && request->watched[name];
}

static const ane_value *loss_of(const ane_graph *graph, const ane_pass_request *request) {
    return request->loss ? request->loss : graph->loss;
}

static ane_result result_for(const ane_graph_name *entry, ane_result_kind kind, ane_value *value) {
    bool stored = entry->kind == ANE_TENSOR_PARAMETER;
    return (ane_result){kind, value, stored ? entry->value->attributes.index : -1, entry->name};
}

static ane_status add_forward_results(const ane_graph *graph, const ane_pass_request *request,
                                      ane_pass *pass) {
    if (loss_of(graph, request) && (request->with_loss || request->backward)) {
        pass->loss = 0;
        ane_value *loss = pass->graph->nodes[loss_of(graph, request)->id];
        ANE_TRY(ane_pass_add_result(pass, (ane_result){ANE_RESULT_VALUE, loss, -1, "loss"}));
    }
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        ane_value *const *copies = pass->graph->nodes;
        if (entry->kind == ANE_TENSOR_ACTIVATION && (entry->output || is_watched(request, i)))
            ANE_TRY(ane_pass_add_result(
                pass, result_for(entry, ANE_RESULT_VALUE, copies[entry->value->id])));
        if (entry->next_state && !entry->frozen && request->backward && request->training)
            ANE_TRY(ane_pass_add_result(
                pass, result_for(entry, ANE_RESULT_STATE, copies[entry->next_state->id])));
    }
    return ANE_OK;
}

static bool has_gradient(const ane_graph *graph, const ane_pass_request *request, size_t name) {
    const ane_graph_name *entry = &graph->names[name];
    if (entry->kind == ANE_TENSOR_PARAMETER)
        return ane_named_is_trainable(entry) &&
               (!request->selected || request->selected[entry->value->attributes.index]);
    return is_watched(request, name) && !entry->value->classes;
}

static ane_status add_gradient_results(const ane_graph *graph, const ane_pass_request *request,
                                       ane_pass *pass) {
    bool *wanted = ane_alloc(graph->node_count, sizeof *wanted);
    ane_value **gradients = ane_alloc(graph->node_count, sizeof *gradients);
    ane_status status = wanted && gradients ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < graph->name_count; i++)
        wanted[graph->names[i].value->id] |= has_gradient(graph, request, i);
    if (!status)
        status = ane_autodiff(pass->graph->nodes[loss_of(graph, request)->id], wanted, gradients);
    for (size_t i = 0; !status && i < graph->name_count; i++) {
        if (!has_gradient(graph, request, i)) continue;
        const ane_graph_name *entry = &graph->names[i];
        ane_value *gradient = gradients[entry->value->id];
        if (!gradient) gradient = ane_constant(pass->graph, entry->value->shape, 0);
        ane_result_kind kind = entry->kind == ANE_TENSOR_PARAMETER ? ANE_RESULT_PARAMETER_GRADIENT
                                                                   : ANE_RESULT_VALUE_GRADIENT;
        status = ane_pass_add_result(pass, result_for(entry, kind, gradient));
    }
    free(gradients);
    free(wanted);
    return status;
}

ane_status ane_pass_build(const ane_graph *graph, const ane_pass_request *request, ane_pass **out) {
    *out = NULL;
    if (request->backward && !loss_of(graph, request))
        return ane_fail(ANE_E_ARGUMENT, "a backward pass needs a loss: call ane_graph_set_loss()");
    ane_pass *pass;
    ANE_TRY(ane_pass_create(graph->batch, &pass));
    pass->backward = request->backward;
    ane_status status = copy_forward(graph, request, pass->graph);
    if (!status) status = add_forward_results(graph, request, pass);
    if (!status && request->backward) status = add_gradient_results(graph, request, pass);
    if (!status) status = ane_pass_simplify(pass);
    if (status)
        ane_pass_free(pass);
    else
        *out = pass;
    return status;
}
