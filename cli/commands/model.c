// `ane-train model`: fetching pretrained models.
#include <string.h>

#include "cli/support/download.h"

// Says how to fine-tune the model, or why that cannot be done.
static void advise(const char *name) {
    char *spec, *schema;
    int lora_rank;
    if (ane_model_inspect(name, &spec, &schema, &lora_rank)) {
        cli_warn("ane-train cannot open it: %s", ane_last_error());
        return;
    }
    bool takes_photos = spec && strncmp(spec, "resnet", strlen("resnet")) == 0;
    cli_print("Fine-tune it with:\n  ane-train train --init %s %s --out RUN\n", name,
              takes_photos ? "--freeze backbone --data PHOTOS" : "--lora 8 --data TEXT");
    free(spec);
    free(schema);
}

static cli_status fetch(const cli_call *call) {
    const char *name = call->operands[0];
    cli_json_text(call->result, "name", name);
    cli_download_display display = {.downloaded =
                                        cJSON_AddArrayToObject(call->result, "downloaded")};
    CLI_TRY(cli_check(ane_hub_fetch(name, cli_show_download, &display)));
    char *folder;
    CLI_TRY(cli_check(ane_hub_find(name, &folder)));
    cli_json_text(call->result, "folder", folder);
    cli_print("%s is %sin %s\n", name, display.file ? "" : "already ", folder);
    advise(name);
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
