// How far a run is: a bar on a terminal, plain lines elsewhere, and a line for each epoch.
#pragma once

#include "cli/support/output.h"

typedef struct {
    ane_task task;
    bool has_bar;
    int64_t first_step;
    double started, shown, epoch_shown;  // Times.
    double loss, accuracy;               // Averages over recent steps.
    int averaged;
} cli_progress;

void cli_progress_start(cli_progress *display, const ane_progress *progress, ane_task task);
void cli_progress_show(cli_progress *display, const ane_progress *progress, double now);

// Such as "Test: loss 0.0712  accuracy 97.81%  (10,000 samples)".
void cli_print_score(const char *title, const ane_score *score, ane_task task);
// Adds PREFIXloss, PREFIXaccuracy and PREFIXrmse, as null where `score` or the task has none.
void cli_json_score(cJSON *object, const char *prefix, const ane_score *score, ane_task task);
