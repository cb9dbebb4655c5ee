// Shows how far a run is: as a bar on a terminal or as plain lines elsewhere, and a line an epoch.
#pragma once

#include "cli/support/output.h"

typedef struct {
    ane_task task;
    bool has_bar;
    int64_t first_step;
    double started, shown, epoch_shown;  // These are times from cli_now().
    double loss, accuracy;               // These are means over the last `averaged` steps.
    int averaged;
} cli_progress;

void cli_progress_start(cli_progress *display, const ane_progress *progress, ane_task task);
void cli_progress_show(cli_progress *display, const ane_progress *progress, double now);
// This is an ane_data_progress_fn. It cancels the work once the user has asked for a stop.
bool cli_progress_show_images(void *context, const char *work, size_t done, size_t total);
