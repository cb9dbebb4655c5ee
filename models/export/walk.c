#include "models/export/walk.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"

#define REFUSE(walk, reason, ...) \
    ane_fail(ANE_E_ARGUMENT, "cannot be exported to %s: " reason, (walk)->format, __VA_ARGS__)

ane_status ane_export_refuse(const ane_export_walk *walk, const ane_value *node) {
    bool unary = node->op == ANE_OP_UNARY;
    return REFUSE(walk, "the model uses %s",
                  unary ? ane_unary_name(node->attributes.function) : ane_op_name(node->op));
}

ane_shape ane_export_shape(const ane_value *node) {
    ane_shape shape = node->shape;
    if (node->batch_axis >= 0) shape.dims[node->batch_axis] = ANE_BATCH;
    return shape;
}

ane_status ane_export_read_parameter(const ane_export_walk *walk, const ane_value *node,
                                     const char **name, float **values) {
    const ane_store_entry *parameter = &walk->store->parameters[node->attributes.index];
    *name = parameter->info.name;
    *values = ane_alloc(parameter->info.count, sizeof **values);
    if (!*values) return ANE_E_MEMORY;
    ane_store_read(parameter, ANE_STORE_VALUE, *values);
    for (size_t i = 0; i < parameter->info.count; i++)
        if (!isfinite((*values)[i]))
            return ane_fail(ANE_E_DIVERGED, "%s is no longer finite, so nothing was exported",
                            *name);
    return ANE_OK;
}

// If `sum` adds a parameter to each channel of a 2-D matmul or a convolution, gives that parameter.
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

static ane_export_step step_for(const ane_value *node) {
    const ane_value *bias = bias_of(node);
    return (ane_export_step){bias ? node->operands[0] : node, bias, node->id};
}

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

static ane_status check_node(const ane_export_walk *walk, const ane_value *node, int input_index) {
    if (node->op == ANE_OP_ROW_MASK)
        return REFUSE(walk, "%s", "the model sums over the rows of a batch");
    if (node->op == ANE_OP_INPUT && node->attributes.index != input_index)
        return REFUSE(walk, "the output depends on an input other than \"%s\"", walk->input);
    if (is_tied_to_batch_size(node))
        return REFUSE(walk, "its %s of %s and %s fits one batch size only", ane_op_name(node->op),
                      ane_shape_print(node->operands[0]->shape).text,
                      ane_shape_print(node->operands[1]->shape).text);
    return ANE_OK;
}

static void mark_needed(const ane_value *output, bool *needed) {
    needed[output->id] = true;
    for (int id = output->id; id >= 0; id--) {
        if (!needed[id]) continue;
        ane_export_step step = step_for(output->graph->nodes[id]);
        if (step.bias) needed[step.bias->id] = true;
        for (int i = 0; i < step.node->operand_count; i++)
            needed[step.node->operands[i]->id] = true;
    }
}

static ane_status list_steps_to(ane_export_walk *walk, const ane_value *output, int input_index) {
    size_t count = (size_t)output->id + 1;
    bool *needed = ane_alloc(count, sizeof *needed);
    walk->steps = ane_alloc(count, sizeof *walk->steps);
    ane_status status = needed && walk->steps ? ANE_OK : ANE_E_MEMORY;
    if (!status) mark_needed(output, needed);
    for (size_t id = 0; !status && id < count; id++) {
        if (!needed[id]) continue;
        const ane_value *node = output->graph->nodes[id];
        status = check_node(walk, node, input_index);
        walk->steps[walk->step_count++] = step_for(node);
    }
    free(needed);
    return status;
}

ane_status ane_export_list_steps(ane_export_walk *walk, const ane_graph *graph,
                                 const char *output) {
    const ane_graph_name *input = ane_graph_named(graph, walk->input);
    if (!input) return REFUSE(walk, "the graph has no input \"%s\"", walk->input);
    if (graph->mixes_rows)
        return REFUSE(walk, "its %s mixes the rows of a batch", graph->mixes_rows);
    ANE_TRY(ane_pass_build(graph, &(ane_pass_request){.training = false}, &walk->pass));
    for (size_t i = 0; i < walk->pass->result_count; i++) {
        const ane_result *result = &walk->pass->results[i];
        if (strcmp(result->name, output) == 0)
            return list_steps_to(walk, result->value, input->value->attributes.index);
    }
    return REFUSE(walk, "the graph has no output \"%s\"", output);
}

void ane_export_walk_free(ane_export_walk *walk) {
    ane_pass_free(walk->pass);
    free(walk->steps);
}
