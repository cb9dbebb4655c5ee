// Builds a model's graph from its spec and its data's schema, and creates its session.
#include "models/model.h"

#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/graph/ops.h"
#include "models/class_weights.h"
#include "models/layers/spec.h"

enum { DEFAULT_WINDOW = 64 };

static ane_status resolve_loss(ane_config *config, const ane_schema *schema) {
    bool numbers = schema->task == ANE_TASK_NUMBERS;
    if ((unsigned)config->loss > ANE_LOSS_BCE)
        return ane_fail(ANE_E_ARGUMENT, "loss is not a value of its enum");
    if (config->loss == ANE_LOSS_AUTO)
        config->loss = numbers ? ANE_LOSS_MSE : ANE_LOSS_CROSS_ENTROPY;
    bool cross_entropy = config->loss == ANE_LOSS_CROSS_ENTROPY;
    if (schema->task == ANE_TASK_AUTO) return ane_fail(ANE_E_ARGUMENT, "the data has no targets");
    if (numbers && cross_entropy)
        return ane_fail(ANE_E_ARGUMENT, "cross-entropy needs classes, but the targets are numbers");
    if (schema->task == ANE_TASK_TEXT && !cross_entropy)
        return ane_fail(ANE_E_ARGUMENT, "text is trained with cross-entropy");
    if (numbers && config->loss == ANE_LOSS_BCE && schema->target_scalings)
        return ane_fail(ANE_E_ARGUMENT,
                        "binary cross-entropy needs classes or targets from 0 to 1, but these "
                        "targets were standardised");
    if (config->label_smoothing != 0 && !cross_entropy)
        return ane_fail(ANE_E_ARGUMENT, "label smoothing needs the cross-entropy loss");
    return ANE_OK;
}

static void resolve_window(ane_config *config, const ane_schema *schema) {
    if (schema->task != ANE_TASK_TEXT) {
        config->window = 0;
        return;
    }
    if (!config->window && !config->build) config->window = ane_spec_context(config->model);
    if (!config->window) config->window = DEFAULT_WINDOW;
}

static ane_value *add_input(const ane_model *model) {
    const ane_schema *schema = &model->schema;
    if (schema->task == ANE_TASK_TEXT)
        return ane_index_input(model->graph, "x", ANE_SHAPE(ANE_BATCH, model->config.window),
                               schema->outputs);
    ane_shape shape = {.rank = schema->shape.rank + 1, .dims = {ANE_BATCH}};
    memcpy(shape.dims + 1, schema->shape.dims, sizeof shape.dims - sizeof shape.dims[0]);
    return ane_input(model->graph, "x", shape);
}

static ane_value *add_target(const ane_model *model) {
    ane_graph *graph = model->graph;
    int outputs = model->schema.outputs;
    if (model->schema.task == ANE_TASK_NUMBERS)
        return ane_input(graph, "y", ANE_SHAPE(ANE_BATCH, outputs));
    return ane_index_input(graph, "y", ANE_SHAPE(ANE_BATCH, model->config.window), outputs);
}

// Turns labels into targets for MSE or binary cross-entropy: one-hot, or 0 or 1 for a single logit.
static ane_value *labels_as_numbers(const ane_model *model, ane_value *labels) {
    ane_value *one_hot = ane_one_hot(model->graph, labels);
    return model->width == 1 ? ane_slice(model->graph, one_hot, 1, labels->classes - 1, 1)
                             : one_hot;
}

static ane_value *add_loss(const ane_model *model, ane_value *output, ane_value *y) {
    const ane_config *config = &model->config;
    if (config->loss == ANE_LOSS_CROSS_ENTROPY)
        return ane_cross_entropy(model->graph, output, y, config->label_smoothing);
    if (y->classes) y = labels_as_numbers(model, y);
    return (config->loss == ANE_LOSS_MSE ? ane_mse : ane_binary_cross_entropy)(model->graph, output,
                                                                               y);
}

// Checks that the network gives as many numbers as the data needs, reshapes them and names them.
static ane_status add_output(ane_model *model, ane_value **output) {
    const ane_schema *schema = &model->schema;
    int batch = model->graph->batch, window = model->config.window;
    if (!*output) return ane_fail(ANE_E_ARGUMENT, "the build function returned NULL");
    model->per_row = (size_t)ANE_MAX(window, 1);
    size_t count = ane_shape_count((*output)->shape);
    bool one_logit = model->config.loss == ANE_LOSS_BCE && schema->task == ANE_TASK_CLASSES &&
                     schema->outputs == 2 && count == (size_t)batch;
    int width = one_logit ? 1 : schema->outputs;
    model->width = (size_t)width;
    ane_shape needed = window ? ANE_SHAPE(batch, window, width) : ANE_SHAPE(batch, width);
    if (count != ane_shape_count(needed) || (*output)->batch_axis != 0)
        return ane_fail(ANE_E_ARGUMENT,
                        "the model gives %s for a batch, but the data has %d %s, which needs %s",
                        ane_shape_print((*output)->shape).text, schema->outputs,
                        schema->task == ANE_TASK_NUMBERS ? "targets" : "classes",
                        ane_shape_print(needed).text);
    if (!ane_shape_equal((*output)->shape, needed))
        *output = ane_reshape(model->graph, *output, needed);
    *output = ane_output(model->graph, "output", *output);
    return ane_graph_status(model->graph);
}

static ane_status freeze_listed(ane_graph *graph, const char *list) {
    while (list && *(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        char *name = ane_strndup(list, length);
        if (!name) return ANE_E_MEMORY;
        ane_graph_freeze(graph, name);
        free(name);
        list += length;
    }
    return ane_graph_status(graph);
}

static ane_status build_graph(ane_model *model) {
    const ane_config *config = &model->config;
    ANE_TRY(ane_graph_create(config->batch, &model->graph));
    ane_graph *graph = model->graph;
    ane_value *x = add_input(model), *y = add_target(model);
    ANE_TRY(ane_graph_status(graph));
    ane_value *output = config->build ? config->build(config->context, graph, x)
                                      : ane_layers(graph, config->model, x, model->schema.outputs);
    ANE_TRY(ane_graph_status(graph));
    ANE_TRY(add_output(model, &output));
    if (graph->loss && config->class_weights)
        return ane_fail(ANE_E_ARGUMENT,
                        "class weights cannot apply to a build function's own loss");
    if (config->class_weights) output = ane_model_weigh_gradient(graph, output, y);
    if (!graph->loss) ane_graph_set_loss(graph, add_loss(model, output, y));
    return freeze_listed(graph, config->freeze);
}

static void describe(ane_model *model) {
    const ane_schema *schema = &model->schema;
    model->info = (ane_model_info){.spec = model->spec,
                                   .schema = model->schema_text,
                                   .shape = schema->shape,
                                   .task = schema->task,
                                   .outputs = schema->outputs,
                                   .class_names = (const char *const *)schema->names.items,
                                   .window = model->config.window,
                                   .scales_inputs = ane_schema_input_scalings(schema, NULL)};
    for (size_t i = 0; i < model->graph->name_count; i++) {
        const ane_graph_name *entry = &model->graph->names[i];
        if (entry->kind == ANE_TENSOR_PARAMETER && !entry->next_state)
            model->info.parameters += ane_shape_count(entry->value->shape);
    }
}

static ane_status set_up(ane_model *model, const char *schema, const ane_config *given) {
    ane_config *config = &model->config;
    ANE_TRY(ane_config_read(given, config));
    ANE_TRY(ane_schema_parse(schema, &model->schema));
    ANE_TRY(resolve_loss(config, &model->schema));
    resolve_window(config, &model->schema);
    ANE_TRY(build_graph(model));
    ANE_TRY(ane_session_create(model->graph, config, &model->session));

    model->schema_text = ane_strdup(schema);
    model->spec = config->build ? NULL : ane_strdup(config->model);
    model->outputs =
        ane_alloc((size_t)config->batch * model->per_row, model->width * sizeof(float));
    if (!model->schema_text || !(model->spec || config->build) || !model->outputs)
        return ANE_E_MEMORY;
    config->model = model->spec;
    config->quirks = model->session->quirks;
    config->rung = model->session->rung;
    config->freeze = NULL;
    describe(model);
    return ANE_OK;
}

ane_status ane_model_from_schema(const char *schema, const ane_config *config, ane_model **out) {
    *out = ane_alloc(1, sizeof **out);
    ane_status status = *out ? set_up(*out, schema, config) : ANE_E_MEMORY;
    if (status) {
        ane_model_free(*out);
        *out = NULL;
    }
    return status;
}

ane_status ane_model_create(const ane_data *data, const ane_config *config, ane_model **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    const ane_data_info *info = ane_data_describe(data);
    ane_config settings;
    ANE_TRY(ane_config_read(config, &settings));
    ANE_TRY(ane_model_check_class_weights(settings.class_weights, info));
    ANE_TRY(ane_model_from_schema(info->schema, &settings, out));
    if (!settings.class_weights) return ANE_OK;
    ane_status status = ane_model_write_class_weights((*out)->session, info);
    if (status) {
        ane_model_free(*out);
        *out = NULL;
    }
    return status;
}

void ane_model_free(ane_model *model) {
    if (!model) return;
    ane_session_free(model->session);
    ane_graph_free(model->graph);
    ane_schema_free(&model->schema);
    ane_text_free(&model->sampled);
    free(model->spec);
    free(model->schema_text);
    free(model->outputs);
    free(model);
}

const ane_model_info *ane_model_describe(const ane_model *model) {
    return model ? &model->info : NULL;
}

ane_session *ane_model_session(ane_model *model) {
    return model ? model->session : NULL;
}
