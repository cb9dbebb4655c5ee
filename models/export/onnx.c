// Exports a model as ONNX, with its raw output, its prediction, and the metadata to read data by.
#include "models/export/metadata.h"
#include "models/export/onnx_ops.h"

static void put_metadata(void *onnx, const char *key, const char *value) {
    ane_onnx_metadata(onnx, key, value);
}

static ane_status export_model(const ane_model *model, const char *path, ane_export_inputs inputs) {
    ane_onnx onnx = {0};
    ane_export_walk walk = {.format = "ONNX", .model = model};
    ane_status status = ane_export_list_steps(&walk, inputs);
    if (!status) status = ane_onnx_write_graph(&onnx, &walk);
    if (!status && inputs == ANE_EXPORT_RAW) ane_onnx_metadata(&onnx, "raw_inputs", "true");
    if (!status) status = ane_export_list_metadata(model, put_metadata, &onnx);
    if (!status) status = ane_onnx_save(&onnx, path);
    ane_export_walk_free(&walk);
    ane_onnx_free(&onnx);
    return status;
}

ane_status ane_model_export_onnx(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    return export_model(model, path, ANE_EXPORT_PREPARED);
}

ane_status ane_model_export_onnx_raw(ane_model *model, const char *path) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    return export_model(model, path, ANE_EXPORT_RAW);
}
