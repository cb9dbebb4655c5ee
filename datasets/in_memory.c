// Wraps data that a program supplies, as arrays or through a callback. Its values are used as
// given.
#include <math.h>
#include <string.h>

#include "datasets/dataset.h"

static ane_status check_finite(const float *values, size_t count, size_t sample, const char *part) {
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return ane_fail(ANE_E_ARGUMENT, "sample %zu: value %zu of its %s is %g", sample, i,
                            part, (double)values[i]);
    return ANE_OK;
}

static ane_status check_label(const ane_data *data, size_t sample, double label) {
    if (label >= 0 && label < data->schema.outputs && label == floor(label)) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "sample %zu has the label %.9g, but the classes are 0 to %d",
                    sample, label, data->schema.outputs - 1);
}

static ane_status describe(ane_data *data, size_t samples, ane_shape shape, ane_task task,
                           int outputs) {
    if (!samples) return ane_fail(ANE_E_ARGUMENT, "the data has no samples");
    if (samples > ANE_DATA_MAX_SAMPLES)
        return ane_fail(ANE_E_ARGUMENT, "%zu samples are over the limit of %d", samples,
                        ANE_DATA_MAX_SAMPLES);
    if (task != ANE_TASK_AUTO && (outputs < 1 || outputs > ANE_DATA_MAX_OUTPUTS))
        return ane_fail(ANE_E_ARGUMENT, "the number of classes or outputs is %d, not 1 to %d",
                        outputs, ANE_DATA_MAX_OUTPUTS);
    if (ane_data_set_shape(data, "the data", shape, ane_image_shape_valid(shape)))
        return ANE_E_ARGUMENT;
    data->info.format = "arrays";
    data->info.samples = samples;
    data->from_program = true;
    data->element = ANE_F32;
    data->schema.task = task;
    data->schema.outputs = task == ANE_TASK_AUTO ? 0 : outputs;
    return ane_names_add_range(&data->schema.names, 0, data->schema.outputs);
}

static ane_status copy_rows(const float *rows, size_t count, size_t length, const char *part,
                            float **out) {
    *out = ane_alloc(count, length * sizeof *rows);
    if (!*out) return ANE_E_MEMORY;
    memcpy(*out, rows, count * length * sizeof *rows);
    for (size_t i = 0; i < count; i++) ANE_TRY(check_finite(rows + i * length, length, i, part));
    return ANE_OK;
}

static ane_status copy_samples(ane_data *data, const float *x) {
    ANE_REQUIRE(x);
    float *copy;
    ane_status status = copy_rows(x, data->info.samples, data->row_length, "input", &copy);
    data->x = copy;
    return status;
}

static ane_status copy_labels(ane_data *data, const int32_t *labels) {
    data->labels = ane_alloc(data->info.samples, sizeof *labels);
    if (!data->labels) return ANE_E_MEMORY;
    for (size_t i = 0; i < data->info.samples; i++) {
        ANE_TRY(check_label(data, i, labels[i]));
        data->labels[i] = labels[i];
    }
    return ANE_OK;
}

ane_status ane_data_from_labels(const float *x, const int32_t *labels, size_t samples,
                                ane_shape shape, int classes, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ane_data *data = ane_data_create();
    if (!data) return ANE_E_MEMORY;
    ane_task task = labels ? ANE_TASK_CLASSES : ANE_TASK_AUTO;
    ane_status status = describe(data, samples, shape, task, classes);
    if (!status) status = copy_samples(data, x);
    if (!status && labels) status = copy_labels(data, labels);
    return ane_data_finish_or_free(data, status, out);
}

ane_status ane_data_from_targets(const float *x, const float *targets, size_t samples,
                                 ane_shape shape, int outputs, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ane_data *data = ane_data_create();
    if (!data) return ANE_E_MEMORY;
    ane_task task = targets ? ANE_TASK_NUMBERS : ANE_TASK_AUTO;
    ane_status status = describe(data, samples, shape, task, outputs);
    if (!status) status = copy_samples(data, x);
    if (!status && targets)
        status = copy_rows(targets, samples, (size_t)outputs, "target", &data->numbers);
    return ane_data_finish_or_free(data, status, out);
}

ane_status ane_data_from_callback(ane_sample_fn read, void *context, size_t samples,
                                  ane_shape shape, ane_task task, int outputs, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(read);
    if (task != ANE_TASK_CLASSES && task != ANE_TASK_NUMBERS && task != ANE_TASK_AUTO)
        return ane_fail(ANE_E_ARGUMENT, "a callback gives classes, numbers or no targets");
    ane_data *data = ane_data_create();
    if (!data) return ANE_E_MEMORY;
    ane_status status = describe(data, samples, shape, task, outputs);
    data->info.format = "callback";
    data->read = read;
    data->context = context;
    return ane_data_finish_or_free(data, status, out);
}

ane_status ane_data_call(const ane_data *data, size_t index, float *x, float *target) {
    size_t sample = ane_data_position(data, index);
    ane_status status = data->read(data->context, sample, x, target);
    if (status) return ane_fail(status, "the data's callback failed on sample %zu", sample);
    ANE_TRY(check_finite(x, data->row_length, sample, "input"));
    if (data->schema.task == ANE_TASK_CLASSES) return check_label(data, sample, *target);
    return check_finite(target, (size_t)data->schema.outputs, sample, "target");
}
