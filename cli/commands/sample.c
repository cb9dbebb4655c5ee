// `ane-train sample`: text from a model of text.
#include "cli/cli.h"
#include "cli/train/run_folder.h"

static struct {
    const char *prompt;
    int length;
    float temperature;
    uint64_t seed;
} flags = {.length = 500, .temperature = 0.8f};

static const cli_group sample_options = {
    "Sampling",
    (const cli_option[]){
        {"prompt", CLI_TEXT, &flags.prompt, "TEXT", .help = "The text to continue"},
        {"length", CLI_INT, &flags.length, "N", .help = "Characters to add", .least = 1,
         .most = 1e7},
        {"temperature", CLI_FLOAT, &flags.temperature, "X",
         .help = "Higher is more varied; 0 takes the likeliest character each time"},
        {"seed", CLI_SEED, &flags.seed, "N", .help = "Another seed gives another text"},
        {0},
    },
};

static cli_status sample(ane_model *model, cJSON *result) {
    if (ane_model_describe(model)->task != ANE_TASK_TEXT)
        return cli_usage("this model was not trained on text: use `ane-train predict`");
    const char *prompt = flags.prompt ? flags.prompt : "", *text;
    CLI_TRY(cli_check(
        ane_model_sample(model, prompt, flags.length, flags.temperature, flags.seed, &text)));
    cli_json_text(result, "prompt", prompt);
    cli_json_text(result, "text", text);
    cli_print("%s%s\n", prompt, text);
    cli_json_backend(result, ane_session_describe(ane_model_session(model)));
    return CLI_DONE;
}

static cli_status run(const cli_call *call) {
    cli_settings.config.batch = 1;
    ane_model *model = NULL;
    cli_status status = cli_run_open_model(call->operands[0], &model);
    if (!status) status = sample(model, call->result);
    ane_model_free(model);
    return status;
}

const cli_command cli_sample_command = {
    .name = "sample",
    .operands = "RUN",
    .summary = "Write text with a model that was trained on text",
    .examples = "ane-train sample plays --prompt ROMEO: --length 300",
    .groups = {&sample_options, &cli_backend_options},
    .set_defaults = cli_run_inference_defaults,
    .run = run,
};
