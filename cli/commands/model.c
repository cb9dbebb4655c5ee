// `ane-train model`: fetching pretrained models.
#include "cli/support/download.h"

static cli_status fetch(const cli_call *call) {
    const char *name = call->operands[0];
    cli_json_text(call->result, "name", name);
    cli_download_display display = {.downloaded =
                                        cJSON_AddArrayToObject(call->result, "downloaded")};
    CLI_TRY(cli_check(ane_hub_fetch(name, cli_show_download, &display)));
    char *folder;
    CLI_TRY(cli_check(ane_hub_find(name, &folder)));
    cli_json_text(call->result, "folder", folder);
    cli_print("%s is %sin %s\nFine-tune it with:\n  ane-train train --init %s --data YOUR_DATA\n",
              name, display.file ? "" : "already ", folder, name);
    free(folder);
    return CLI_DONE;
}

static const cli_command fetch_command = {
    .name = "fetch",
    .operands = "NAME",
    .summary = "Download a pretrained model from huggingface.co",
    .details =
        "The model's configuration, weights and tokenizer go into the cache folder, where the "
        "other commands find them by NAME. HF_ENDPOINT names another server. A private or gated "
        "model needs your token in HF_TOKEN, which is sent to that server alone.",
    .examples = "ane-train model fetch HuggingFaceTB/SmolLM2-135M-Instruct",
    .run = fetch,
};

const cli_command cli_model_command = {
    .name = "model",
    .summary = "Download a pretrained model",
    .subcommands = {&fetch_command},
};
