#include "cli/support/progress.h"

#include <math.h>

#include "cli/support/process.h"
#include "cli/support/scores.h"
#include "cli/support/signals.h"

static const double bar_interval = 0.1, line_interval = 10, epoch_interval = 0.5;
enum { AVERAGED_STEPS = 50, EPOCHS_ALWAYS_SHOWN = 20 };

void cli_progress_start(cli_progress *display, const ane_progress *progress, ane_task task) {
    double now = cli_now();
    *display = (cli_progress){.task = task,
                              .has_bar = cli_has_bar(),
                              .started = now,
                              .shown = now,
                              .epoch_shown = now,
                              .first_step = progress->step->step};
}

static void show_epoch(const cli_progress *display, const ane_progress *progress) {
    const char *trained =
        cli_describe_loss(progress->epoch_loss, progress->epoch_accuracy, display->task);
    if (progress->validation)
        cli_note("epoch %-3d %s   validation %s", progress->step->epoch, trained,
                 cli_describe_score(progress->validation, display->task));
    else
        cli_note("epoch %-3d %s", progress->step->epoch, trained);
}

static void show_steps(const cli_progress *display, const ane_step *step, double now) {
    cli_mark mark = cli_kept_mark();
    double pace = (now - display->started) / fmax((double)(step->step - display->first_step), 1);
    double seconds = pace * (double)(step->total_steps - step->step);
    const char *left = seconds < 59 ? cli_format("%.0f s", ceil(seconds)) : cli_duration(seconds);
    const char *figures = cli_describe_loss(display->loss, display->accuracy, display->task);
    double done = (double)step->step / (double)step->total_steps;
    if (display->has_bar)
        cli_bar(cli_format("epoch %-3d", step->epoch), done, "%3.0f%%  %5s left  %s",
                floor(100 * done), left, figures);
    else
        cli_note("step %s of %s  %s  %s left", cli_count(step->step), cli_count(step->total_steps),
                 figures, left);
    cli_release_kept(mark);
}

void cli_progress_show(cli_progress *display, const ane_progress *progress, double now) {
    const ane_step *step = progress->step;
    if (isfinite(step->loss)) {
        if (display->averaged < AVERAGED_STEPS) display->averaged++;
        display->loss += (step->loss - display->loss) / display->averaged;
        display->accuracy += (step->accuracy - display->accuracy) / display->averaged;
    }
    // A small table goes through thousands of epochs a second, so later epochs are shown by time.
    bool epoch_due = step->epoch <= EPOCHS_ALWAYS_SHOWN || progress->finished ||
                     now - display->epoch_shown >= epoch_interval;
    if (step->ends_epoch && epoch_due) {
        show_epoch(display, progress);
        display->epoch_shown = now;
        display->shown = display->has_bar ? 0 : now;
    }
    if (now - display->shown < (display->has_bar ? bar_interval : line_interval)) return;
    if (!progress->finished) show_steps(display, step, now);
    display->shown = now;
}

bool cli_progress_show_images(void *context, const char *work, size_t done, size_t total) {
    (void)context;
    static double shown;
    static bool working;
    double now = cli_now();
    if (!working) shown = cli_has_bar() ? 0 : now;
    working = done < total;
    if (!working) {
        cli_bar_erase();
    } else if (now - shown >= (cli_has_bar() ? bar_interval : line_interval)) {
        cli_mark mark = cli_kept_mark();
        const char *count =
            cli_format("%s of %s", cli_count((int64_t)done), cli_count((int64_t)total));
        if (cli_has_bar())
            cli_bar(work, (double)done / (double)total, "%s", count);
        else
            cli_note("%s: %s", work, count);
        cli_release_kept(mark);
        shown = now;
    }
    return !cli_stop_requested();
}
