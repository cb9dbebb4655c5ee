#include "datasets/arrays/pair.h"

#include <math.h>
#include <string.h>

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
    if (ane_array_file_holds_words(x))
        return ane_fail(
            ANE_E_FORMAT,
            "%s: expected samples of numbers, found strings; save a table with words as CSV",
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

ane_status ane_array_read_finite(const ane_array_file *array, size_t index, double *value) {
    *value = ane_array_file_value(array, index);
    if (fabs(*value) <= ANE_DATA_LARGEST_VALUE) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: value %zu of sample %zu is %g", array->name,
                    index % row_length(array), index / row_length(array), *value);
}

static bool holds_bytes(const ane_array_file *array) {
    return array->kind == 'u' && array->item_size == 1;
}

static ane_status take_samples(ane_array_file *x, ane_data *data) {
    // Bytes are pixels, unless the training data had a scaling for each of its values.
    if (holds_bytes(x) && data->schema.array_scaling_count <= 1) {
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
        status = ane_array_read_finite(x, i, &value);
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
    // A test split that has adopted the training split's targets has adopted its scaling too.
    if (data->element == ANE_F32 && !data->schema_given && !data->targets_given)
        ANE_TRY(ane_array_choose_scaling(data, shape, options->scale_large_values));
    size_t scalings = data->element == ANE_F32 ? data->schema.array_scaling_count : 0;
    if (scalings > 1 && scalings != ane_shape_count(shape))
        return ane_fail(ANE_E_FORMAT, "%s: a sample is %s, but in the training data it was %zu",
                        x->name, ane_data_shape_phrase(shape).text, scalings);
    float *values = data->x;
    for (size_t i = 0; scalings && i < x->count; i++)
        values[i] = ane_data_scaled(data->schema.array_scalings[i % scalings], values[i]);
    return ane_data_shape_rows(data, x->name, shape, options);
}

static ane_status open_pair(const ane_array_pair *pair, ane_array_file *x, ane_array_file *y) {
    ANE_TRY(ane_array_file_open(pair->samples, x));
    if (pair->targets) ANE_TRY(ane_array_file_open(pair->targets, y));
    return check_pair(x, pair->targets ? y : NULL);
}

ane_status ane_array_pair_read(const ane_array_pair *pair, const ane_data_options *options,
                               ane_data *data) {
    if (data->schema.columns)
        return ane_fail(ANE_E_FORMAT,
                        "%s: expected a table, as the training data was, found an array",
                        ane_data_stream_name(pair->samples));
    ane_array_file x, y;
    ANE_TRY(open_pair(pair, &x, &y));
    ane_status status = read_samples(pair->samples, &x, options, data);
    ane_bytes_free(&x.items);
    if (status || !pair->targets) return status;
    return ane_array_read_targets(pair->targets, &y, options->task, data);
}

// Reads what decides the schema. The samples are skipped if they cannot need a scaling.
static ane_status read_for_schema(const ane_array_pair *pair, const ane_data_options *options,
                                  ane_data *data) {
    ane_array_file x, y;
    ANE_TRY(open_pair(pair, &x, &y));
    if (options->scale_large_values && !holds_bytes(&x))
        return ane_array_pair_read(pair, options, data);
    data->info.samples = (size_t)x.dims[0];
    return ane_array_read_targets(pair->targets, &y, options->task, data);
}

ane_status ane_array_pair_adopt(const ane_array_pair *training, const ane_data_options *options,
                                ane_data *data) {
    ane_data *other = ane_data_create();
    if (!other) return ANE_E_MEMORY;
    ane_status status = read_for_schema(training, options, other);
    // The data set's own schema is still empty, and its shape is set when it is read.
    data->schema = other->schema;
    other->schema = (ane_schema){0};
    data->schema.images = false;
    data->targets_given = true;
    ane_data_free(other);
    return status;
}

void ane_array_pair_free(ane_array_pair *pair) {
    ane_data_stream_free(pair->samples);
    ane_data_stream_free(pair->targets);
}
