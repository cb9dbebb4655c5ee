// `ane-train sample`: text from a model of text.
#include <stdio.h>

#include "cli/cli.h"

static const char *prompt;
static ane_sample_options options;

static const cli_group sample_options = {
    "Sampling",
    (const cli_option[]){
        {"prompt", CLI_TEXT, &prompt, "TEXT", .help = "The text to continue"},
        {"length", CLI_INT, &options.length, "N", .help = "The most characters or tokens to add",
         .least = 1, .most = 1e7},
        {"temperature", CLI_FLOAT, &options.temperature, "X",
         .help = "Higher is more varied; 0 takes the likeliest token each time"},
        {"top-k", CLI_INT, &options.top_k, "N", .help = "Draw only from the N likeliest tokens"},
        {"top-p", CLI_FLOAT, &options.top_p, "X",
         .help = "Draw only from the likeliest tokens that have this share of the probability",
         .most = 1},
        {"ignore-end", CLI_FLAG, &options.ignore_end, .help = "Go on after the end token"},
        {"seed", CLI_SEED, &options.seed, "N", .help = "Another seed gives another text"},
        {0},
    },
};

static void set_defaults(void) {
    cli_run_inference_defaults();
    options = ane_sample_options_default();
    options.length = 500;
    options.temperature = 0.8f;
}

// The prompt is shown with the first text, so that it never precedes an error about itself.
static bool show_text(void *context, const char *text) {
    const char **unshown_prompt = context;
    cli_print("%s%s", *unshown_prompt, text);
    *unshown_prompt = "";
    return fflush(stdout) == 0;
}

static cli_status sample(ane_model *model, cJSON *result) {
    if (ane_model_describe(model)->task != ANE_TASK_TEXT)
        return cli_usage("this model was not trained on text: use `ane-train predict`");
    if (!prompt) prompt = "";
    const char *unshown_prompt = prompt, *text;
    ane_sample_options streamed = options;
    streamed.on_text = show_text;
    streamed.context = &unshown_prompt;
    CLI_TRY(cli_check(ane_model_sample_with(model, prompt, &streamed, &text)));
    cli_print("%s\n", unshown_prompt);
    if (!*text) cli_note("The model ended its text at once. --ignore-end makes it go on.");
    cli_json_text(result, "prompt", prompt);
    cli_json_text(result, "text", text);
    cli_json_backend(result, ane_session_describe(ane_model_session(model)));
    return CLI_DONE;
}

static cli_status run(const cli_call *call) {
    ane_config *config = &cli_settings.config;
    if (options.top_p == 0) return cli_usage("--top-p must be above 0");
    config->batch = 1;
    // Only the CPU keeps a cache of keys and values. A device runs a whole window for each token.
    if (config->backend == ANE_BACKEND_AUTO) config->backend = ANE_BACKEND_CPU;
    ane_model *model = NULL;
    cli_status status = cli_run_open_model(call->operands[0], &model);
    if (!status) status = sample(model, call->result);
    ane_model_free(model);
    return status;
}

const cli_command cli_sample_command = {
    .name = "sample",
    .operands = "RUN",
    .summary = "Write text with a language model",
    .details =
        "RUN may also be a pretrained model's folder or name. The text is shown as it is written, "
        "on the CPU unless --backend says ane or sim.",
    .examples =
        "ane-train sample plays --prompt ROMEO: --length 300\n"
        "ane-train sample distilbert/distilgpt2 --prompt Dear --top-p 0.9",
    .groups = {&sample_options, &cli_backend_options},
    .set_defaults = set_defaults,
    .run = run,
};
