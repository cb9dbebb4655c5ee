// GRU and LSTM layers, unrolled over time. PyTorch stacks the gates' weights in one parameter. Here
// that parameter is cut into gates once, so that the steps themselves need no slices.
#include <stdio.h>

#include "models/layers/parameters.h"

enum { MOST_GATES = 4, MAX_LAYERS = 64, MAX_STEPS = 4096 };
enum { GRU_RESET, GRU_UPDATE, GRU_NEW, GRU_GATES };
enum { LSTM_INPUT, LSTM_FORGET, LSTM_CELL, LSTM_OUTPUT, LSTM_GATES };

// One layer while it is unrolled.
typedef struct {
    ane_graph *graph;
    int width;
    // Each gate's weights [width, width] for the hidden state, transposed, and its bias [width].
    ane_value *weights[MOST_GATES], *biases[MOST_GATES];
    ane_value *hidden, *cell;  // Both are [batch, width].
} recurrence;

typedef struct {
    const char *name;
    int gates;
    // Advances the state. `inputs` has each gate's x W^T + b for this step, as [batch, width].
    void (*step)(recurrence *layer, ane_value *const *inputs);
} cell_kind;

static ane_value *from_hidden(const recurrence *layer, int gate) {
    ane_value *sums = ane_matmul(layer->graph, layer->hidden, layer->weights[gate]);
    return ane_add(layer->graph, sums, layer->biases[gate]);
}

static ane_value *gate_sum(const recurrence *layer, ane_value *const *inputs, int gate) {
    return ane_add(layer->graph, from_hidden(layer, gate), inputs[gate]);
}

// With the gates r and z, n = tanh(x_n + r (h W_n^T + b_n)), and h becomes n + z (h - n).
static void gru_step(recurrence *layer, ane_value *const *inputs) {
    ane_graph *graph = layer->graph;
    ane_value *reset = ane_sigmoid(graph, gate_sum(layer, inputs, GRU_RESET));
    ane_value *update = ane_sigmoid(graph, gate_sum(layer, inputs, GRU_UPDATE));
    ane_value *recalled = ane_mul(graph, reset, from_hidden(layer, GRU_NEW));
    ane_value *candidate = ane_tanh(graph, ane_add(graph, inputs[GRU_NEW], recalled));
    ane_value *kept = ane_mul(graph, update, ane_sub(graph, layer->hidden, candidate));
    layer->hidden = ane_add(graph, candidate, kept);
}

// With the gates i, f, g and o, c becomes f c + i g, and h becomes o tanh(c).
static void lstm_step(recurrence *layer, ane_value *const *inputs) {
    ane_graph *graph = layer->graph;
    ane_value *input = ane_sigmoid(graph, gate_sum(layer, inputs, LSTM_INPUT));
    ane_value *forget = ane_sigmoid(graph, gate_sum(layer, inputs, LSTM_FORGET));
    ane_value *candidate = ane_tanh(graph, gate_sum(layer, inputs, LSTM_CELL));
    ane_value *output = ane_sigmoid(graph, gate_sum(layer, inputs, LSTM_OUTPUT));
    ane_value *kept = ane_mul(graph, forget, layer->cell);
    layer->cell = ane_add(graph, kept, ane_mul(graph, input, candidate));
    layer->hidden = ane_mul(graph, output, ane_tanh(graph, layer->cell));
}

static const cell_kind GRU = {"gru", GRU_GATES, gru_step}, LSTM = {"lstm", LSTM_GATES, lstm_step};

// Runs `steps` steps on each gate's inputs [batch, steps * width], and gives the hidden states in
// that shape. It halves the sequence, because joining the steps one at a time, or their gradients,
// would copy a number of elements that grows with the square of the steps.
static ane_value *unroll(const cell_kind *kind, recurrence *layer, ane_value *const *inputs,
                         int steps) {
    if (layer->graph->status) return NULL;
    if (steps == 1) {
        kind->step(layer, inputs);
        return layer->hidden;
    }
    ane_value *halves[2], *part[MOST_GATES] = {0};
    for (int half = 0; half < 2; half++) {
        int start = half ? steps / 2 : 0, count = half ? steps - start : steps / 2;
        for (int gate = 0; gate < kind->gates; gate++)
            part[gate] = ane_slice(layer->graph, inputs[gate], 1, start * layer->width,
                                   count * layer->width);
        halves[half] = unroll(kind, layer, part, count);
    }
    return ane_concat(layer->graph, halves[0], halves[1], 1);
}

// Gives the parameter NAME.ROLE_lINDEX, which is [rows, columns], or [rows] if `columns` is 0.
static ane_value *stacked_parameter(const cell_kind *kind, const recurrence *layer,
                                    const char *name, const char *role, int index, int columns) {
    char numbered[32];
    snprintf(numbered, sizeof numbered, "%s_l%d", role, index);
    return ane_layers_fan_in_parameter(
        layer->graph, name, numbered, ANE_SHAPE(kind->gates * layer->width, columns), layer->width);
}

static ane_value *gate_rows(const recurrence *layer, ane_value *stacked, int gate) {
    return ane_slice(layer->graph, stacked, 0, gate * layer->width, layer->width);
}

static ane_value *run_layer(const cell_kind *kind, recurrence *layer, const char *name, int index,
                            ane_value *x) {
    ane_graph *graph = layer->graph;
    int batch = x->shape.dims[0], time = x->shape.dims[1], features = x->shape.dims[2];
    ane_value *input_weights = stacked_parameter(kind, layer, name, "weight_ih", index, features);
    ane_value *hidden_weights =
        stacked_parameter(kind, layer, name, "weight_hh", index, layer->width);
    ane_value *input_biases = stacked_parameter(kind, layer, name, "bias_ih", index, 0);
    ane_value *hidden_biases = stacked_parameter(kind, layer, name, "bias_hh", index, 0);
    ane_value *rows = ane_reshape(graph, x, ANE_SHAPE(batch * time, features)),
              *inputs[MOST_GATES] = {0};
    for (int gate = 0; gate < kind->gates; gate++) {
        layer->weights[gate] = ane_transpose(graph, gate_rows(layer, hidden_weights, gate), 0, 1);
        layer->biases[gate] = gate_rows(layer, hidden_biases, gate);
        ane_value *sums =
            ane_project(graph, kind->name, rows, gate_rows(layer, input_weights, gate), true);
        sums = ane_add(graph, sums, gate_rows(layer, input_biases, gate));
        inputs[gate] = ane_reshape(graph, sums, ANE_SHAPE(batch, time * layer->width));
    }
    return ane_reshape(graph, unroll(kind, layer, inputs, time),
                       ANE_SHAPE(batch, time, layer->width));
}

// Gives entry `index` of the user's states, or zeros if there is none.
static ane_value *first_state(const cell_kind *kind, const recurrence *layer, const ane_value *x,
                              ane_value *const *states, int index) {
    ane_shape shape = ANE_SHAPE(x->shape.dims[0], layer->width);
    ane_value *state = states ? states[index] : NULL;
    if (!state)
        return ane_batched(ane_constant(layer->graph, shape, 0), x->batch_axis == 0 ? 0 : -1);
    if (!ane_graph_accepts(layer->graph, kind->name, state)) return NULL;
    if (ane_shape_equal(state->shape, shape)) return state;
    return ane_graph_fail_shapes(layer->graph, kind->name, "a state must be [batch, width]",
                                 state->shape, shape);
}

static ane_value *recurrent(const cell_kind *kind, ane_graph *graph, const char *name, ane_value *x,
                            int width, int layers, ane_value **hidden, ane_value **cell) {
    if (!ane_graph_accepts(graph, kind->name, x) ||
        !ane_layers_accepts_size(graph, kind->name, "the width", width))
        return NULL;
    const int *dims = x->shape.dims;
    if (x->shape.rank != 3 || dims[1] > MAX_STEPS)
        return ane_graph_fail(graph, ANE_E_ARGUMENT,
                              "%s: takes [batch, time, inputs] with at most %d steps, not %s",
                              kind->name, MAX_STEPS, ane_shape_print(x->shape).text);
    if (layers < 1 || layers > MAX_LAYERS)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: the layers must be from 1 to %d, not %d",
                              kind->name, MAX_LAYERS, layers);
    if (!ane_graph_accepts_shape(graph, kind->name,
                                 ANE_SHAPE(dims[0], dims[1], kind->gates, width)))
        return NULL;
    for (int index = 0; x && index < layers; index++) {
        recurrence layer = {.graph = graph, .width = width};
        layer.hidden = first_state(kind, &layer, x, hidden, index);
        layer.cell = first_state(kind, &layer, x, cell, index);
        x = run_layer(kind, &layer, name, index, x);
        if (hidden) hidden[index] = layer.hidden;
        if (cell) cell[index] = layer.cell;
    }
    return x;
}

ane_value *ane_gru(ane_graph *graph, const char *name, ane_value *x, int width, int layers,
                   ane_value **hidden) {
    return recurrent(&GRU, graph, name, x, width, layers, hidden, NULL);
}

ane_value *ane_lstm(ane_graph *graph, const char *name, ane_value *x, int width, int layers,
                    ane_value **hidden, ane_value **cell) {
    return recurrent(&LSTM, graph, name, x, width, layers, hidden, cell);
}
