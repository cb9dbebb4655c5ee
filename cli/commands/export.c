// `ane-train export`: a saved model in another tool's format.
#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/run_folder.h"

static const char *coreml, *onnx, *merged;
static bool half, raw_inputs;

static const cli_group export_options = {
    "Formats",
    (const cli_option[]){
        {"coreml", CLI_PATH, &coreml, "NAME.mlpackage",
         .help = "Write a Core ML package, which takes a picture or a table's columns as they are"},
        {"half", CLI_FLAG, &half,
         .help = "Have the package compute in fp16, which Core ML needs to use the Neural Engine"},
        {"onnx", CLI_PATH, &onnx, "FILE",
         .help = "Write ONNX for any batch size, with the input \"x\" and the outputs \"output\" "
                 "(raw) and \"prediction\""},
        {"raw-inputs", CLI_FLAG, &raw_inputs,
         .help = "Build the scaling into the ONNX file, so that \"x\" takes a table's numbers as "
                 "they are, or pixels from 0 to 255"},
        {"merged", CLI_PATH, &merged, "FOLDER",
         .help = "Add the adapters into the weights, and write a folder that transformers opens"},
        {0},
    },
};

static cli_status export_coreml(ane_model *model, cJSON *result) {
    CLI_TRY(cli_check(
        ane_model_export_coreml(model, coreml, half ? ANE_PRECISION_FP16 : ANE_PRECISION_FP32)));
    cli_json_text(result, "coreml", coreml);
    cli_print("Wrote %s\n", cli_safe(coreml));
    if (!half)
        cli_print(
            "It computes in fp32, on the CPU or the GPU. --half opens the Neural Engine to it.\n");
    return CLI_DONE;
}

static cli_status export_onnx(ane_model *model, cJSON *result) {
    CLI_TRY(cli_check(raw_inputs ? ane_model_export_onnx_raw(model, onnx)
                                 : ane_model_export_onnx(model, onnx)));
    cli_json_text(result, "onnx", onnx);
    cli_print("Wrote %s\n", cli_safe(onnx));
    const ane_model_info *info = ane_model_describe(model);
    bool caller_scales = !raw_inputs && info->scales_inputs;
    cJSON_AddBoolToObject(result, "needs_standardised_inputs", caller_scales);
    if (!raw_inputs && info->shape.rank == 3)
        cli_print(
            "Its caller must divide a picture's pixels by 255, unless --raw-inputs is given.\n");
    if (caller_scales)
        cli_warn(
            "This model was trained on standardised numbers, so its caller must standardise "
            "each input as (value - mean) / scale, with the figures under \"schema\" in the "
            "file's metadata. --raw-inputs builds that step into the file.");
    return CLI_DONE;
}

static cli_status export_merged(ane_model *model, cJSON *result) {
    CLI_TRY(cli_check(ane_model_export_merged(model, merged)));
    cli_json_text(result, "merged", merged);
    cli_print("Wrote %s\n", cli_safe(merged));
    return CLI_DONE;
}

static cli_status run(const cli_call *call) {
    if (!coreml && !onnx && !merged)
        return cli_usage(
            "choose a format: --coreml NAME.mlpackage, --onnx FILE or --merged FOLDER");
    if (half && !coreml) return cli_usage("--half applies only to --coreml");
    if (raw_inputs && !onnx) return cli_usage("--raw-inputs applies only to --onnx");

    const char *weights;
    CLI_TRY(cli_run_weights(call->operands[0], &weights));
    if (onnx && ane_is_same_file(weights, onnx))
        return cli_usage("%s is the model itself: choose another file", cli_safe(onnx));
    cli_settings.config.backend = ANE_BACKEND_CPU;  // Exporting needs no device.
    ane_model *model = NULL;
    cli_status status = cli_run_open_model(weights, &model);
    if (!status && coreml) status = export_coreml(model, call->result);
    if (!status && onnx) status = export_onnx(model, call->result);
    if (!status && merged) status = export_merged(model, call->result);
    ane_model_free(model);
    return status;
}

const cli_command cli_export_command = {
    .name = "export",
    .operands = "RUN",
    .summary = "Write a model for Core ML, ONNX or transformers",
    .examples =
        "ane-train export birds --coreml Birds.mlpackage --half\n"
        "ane-train export digits --onnx digits.onnx\n"
        "ane-train export mine --merged mine-merged",
    .groups = {&export_options},
    .run = run,
};
