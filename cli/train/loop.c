// The work between steps: logging, showing progress and saving checkpoints. A step may take only
// 50 us, so after most steps this just adds a line to a buffer.
#include <math.h>

#include "cli/support/signals.h"
#include "cli/train/run_folder.h"
#include "cli/train/train.h"

static const double checkpoint_interval = 30, flush_interval = 0.5;

cli_status cli_train_checkpoint(cli_train *train) {
    CLI_TRY(cli_metrics_file_flush(&train->metrics, true));
    cli_mark mark = cli_kept_mark();
    ane_trainer *trainer = train->training.trainer;
    cli_status status = cli_run_save_checkpoint(train->folder, trainer);
    CLI_TRY(status);  // The error's message is a kept string, and must not be released.
    cli_release_kept(mark);
    train->saved_step = ane_trainer_progress(trainer)->step->step;
    train->saved_at = cli_now();
    return CLI_DONE;
}

static bool checkpoint_is_due(const cli_train *train, const ane_step *step, double now) {
    // Weights that have overflowed or run away must not replace the last good ones.
    if (!train->metrics.path || step->skipped || step->loss > 10 * fmaxf(train->first_loss, 1))
        return false;
    int64_t every = train->checkpoint_every;
    if (every) return step->step / every > train->saved_step / every;
    return now - train->saved_at >= checkpoint_interval;
}

static bool after_step(void *context, const ane_progress *progress) {
    cli_train *train = context;
    double now = cli_now();
    cli_metrics_file_add(&train->metrics, progress, train->task);
    if (train->first_loss == 0 && !progress->step->skipped)
        train->first_loss = progress->step->loss;
    cli_progress_show(&train->display, progress, now);
    if (now - train->flushed_at >= flush_interval) {
        train->failure = cli_metrics_file_flush(&train->metrics, false);
        train->flushed_at = now;
    }
    return !train->failure && !cli_stop_requested() &&
           !checkpoint_is_due(train, progress->step, now);
}

cli_status cli_train_fit(cli_train *train, ane_status *fit_status) {
    ane_trainer *trainer = train->training.trainer;
    cli_progress_start(&train->display, ane_trainer_progress(trainer), train->task);
    train->saved_at = train->flushed_at = cli_now();
    for (;;) {
        *fit_status = ane_trainer_fit(trainer, train->training.validation, after_step, train);
        // A stop cancels a pass over photos, which loses nothing: a resumed run repeats the pass.
        if (*fit_status == ANE_E_IO && cli_stop_requested()) *fit_status = ANE_OK;
        const ane_progress *progress = ane_trainer_progress(trainer);
        // If a validation failed, the step before it was completed but has not been logged.
        cli_metrics_file_add(&train->metrics, progress, train->task);
        if (train->failure) return train->failure;
        if (*fit_status || progress->finished || cli_stop_requested()) break;
        CLI_TRY(cli_train_checkpoint(train));
    }
    cli_bar_erase();
    return cli_metrics_file_flush(&train->metrics, false);
}
