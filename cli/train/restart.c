// Some systems compile only so many programs for one process. The run then goes on in a new one.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/support/paths.h"
#include "cli/support/signals.h"
#include "cli/train/config_file.h"
#include "cli/train/run_folder.h"
#include "cli/train/train.h"

#define TOTAL(field) \
    { #field, offsetof(cli_totals, field) }
static const struct {
    const char *key;
    size_t offset;
} totals_fields[] = {TOTAL(restarts),       TOTAL(steps),       TOTAL(compiles),
                     TOTAL(cache_hits),     TOTAL(evaluations), TOTAL(compile_seconds),
                     TOTAL(device_seconds), TOTAL(host_seconds)};

static double *total_at(cli_totals *totals, size_t index) {
    return (double *)((char *)totals + totals_fields[index].offset);
}

cli_totals cli_train_totals(const cli_train *train) {
    ane_trainer *trainer = train->training.trainer;
    const ane_session_info *info = ane_session_describe(cli_session(trainer));
    cli_totals totals = train->earlier;
    totals.steps += (double)(ane_trainer_progress(trainer)->step->step - train->first_step);
    totals.compiles += (double)info->compiles;
    totals.cache_hits += (double)info->cache_hits;
    totals.evaluations += (double)info->evaluations;
    totals.compile_seconds += info->compile_seconds;
    totals.device_seconds += info->device_seconds;
    totals.host_seconds += info->host_seconds;
    return totals;
}

// Gives the JSON that the next process gets as --carry-on: the lock's descriptor and the totals.
static const char *describe_handover(const cli_train *train) {
    cli_totals totals = cli_train_totals(train);
    totals.restarts++;
    cJSON *state = cJSON_CreateObject();
    cJSON_AddNumberToObject(state, "lock", train->lock);
    cJSON_AddNumberToObject(state, "temporary", train->temporary);
    for (size_t i = 0; i < ANE_LENGTH(totals_fields); i++)
        cJSON_AddNumberToObject(state, totals_fields[i].key, *total_at(&totals, i));
    const char *text = cli_keep_string(cli_json_print(state, false));
    cJSON_Delete(state);
    return text;
}

cli_status cli_train_carry_on(cli_train *train, const char *handover) {
    cJSON *state = cJSON_Parse(handover);
    double lock = cli_json_number(state, "lock");
    train->temporary = cli_json_number(state, "temporary") == 1;
    for (size_t i = 0; i < ANE_LENGTH(totals_fields); i++)
        *total_at(&train->earlier, i) = cli_json_number(state, totals_fields[i].key);
    cJSON_Delete(state);
    if (!(lock >= 0 && lock < 1e6) || fcntl((int)lock, F_SETFD, FD_CLOEXEC) != 0)
        return cli_usage("--carry-on is for ane-train's own use");
    train->lock = (int)lock;
    return CLI_DONE;
}

static cli_status make_temporary_run(cli_train *train) {
    const char *parent = getenv("TMPDIR");
    char *folder = cli_format("%s/ane-train-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) return cli_fail("cannot create %s: %s", folder, strerror(errno));
    train->folder = folder;
    train->temporary = true;
    CLI_TRY(cli_run_lock(folder, &train->lock));
    return cli_config_write(cli_join(folder, CLI_CONFIG_FILE));
}

cli_status cli_train_restart(cli_train *train) {
    int64_t step = ane_trainer_progress(train->training.trainer)->step->step;
    if (train->earlier.restarts > 0 && step == train->first_step)
        return cli_fail("%s; a fresh process got no further", ane_last_error());
    if (train->earlier.restarts == 0)
        cli_warn(
            "This system compiles only so many programs for a process: carrying on from step "
            "%s in a fresh one, as often as needed.",
            cli_count(step));
    if (!train->folder) CLI_TRY(make_temporary_run(train));
    CLI_TRY(cli_train_checkpoint(train));
    const char *arguments[] = {cli_executable(),
                               "train",
                               "--resume",
                               "--out",
                               train->folder,
                               "--carry-on",
                               describe_handover(train),
                               cli_output.json ? "--json" : "--no-json",
                               cli_output.quiet ? "--quiet" : "--no-quiet",
                               cli_output.verbose ? "--verbose" : "--no-verbose",
                               NULL};
    cli_training_close(&train->training);  // This also removes the programs' folders.
    cli_signals_hold();
    if (cli_stop_requested()) return cli_fail("interrupted at step %s", cli_count(step));
    cli_bar_erase();
    fflush(NULL);
    fcntl(train->lock, F_SETFD, 0);  // The next process inherits the lock.
    execvp(arguments[0], (char *const *)arguments);
    return cli_fail("cannot start %s again: %s", arguments[0], strerror(errno));
}
