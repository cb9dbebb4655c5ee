// The report's view of what the model gets right and wrong.
#include <math.h>

#include "cli/report/report.h"
#include "cli/support/paths.h"
#include "cli/support/picture.h"
#include "cli/train/run_folder.h"
#include "cli/train/shared_options.h"

enum { MOST_CLASSES_IN_MATRIX = 50, MOST_CLASSES_BESIDE = 13, MOST_LISTED_MISTAKES = 10 };

static const char *name_of(const cli_report *report, int index) {
    return cli_html(cli_output_name(ane_model_describe(report->model), index));
}

static void add_cell(ane_text *page, size_t count, size_t row_total, bool right) {
    if (!count) {
        ane_text_printf(page, "<td></td>");
        return;
    }
    // A mistake's colour goes by the square root of its share, so that rare ones are visible.
    double share = (double)count / (double)row_total,
           strength = right ? share : fmin(1.4 * sqrt(share), 1);
    ane_text_printf(page, "<td%s style=\"background:rgba(var(--%s),%.2f)\">%zu</td>",
                    strength > 0.6 ? " class=\"strong\"" : "", right ? "right" : "wrong", strength,
                    count);
}

static void add_confusion(ane_text *page, const cli_report *report) {
    int classes = ane_metrics_describe(report->metrics)->outputs, width = 0;
    for (int i = 0; i < classes; i++) width += cli_width(name_of(report, i));
    ane_text_printf(
        page,
        "<section%s><h2>Confusion matrix</h2><p>Actual classes down, predicted across, on the "
        "%s data.</p>\n<table class=\"matrix\"><tr%s><th></th>",
        classes > MOST_CLASSES_BESIDE ? " class=\"wide\"" : "", report->data_name,
        width > 45 && width > 3 * classes ? " class=\"upright\"" : "");
    for (int i = 0; i < classes; i++)
        ane_text_printf(page, "<th scope=\"col\">%s</th>", name_of(report, i));
    for (int i = 0; i < classes; i++) {
        ane_text_printf(page, "</tr>\n<tr><th scope=\"row\">%s</th>", name_of(report, i));
        for (int j = 0; j < classes; j++)
            add_cell(page, ane_metrics_confusion(report->metrics, i, j),
                     ane_metrics_class(report->metrics, i)->samples, i == j);
    }
    ane_text_printf(page, "</tr></table></section>\n");
}

// Gives the model's answer if `predicted` is set, and else the right answer.
static const char *answer(const cli_report *report, const ane_mistake *mistake, bool predicted) {
    if (report->task == ANE_TASK_NUMBERS)
        return cli_figure(predicted ? mistake->predicted_value : mistake->actual_value);
    return name_of(report, predicted ? mistake->predicted : mistake->actual);
}

static const char *detail(const cli_report *report, const ane_mistake *mistake) {
    bool numbers = report->task == ANE_TASK_NUMBERS;
    return numbers ? name_of(report, mistake->actual) : cli_percent(mistake->predicted_value);
}

static cli_status add_pictures(ane_text *page, const cli_report *report) {
    ane_text_printf(page, "<div class=\"pictures\">\n");
    const ane_mistake *mistake;
    for (size_t i = 0; (mistake = ane_metrics_mistake(report->metrics, i)); i++) {
        cli_picture picture;
        CLI_TRY(cli_check(
            cli_picture_read(report->data, mistake->sample, CLI_LARGEST_PICTURE, &picture)));
        const char *name = cli_html(cli_sample_name(report->data, mistake->sample));
        ane_text_printf(page, "<figure title=\"%s (%s)\"><img alt=\"%s\" src=\"", name,
                        detail(report, mistake), name);
        cli_picture_add_url(page, &picture);
        ane_text_printf(page, "\"><figcaption><b>%s</b>, not %s</figcaption></figure>\n",
                        answer(report, mistake, true), answer(report, mistake, false));
    }
    ane_text_printf(page, "</div>");
    return CLI_DONE;
}

static void add_mistake_rows(ane_text *page, const cli_report *report) {
    ane_text_printf(
        page,
        "<table "
        "class=\"list\"><tr><th>sample</th><th>actual</th><th>predicted</th><th>%s</th></tr>\n",
        report->task == ANE_TASK_NUMBERS ? "target" : "probability");
    const ane_mistake *mistake;
    for (size_t i = 0;
         i < MOST_LISTED_MISTAKES && (mistake = ane_metrics_mistake(report->metrics, i)); i++) {
        ane_text_printf(page, "<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                        cli_html(cli_sample_name(report->data, mistake->sample)),
                        answer(report, mistake, false), answer(report, mistake, true),
                        detail(report, mistake));
    }
    ane_text_printf(page, "</table>");
}

static cli_status add_mistakes(ane_text *page, const cli_report *report) {
    bool any = ane_metrics_mistake(report->metrics, 0) != NULL;
    const char *remark = !any ? "There are none"
                         : report->task == ANE_TASK_NUMBERS
                             ? "The answers that are furthest off"
                             : "The wrong answers that it is surest of";
    ane_text_printf(page, "<section><h2>Worst mistakes</h2><p>%s, on the %s data.</p>\n", remark,
                    report->data_name);
    if (ane_data_describe(report->data)->images)
        CLI_TRY(add_pictures(page, report));
    else if (any)
        add_mistake_rows(page, report);
    ane_text_printf(page, "</section>\n");
    return CLI_DONE;
}

static void add_figures(ane_text *page, const cli_report *report) {
    bool numbers = report->task == ANE_TASK_NUMBERS;
    ane_text_printf(
        page,
        "<section%s><h2>By %s</h2><p>On the %s data</p><div class=\"scroll\"><table "
        "class=\"list\"><tr>%s</tr>\n",
        numbers ? "" : " class=\"wide\"", numbers ? "target" : "class", report->data_name,
        numbers ? "<th>target</th><th>mean error</th><th>RMSE</th><th>R&#178;</th>"
                : "<th>class</th><th>samples</th><th>precision</th><th>recall</th><th>F1</th>");
    const ane_target_metrics *target;
    for (int i = 0; (target = ane_metrics_target(report->metrics, i)); i++)
        ane_text_printf(page, "<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                        name_of(report, i), cli_figure(target->mae), cli_figure(target->rmse),
                        isnan(target->r2) ? "-" : cli_format("%.4f", target->r2));
    const ane_class_metrics *class;
    for (int i = 0; (class = ane_metrics_class(report->metrics, i)); i++)
        ane_text_printf(page, "<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                        name_of(report, i), cli_count((int64_t) class->samples),
                        cli_percent(class->precision), cli_percent(class->recall),
                        cli_percent(class->f1));
    ane_text_printf(page, "</table></div></section>\n");
}

// Adds some text that the model writes. On a device each token would cost a whole forward pass, so
// such a model is opened again on the CPU.
static cli_status add_sample(ane_text *page, const cli_report *report) {
    enum { CHARACTERS = 300, TOKENS = 80 };
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.batch = 1;
    config.threads = cli_settings.config.threads;
    ane_model *on_cpu = NULL;
    ane_status status = ANE_OK;
    if (ane_session_describe(ane_model_session(report->model))->half_precision)
        status = ane_model_load(cli_join(report->folder, CLI_MODEL_FILE), &config, &on_cpu);
    int length = ane_data_describe(report->data)->tokenized ? TOKENS : CHARACTERS;
    const char *text = NULL;
    if (!status)
        status = ane_model_sample(on_cpu ? on_cpu : report->model, "", length, 0.8f, 0, &text);
    if (!status)
        ane_text_printf(
            page,
            "<section class=\"wide\"><h2>What it writes</h2><p>At a temperature of 0.8</p>"
            "<pre>%s</pre></section>\n",
            cli_html(text));
    ane_model_free(on_cpu);
    return cli_check(status);
}

cli_status cli_report_add_results(ane_text *page, const cli_report *report) {
    if (report->task == ANE_TASK_TEXT) return add_sample(page, report);
    if (report->task == ANE_TASK_NUMBERS) CLI_TRY(cli_report_add_scatter(page, report));
    if (report->task == ANE_TASK_CLASSES &&
        ane_metrics_describe(report->metrics)->outputs <= MOST_CLASSES_IN_MATRIX)
        add_confusion(page, report);
    CLI_TRY(add_mistakes(page, report));
    add_figures(page, report);
    return CLI_DONE;
}
