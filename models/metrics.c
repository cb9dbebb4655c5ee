// Metrics by class and by target, gathered one batch of predictions at a time.
#include <math.h>

#include "ane_train/base/memory.h"
#include "models/model.h"

enum { KEPT_MISTAKES = 24 };

typedef struct {
    ane_mistake mistake;
    double severity;
} ranked_mistake;

typedef struct {
    double mean, squared_deviations;  // These describe the actual values.
    double absolute_errors, squared_errors;
} target_sums;

struct ane_metrics {
    ane_metrics_info info;
    ane_class_metrics *classes;
    ane_target_metrics *targets;
    // The confusion matrix without its diagonal is kept as one pair_key() for each misclassified
    // sample, in ascending order. A dense matrix of 50,000 classes would take 20 GB.
    uint64_t *wrong_pairs;
    size_t wrong_count, wrong_capacity;
    ranked_mistake worst[KEPT_MISTAKES];
    size_t worst_count;
};

// What is needed only while the predictions come in.
typedef struct {
    ane_metrics *metrics;
    const ane_data *data;
    target_sums *sums;  // There is one for each target.
    float *actual;      // This has room for one sample's targets.
} accumulator;

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}

// Inserts the mistake into the list of the worst, unless the list is full of worse ones.
static void rank_mistake(ane_metrics *metrics, ranked_mistake candidate) {
    ranked_mistake *worst = metrics->worst;
    if (metrics->worst_count < KEPT_MISTAKES)
        metrics->worst_count++;
    else if (!(candidate.severity > worst[KEPT_MISTAKES - 1].severity))
        return;
    size_t at = metrics->worst_count - 1;
    for (; at > 0 && worst[at - 1].severity < candidate.severity; at--) worst[at] = worst[at - 1];
    worst[at] = candidate;
}

// Classes

static uint64_t pair_key(int actual, int predicted) {
    return (uint64_t)actual << 32 | (uint64_t)predicted;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static ane_status count_classes(void *context, size_t first, size_t samples,
                                const float *probabilities) {
    const accumulator *state = context;
    ane_metrics *metrics = state->metrics;
    size_t classes = (size_t)metrics->info.outputs;
    ANE_TRY(ane_reserve(&metrics->wrong_pairs, &metrics->wrong_capacity,
                        metrics->wrong_count + samples, sizeof *metrics->wrong_pairs));
    for (size_t sample = first; sample < first + samples; sample++, probabilities += classes) {
        float label;
        ANE_TRY(ane_data_read(state->data, sample, NULL, &label));
        if (!(label >= 0 && label < (float)classes))
            return ane_fail(ANE_E_ARGUMENT,
                            "sample %zu has the label %g, but there are %zu classes", sample, label,
                            classes);
        int actual = (int)label, predicted = (int)ane_model_argmax(probabilities, classes);
        metrics->classes[actual].samples++;
        metrics->classes[predicted].predicted++;
        if (actual == predicted) {
            metrics->classes[actual].correct++;
            continue;
        }
        metrics->wrong_pairs[metrics->wrong_count++] = pair_key(actual, predicted);
        float right = probabilities[actual], given = probabilities[predicted];
        rank_mistake(metrics, (ranked_mistake){{sample, actual, predicted, right, given},
                                               (double)given - right});
    }
    return ANE_OK;
}

static void derive_class_ratios(ane_metrics *metrics) {
    ane_metrics_info *info = &metrics->info;
    double recall_sum = 0, classes_present = 0;
    info->largest_class = 0;
    for (int i = 0; i < info->outputs; i++) {
        ane_class_metrics *class = &metrics->classes[i];
        class->precision = ratio((double)class->correct, (double)class->predicted);
        class->recall = ratio((double)class->correct, (double)class->samples);
        class->f1 = ratio(2 * (double)class->correct, (double)(class->samples + class->predicted));
        if (!class->samples) continue;
        recall_sum += class->recall;
        classes_present++;
        if (class->samples > metrics->classes[info->largest_class].samples) info->largest_class = i;
    }
    double samples = (double)info->samples;
    info->accuracy = ratio(samples - (double)metrics->wrong_count, samples);
    info->balanced_accuracy = ratio(recall_sum, classes_present);
    info->largest_class_share =
        ratio((double)metrics->classes[info->largest_class].samples, samples);
}

static ane_status measure_classes(ane_metrics *metrics, ane_model *model, const ane_data *data) {
    metrics->classes = ane_alloc((size_t)metrics->info.outputs, sizeof *metrics->classes);
    if (!metrics->classes) return ANE_E_MEMORY;
    accumulator state = {.metrics = metrics, .data = data};
    ANE_TRY(ane_model_predict_batches(model, data, count_classes, &state));
    if (metrics->wrong_count)
        qsort(metrics->wrong_pairs, metrics->wrong_count, sizeof(uint64_t), compare_keys);
    derive_class_ratios(metrics);
    return ANE_OK;
}

// Numbers

// Reads a sample's targets into state->actual, in the file's units, which predictions have too.
static ane_status read_targets(const accumulator *state, size_t sample) {
    const ane_data_info *info = ane_data_describe(state->data);
    ANE_TRY(ane_data_read(state->data, sample, NULL, state->actual));
    for (int i = 0; info->target_scale && i < info->outputs; i++)
        state->actual[i] = info->target_mean[i] + info->target_scale[i] * state->actual[i];
    return ANE_OK;
}

// Finds each target's mean and its sum of squared deviations, by Welford's method.
static ane_status measure_spread(const accumulator *state) {
    const ane_metrics_info *info = &state->metrics->info;
    for (size_t sample = 0; sample < info->samples; sample++) {
        ANE_TRY(read_targets(state, sample));
        for (int i = 0; i < info->outputs; i++) {
            target_sums *sums = &state->sums[i];
            double from_old_mean = state->actual[i] - sums->mean;
            sums->mean += from_old_mean / (double)(sample + 1);
            sums->squared_deviations += from_old_mean * (state->actual[i] - sums->mean);
        }
    }
    return ANE_OK;
}

static ane_status sum_errors(void *context, size_t first, size_t samples,
                             const float *predictions) {
    const accumulator *state = context;
    const ane_metrics_info *info = &state->metrics->info;
    for (size_t sample = first; sample < first + samples; sample++, predictions += info->outputs) {
        ANE_TRY(read_targets(state, sample));
        ranked_mistake furthest = {.severity = -1};
        for (int i = 0; i < info->outputs; i++) {
            target_sums *sums = &state->sums[i];
            double error = fabs((double)predictions[i] - state->actual[i]);
            sums->absolute_errors += error;
            sums->squared_errors += error * error;
            double deviation = sqrt(sums->squared_deviations / (double)info->samples);
            double severity = deviation > 0 ? error / deviation : error;
            if (!(severity <= furthest.severity))
                furthest =
                    (ranked_mistake){{sample, i, i, state->actual[i], predictions[i]}, severity};
        }
        rank_mistake(state->metrics, furthest);
    }
    return ANE_OK;
}

static ane_status measure_numbers(ane_metrics *metrics, ane_model *model, const ane_data *data) {
    size_t outputs = (size_t)metrics->info.outputs;
    double samples = (double)metrics->info.samples;
    metrics->targets = ane_alloc(outputs, sizeof *metrics->targets);
    accumulator state = {metrics, data, ane_alloc(outputs, sizeof *state.sums),
                         ane_alloc(outputs, sizeof *state.actual)};
    ane_status status =
        metrics->targets && state.sums && state.actual ? measure_spread(&state) : ANE_E_MEMORY;
    if (!status) status = ane_model_predict_batches(model, data, sum_errors, &state);
    for (size_t i = 0; !status && i < outputs; i++) {
        const target_sums *sums = &state.sums[i];
        metrics->targets[i] =
            (ane_target_metrics){.mae = sums->absolute_errors / samples,
                                 .rmse = sqrt(sums->squared_errors / samples),
                                 .r2 = 1 - ratio(sums->squared_errors, sums->squared_deviations)};
    }
    free(state.sums);
    free(state.actual);
    return status;
}

// The public calls

ane_status ane_metrics_create(ane_model *model, const ane_data *data, ane_metrics **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(model);
    ANE_REQUIRE(data);
    const ane_model_info *described = ane_model_describe(model);
    if (described->task == ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT,
                        "a model of text has no metrics by class: use ane_model_evaluate()");
    if (ane_data_describe(data)->task == ANE_TASK_AUTO)
        return ane_fail(ANE_E_ARGUMENT, "the data has no targets to score against");
    ANE_TRY(ane_schema_check(&model->schema, data));
    ane_metrics *metrics = ane_alloc(1, sizeof *metrics);
    if (!metrics) return ANE_E_MEMORY;
    metrics->info = (ane_metrics_info){.task = described->task,
                                       .outputs = described->outputs,
                                       .samples = ane_data_describe(data)->samples,
                                       .accuracy = NAN,
                                       .balanced_accuracy = NAN,
                                       .largest_class_share = NAN,
                                       .largest_class = -1};
    ane_status status = described->task == ANE_TASK_CLASSES ? measure_classes(metrics, model, data)
                                                            : measure_numbers(metrics, model, data);
    if (status)
        ane_metrics_free(metrics);
    else
        *out = metrics;
    return status;
}

void ane_metrics_free(ane_metrics *metrics) {
    if (!metrics) return;
    free(metrics->classes);
    free(metrics->targets);
    free(metrics->wrong_pairs);
    free(metrics);
}

const ane_metrics_info *ane_metrics_describe(const ane_metrics *metrics) {
    return metrics ? &metrics->info : NULL;
}

const ane_class_metrics *ane_metrics_class(const ane_metrics *metrics, int index) {
    if (!metrics || !metrics->classes || index < 0 || index >= metrics->info.outputs) return NULL;
    return &metrics->classes[index];
}

const ane_target_metrics *ane_metrics_target(const ane_metrics *metrics, int index) {
    if (!metrics || !metrics->targets || index < 0 || index >= metrics->info.outputs) return NULL;
    return &metrics->targets[index];
}

// Counts the keys in the sorted list that are less than `key`, by binary search.
static size_t count_keys_below(const ane_metrics *metrics, uint64_t key) {
    size_t low = 0, high = metrics->wrong_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (metrics->wrong_pairs[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t ane_metrics_confusion(const ane_metrics *metrics, int actual, int predicted) {
    if (!ane_metrics_class(metrics, actual) || !ane_metrics_class(metrics, predicted)) return 0;
    if (actual == predicted) return metrics->classes[actual].correct;
    uint64_t key = pair_key(actual, predicted);
    return count_keys_below(metrics, key + 1) - count_keys_below(metrics, key);
}

const ane_mistake *ane_metrics_mistake(const ane_metrics *metrics, size_t rank) {
    return metrics && rank < metrics->worst_count ? &metrics->worst[rank].mistake : NULL;
}
