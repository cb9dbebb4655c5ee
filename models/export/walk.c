#include "models/export/walk.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "models/export/network.h"
#include "models/export/units.h"

ane_status ane_export_refuse(const ane_export_walk *walk, const ane_value *node) {
    bool unary = node->op == ANE_OP_UNARY;
    return ANE_EXPORT_REFUSE(
        walk->format, "the model uses %s",
        unary ? ane_unary_name(node->attributes.function) : ane_op_name(node->op));
}

ane_shape ane_export_shape(const ane_value *node) {
    ane_shape shape = node->shape;
    if (node->batch_axis >= 0) shape.dims[node->batch_axis] = ANE_BATCH;
    return shape;
}

int ane_export_summed_axes(const ane_value *node, int axes[ANE_MAX_RANK]) {
    ane_shape from = node->operands[0]->shape, to = node->shape;
    int count = 0, dropped = from.rank - to.rank;
    for (int axis = 0; axis < from.rank; axis++)
        if (axis < dropped || to.dims[axis - dropped] != from.dims[axis]) axes[count++] = axis;
    return count;
}

int ane_export_transposed_length(const ane_value *node, int axis) {
    return (node->operands[0]->shape.dims[axis] - 1) * node->attributes.stride +
           node->operands[1]->shape.dims[axis];
}

ane_status ane_export_read_constant(const ane_export_walk *walk, const ane_value *node,
                                    const char **name, float **values) {
    size_t count = ane_shape_count(node->shape);
    *name = NULL;
    *values = ane_alloc(count, sizeof **values);
    if (!*values) return ANE_E_MEMORY;
    if (node->op == ANE_OP_PARAMETER) {
        const ane_store *store = walk->model->session->store;
        *name = store->parameters[node->attributes.index].info.name;
        ane_store_read(&store->parameters[node->attributes.index], ANE_STORE_VALUE, *values);
    } else if (node->op == ANE_OP_CONSTANT_TENSOR) {
        memcpy(*values, node->attributes.values, count * sizeof **values);
    } else {
        for (size_t i = 0; i < count; i++) (*values)[i] = node->attributes.scalar;
    }
    // Only a parameter can fail here, as the builders of constants check their values.
    for (size_t i = 0; *name && i < count; i++)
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

static ane_status list_steps(ane_export_walk *walk) {
    const ane_graph *graph = walk->graph;
    bool *needed = ane_alloc(graph->node_count, sizeof *needed);
    walk->steps = ane_alloc(graph->node_count, sizeof *walk->steps);
    if (!needed || !walk->steps) {
        free(needed);
        return ANE_E_MEMORY;
    }
    needed[walk->sample->id] = needed[walk->prediction->id] = needed[walk->output->id] = true;
    for (size_t id = graph->node_count; id-- > 0;) {
        if (!needed[id]) continue;
        ane_export_step step = step_for(graph->nodes[id]);
        if (step.bias) needed[step.bias->id] = true;
        for (int i = 0; i < step.node->operand_count; i++)
            needed[step.node->operands[i]->id] = true;
    }
    for (size_t id = 0; id < graph->node_count; id++)
        if (needed[id]) walk->steps[walk->step_count++] = step_for(graph->nodes[id]);
    free(needed);
    return ANE_OK;
}

ane_status ane_export_list_steps(ane_export_walk *walk, ane_export_inputs inputs) {
    const ane_model *model = walk->model;
    ANE_TRY(ane_graph_create(model->graph->batch, &walk->graph));
    ane_value *sample = ane_export_add_inputs(walk->graph, model, inputs), *output;
    ANE_TRY(ane_graph_status(walk->graph));
    ANE_TRY(ane_export_add_network(model, walk->format, sample, &output));
    walk->sample = sample;
    walk->output = output;
    walk->prediction = ane_export_add_prediction(walk->graph, model, output);
    ANE_TRY(ane_graph_status(walk->graph));
    return list_steps(walk);
}

void ane_export_walk_free(ane_export_walk *walk) {
    ane_graph_free(walk->graph);
    free(walk->steps);
}
