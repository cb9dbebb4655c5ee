#include "datasets/arrays/pair.h"

#include <math.h>
#include <string.h>

#include "datasets/arrays/array_file.h"
#include "datasets/images/rows.h"
#include "datasets/targets.h"

static size_t row_length(const ane_array_file *array) {
    return array->count / (size_t)array->dims[0];
}

static ane_status check_pair(const ane_array_file *x, const ane_array_file *y) {
    if (y && y->rank > x->rank && x->rank == 1 && y->rank > 2)
        return ane_fail(ANE_E_FORMAT,
                        "%s: expected images, found labels, while %s holds images: the two files "
                        "are swapped",
                        x->name, y->name);
    if (x->rank < (strcmp(x->format, "idx") == 0 ? 2 : 1))
        return ane_fail(ANE_E_FORMAT, "%s: expected images or rows, found a list of labels",
                        x->name);
    if (!x->count) return ane_fail(ANE_E_FORMAT, "%s: it holds no samples", x->name);
    if (!y) return ANE_OK;
    if (y->rank > 2 && strcmp(y->format, "idx") == 0)
        return ane_fail(ANE_E_FORMAT, "%s: expected labels, found images", y->name);
    if (!y->rank || !y->count || y->dims[0] != x->dims[0])
        return ane_fail(ANE_E_FORMAT, "%s holds %llu samples, but %s holds %llu labels", x->name,
                        (unsigned long long)x->dims[0], y->name,
                        (unsigned long long)(y->count ? y->dims[0] : 0));
    return ANE_OK;
}

static ane_status read_finite(const ane_array_file *array, size_t index, double *value) {
    *value = ane_array_file_value(array, index);
    if (fabs(*value) <= ANE_DATA_LARGEST_VALUE) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: value %zu of sample %zu is %g", array->name,
                    index % row_length(array), index / row_length(array), *value);
}

static ane_status take_samples(ane_array_file *x, ane_data *data) {
    if (x->kind == 'u' && x->item_size == 1) {
        data->element = ANE_U8;
        data->x = x->items.data;
        x->items = (ane_bytes){0};
        return ANE_OK;
    }
    data->element = ANE_F32;
    // Items of four bytes or more are converted where they lie.
    bool in_place = x->item_size >= sizeof(float);
    float *values = in_place ? (void *)x->items.data : ane_alloc(x->count, sizeof *values);
    if (!values) return ANE_E_MEMORY;
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < x->count; i++) {
        double value;
        status = read_finite(x, i, &value);
        values[i] = status ? 0 : (float)value;
    }
    data->x = values;
    if (in_place) x->items = (ane_bytes){0};
    return status;
}

static ane_status read_samples(ane_data_stream *input, ane_array_file *x,
                               const ane_data_options *options, ane_data *data) {
    ane_shape shape = {.rank = ANE_MAX(x->rank - 1, 1), .dims = {1}};
    for (int i = 1; i < x->rank; i++) shape.dims[i - 1] = (int)x->dims[i];
    if (!ane_data_shape_valid(shape)) return ane_data_set_shape(data, x->name, shape, false);
    data->info.format = x->format;
    data->info.samples = (size_t)x->dims[0];
    ANE_TRY(ane_array_file_load(input, x));
    ANE_TRY(take_samples(x, data));
    return ane_data_shape_rows(data, x->name, shape, options);
}

// Targets as numbers: `length` for each of `count` samples.
typedef struct {
    double *values;
    size_t count, length;
} target_list;

// Turns rows that each hold a single 1 into that position.
static bool collapse_one_hot(target_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        double ones = 0;
        for (size_t j = 0; j < list->length; j++) {
            double value = list->values[i * list->length + j];
            if (value != 0 && value != 1) return false;
            ones += value;
        }
        if (ones != 1) return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        size_t position = 0;
        while (list->values[i * list->length + position] == 0) position++;
        list->values[i] = (double)position;
    }
    list->length = 1;
    return true;
}

static ane_status load_targets(ane_data_stream *input, target_list *list) {
    ane_array_file y;
    ANE_TRY(ane_array_file_open(input, &y));
    if (!y.rank || !y.count) return ane_fail(ANE_E_FORMAT, "%s: it holds no labels", y.name);
    ane_status status = ane_array_file_load(input, &y);
    *list = (target_list){NULL, (size_t)y.dims[0], row_length(&y)};
    if (!status && !(list->values = ane_alloc(y.count, sizeof *list->values)))
        status = ANE_E_MEMORY;
    for (size_t i = 0; !status && i < y.count; i++) status = read_finite(&y, i, &list->values[i]);
    ane_bytes_free(&y.items);
    return status;
}

static ane_status classes_from_training(ane_data_stream *input, ane_data *data) {
    target_list list = {0};
    ane_status status = load_targets(input, &list);
    if (!status && list.length == 1) status = ane_data_count_classes(data, list.values, list.count);
    free(list.values);
    return status;
}

static ane_status set_targets(const ane_array_pair *pair, const ane_array_file *y,
                              target_list *list, ane_task wanted, ane_data *data) {
    ane_task task = ane_data_choose_task(data, wanted, ANE_TASK_AUTO);
    if (data->schema_given && task == ANE_TASK_AUTO) return ANE_OK;
    size_t length = list->length;
    if (length > 1 && task != ANE_TASK_NUMBERS && collapse_one_hot(list)) {
        task = ANE_TASK_CLASSES;
        if (!data->schema_given) ANE_TRY(ane_names_add_range(&data->schema.names, 0, (int)length));
    }
    if (task == ANE_TASK_AUTO && length == 1)
        task = y->kind == 'f' ? ane_data_guess_task(list->values, list->count) : ANE_TASK_CLASSES;
    if (task != ANE_TASK_CLASSES) return ane_data_set_numbers(data, y->name, list->values, length);
    if (list->length > 1)
        return ane_fail(ANE_E_FORMAT, "%s: expected one label for each sample, found %zu values",
                        y->name, length);
    if (pair->training_targets) ANE_TRY(classes_from_training(pair->training_targets, data));
    ANE_TRY(ane_data_count_classes(data, list->values, list->count));
    return ane_data_set_classes(data, y->name, list->values);
}

ane_status ane_array_pair_read(const ane_array_pair *pair, const ane_data_options *options,
                               ane_data *data) {
    if (data->schema.columns)
        return ane_fail(ANE_E_FORMAT,
                        "%s: expected a table, as the training data was, found an array",
                        ane_data_stream_name(pair->samples));
    ane_array_file x, y;
    ANE_TRY(ane_array_file_open(pair->samples, &x));
    if (pair->targets) ANE_TRY(ane_array_file_open(pair->targets, &y));
    ANE_TRY(check_pair(&x, pair->targets ? &y : NULL));
    ane_status status = read_samples(pair->samples, &x, options, data);
    ane_bytes_free(&x.items);
    if (status || !pair->targets) return status;
    target_list list = {0};
    status = load_targets(pair->targets, &list);
    if (!status) status = set_targets(pair, &y, &list, options->task, data);
    free(list.values);
    return status;
}

void ane_array_pair_free(ane_array_pair *pair) {
    ane_data_stream_free(pair->samples);
    ane_data_stream_free(pair->targets);
    ane_data_stream_free(pair->training_targets);
}
