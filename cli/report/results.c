// The report's view of what the model gets right and wrong.
#include <math.h>

#include "cli/report/report.h"
#include "cli/support/files.h"
#include "cli/support/picture.h"
#include "cli/train/run_folder.h"

enum { MOST_CLASSES_IN_MATRIX = 50, MOST_CLASSES_BESIDE = 13, MOST_LISTED_MISTAKES = 10 };

static const char *name_of(const cli_report *report, int index) {
    return cli_html(cli_output_name(ane_model_describe(report->model), index));
}

static void add_cell(cli_text *page, size_t count, size_t row_total, bool right) {
    if (!count) {
        cli_add(page, "<td></td>");
        return;
    }
    // The root makes rare mistakes visible.
    double share = (double)count / (double)row_total,
           strength = right ? share : fmin(1.4 * sqrt(share), 1);
    cli_add(page, "<td%s style=\"background:rgba(var(--%s),%.2f)\">%zu</td>",
            strength > 0.6 ? " class=\"strong\"" : "", right ? "right" : "wrong", strength, count);
}

static void add_confusion(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    int width = 0;
    for (int i = 0; i < b->outputs; i++) width += cli_width(name_of(report, i));
    cli_add(page,
            "<section%s><h2>Confusion matrix</h2><p>Actual classes down, predicted across, on the "
            "%s data.</p>\n<table class=\"matrix\"><tr%s><th></th>",
            b->outputs > MOST_CLASSES_BESIDE ? " class=\"wide\"" : "", report->data_name,
            width > 45 && width > 3 * b->outputs ? " class=\"upright\"" : "");
    for (int i = 0; i < b->outputs; i++)
        cli_add(page, "<th scope=\"col\">%s</th>", name_of(report, i));
    for (int i = 0; i < b->outputs; i++) {
        cli_add(page, "</tr>\n<tr><th scope=\"row\">%s</th>", name_of(report, i));
        for (int j = 0; j < b->outputs; j++)
            add_cell(page, b->confusion[i * b->outputs + j], b->figures[i].actual, i == j);
    }
    cli_add(page, "</tr></table></section>\n");
}

// What the model said, and what was right.
static const char *answer(const cli_report *report, const cli_mistake *mistake, bool predicted) {
    if (report->breakdown->task == ANE_TASK_NUMBERS)
        return cli_figure(predicted ? mistake->value : mistake->target);
    return name_of(report, predicted ? mistake->predicted : mistake->actual);
}

static const char *detail(const cli_report *report, const cli_mistake *mistake) {
    bool numbers = report->breakdown->task == ANE_TASK_NUMBERS;
    return numbers ? name_of(report, mistake->actual) : cli_percent(mistake->value);
}

static cli_status add_pictures(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    cli_add(page, "<div class=\"pictures\">\n");
    for (const cli_mistake *mistake = b->worst; mistake < b->worst + b->worst_count; mistake++) {
        cli_picture picture;
        CLI_TRY(cli_check(
            cli_picture_read(report->data, mistake->sample, CLI_LARGEST_PICTURE, &picture)));
        const char *name = cli_html(cli_sample_name(report->data, mistake->sample));
        cli_add(page, "<figure title=\"%s (%s)\"><img alt=\"%s\" src=\"", name,
                detail(report, mistake), name);
        cli_picture_add_url(page, &picture);
        cli_add(page, "\"><figcaption><b>%s</b>, not %s</figcaption></figure>\n",
                answer(report, mistake, true), answer(report, mistake, false));
    }
    cli_add(page, "</div>");
    return CLI_DONE;
}

static void add_mistake_rows(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    cli_add(page,
            "<table "
            "class=\"list\"><tr><th>sample</th><th>actual</th><th>predicted</th><th>%s</th></tr>\n",
            b->task == ANE_TASK_NUMBERS ? "target" : "probability");
    for (int i = 0; i < b->worst_count && i < MOST_LISTED_MISTAKES; i++) {
        const cli_mistake *mistake = &b->worst[i];
        cli_add(page, "<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                cli_html(cli_sample_name(report->data, mistake->sample)),
                answer(report, mistake, false), answer(report, mistake, true),
                detail(report, mistake));
    }
    cli_add(page, "</table>");
}

static cli_status add_mistakes(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    const char *remark = !b->worst_count               ? "There are none"
                         : b->task == ANE_TASK_NUMBERS ? "The answers that are furthest off"
                                                       : "The wrong answers that it is surest of";
    cli_add(page, "<section><h2>Worst mistakes</h2><p>%s, on the %s data.</p>\n", remark,
            report->data_name);
    if (ane_data_describe(report->data)->images)
        CLI_TRY(add_pictures(page, report));
    else if (b->worst_count)
        add_mistake_rows(page, report);
    cli_add(page, "</section>\n");
    return CLI_DONE;
}

static void add_figures(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    bool numbers = b->task == ANE_TASK_NUMBERS;
    cli_add(page,
            "<section%s><h2>By %s</h2><p>On the %s data</p><div class=\"scroll\"><table "
            "class=\"list\"><tr>%s</tr>\n",
            numbers ? "" : " class=\"wide\"", numbers ? "target" : "class", report->data_name,
            numbers ? "<th>target</th><th>mean error</th><th>RMSE</th><th>R&#178;</th>"
                    : "<th>class</th><th>samples</th><th>precision</th><th>recall</th><th>F1</th>");
    for (int i = 0; i < b->outputs; i++) {
        const cli_output_figures *f = &b->figures[i];
        cli_add(page, "<tr><td>%s</td>", name_of(report, i));
        if (numbers)
            cli_add(page, "<td>%s</td><td>%s</td><td>%s</td></tr>\n", cli_figure(f->mae),
                    cli_figure(f->rmse), isnan(f->r2) ? "-" : cli_format("%.4f", f->r2));
        else
            cli_add(page, "<td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                    cli_count((int64_t)f->actual), cli_percent(f->precision),
                    cli_percent(f->recall), cli_percent(f->f1));
    }
    cli_add(page, "</table></div></section>\n");
}

// From the saved model, one row at a time on the CPU: a character costs a whole pass.
static cli_status add_sample(cli_text *page, const cli_report *report) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.batch = 1;
    ane_model *model = NULL;
    const char *text = NULL;
    ane_status status = ane_model_load(cli_join(report->folder, CLI_MODEL_FILE), &config, &model);
    if (!status) status = ane_model_sample(model, "", 300, 0.8f, 0, &text);
    if (!status)
        cli_add(page,
                "<section class=\"wide\"><h2>What it writes</h2><p>At a temperature of 0.8</p>"
                "<pre>%s</pre></section>\n",
                cli_html(text));
    ane_model_free(model);
    return cli_check(status);
}

cli_status cli_report_add_results(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    if (b->task == ANE_TASK_TEXT) return add_sample(page, report);
    if (b->task == ANE_TASK_NUMBERS) cli_report_add_scatter(page, report);
    if (b->confusion && b->outputs <= MOST_CLASSES_IN_MATRIX) add_confusion(page, report);
    CLI_TRY(add_mistakes(page, report));
    add_figures(page, report);
    return CLI_DONE;
}
