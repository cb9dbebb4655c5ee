// `ane-train export`: a saved model in another tool's format.
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/train/run_folder.h"

static const char *onnx;
static bool raw_inputs;

static const cli_group export_options = {
    "Formats",
    (const cli_option[]){
        {"onnx", CLI_PATH, &onnx, "FILE",
         .help = "Write ONNX for any batch size, with the input \"x\" and the outputs \"output\" "
                 "(raw) and \"prediction\""},
        {"raw-inputs", CLI_FLAG, &raw_inputs,
         .help = "Build the standardising of a table's numbers into the file, so that \"x\" takes "
                 "them as they are"},
        {0},
    },
};

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static cli_status run(const cli_call *call) {
    if (!onnx) return cli_usage("--onnx is missing: ane-train export RUN --onnx FILE");

    const char *weights;
    CLI_TRY(cli_run_weights(call->operands[0], &weights));
    if (is_same_file(weights, onnx))
        return cli_usage("%s is the model itself: choose another file", cli_safe(onnx));
    cli_settings.config.backend = ANE_BACKEND_CPU;  // Exporting needs no device.
    ane_model *model = NULL;
    cli_status status = cli_run_open_model(weights, &model);
    bool caller_scales = !status && !raw_inputs && ane_model_describe(model)->scales_inputs;
    if (!status)
        status = cli_check(raw_inputs ? ane_model_export_onnx_raw(model, onnx)
                                      : ane_model_export_onnx(model, onnx));
    ane_model_free(model);
    CLI_TRY(status);
    cli_json_text(call->result, "onnx", onnx);
    cli_print("Wrote %s\n", cli_safe(onnx));
    cJSON_AddBoolToObject(call->result, "needs_standardised_inputs", caller_scales);
    if (caller_scales)
        cli_warn(
            "This model was trained on standardised numbers, so its caller must standardise "
            "each input as (value - mean) / scale, with the figures under \"schema\" in the "
            "file's metadata. --raw-inputs builds that step into the file.");
    return CLI_DONE;
}

const cli_command cli_export_command = {
    .name = "export",
    .operands = "RUN",
    .summary = "Write a model as ONNX",
    .details = "ONNX is the usual way into Core ML and into apps.",
    .examples = "ane-train export digits --onnx digits.onnx",
    .groups = {&export_options},
    .run = run,
};
