// The state of `ane-train train`, which its parts share.
#pragma once

#include "cli/cli.h"
#include "cli/support/progress.h"
#include "cli/train/metrics_file.h"

// What the processes of one command have done, added up.
typedef struct {
    double restarts, steps, compiles, cache_hits, evaluations;
    double compile_seconds, device_seconds, host_seconds;
} cli_totals;

typedef struct {
    const char *folder;  // NULL without --out.
    bool temporary;      // The folder only carries a checkpoint to a fresh process.
    int lock;
    cli_totals earlier;  // In the processes that this one replaced.

    cli_training training;
    ane_task task;
    cli_metrics metrics;
    cli_progress display;
    int64_t first_step;  // Of this process.
    int64_t saved_step;  // Of the checkpoint. -1 if there is none.
    int64_t checkpoint_every;
    float first_loss;  // Of this process. 0 before it has one.
    double saved_at, flushed_at;
    cli_status failure;  // Of the work between steps.
} cli_train;

// Trains to the end, or until a signal or a failure. `*library` is the library's own verdict.
cli_status cli_train_fit(cli_train *train, ane_status *library);
cli_status cli_train_checkpoint(cli_train *train);

void cli_train_announce(const cli_train *train);
// Adds the figures so far to the command's result.
void cli_train_summarise(const cli_train *train, cJSON *result);
// Scores the model, prints the outcome and writes the report. It leaves ANE_E_COMPILE_LIMIT in
// `*library` for the caller to deal with.
cli_status cli_train_conclude(const cli_train *train, cJSON *result, ane_status *library);

cli_totals cli_train_totals(const cli_train *train);
// Saves a checkpoint and replaces this process with one that resumes from it. Returns on failure.
cli_status cli_train_restart(cli_train *train);
// Takes up what cli_train_restart() passed on.
cli_status cli_train_carry_on(cli_train *train, const char *handover);
