// A run's report.html: one file, with no script, that loads nothing.
#pragma once

#include "cli/support/breakdown.h"
#include "cli/support/output.h"

typedef struct {
    const char *folder;
    ane_model *model;
    const cJSON *summary;   // As `train --json` prints it.
    const ane_data *data;   // What the breakdown is of.
    const char *data_name;  // "test", "validation" or "training".
    const cli_breakdown *breakdown;
} cli_report;

cli_status cli_report_write(const cli_report *report);

// The rest is shared by the report's parts.

// A user's text, safe in an element or in a quoted attribute. It lives until the program ends.
const char *cli_html(const char *text);
// NaN if the summary has no such number.
double cli_report_number(const cli_report *report, const char *key);
void cli_report_add_curves(cli_text *page, const cli_report *report);
void cli_report_add_scatter(cli_text *page, const cli_report *report);
cli_status cli_report_add_results(cli_text *page, const cli_report *report);
