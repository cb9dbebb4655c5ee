// The report's charts, as inline SVG.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report/report.h"
#include "cli/support/files.h"
#include "cli/train/metrics_file.h"
#include "cli/train/run_folder.h"

enum { WIDTH = 520, HEIGHT = 210, LEFT = 62, RIGHT = 18, TOP = 8, BOTTOM = 24 };
enum { BUCKETS = 400, MOST_MARKED_POINTS = 40 };

typedef struct {
    double low, high;
    bool logarithmic, percent, whole;
} axis;

typedef struct {
    axis x, y;
} chart;

// A long run is thinned to the means of equal spans of steps.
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

// Leaves a margin, and makes sure that there is a range at all.
static void settle(axis *a) {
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

static void open_chart(cli_text *page, const chart *c, const char *title) {
    double ticks[MOST_TICKS];
    cli_add(page, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH, HEIGHT,
            title);
    for (int i = 0, count = choose_ticks(&c->y, ticks); i < count; i++) {
        double y = y_of(c, ticks[i]);
        cli_add(page, "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>", LEFT, WIDTH - RIGHT, y,
                y);
        cli_add(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", LEFT - 6, y + 4,
                tick_label(&c->y, ticks[i]));
    }
    for (int i = 0, count = choose_ticks(&c->x, ticks); i < count; i++)
        cli_add(page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                x_of(c, ticks[i]), HEIGHT - 6, tick_label(&c->x, ticks[i]));
}

static void add_dot(cli_text *page, const chart *c, const char *look, double x, double y,
                    double radius) {
    if (!isfinite(x) || !isfinite(y)) return;
    cli_add(page, "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%g\"/>", look, x_of(c, x),
            y_of(c, y), radius);
}

// Each point is the mean of those within `reach` of it.
static void add_line(cli_text *page, const chart *c, const char *look, const curve *line,
                     int reach) {
    cli_add(page, "<polyline class=\"%s\" points=\"", look);
    for (int i = 0; i < line->count; i++) {
        int span = reach < i ? reach : i;
        double sum = 0, count = 0;
        for (int j = i - span; j <= i + span && j < line->count; j++) {
            sum += line->y[j];
            count++;
        }
        cli_add(page, "%.1f,%.1f ", x_of(c, line->x[i]), y_of(c, sum / count));
    }
    cli_add(page, "\"/>\n");
    for (int i = 0; !reach && line->count <= MOST_MARKED_POINTS && i < line->count; i++)
        add_dot(page, c, look, line->x[i], line->y[i], 3);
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
        double step = cli_metrics_value(line, "step");
        for (measure *m = measures; m < measures + count; m++) {
            add_point(&m->training, step, steps,
                      cli_metrics_value(line, m->key + strlen("validation_")));
            add_point(&m->validation, step, steps, cli_metrics_value(line, m->key));
        }
    }
    free(line);
    if (file) fclose(file);
    for (measure *m = measures; m < measures + count; m++) {
        take_means(&m->training);
        take_means(&m->validation);
    }
}

static void add_measure(cli_text *page, const cli_report *report, const measure *m, bool percent) {
    double steps = cli_report_number(report, "steps");
    double test = cli_report_number(report, percent ? "test_accuracy" : "test_loss");
    chart c = {{0, fmax(steps, 1), .whole = true}, {INFINITY, -INFINITY, .percent = percent}};
    for (int i = 0; i < m->training.count; i++) include(&c.y, m->training.y[i]);
    for (int i = 0; i < m->validation.count; i++) include(&c.y, m->validation.y[i]);
    include(&c.y, test);
    c.y.logarithmic = !percent && c.y.low > 0 && c.y.high > 10 * c.y.low;
    settle(&c.y);
    cli_add(page, "<section><h2>%s by step</h2><p><span class=\"key train\">training</span>",
            m->title);
    if (m->validation.count) cli_add(page, "<span class=\"key validation\">validation</span>");
    if (!isnan(test)) cli_add(page, "<span class=\"key test\">test</span>");
    cli_add(page, "</p>\n");
    open_chart(page, &c, m->title);
    int reach = m->training.count / 60;
    if (reach) add_line(page, &c, "train faint", &m->training, 0);
    add_line(page, &c, "train", &m->training, reach);
    add_line(page, &c, "validation", &m->validation, 0);
    add_dot(page, &c, "test", steps, test, 4);
    cli_add(page, "</svg></section>\n");
}

void cli_report_add_curves(cli_text *page, const cli_report *report) {
    measure measures[] = {{"validation_loss", .title = "Loss"},
                          {"validation_accuracy", .title = "Accuracy"}};
    size_t count = report->breakdown->task == ANE_TASK_NUMBERS ? 1 : 2;
    read_measures(cli_join(report->folder, CLI_METRICS_FILE), cli_report_number(report, "steps"),
                  measures, count);
    for (size_t i = 0; i < count; i++) add_measure(page, report, &measures[i], i == 1);
}

void cli_report_add_scatter(cli_text *page, const cli_report *report) {
    const cli_breakdown *b = report->breakdown;
    axis both = {INFINITY, .high = -INFINITY};
    for (int i = 0; i < b->point_count; i++) {
        include(&both, b->points[i][0]);
        include(&both, b->points[i][1]);
    }
    settle(&both);
    chart c = {both, both};
    cli_add(page,
            "<section><h2>Predicted against actual</h2><p>%s, on the %s data. A right answer "
            "is on the line.</p>\n",
            cli_html(cli_output_name(ane_model_describe(report->model), 0)), report->data_name);
    open_chart(page, &c, "Predicted against actual");
    cli_add(page, "<polyline class=\"test faint\" points=\"%d,%d %d,%d\"/>\n", LEFT,
            HEIGHT - BOTTOM, WIDTH - RIGHT, TOP);
    for (int i = 0; i < b->point_count; i++)
        add_dot(page, &c, "train cloud", b->points[i][0], b->points[i][1], 2.5);
    cli_add(page, "</svg></section>\n");
}
