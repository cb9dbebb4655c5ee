// The report's charts, as inline SVG.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/report.h"
#include "cli/support/paths.h"
#include "cli/train/run_folder.h"

enum { WIDTH = 520, HEIGHT = 210, LEFT = 62, RIGHT = 18, TOP = 8, BOTTOM = 24 };
enum { BUCKETS = 400, MOST_MARKED_POINTS = 40, MOST_SCATTERED_POINTS = 1000 };

typedef struct {
    double low, high;
    bool logarithmic, percent, whole;
} axis;

typedef struct {
    axis x, y;
} chart;

// The run's steps are divided into equal spans, and the curve has the mean of each span.
typedef struct {
    double x[BUCKETS], y[BUCKETS], samples[BUCKETS];
    int count;
} curve;

static double share_along(const axis *a, double value) {
    if (a->logarithmic) return log(value / a->low) / log(a->high / a->low);
    return (value - a->low) / (a->high - a->low);
}

static double x_of(const chart *c, double x) {
    return (double)LEFT + share_along(&c->x, x) * (WIDTH - LEFT - RIGHT);
}

static double y_of(const chart *c, double y) {
    return HEIGHT - BOTTOM - share_along(&c->y, y) * (HEIGHT - TOP - BOTTOM);
}

static void include(axis *a, double value) {
    if (!isfinite(value)) return;
    a->low = fmin(a->low, value);
    a->high = fmax(a->high, value);
}

// Widens the axis by a margin, which also gives it a range if all its values were equal.
static void add_margin(axis *a) {
    if (!(a->low <= a->high)) a->low = a->high = 0;
    if (a->logarithmic) {
        a->low /= 1.1;
        a->high *= 1.1;
        return;
    }
    double margin = a->high > a->low ? 0.04 * (a->high - a->low) : fmax(0.04 * fabs(a->low), 0.01);
    a->low = a->low >= 0 ? fmax(a->low - margin, 0) : a->low - margin;
    a->high = a->percent ? fmin(a->high + margin, 1) : a->high + margin;
}

enum { MOST_TICKS = 12 };

static int choose_ticks(const axis *a, double *ticks) {
    int count = 0;
    if (a->logarithmic) {
        double decades = log10(a->high / a->low);
        int stride = (int)ceil(decades / 6);
        for (int power = (int)floor(log10(a->low)); pow(10, power) <= a->high; power += stride) {
            for (int digit = 1; digit <= (decades < 3 ? 3 : 1); digit += 2) {
                double tick = digit * pow(10, power);
                if (tick >= a->low && tick <= a->high && count < MOST_TICKS) ticks[count++] = tick;
            }
        }
        return count;
    }
    double rough = (a->high - a->low) / 6, unit = pow(10, floor(log10(rough)));
    double gap = unit * (rough > 5 * unit ? 10 : rough > 2 * unit ? 5 : 2);
    if (a->whole) gap = fmax(gap, 1);
    double first = ceil(a->low / gap);
    for (; count < MOST_TICKS && (first + count) * gap <= a->high + gap / 1e6; count++)
        ticks[count] = (first + count) * gap;
    return count;
}

static const char *tick_label(const axis *a, double value) {
    if (a->percent) return cli_format("%.4g%%", 100 * value);
    return a->whole ? cli_count((int64_t)value) : cli_figure(value);
}

static void open_chart(ane_text *page, const chart *c, const char *title) {
    double ticks[MOST_TICKS];
    ane_text_printf(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH,
                    HEIGHT, title);
    for (int i = 0, count = choose_ticks(&c->y, ticks); i < count; i++) {
        double y = y_of(c, ticks[i]);
        ane_text_printf(page, "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>", LEFT,
                        WIDTH - RIGHT, y, y);
        ane_text_printf(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", LEFT - 6,
                        y + 4, tick_label(&c->y, ticks[i]));
    }
    for (int i = 0, count = choose_ticks(&c->x, ticks); i < count; i++)
        ane_text_printf(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                        x_of(c, ticks[i]), HEIGHT - 6, tick_label(&c->x, ticks[i]));
}

static void add_dot(ane_text *page, const chart *c, const char *css_class, double x, double y,
                    double radius) {
    if (!isfinite(x) || !isfinite(y)) return;
    ane_text_printf(page, "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%g\"/>", css_class,
                    x_of(c, x), y_of(c, y), radius);
}

// Draws a curve, smoothed by taking each point as the mean of those within `reach` points of it.
static void add_line(ane_text *page, const chart *c, const char *css_class, const curve *line,
                     int reach) {
    ane_text_printf(page, "<polyline class=\"%s\" points=\"", css_class);
    for (int i = 0; i < line->count; i++) {
        int span = reach < i ? reach : i;
        double sum = 0, count = 0;
        for (int j = i - span; j <= i + span && j < line->count; j++) {
            sum += line->y[j];
            count++;
        }
        ane_text_printf(page, "%.1f,%.1f ", x_of(c, line->x[i]), y_of(c, sum / count));
    }
    ane_text_printf(page, "\"/>\n");
    for (int i = 0; !reach && line->count <= MOST_MARKED_POINTS && i < line->count; i++)
        add_dot(page, c, css_class, line->x[i], line->y[i], 3);
}

typedef struct {
    const char *key, *title;
    curve training, validation;
} measure;

static void add_point(curve *line, double step, double steps, double value) {
    if (!isfinite(value) || !(step >= 1 && step <= steps)) return;
    int bucket = (int)((step - 1) / steps * (double)BUCKETS);
    line->x[bucket] += step;
    line->y[bucket] += value;
    line->samples[bucket]++;
}

static void take_means(curve *line) {
    for (int i = 0; i < BUCKETS; i++) {
        if (line->samples[i] == 0) continue;
        line->x[line->count] = line->x[i] / line->samples[i];
        line->y[line->count++] = line->y[i] / line->samples[i];
    }
}

static void read_measures(const char *path, double steps, measure *measures, size_t count) {
    FILE *file = fopen(path, "r");
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        cJSON *entry = cJSON_Parse(line);
        double step = cli_json_number(entry, "step");
        for (measure *m = measures; m < measures + count; m++) {
            add_point(&m->training, step, steps,
                      cli_json_number(entry, m->key + strlen("validation_")));
            add_point(&m->validation, step, steps, cli_json_number(entry, m->key));
        }
        cJSON_Delete(entry);
    }
    free(line);
    if (file) fclose(file);
    for (measure *m = measures; m < measures + count; m++) {
        take_means(&m->training);
        take_means(&m->validation);
    }
}

static void add_measure(ane_text *page, const cli_report *report, const measure *m, bool percent) {
    double steps = cli_json_number(report->summary, "steps");
    double test = cli_json_number(report->summary, percent ? "test_accuracy" : "test_loss");
    chart c = {{0, fmax(steps, 1), .whole = true}, {INFINITY, -INFINITY, .percent = percent}};
    for (int i = 0; i < m->training.count; i++) include(&c.y, m->training.y[i]);
    for (int i = 0; i < m->validation.count; i++) include(&c.y, m->validation.y[i]);
    include(&c.y, test);
    c.y.logarithmic = !percent && c.y.low > 0 && c.y.high > 10 * c.y.low;
    add_margin(&c.y);
    ane_text_printf(
        page, "<section><h2>%s by step</h2><p><span class=\"key train\">training</span>", m->title);
    if (m->validation.count)
        ane_text_printf(page, "<span class=\"key validation\">validation</span>");
    if (!isnan(test)) ane_text_printf(page, "<span class=\"key test\">test</span>");
    ane_text_printf(page, "</p>\n");
    open_chart(page, &c, m->title);
    int reach = m->training.count / 60;
    if (reach) add_line(page, &c, "train faint", &m->training, 0);
    add_line(page, &c, "train", &m->training, reach);
    add_line(page, &c, "validation", &m->validation, 0);
    add_dot(page, &c, "test", steps, test, 4);
    ane_text_printf(page, "</svg></section>\n");
}

void cli_report_add_curves(ane_text *page, const cli_report *report) {
    measure measures[] = {{"validation_loss", .title = "Loss"},
                          {"validation_accuracy", .title = "Accuracy"}};
    size_t count = report->task == ANE_TASK_NUMBERS ? 1 : 2;
    read_measures(cli_join(report->folder, CLI_METRICS_FILE),
                  cli_json_number(report->summary, "steps"), measures, count);
    for (size_t i = 0; i < count; i++) add_measure(page, report, &measures[i], i == 1);
}

// The points are the first target of every `stride`th sample, and the prediction for it.
typedef struct {
    const ane_data *data;
    size_t stride;
    float *target;  // This has room for one sample's targets.
    double actual[MOST_SCATTERED_POINTS], predicted[MOST_SCATTERED_POINTS];
    int count;
} scatter;

static ane_status collect_points(void *context, size_t first, size_t samples,
                                 const float *predictions) {
    scatter *points = context;
    const ane_data_info *info = ane_data_describe(points->data);
    for (size_t sample = first; sample < first + samples; sample++, predictions += info->outputs) {
        if (sample % points->stride) continue;
        ANE_TRY(ane_data_read(points->data, sample, NULL, points->target));
        points->actual[points->count] = cli_first_target(info, points->target);
        points->predicted[points->count++] = predictions[0];
    }
    return ANE_OK;
}

cli_status cli_report_add_scatter(ane_text *page, const cli_report *report) {
    const ane_data_info *info = ane_data_describe(report->data);
    scatter points = {.data = report->data,
                      .stride = info->samples / MOST_SCATTERED_POINTS + 1,
                      .target = cli_alloc((size_t)info->outputs, sizeof(float))};
    ane_status status =
        ane_model_predict_batches(report->model, report->data, collect_points, &points);
    free(points.target);
    CLI_TRY(cli_check(status));
    axis both = {INFINITY, .high = -INFINITY};
    for (int i = 0; i < points.count; i++) {
        include(&both, points.actual[i]);
        include(&both, points.predicted[i]);
    }
    add_margin(&both);
    chart c = {both, both};
    ane_text_printf(
        page,
        "<section><h2>Predicted against actual</h2><p>%s, on the %s data. A right answer "
        "is on the line.</p>\n",
        cli_html(cli_output_name(ane_model_describe(report->model), 0)), report->data_name);
    open_chart(page, &c, "Predicted against actual");
    ane_text_printf(page, "<polyline class=\"test faint\" points=\"%d,%d %d,%d\"/>\n", LEFT,
                    HEIGHT - BOTTOM, WIDTH - RIGHT, TOP);
    for (int i = 0; i < points.count; i++)
        add_dot(page, &c, "train cloud", points.actual[i], points.predicted[i], 2.5);
    ane_text_printf(page, "</svg></section>\n");
    return CLI_DONE;
}
