// Rewrites a pass as a device graph.
#include "ane_train/compiler/rewrite.h"

#include "ane_train/compiler/image.h"
#include "ane_train/compiler/ops.h"

ane_compiler_operand ane_compiler_rewrite_reshape(ane_compiler_graph_builder *e,
                                                  const ane_compiler_node *node) {
    (void)e;
    return node->operands[0];
}

static ane_compiler_operand rewrite(ane_compiler_graph_builder *e, const ane_compiler_node *node) {
    const ane_compiler_op *row = ane_compiler_op_of(node->op);
    if (row->rewrite) return row->rewrite(e, node);
    bool stays_on_host = node->exact || e->graph->rung & ANE_RUNG_PRODUCTS_ONLY;
    return row->decompose && !stays_on_host ? row->decompose(e, node)
                                            : ane_compiler_add_node(e, *node);
}

// Adds the nodes that compute `value`. `made` maps each earlier value of the pass to its node.
static int translate(ane_compiler_graph_builder *e, const ane_value *value, const int *made,
                     bool exact) {
    ane_compiler_node node = {.op = (int)value->op,
                              .attributes = value->attributes,
                              .shape = value->shape,
                              .operand_count = value->operand_count,
                              .classes = value->classes,
                              .batch_axis = value->batch_axis,
                              .exact = exact};
    for (int i = 0; i < value->operand_count; i++)
        node.operands[i] =
            (ane_compiler_operand){made[value->operands[i]->id], value->operands[i]->shape};
    if (value->op == ANE_OP_CONV) node.pitch = e->pitches[value->operands[0]->id];
    if (e->status) return 0;
    int first = e->graph->count, id = rewrite(e, &node).node;
    const char *reason = e->graph->host_reasons ? e->graph->host_reasons[value->id] : NULL;
    for (int i = first; reason && i < e->graph->count; i++) e->graph->nodes[i].host_reason = reason;
    return id;
}

// Whether a value comes from a function such as log or abs, with which models seldom end.
static bool is_loss_function(const ane_value *value) {
    return value->op == ANE_OP_UNARY &&
           !ane_compiler_activation_of(value->attributes.function)->basic;
}

static bool is_loss_arithmetic(const ane_value *value) {
    ane_compiler_loss_use use = ane_compiler_op_of((int)value->op)->in_loss;
    if (use != ANE_IN_LOSS_SOMETIMES) return use == ANE_IN_LOSS_ALWAYS;
    bool is_part = ane_shape_count(value->shape) == 1 || is_loss_function(value);
    for (int i = 0; i < value->operand_count; i++) is_part |= is_loss_function(value->operands[i]);
    return is_part;
}

// Copies the ops between the model's outputs and the loss, and marks the copies to stay in fp32, so
// that the reported loss has no more rounding than the outputs do. Returns the loss's node.
static int exact_loss(ane_compiler_graph_builder *e, const ane_pass *pass, int *made) {
    const ane_value *loss = pass->results[pass->loss].value;
    bool *in_loss = ane_alloc(pass->graph->node_count, sizeof *in_loss);
    if (!in_loss) {
        e->status = ANE_E_MEMORY;
        return 0;
    }
    in_loss[loss->id] = true;
    for (int id = loss->id; id >= 0; id--) {
        const ane_value *value = pass->graph->nodes[id];
        bool is_data = e->graph->nodes[made[id]].depends & ~(unsigned)ANE_DEPENDS_ON_ROWS_OR_SCALE;
        in_loss[id] = in_loss[id] && is_data && is_loss_arithmetic(value);
        for (int i = 0; in_loss[id] && i < value->operand_count; i++)
            in_loss[value->operands[i]->id] = true;
    }
    for (int id = 0; id <= loss->id; id++)
        if (in_loss[id]) made[id] = translate(e, pass->graph->nodes[id], made, true);
    free(in_loss);
    return made[loss->id];
}

ane_status ane_compiler_rewrite_pass(const ane_pass *pass, ane_compiler_graph *graph) {
    graph->backward = pass->backward;
    graph->result_count = pass->result_count;
    graph->results = ane_alloc(pass->result_count, sizeof *graph->results);
    int *made = ane_alloc(pass->graph->node_count, sizeof *made);
    int *pitches = ane_compiler_choose_pitches(pass->graph);
    ane_compiler_graph_builder e = {graph, pitches,
                                    made && pitches && graph->results ? ANE_OK : ANE_E_MEMORY};
    for (size_t id = 0; !e.status && id < pass->graph->node_count; id++)
        made[id] = translate(&e, pass->graph->nodes[id], made, false);
    for (size_t i = 0; !e.status && i < pass->result_count; i++)
        graph->results[i] = ane_compiler_materialize(&e, made[pass->results[i].value->id]);
    if (!e.status && pass->loss >= 0)
        graph->results[pass->loss] = ane_compiler_materialize(&e, exact_loss(&e, pass, made));
    free(made);
    free(pitches);
    return e.status;
}
