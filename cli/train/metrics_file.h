// A run's metrics.jsonl: one line for each step.
#pragma once

#include "cli/support/output.h"

typedef struct {
    const char *path;  // NULL while closed.
    int file;
    cli_text pending;
    int64_t size;            // Of the whole lines that are in the file.
    int64_t step;            // Of the latest line.
    double seconds;          // Of training, up to that line.
    bool awaits_validation;  // The run stopped after that step, and perhaps before its validation.
} cli_metrics;

// Cuts the file back to the trainer's step, since a killed run may have logged further.
cli_status cli_metrics_open(cli_metrics *metrics, const char *path, const ane_progress *progress);
// Adds a line, unless the step has one.
void cli_metrics_add(cli_metrics *metrics, const ane_progress *progress, ane_task task);
// With `durable`, the lines reach the disk, so that no checkpoint is ahead of them.
cli_status cli_metrics_flush(cli_metrics *metrics, bool durable);
void cli_metrics_close(cli_metrics *metrics);

// The number under `key` in one line, or NaN. Far quicker than parsing a long run's lines.
double cli_metrics_value(const char *line, const char *key);
