// A run's report.html, which is one file that has no script and loads nothing.
#pragma once

#include "cli/support/output.h"
#include "cli/support/samples.h"

typedef struct {
    const char *folder;
    ane_model *model;
    ane_task task;
    const cJSON *summary;        // This is what `train --json` prints.
    const ane_data *data;        // The report shows the model's results on this data.
    const char *data_name;       // This is "test", "validation" or "training".
    const ane_metrics *metrics;  // These are measured on `data`, and are NULL for text.
} cli_report;

cli_status cli_report_write(const cli_report *report);

// The rest is shared by the files of this folder.

// Escapes a user's text for an element or a quoted attribute, and returns a kept string.
const char *cli_html(const char *text);
void cli_report_add_curves(ane_text *page, const cli_report *report);
cli_status cli_report_add_scatter(ane_text *page, const cli_report *report);
cli_status cli_report_add_results(ane_text *page, const cli_report *report);
