// Builds a model's graph from its spec and its data's schema, and creates its session.
#include "models/model.h"

#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/graph/ops.h"
#include "models/class_weights.h"
#include "models/features.h"
#include "models/import/source.h"
#include "models/layers/lora.h"
#include "models/layers/transformer.h"
#include "models/stored_graph.h"

// The second is for a model that says how many positions it has, as a pretrained one does.
enum { DEFAULT_WINDOW = 64, LONG_WINDOW = 256 };
// A row of text is a whole window, so a default batch would be huge. A model that is opened for use
// takes at most this many rows, and fewer if they would have more logits than this.
enum { TEXT_BATCH = 16, TEXT_LOGITS = 1 << 24 };
// A model of photos that is opened for use takes at most this many, since a short batch costs as
// much as a full one.
enum { PHOTO_BATCH = 4 };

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

static void limit_text_batch(ane_config *config, const ane_schema *schema) {
    int rows = TEXT_LOGITS / ANE_MAX(config->window, 1) / schema->outputs;
    config->batch = ANE_MIN(config->batch, ANE_MIN(TEXT_BATCH, ANE_MAX(rows, 1)));
}

static ane_status resolve_window(ane_config *config) {
    ane_transformer transformer;
    ANE_TRY(ane_transformer_parse(config->build ? NULL : config->model, &transformer));
    if (!config->window) config->window = transformer.context;
    if (!config->window) config->window = ANE_MIN(transformer.positions, LONG_WINDOW);
    if (!config->window) config->window = DEFAULT_WINDOW;
    return ANE_OK;
}

static ane_status resolve_adapters(ane_model *model) {
    ane_config *config = &model->config;
    if (!config->lora_rank && (config->lora_alpha != 0 || config->lora_targets))
        return ane_fail(ANE_E_ARGUMENT, "lora_alpha and lora_targets need a lora_rank");
    if (!config->lora_rank) return ANE_OK;
    ane_transformer transformer;
    ANE_TRY(ane_transformer_parse(model->spec, &transformer));
    const char *usual = transformer.family ? transformer.family->lora_targets : ANE_LORA_ALL_LINEAR;
    config->lora_alpha = ane_lora_alpha(config->lora_rank, config->lora_alpha);
    config->lora_targets = model->lora_targets =
        ane_strdup(config->lora_targets ? config->lora_targets : usual);
    return model->lora_targets ? ANE_OK : ANE_E_MEMORY;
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
    // Text that has a tokenizer may come with prompts, which do not count in the loss.
    return (ane_schema_has_bpe(&model->schema) ? ane_label_input : ane_index_input)(
        graph, "y", ANE_SHAPE(ANE_BATCH, model->config.window), outputs);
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

// Freezes all but the layer that was given a parameter last.
static void freeze_backbone(ane_graph *graph) {
    const char *last = NULL;
    size_t length = 0;
    for (size_t i = graph->name_count; i-- > 0;) {
        ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER || ane_lora_is_adapter(entry->name)) continue;
        if (!last) {
            const char *dot = strrchr(last = entry->name, '.');
            length = (dot ? (size_t)(dot - last) : strlen(last)) + 1;
        }
        if (strncmp(entry->name, last, length) != 0) entry->frozen = true;
    }
}

// A model built in code may have layers of its own under the name "backbone".
static bool means_backbone(const ane_graph *graph, const char *name) {
    static const char prefix[] = "backbone.";
    for (size_t i = 0; i < graph->name_count; i++)
        if (strncmp(graph->names[i].name, prefix, strlen(prefix)) == 0) return false;
    return strcmp(name, "backbone") == 0;
}

static ane_status freeze_listed(ane_graph *graph, const char *list) {
    while (list && *(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        char *name = ane_strndup(list, length);
        if (!name) return ANE_E_MEMORY;
        if (means_backbone(graph, name))
            freeze_backbone(graph);
        else
            ane_graph_freeze(graph, name);
        free(name);
        list += length;
    }
    return ane_graph_status(graph);
}

ane_value *ane_model_adapt(const ane_model *model, ane_graph *graph, ane_build_fn build,
                           void *context, ane_value *x) {
    const ane_config *config = &model->config;
    if (!config->lora_rank) return build(context, graph, x);
    return ane_lora(graph, config->lora_rank, config->lora_alpha, config->lora_targets, build,
                    context, x);
}

static ane_value *build_network(void *context, ane_graph *graph, ane_value *x) {
    const ane_model *model = context;
    const ane_config *config = &model->config;
    if (model->graph_json) return ane_stored_graph_build(model);
    return config->build ? config->build(config->context, graph, x)
                         : ane_layers(graph, config->model, x, model->schema.outputs);
}

static ane_status build_graph(ane_model *model) {
    const ane_config *config = &model->config;
    ANE_TRY(ane_graph_create(config->batch, &model->graph));
    ane_graph *graph = model->graph;
    ane_value *x = add_input(model), *y = add_target(model);
    ANE_TRY(ane_graph_status(graph));
    ane_value *output = ane_model_adapt(model, graph, build_network, model, x);
    ANE_TRY(ane_graph_status(graph));
    ANE_TRY(ane_stored_graph_record(model, output));
    ANE_TRY(add_output(model, &output));
    if (graph->loss && config->class_weights)
        return ane_fail(ANE_E_ARGUMENT,
                        "class weights cannot apply to a build function's own loss");
    if (config->class_weights) output = ane_model_weigh_gradient(graph, output, y);
    if (!graph->loss) ane_graph_set_loss(graph, add_loss(model, output, y));
    return freeze_listed(graph, config->freeze);
}

void ane_model_refresh_info(ane_model *model) {
    const ane_schema *schema = &model->schema;
    model->info = (ane_model_info){.spec = model->spec,
                                   .schema = model->schema_text,
                                   .shape = schema->shape,
                                   .task = schema->task,
                                   .outputs = schema->outputs,
                                   .class_names = (const char *const *)schema->names.items,
                                   .window = model->config.window,
                                   .scales_inputs = ane_schema_input_scalings(schema, NULL),
                                   .lora_rank = model->config.lora_rank,
                                   .base = model->base};
    for (size_t i = 0; i < model->graph->name_count; i++) {
        const ane_graph_name *entry = &model->graph->names[i];
        if (entry->kind == ANE_TENSOR_PARAMETER && !entry->next_state)
            model->info.parameters += ane_shape_count(entry->value->shape);
        if (ane_named_is_trainable(entry))
            model->info.trainable_parameters += ane_shape_count(entry->value->shape);
    }
}

// Settles the model's settings and builds its graph.
static ane_status set_up(ane_model *model, const char *schema, const ane_config *given,
                         const ane_import_source *source, bool for_use) {
    ane_config *config = &model->config;
    ANE_TRY(ane_config_read(given, config));
    if (source) ANE_TRY(ane_import_source_settings(source, config));
    model->schema_text = ane_strdup(schema);
    bool has_spec =
        !config->build && !model->graph_json && (!for_use || ane_import_source_spec(source));
    model->spec = has_spec ? ane_strdup(config->model ? config->model : "") : NULL;
    if (!model->schema_text || (has_spec && !model->spec)) return ANE_E_MEMORY;
    config->model = model->spec;
    ANE_TRY(ane_schema_parse(schema, &model->schema));
    ANE_TRY(resolve_loss(config, &model->schema));
    if (model->schema.task == ANE_TASK_TEXT)
        ANE_TRY(resolve_window(config));
    else
        config->window = 0;
    if (for_use && config->window) limit_text_batch(config, &model->schema);
    if (for_use && ane_schema_has_photos(&model->schema))
        config->batch = ANE_MIN(config->batch, PHOTO_BATCH);
    ANE_TRY(resolve_adapters(model));
    if (for_use && !has_spec) ANE_TRY(ane_stored_graph_take(model, &source->file));
    ANE_TRY(build_graph(model));
    if (source) ANE_TRY(ane_import_source_prepare(source, model));
    config->freeze = config->init = NULL;
    ane_model_refresh_info(model);
    return ANE_OK;
}

static ane_status add_weights(ane_model *model, const ane_import_source *source, bool exact) {
    ane_config *config = &model->config;
    ANE_TRY(ane_session_create(model->graph, config, &model->session));
    config->quirks = model->session->quirks;
    config->rung = model->session->rung;
    model->outputs =
        ane_alloc((size_t)config->batch * model->per_row, model->width * sizeof(float));
    if (!model->outputs) return ANE_E_MEMORY;
    if (source) ANE_TRY(ane_import_source_load(source, exact, model));
    ane_model_refresh_info(model);
    return ANE_OK;
}

static ane_status free_on_failure(ane_status status, ane_model **model) {
    if (!status) return ANE_OK;
    ane_model_free(*model);
    *model = NULL;
    return status;
}

ane_status ane_model_create_like(const ane_model *original, const ane_config *config,
                                 ane_model **out) {
    *out = ane_alloc(1, sizeof **out);
    if (!*out) return ANE_E_MEMORY;
    ane_config own = *config;
    ane_status status = ane_stored_graph_use(*out, original->graph_json, &own);
    if (!status) status = set_up(*out, original->schema_text, &own, NULL, false);
    if (!status) status = add_weights(*out, NULL, false);
    return free_on_failure(status, out);
}

ane_status ane_model_open(const char *schema, const ane_config *config,
                          const ane_import_source *source, ane_model **out) {
    *out = ane_alloc(1, sizeof **out);
    ane_status status = *out ? set_up(*out, schema, config, source, true) : ANE_E_MEMORY;
    if (!status) status = add_weights(*out, source, true);
    if (!status) ane_session_set_training((*out)->session, false);
    return free_on_failure(status, out);
}

static ane_status create(const ane_data_info *data, const ane_config *given, bool with_weights,
                         ane_model **out) {
    ane_config config;
    ane_import_source opened = {0};
    ANE_TRY(ane_config_read(given, &config));
    ANE_TRY(ane_model_check_class_weights(config.class_weights, data));
    if (config.init) ANE_TRY(ane_import_source_open(config.init, false, &opened));
    const ane_import_source *source = config.init ? &opened : NULL;
    ane_model *model = *out = ane_alloc(1, sizeof **out);
    ane_status status = model ? set_up(model, data->schema, &config, source, false) : ANE_E_MEMORY;
    if (!status && with_weights) status = add_weights(model, source, false);
    if (!status && with_weights && config.class_weights)
        status = ane_model_write_class_weights(model->session, data);
    if (!status && with_weights && opened.pretrained.folder)
        ane_pretrained_report(&opened.pretrained, model);
    ane_import_source_close(&opened);
    return free_on_failure(status, out);
}

ane_status ane_model_create(const ane_data *data, const ane_config *config, ane_model **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    return create(ane_data_describe(data), config, true, out);
}

ane_status ane_model_create_without_weights(const ane_data *data, const ane_config *config,
                                            ane_model **out) {
    *out = NULL;
    return create(ane_data_describe(data), config, false, out);
}

void ane_model_free(ane_model *model) {
    if (!model) return;
    ane_features_free(model->features);
    ane_session_free(model->session);
    ane_graph_free(model->graph);
    ane_schema_free(&model->schema);
    ane_text_free(&model->sampled);
    free(model->spec);
    free(model->graph_json);
    free(model->schema_text);
    free(model->lora_targets);
    free(model->base);
    free(model->outputs);
    free(model);
}

const ane_model_info *ane_model_describe(const ane_model *model) {
    return model ? &model->info : NULL;
}

ane_session *ane_model_session(ane_model *model) {
    return model ? model->session : NULL;
}
