// The state of `ane-train train`, which the files of this folder share.
#pragma once

#include "cli/cli.h"
#include "cli/support/progress.h"
#include "cli/train/metrics_file.h"

// One command may restart itself as a new process (restart.c). These are sums over its processes.
typedef struct {
    double restarts, steps, compiles, cache_hits, evaluations;
    double compile_seconds, device_seconds, host_seconds;
} cli_totals;

typedef struct {
    const char *folder;  // This is NULL without --out.
    bool temporary;      // The folder exists only to carry a checkpoint to a new process.
    int lock;            // This descriptor holds the folder's lock, or is -1.
    cli_totals earlier;  // These are the totals of the processes that this one replaced.

    cli_training training;
    ane_task task;
    const char *length_reason;  // This says why the command chose the length, or is NULL.
    cli_metrics_file metrics;
    cli_progress display;
    int64_t first_step;  // This process began after this step.
    int64_t saved_step;  // The checkpoint is of this step. It is -1 if there is no checkpoint.
    int64_t checkpoint_every;
    float first_loss;  // This is the first loss that this process saw, or 0 before then.
    double saved_at, flushed_at;
    cli_status failure;  // This is set if the work between two steps failed.
} cli_train;

// Sets the number of epochs if the user gave no length. The training data must be open.
void cli_train_choose_length(cli_train *train);
// Trains to the end, or until a signal or a failure. A failure of ane_trainer_fit() is not
// reported, but left in `*fit_status`.
cli_status cli_train_fit(cli_train *train, ane_status *fit_status);
cli_status cli_train_checkpoint(cli_train *train);

// Prints the data, the model and the backend, before the first step.
void cli_train_announce(const cli_train *train);
// Adds the figures so far to the command's result.
void cli_train_summarise(const cli_train *train, cJSON *result);
// Scores the model, prints the outcome and writes the report. If the scoring fails, its status is
// left in `*library`. ANE_E_COMPILE_LIMIT is not reported, so that the caller can restart.
cli_status cli_train_conclude(const cli_train *train, cJSON *result, ane_status *library);

cli_totals cli_train_totals(const cli_train *train);
// Saves a checkpoint and replaces this process with one that resumes from it. It returns only if
// that fails.
cli_status cli_train_restart(cli_train *train);
// Takes over the lock and the totals that cli_train_restart() passed to this process.
cli_status cli_train_carry_on(cli_train *train, const char *handover);
