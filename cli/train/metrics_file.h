// A run's metrics.jsonl, which has one line for each step.
#pragma once

#include "cli/support/output.h"

typedef struct {
    const char *path;  // This is NULL while the file is closed.
    int file;
    ane_text pending;        // These lines have not been written yet.
    int64_t size;            // This many bytes of the file hold whole lines.
    int64_t step;            // The latest line is of this step.
    double seconds;          // Training had taken this long at that step.
    bool awaits_validation;  // The file's last line has no validation, which may yet come.
} cli_metrics_file;

// Opens the file and cuts it back to the trainer's step, since a killed run may have logged more.
// What an editor may have added, such as empty lines, CRLF or a byte-order mark, is taken out.
cli_status cli_metrics_file_open(cli_metrics_file *metrics, const char *path,
                                 const ane_progress *progress);
// Adds a line for the latest step, unless it has one.
void cli_metrics_file_add(cli_metrics_file *metrics, const ane_progress *progress, ane_task task);
// Writes the pending lines. With `durable` they reach the disk, so that a checkpoint that is saved
// next cannot be ahead of them.
cli_status cli_metrics_file_flush(cli_metrics_file *metrics, bool durable);
void cli_metrics_file_close(cli_metrics_file *metrics);
