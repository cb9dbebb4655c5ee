#include "optim/muon.h"

#include <math.h>
#include <stdio.h>

#include "ane_train/graph/ops.h"
#include "optim/optimizer.h"

enum { NEWTON_SCHULZ_STEPS = 5 };

typedef struct {
    char text[32];
} tensor_name;

static tensor_name name_of(const char *role, size_t parameter) {
    tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%zu", role, parameter);
    return name;
}

// A convolution's weight counts as a matrix with a row for each output channel.
static ane_shape as_matrix(const ane_tensor_info *info) {
    int rows = info->shape.dims[0];
    return ANE_SHAPE(rows, (int)(info->count / (size_t)rows));
}

// Brings the singular values of X near 1. After X is divided by its norm, each step computes
// A = X Xᵀ and X = a X + (b A + c A A) X. A tall X takes the transposed step, whose A is smaller.
static ane_value *orthogonalize(ane_graph *g, ane_value *x, bool tall) {
    const float a = 3.4445f, b = -4.7750f, c = 2.0315f;
    ane_value *norm = ane_sqrt(g, ane_sum(g, ane_mul(g, x, x)));
    x = ane_div(g, x, ane_maximum(g, norm, ane_scalar(g, 1e-7f)));
    for (int i = 0; x && i < NEWTON_SCHULZ_STEPS; i++) {
        ane_value *gram = ane_append_matmul(g, x, tall, x, !tall);
        ane_value *mix =
            ane_add(g, ane_scale(g, gram, b), ane_scale(g, ane_matmul(g, gram, gram), c));
        x = ane_add(g, ane_scale(g, x, a), tall ? ane_matmul(g, x, mix) : ane_matmul(g, mix, x));
    }
    return x;
}

// The rows of an embedding are unrelated to each other, so it does not count as a matrix.
static void find_matrices(const ane_optimizer *optimizer, bool *is_matrix) {
    const ane_session *session = optimizer->session;
    for (size_t i = 0; i < session->store->count; i++)
        is_matrix[i] = ane_optimizer_trains(optimizer, i) &&
                       session->store->parameters[i].info.shape.rank >= 2;
    for (size_t id = 0; id < session->graph->node_count; id++) {
        const ane_value *node = session->graph->nodes[id];
        if (node->op == ANE_OP_LOOKUP && node->operands[0]->op == ANE_OP_PARAMETER)
            is_matrix[node->operands[0]->attributes.index] = false;
    }
}

// Builds a graph with an input and an output for each matrix. Without any, there is no session.
static ane_status build(const ane_optimizer *optimizer, ane_muon *muon) {
    const ane_store *store = optimizer->session->store;
    muon->is_matrix = ane_alloc(store->count, sizeof *muon->is_matrix);
    if (!muon->is_matrix) return ANE_E_MEMORY;
    find_matrices(optimizer, muon->is_matrix);
    muon->graph_edits = optimizer->session->graph_edits;
    ANE_TRY(ane_graph_create(1, &muon->graph));
    size_t largest = 0;
    for (size_t i = 0; i < store->count; i++) {
        if (!muon->is_matrix[i]) continue;
        ane_shape shape = as_matrix(&store->parameters[i].info);
        ane_value *x = ane_input(muon->graph, name_of("in", i).text, shape);
        ane_output(muon->graph, name_of("out", i).text,
                   orthogonalize(muon->graph, x, shape.dims[0] > shape.dims[1]));
        largest = ANE_MAX(largest, ane_shape_count(shape));
    }
    if (!largest) return ANE_OK;
    muon->scratch = ane_alloc(largest, 3 * sizeof *muon->scratch);
    if (!muon->scratch) return ANE_E_MEMORY;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = optimizer->session->info.threads;
    return ane_session_create(muon->graph, &config, &muon->session);
}

// With g the gradient and b the momentum's factor, gives m = b m + (1 - b) g in `momentum`, and
// Nesterov's direction b m + (1 - b) g in `direction`. The store does not change.
static void look_ahead(const ane_store_entry *parameter, float b, float *momentum,
                       float *direction) {
    ane_store_read(parameter, ANE_STORE_STATE_0, momentum);
    ane_store_read(parameter, ANE_STORE_GRADIENT, direction);
    for (size_t j = 0; j < parameter->info.count; j++) {
        momentum[j] += (1 - b) * (direction[j] - momentum[j]);
        direction[j] += b * (momentum[j] - direction[j]);
    }
}

// weight = (1 - rate decay) weight - rate 0.2 sqrt(max(rows, columns)) orthogonalised direction.
static ane_status move_matrix(ane_optimizer *optimizer, size_t index) {
    ane_store_entry *parameter = &optimizer->session->store->parameters[index];
    const ane_optim_step_settings *settings = &optimizer->parameters[index].settings;
    size_t count = parameter->info.count;
    float *momentum = optimizer->muon.scratch, *direction = momentum + count;
    float *value = direction + count;
    look_ahead(parameter, settings->momentum, momentum, direction);
    ANE_TRY(
        ane_session_read(optimizer->muon.session, name_of("out", index).text, direction, count));
    ane_shape shape = as_matrix(&parameter->info);
    float rate = settings->lr * 0.2f * sqrtf((float)ANE_MAX(shape.dims[0], shape.dims[1]));
    float keep = 1 - settings->lr * settings->weight_decay;
    ane_store_read(parameter, ANE_STORE_VALUE, value);
    for (size_t j = 0; j < count; j++) value[j] = keep * value[j] - rate * direction[j];
    ane_store_write(parameter, ANE_STORE_VALUE, value);
    ane_store_write(parameter, ANE_STORE_STATE_0, momentum);
    return ANE_OK;
}

ane_status ane_muon_update(ane_optimizer *optimizer) {
    ane_muon *muon = &optimizer->muon;
    const ane_store *store = optimizer->session->store;
    if (!muon->graph || muon->graph_edits != optimizer->session->graph_edits) {
        ane_muon_free(muon);
        ane_status status = build(optimizer, muon);
        if (status) ane_muon_free(muon);
        ANE_TRY(status);
    }
    if (!muon->session) return ANE_OK;
    for (size_t i = 0; i < store->count; i++) {
        if (!muon->is_matrix[i]) continue;
        size_t count = store->parameters[i].info.count;
        float *direction = muon->scratch + count;
        look_ahead(&store->parameters[i], optimizer->config.momentum, muon->scratch, direction);
        ANE_TRY(ane_session_write(muon->session, name_of("in", i).text, direction, count));
    }
    ANE_TRY(ane_session_forward(muon->session, NULL));
    for (size_t i = 0; i < store->count; i++)
        if (muon->is_matrix[i]) ANE_TRY(move_matrix(optimizer, i));
    return ANE_OK;
}

void ane_muon_free(ane_muon *muon) {
    ane_session_free(muon->session);
    ane_graph_free(muon->graph);
    free(muon->is_matrix);
    free(muon->scratch);
    *muon = (ane_muon){0};
}
