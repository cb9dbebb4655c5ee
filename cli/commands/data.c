// `ane-train data`: fetching the named data sets.
#include "cli/commands/data.h"

#include <string.h>

static const char *mirror;

static const cli_group fetch_options = {
    "Download",
    (const cli_option[]){
        {"mirror", CLI_TEXT, &mirror, "URL", .help = "Take the files from this folder's URL"},
        {0},
    },
};

typedef struct {
    const char *file;
    double drawn_at;
    cJSON *downloaded;
} fetch_display;

static bool show_progress(void *context, const char *file, uint64_t done, uint64_t total) {
    fetch_display *display = context;
    if (!display->file || strcmp(display->file, file) != 0) {
        display->file = cli_format("%s", file);
        cJSON_AddItemToArray(display->downloaded, cJSON_CreateString(file));
        cli_note("Downloading %s", file);
    }
    if (total && cli_now() - display->drawn_at > 0.1) {
        display->drawn_at = cli_now();
        cli_bar("", (double)done / (double)total, "%.1f of %.1f MB", (double)done / 1e6,
                (double)total / 1e6);
    }
    return true;
}

static cli_status fetch(const cli_call *call) {
    const char *name = call->operands[0];
    cli_json_text(call->result, "name", name);
    fetch_display display = {.downloaded = cJSON_AddArrayToObject(call->result, "downloaded")};
    CLI_TRY(cli_check(ane_data_fetch(name, mirror, show_progress, &display)));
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
        "The files go into the cache folder, where --data NAME finds them. This is the only "
        "command that uses the network.",
    .examples = "ane-train data fetch mnist",
    .groups = {&fetch_options},
    .run = fetch,
};

const cli_command cli_data_command = {
    .name = "data",
    .summary = "See how a data set is read, or download one",
    .subcommands = {&cli_data_show_command, &fetch_command},
};
