#include "models/export/units.h"

#include <math.h>
#include <stdio.h>

#include "ane_train/graph/ops.h"
#include "datasets/tables/dates.h"

typedef struct {
    ane_value *mean, *scale;
} scaling_constants;

// Element i of each constant is `factor` times that of scalings[i * stride].
static scaling_constants constants_of(ane_graph *graph, const ane_data_scaling *scalings,
                                      size_t stride, double factor, ane_shape shape) {
    size_t count = ane_shape_count(shape);
    float *means = ane_alloc(count, sizeof *means), *scales = ane_alloc(count, sizeof *scales);
    for (size_t i = 0; means && scales && i < count; i++) {
        means[i] = (float)(factor * scalings[i * stride].mean);
        scales[i] = (float)(factor * scalings[i * stride].scale);
    }
    ane_value *mean = ane_constant_tensor_taking(graph, shape, means);
    return (scaling_constants){mean, ane_constant_tensor_taking(graph, shape, scales)};
}

static ane_value *standardise(ane_graph *graph, ane_value *x, scaling_constants by) {
    return ane_div(graph, ane_sub(graph, x, by.mean), by.scale);
}

static ane_value *scale_sample(ane_graph *graph, const ane_schema *schema, ane_value *x) {
    size_t count = ane_shape_count(schema->shape);
    ane_data_scaling *scalings = ane_alloc(count, sizeof *scalings);
    if (!scalings) return ane_graph_fail_memory(graph);
    bool scaled = ane_schema_input_scalings(schema, scalings);
    if (schema->images) {
        // Each channel has one scaling. It applies to pixel / 255, unless the training data was an
        // array of pixels up to 255, whose scaling does that division.
        int channels = schema->shape.dims[0];
        x = standardise(
            graph, x,
            constants_of(graph, scalings, count / (size_t)channels,
                         schema->array_scaling_count ? 1 : 255, ANE_SHAPE(channels, 1, 1)));
    } else if (scaled) {
        x = standardise(graph, x, constants_of(graph, scalings, 1, 1, schema->shape));
    }
    free(scalings);
    return x;
}

// Appends the sine and the cosine of the date's phase in each of the column's cycles. Angles are
// measured from a day near the mean, so that they stay small enough for fp32.
static ane_value *append_cycles(ane_graph *graph, const ane_schema_column *column, ane_value *days,
                                ane_value *inputs) {
    double origin = floor(column->scaling.mean);
    ane_value *since = ane_sub(graph, days, ane_scalar(graph, (float)origin));
    for (ane_schema_cycle cycle = 0; cycle < ANE_SCHEMA_CYCLE_COUNT; cycle++) {
        if (!column->cycles[cycle]) continue;
        ane_value *angle = ane_scale(graph, since, (float)(2 * M_PI / ane_table_cycle_days(cycle)));
        float start = (float)(2 * M_PI * ane_table_date_phase(origin, cycle));
        angle = ane_add(graph, angle, ane_scalar(graph, start));
        inputs = ane_concat(graph, inputs, ane_sin(graph, angle), 1);
        inputs = ane_concat(graph, inputs, ane_cos(graph, angle), 1);
    }
    return inputs;
}

// Adds the input for one column, and returns what it gives to the sample: [batch, inputs].
static ane_value *add_column(ane_graph *graph, const ane_schema *schema, size_t position) {
    const ane_schema_column *column = &schema->columns[position];
    char name[32];
    snprintf(name, sizeof name, "column_%zu", position);
    if (column->kind == ANE_SCHEMA_WORDS) {
        int words = (int)column->categories.count;
        ane_value *word = ane_index_input(graph, name, ANE_SHAPE(ANE_BATCH, 1), words);
        return ane_flatten(graph, ane_one_hot(graph, word));
    }
    ane_value *value = ane_input(graph, name, ANE_SHAPE(ANE_BATCH, 1));
    ane_value *scaled =
        standardise(graph, value, constants_of(graph, &column->scaling, 1, 1, ANE_SHAPE(1)));
    return column->kind == ANE_SCHEMA_DATES ? append_cycles(graph, column, value, scaled) : scaled;
}

// Joins `count` columns from `first` on, by halves, so that no value is copied many times.
static ane_value *add_columns(ane_graph *graph, const ane_schema *schema, size_t first,
                              size_t count) {
    if (count == 1) return add_column(graph, schema, first);
    ane_value *left = add_columns(graph, schema, first, count / 2);
    ane_value *right = add_columns(graph, schema, first + count / 2, count - count / 2);
    return ane_concat(graph, left, right, 1);
}

ane_value *ane_export_add_inputs(ane_graph *graph, const ane_model *model,
                                 ane_export_inputs inputs) {
    const ane_schema *schema = &model->schema;
    const ane_value *x = ane_graph_named(model->graph, "x")->value;
    ane_shape shape = ane_export_shape(x);
    if (x->classes) return ane_index_input(graph, "x", shape, x->classes);
    if (inputs == ANE_EXPORT_COLUMNS && schema->column_names.count)
        return add_columns(graph, schema, 0, schema->column_names.count);
    ane_value *sample = ane_input(graph, "x", shape);
    return inputs == ANE_EXPORT_PREPARED ? sample : scale_sample(graph, schema, sample);
}

ane_value *ane_export_add_prediction(ane_graph *graph, const ane_model *model, ane_value *output) {
    const ane_schema *schema = &model->schema;
    ane_value *y = model->config.loss == ANE_LOSS_BCE ? ane_sigmoid(graph, output) : output;
    if (schema->task == ANE_TASK_NUMBERS) {
        if (!schema->target_scalings) return y;
        scaling_constants by =
            constants_of(graph, schema->target_scalings, 1, 1, ANE_SHAPE(schema->outputs));
        return ane_add(graph, ane_mul(graph, y, by.scale), by.mean);
    }
    // One logit gives the probability p of the second class, which becomes [1 - p, p].
    if (model->width < (size_t)schema->outputs)
        return ane_concat(graph, ane_sub(graph, ane_scalar(graph, 1), y), y, 1);
    if (model->config.loss == ANE_LOSS_CROSS_ENTROPY) return ane_softmax(graph, y);
    // Each positive score is divided by their sum. The tiny term makes all equal if none is
    // positive.
    y = ane_add(graph, ane_relu(graph, y), ane_scalar(graph, 1e-30f));
    return ane_div(graph, y, ane_sum_axis(graph, y, 1));
}
