// `ane-train mil check`: lists what a MIL program does that the Neural Engine may refuse.
#include <string.h>

#include "cli/commands/mil.h"
#include "cli/support/paths.h"

enum { SHOWN_OF_A_RULE = 5, MOST_RULES = 128 };

static bool strict, all;
static const char *const severities[] = {"note", "warning", "error"};

static void add_findings(cJSON *result, const ane_mil *mil) {
    cJSON *list = cJSON_AddArrayToObject(result, "findings");
    const ane_mil_finding_info *finding;
    for (size_t i = 0; (finding = ane_mil_finding(mil, i)); i++) {
        cJSON *item = cli_json_item(list);
        cJSON_AddNumberToObject(item, "line", finding->line);
        cJSON_AddNumberToObject(item, "column", finding->column);
        cli_json_text(item, "severity", severities[finding->severity]);
        cli_json_text(item, "rule", finding->rule);
        cli_json_text(item, "message", finding->message);
        cli_json_text(item, "remedy", finding->remedy);
    }
}

static void add_report(cJSON *result, const ane_mil *mil, const ane_mil_report *report) {
    cJSON_AddBoolToObject(result, "parsed", report->parsed);
    cJSON_AddNumberToObject(result, "errors", (double)report->errors);
    cJSON_AddNumberToObject(result, "warnings", (double)report->warnings);
    cJSON_AddNumberToObject(result, "notes", (double)report->notes);
    add_findings(result, mil);
    if (!report->parsed) return;
    cJSON_AddNumberToObject(result, "operations", report->operations);
    cJSON_AddNumberToObject(result, "bytes_moved", report->bytes);
    cJSON_AddBoolToObject(result, "counted_all", report->counted_all);
    cJSON *times = cJSON_AddObjectToObject(result, "estimated_us");
    const ane_mil_estimate_info *estimate;
    for (size_t i = 0; (estimate = ane_mil_estimate(mil, i)); i++)
        cJSON_AddNumberToObject(times, estimate->chip, cli_short((float)(estimate->seconds * 1e6)));
}

// This counts the findings of one rule.
typedef struct {
    const char *rule;
    int64_t count;
} tally;

static int64_t count_up(tally *tallies, const char *rule) {
    size_t at = 0;
    while (at < MOST_RULES - 1 && tallies[at].rule && strcmp(tallies[at].rule, rule) != 0) at++;
    tallies[at].rule = rule;
    return ++tallies[at].count;
}

static void print_findings(const char *path, const ane_mil *mil) {
    static const cli_font fonts[] = {CLI_DIM, CLI_YELLOW, CLI_RED};
    tally tallies[MOST_RULES] = {0};
    const ane_mil_finding_info *finding;
    for (size_t i = 0; (finding = ane_mil_finding(mil, i)); i++) {
        int64_t count = count_up(tallies, finding->rule);
        if (count > SHOWN_OF_A_RULE && !all) continue;
        cli_print("%s:%d:%d: ", path, finding->line, finding->column);
        cli_style(fonts[finding->severity]);
        cli_print("%s:", severities[finding->severity]);
        cli_style(CLI_PLAIN);
        cli_print(" %s [%s]\n", finding->message, finding->rule);
        if (count == 1) cli_print("    remedy: %s\n", finding->remedy);
    }
    for (size_t i = 0; i < MOST_RULES && !all; i++) {
        if (tallies[i].count > SHOWN_OF_A_RULE)
            cli_print("and %s more of [%s]; --all lists them\n",
                      cli_count(tallies[i].count - SHOWN_OF_A_RULE), tallies[i].rule);
    }
}

static void print_cost(const ane_mil *mil, const ane_mil_report *report) {
    cli_print("One evaluation: %s, %s moved%s\n", cli_amount(report->operations, "FLOP"),
              cli_amount(report->bytes, "B"),
              report->counted_all ? "" : ", leaving out unknown ops and shapes");
    cli_print("Estimated time (a model, not a measurement):");
    const ane_mil_estimate_info *estimate;
    for (size_t i = 0; (estimate = ane_mil_estimate(mil, i)); i++)
        cli_print("%s %s %s", i ? "," : "", estimate->chip, cli_duration(estimate->seconds));
    cli_print("\n");
}

static cli_status report_on(const char *path, ane_mil *mil, cJSON *result) {
    const ane_mil_report *report;
    CLI_TRY(cli_check(ane_mil_check(mil, &report)));
    add_report(result, mil, report);
    if (!cli_output.json) print_findings(path, mil);
    if (!cli_output.json && report->parsed) print_cost(mil, report);
    const char *counts =
        cli_format("%s: %s, %s, %s", path, cli_plural((int64_t)report->errors, "error"),
                   cli_plural((int64_t)report->warnings, "warning"),
                   cli_plural((int64_t)report->notes, "note"));
    if (report->errors || (strict && report->warnings)) return cli_fail("%s", counts);
    cli_print("%s\n", counts);
    return CLI_DONE;
}

static cli_status check(const cli_call *call) {
    const char *path = call->operands[0];
    if (ane_is_folder(path)) path = cli_join(path, "model.mil");
    ane_mil *mil;
    CLI_TRY(cli_check(ane_mil_open(path, &mil)));
    cli_status status = report_on(cli_safe(path), mil, call->result);
    ane_mil_free(mil);
    return status;
}

static const cli_group options = {
    "Options",
    (const cli_option[]){
        {"strict", CLI_FLAG, &strict, .help = "Fail on warnings too"},
        {"all", CLI_FLAG, &all, .help = "List every finding, not just the first five of a rule"},
        {0},
    },
};

const cli_command cli_mil_check_command = {
    .name = "check",
    .operands = "FILE",
    .summary = "Check a MIL program against the Neural Engine's reported restrictions",
    .details =
        "FILE is a text, or a folder with a model.mil such as a .mlmodelc. Weight files beside it "
        "are checked too. It also counts operations and bytes, and estimates the time on each "
        "chip. The exit status is 1 if there is an error.",
    .examples = "ane-train mil check model.mil\nane-train mil check Model.mlmodelc --all",
    .groups = {&options},
    .run = check,
};
