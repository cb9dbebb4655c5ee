#include "cli/support/breakdown.h"

#include <math.h>
#include <stdlib.h>

#include "cli/support/text.h"

int cli_largest_at(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

const char *cli_sample_name(const ane_data *data, size_t index) {
    const char *origin = ane_data_origin(data, index);
    return origin && *origin ? cli_format("%s", origin) : cli_format("sample %zu", index + 1);
}

const char *cli_output_name(const ane_model_info *model, int index) {
    return model->class_names ? model->class_names[index] : cli_format("%d", index);
}

static void offer_mistake(cli_breakdown *b, cli_mistake mistake) {
    if (b->worst_count == CLI_WORST && !(mistake.badness > b->worst[CLI_WORST - 1].badness)) return;
    if (b->worst_count < CLI_WORST) b->worst_count++;
    int at = b->worst_count - 1;
    for (; at > 0 && b->worst[at - 1].badness < mistake.badness; at--)
        b->worst[at] = b->worst[at - 1];
    b->worst[at] = mistake;
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}

static void count_classes(cli_breakdown *b, const float *predictions, const float *labels) {
    size_t classes = (size_t)b->outputs;
    if (classes <= CLI_MOST_CONFUSED_CLASSES)
        b->confusion = cli_alloc(classes * classes, sizeof *b->confusion);
    for (size_t i = 0; i < b->samples; i++) {
        const float *row = predictions + i * classes;
        int actual = (int)labels[i], predicted = cli_largest_at(row, b->outputs);
        b->figures[actual].actual++;
        b->figures[predicted].predicted++;
        if (b->confusion) b->confusion[(size_t)actual * classes + (size_t)predicted]++;
        if (actual == predicted)
            b->figures[actual].correct++;
        else
            offer_mistake(b, (cli_mistake){i, actual, predicted, row[predicted], row[actual],
                                           (double)row[predicted] - row[actual]});
    }
    for (cli_output_figures *f = b->figures; f < b->figures + classes; f++) {
        f->precision = ratio((double)f->correct, (double)f->predicted);
        f->recall = ratio((double)f->correct, (double)f->actual);
        f->f1 = ratio(2 * (double)f->correct, (double)(f->actual + f->predicted));
    }
}

// Returns the targets' deviation.
static double measure_number(cli_breakdown *b, const float *predictions, const float *targets,
                             size_t output) {
    size_t stride = (size_t)b->outputs, end = b->samples * stride;
    double count = (double)b->samples, mean = 0, absolute = 0, squared = 0, spread = 0;
    for (size_t i = output; i < end; i += stride) mean += targets[i] / count;
    for (size_t i = output; i < end; i += stride) {
        double error = (double)predictions[i] - targets[i];
        absolute += fabs(error);
        squared += error * error;
        spread += (targets[i] - mean) * (targets[i] - mean);
    }
    b->figures[output] = (cli_output_figures){
        .mae = absolute / count, .rmse = sqrt(squared / count), .r2 = 1 - ratio(squared, spread)};
    return spread > 0 ? sqrt(spread / count) : 1;
}

static void measure_numbers(cli_breakdown *b, const float *predictions, const float *targets) {
    size_t outputs = (size_t)b->outputs, thinning = b->samples / CLI_MOST_POINTS + 1;
    double *deviations = cli_alloc(outputs, sizeof *deviations);
    for (size_t j = 0; j < outputs; j++) deviations[j] = measure_number(b, predictions, targets, j);
    for (size_t i = 0; i < b->samples; i++, predictions += outputs, targets += outputs) {
        cli_mistake worst = {.badness = -1};
        for (int j = 0; j < b->outputs; j++) {
            double badness = fabs((double)predictions[j] - targets[j]) / deviations[j];
            if (!(badness <= worst.badness))
                worst = (cli_mistake){i, j, j, predictions[j], targets[j], badness};
        }
        offer_mistake(b, worst);
        if (i % thinning) continue;
        b->points[b->point_count][0] = targets[0];
        b->points[b->point_count++][1] = predictions[0];
    }
    free(deviations);
}

// In the units of the file, as predictions are.
static ane_status read_targets(const ane_data *data, size_t width, float *targets) {
    const ane_data_info *info = ane_data_describe(data);
    for (size_t i = 0; i < info->samples; i++, targets += width) {
        ane_status status = ane_data_read(data, i, NULL, targets);
        if (status) return status;
        for (size_t j = 0; info->target_scale && j < width; j++)
            targets[j] = info->target_mean[j] + info->target_scale[j] * targets[j];
    }
    return ANE_OK;
}

ane_status cli_breakdown_make(ane_model *model, const ane_data *data, cli_breakdown *out) {
    const ane_model_info *info = ane_model_describe(model);
    *out = (cli_breakdown){info->task, info->outputs, .samples = ane_data_describe(data)->samples};
    if (info->task == ANE_TASK_TEXT) return ANE_OK;
    bool classes = info->task == ANE_TASK_CLASSES;
    size_t outputs = (size_t)info->outputs, width = classes ? 1 : outputs;
    float *predictions = cli_alloc(out->samples * outputs, sizeof *predictions);
    float *targets = cli_alloc(out->samples * width, sizeof *targets);
    ane_status status = ane_model_predict(model, data, predictions, out->samples * outputs);
    if (!status) status = read_targets(data, width, targets);
    if (!status) {
        out->figures = cli_alloc(outputs, sizeof *out->figures);
        (classes ? count_classes : measure_numbers)(out, predictions, targets);
    }
    free(predictions);
    free(targets);
    return status;
}

void cli_breakdown_free(cli_breakdown *breakdown) {
    free(breakdown->figures);
    free(breakdown->confusion);
}
