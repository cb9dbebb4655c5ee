// Turning what a file says of each sample into a data set's targets. Each call either fills in the
// schema or, if that was given, follows it. `source` is for errors.
#pragma once

#include "datasets/dataset.h"

// Running moments, by Welford's method. Starts as {0}.
typedef struct {
    double count, mean, squares, lowest, highest;
} ane_data_moments;

void ane_data_moments_add(ane_data_moments *moments, double value);
// To mean 0 and deviation 1. A constant is only shifted.
ane_scaling ane_data_moments_scaling(const ane_data_moments *moments);
// Clamped to what fp32 holds.
float ane_data_scaled(ane_scaling scaling, double value);

// The one spelling of a number as a class's name, so that 1 and 1.0 are the same class.
ane_data_phrase ane_data_number_name(double value);
// Classes if the values are a few whole numbers that repeat, else numbers.
ane_task ane_data_guess_task(const double *values, size_t count);
// The task to read the data for: the schema's, else `wanted`, else `guess`.
ane_task ane_data_choose_task(const ane_data *data, ane_task wanted, ane_task guess);

// `data->labels` holds positions in `found`. Makes them classes, matched by name.
ane_status ane_data_name_classes(ane_data *data, const char *source, const ane_names *found);
// Chooses the classes for numeric labels that are meant as positions, as MNIST's are: 0 up to the
// highest, even if some do not occur. Does nothing for any other labels.
ane_status ane_data_count_classes(ane_data *data, const double *labels, size_t count);
// One label for each sample.
ane_status ane_data_set_classes(ane_data *data, const char *source, const double *labels);
// `outputs` numbers for each sample. The caller may have named them in the schema.
ane_status ane_data_set_numbers(ane_data *data, const char *source, const double *numbers,
                                size_t outputs);
