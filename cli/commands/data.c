// `ane-train data`: fetching the named data sets.
#include "cli/commands/data.h"

#include "cli/support/download.h"

static const char *mirror;

static const cli_group fetch_options = {
    "Download",
    (const cli_option[]){
        {"mirror", CLI_TEXT, &mirror, "URL", .help = "Take the files from this folder's URL"},
        {0},
    },
};

static cli_status fetch(const cli_call *call) {
    const char *name = call->operands[0];
    cli_json_text(call->result, "name", name);
    cli_download_display display = {.downloaded =
                                        cJSON_AddArrayToObject(call->result, "downloaded")};
    CLI_TRY(cli_check(ane_data_fetch(name, mirror, cli_show_download, &display)));
    cli_print(
        "%s is %s, with its checksums right. Train on it with:\n  ane-train train --data %s\n",
        name, display.file ? "in the cache" : "already in the cache", name);
    return CLI_DONE;
}

static const cli_command fetch_command = {
    .name = "fetch",
    .operands = "NAME",
    .summary = "Download mnist or fashion-mnist",
    .details =
        "The files go into the cache folder, where --data NAME finds them. This and `model fetch` "
        "are the only commands that use the network.",
    .examples = "ane-train data fetch mnist",
    .groups = {&fetch_options},
    .run = fetch,
};

const cli_command cli_data_command = {
    .name = "data",
    .summary = "See how a data set is read, or download one",
    .subcommands = {&cli_data_show_command, &fetch_command},
};
