// Exports a model as ONNX, with its raw output, its prediction, and the metadata to read data by.
#include <cjson/cJSON.h>

#include "models/export/onnx_ops.h"
#include "models/model.h"

// Applies (x - mean) / scale to each element of a sample, as the data's reader does.
static ane_status scale_inputs(ane_onnx *onnx, const ane_schema *schema, ane_onnx_value *x) {
    size_t count = ane_shape_count(schema->shape);
    ane_scaling *scalings = ane_alloc(count, sizeof *scalings);
    float *means = ane_alloc(2 * count, sizeof *means);
    ane_status status = scalings && means ? ANE_OK : ANE_E_MEMORY;
    if (!status) {
        float *scales = means + count;
        ane_schema_input_scalings(schema, scalings);
        for (size_t i = 0; i < count; i++) {
            means[i] = (float)scalings[i].mean;
            scales[i] = (float)scalings[i].scale;
        }
        *x = ane_onnx_binary(onnx, "Sub", *x, ane_onnx_floats(onnx, NULL, means, schema->shape));
        *x = ane_onnx_binary(onnx, "Div", *x, ane_onnx_floats(onnx, NULL, scales, schema->shape));
    }
    free(scalings);
    free(means);
    return status;
}

static ane_status restore_units(ane_onnx *onnx, const ane_schema *schema, ane_onnx_value *value) {
    if (!schema->target_scalings) return ANE_OK;
    size_t count = (size_t)schema->outputs;
    float *scales = ane_alloc(2 * count, sizeof *scales);
    if (!scales) return ANE_E_MEMORY;
    float *means = scales + count;
    for (size_t i = 0; i < count; i++) {
        scales[i] = (float)schema->target_scalings[i].scale;
        means[i] = (float)schema->target_scalings[i].mean;
    }
    ane_shape shape = ANE_SHAPE(schema->outputs);
    *value = ane_onnx_binary(onnx, "Mul", *value, ane_onnx_floats(onnx, NULL, scales, shape));
    *value = ane_onnx_binary(onnx, "Add", *value, ane_onnx_floats(onnx, NULL, means, shape));
    free(scales);
    return ANE_OK;
}

// Turns the probability p of the second class, [batch, 1], into [1 - p, p].
static ane_onnx_value both_classes(ane_onnx *onnx, ane_onnx_value second) {
    ane_onnx_value first = ane_onnx_binary(onnx, "Sub", ane_onnx_scalar(onnx, 1), second);
    return ane_onnx_on_axis(onnx, "Concat", (ane_onnx_value[]){first, second}, 2, 1);
}

// Divides each positive score by their sum. The tiny term makes all equal if none is positive.
static ane_onnx_value normalize_scores(ane_onnx *onnx, ane_onnx_value scores) {
    scores = ane_onnx_unary(onnx, "Relu", scores);
    scores = ane_onnx_binary(onnx, "Add", scores, ane_onnx_scalar(onnx, 1e-30f));
    return ane_onnx_binary(onnx, "Div", scores, ane_onnx_sum(onnx, scores, (int[]){1}, 1));
}

// Turns the raw output into what ane_model_predict() gives.
static ane_status add_prediction(ane_onnx *onnx, const ane_model *model, int last_axis,
                                 ane_onnx_value *value) {
    if (model->config.loss == ANE_LOSS_BCE) *value = ane_onnx_unary(onnx, "Sigmoid", *value);
    if (model->schema.task == ANE_TASK_NUMBERS) return restore_units(onnx, &model->schema, value);
    if (model->width < (size_t)model->schema.outputs)
        *value = both_classes(onnx, *value);
    else if (model->config.loss == ANE_LOSS_CROSS_ENTROPY)
        *value = ane_onnx_on_axis(onnx, "Softmax", value, 1, last_axis);
    else
        *value = normalize_scores(onnx, *value);
    return ANE_OK;
}

static ane_status add_metadata(ane_onnx *onnx, const ane_model_info *info) {
    cJSON *names = cJSON_CreateStringArray(info->class_names, info->outputs);
    char *text = cJSON_PrintUnformatted(names);
    cJSON_Delete(names);
    if (!text) return ane_fail_memory();
    ane_onnx_metadata(onnx, "class_names", text);
    cJSON_free(text);
    if (info->spec) ane_onnx_metadata(onnx, "model", info->spec);
    ane_onnx_metadata(onnx, "schema", info->schema);
    return ANE_OK;
}

static ane_status add_network(ane_onnx *onnx, const ane_model *model, ane_onnx_value *value) {
    ane_export_walk walk = {.format = "ONNX", .input = "x", .store = model->session->store};
    ane_status status = ane_export_list_steps(&walk, model->graph, "output");
    if (!status) status = ane_onnx_write_steps(onnx, &walk, *value, value);
    ane_export_walk_free(&walk);
    return status;
}

static ane_status add_model(ane_onnx *onnx, const ane_model *model, bool raw_inputs) {
    const ane_value *x = ane_graph_named(model->graph, "x")->value;
    ane_onnx_value value = ane_onnx_input(onnx, "x", ane_export_shape(x), x->classes != 0);
    if (raw_inputs && model->info.scales_inputs) {
        ANE_TRY(scale_inputs(onnx, &model->schema, &value));
        ane_onnx_metadata(onnx, "raw_inputs", "true");
    }
    ANE_TRY(add_network(onnx, model, &value));
    ane_shape shape = ane_export_shape(ane_graph_named(model->graph, "output")->value);
    ane_onnx_output(onnx, "output", value, shape);
    ANE_TRY(add_prediction(onnx, model, shape.rank - 1, &value));
    shape.dims[shape.rank - 1] = model->schema.outputs;
    ane_onnx_output(onnx, "prediction", value, shape);
    return add_metadata(onnx, &model->info);
}

static ane_status export_model(const ane_model *model, const char *path, bool raw_inputs) {
    ane_onnx onnx = {0};
    ane_status status = add_model(&onnx, model, raw_inputs);
    if (!status) status = ane_onnx_save(&onnx, path);
    ane_onnx_free(&onnx);
    return status;
}

ane_status ane_model_export_onnx(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    return export_model(model, path, false);
}

ane_status ane_model_export_onnx_raw(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    return export_model(model, path, true);
}
