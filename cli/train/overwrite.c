#include "cli/train/overwrite.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/support/paths.h"
#include "cli/train/config_file.h"
#include "cli/train/run_folder.h"

// The model moves last, so that the folder has the old weights until it has the new ones.
static const struct {
    const char *name;
    bool has_replacement;  // The new run brings a file of this name.
} moves[] = {{CLI_REPORT_FILE, false},    {CLI_METRICS_FILE, false},    {CLI_CONFIG_FILE, true},
             {CLI_CHECKPOINT_FILE, true}, {CLI_UNFINISHED_FILE, false}, {CLI_ADAPTER_FOLDER, false},
             {CLI_MODEL_FILE, false}};

static const char *replaced_path(const char *folder, int number) {
    return cli_join(folder, cli_format(CLI_REPLACED_PREFIX "%d", number));
}

static int count_replaced(const char *folder) {
    int count = 0;
    while (ane_path_exists(replaced_path(folder, count + 1))) count++;
    return count;
}

static cli_status move_if_there(const char *from, const char *to) {
    if (rename(from, to) == 0 || errno == ENOENT) return CLI_DONE;
    const char *cause = strerror(errno);
    return cli_fail("cannot move %s to %s: %s", cli_safe(from), cli_safe(to), cause);
}

// This may be run again after a kill at any point. A file in `folder` is the old run's as long as
// its replacement is still in `incoming`.
static cli_status swap_files(const char *folder, const char *incoming, const char *old) {
    for (size_t i = 0; i < ANE_LENGTH(moves); i++) {
        const char *current = cli_join(folder, moves[i].name);
        const char *replacement = cli_join(incoming, moves[i].name);
        if (moves[i].has_replacement && !ane_path_exists(replacement)) continue;
        CLI_TRY(move_if_there(current, cli_join(old, moves[i].name)));
        if (moves[i].has_replacement) CLI_TRY(move_if_there(replacement, current));
    }
    return move_if_there(old, replaced_path(folder, count_replaced(folder) + 1));
}

cli_status cli_overwrite_recover(const char *folder) {
    const char *incoming = cli_join(folder, CLI_INCOMING_FOLDER), *old = cli_join(incoming, "old");
    if (!ane_is_folder(incoming)) return CLI_DONE;
    if (ane_is_folder(old)) CLI_TRY(swap_files(folder, incoming, old));
    return cli_run_remove(incoming);
}

static cli_status write_incoming(const char *incoming, ane_trainer *trainer) {
    CLI_TRY(cli_check(ane_folder_create(incoming)));
    CLI_TRY(cli_config_write(cli_join(incoming, CLI_CONFIG_FILE)));
    CLI_TRY(cli_check(ane_trainer_save(trainer, cli_join(incoming, CLI_CHECKPOINT_FILE))));
    return cli_check(ane_folder_create(cli_join(incoming, "old")));
}

cli_status cli_overwrite(const char *folder, ane_trainer *trainer) {
    cli_status written = write_incoming(cli_join(folder, CLI_INCOMING_FOLDER), trainer);
    cli_status settled = cli_overwrite_recover(folder);
    if (written) cli_warn("The run in %s is as it was.", cli_safe(folder));
    return written ? written : settled;
}

const char *cli_replaced_run(const char *folder) {
    int count = count_replaced(folder);
    return count ? replaced_path(folder, count) : NULL;
}

cli_status cli_remove_replaced_runs(const char *folder) {
    for (int number = count_replaced(folder); number > 0; number--)
        CLI_TRY(cli_run_remove(replaced_path(folder, number)));
    return CLI_DONE;
}
