// Turns what a file says of each sample into a data set's targets. Each call either fills in the
// schema or, if its targets were given, follows it. Errors start with `source`.
#pragma once

#include "datasets/dataset.h"

// These are running statistics, by Welford's method. Start them as {0}.
typedef struct {
    double count, mean, squares, lowest, highest;
} ane_data_moments;

void ane_data_moments_add(ane_data_moments *moments, double value);
// Returns the scaling to mean 0 and deviation 1. A constant is only shifted.
ane_data_scaling ane_data_moments_scaling(const ane_data_moments *moments);
// Returns (value - mean) / scale, clamped to what fp32 holds.
float ane_data_scaled(ane_data_scaling scaling, double value);

// Spells a number as a class's name, so that 1 and 1.0 are the same class.
ane_data_phrase ane_data_number_name(double value);
// Returns classes if the values are a few whole numbers that repeat, and numbers otherwise.
ane_task ane_data_guess_task(const double *values, size_t count);
// Returns the schema's task if it has given targets, else `wanted`, or `guess` if that is
// automatic.
ane_task ane_data_choose_task(const ane_data *data, ane_task wanted, ane_task guess);

// Adds a note that `task` is a guess.
void ane_data_note_task(ane_data *data, ane_task task);
// Forgets the given schema's targets, so that the data's own take their place.
void ane_data_restart_targets(ane_data *data);

// Turns `data->labels` from positions in `found` into classes, which are matched by name.
ane_status ane_data_name_classes(ane_data *data, const char *source, const ane_names *found);
// Chooses the classes for numeric labels that are meant as positions, as MNIST's are: 0 up to the
// highest, even if some do not occur. Does nothing for any other labels.
ane_status ane_data_count_classes(ane_data *data, const double *labels, size_t count);
// Sets the targets from one numeric label for each sample.
ane_status ane_data_set_classes(ane_data *data, const char *source, const double *labels);
// Sets the targets from `outputs` numbers for each sample. The caller may have named them in the
// schema.
ane_status ane_data_set_numbers(ane_data *data, const char *source, const double *numbers,
                                size_t outputs);
