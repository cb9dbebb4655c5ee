// Makes a data set from an array of samples and an array of targets.
#pragma once

#include "datasets/arrays/array_file.h"
#include "datasets/readers.h"

typedef struct {
    ane_data_stream *samples;
    ane_data_stream *targets;  // It is NULL if there are none.
} ane_array_pair;

ane_status ane_array_pair_read(const ane_array_pair *pair, const ane_data_options *options,
                               ane_data *data);
// Gives `data`, which is about to be read from a test split, the targets and the scaling of the
// training split.
ane_status ane_array_pair_adopt(const ane_array_pair *training, const ane_data_options *options,
                                ane_data *data);
void ane_array_pair_free(ane_array_pair *pair);

// Reads one item of a loaded array, and fails unless fp32 can hold it.
ane_status ane_array_read_finite(const ane_array_file *array, size_t index, double *value);
// Sets the targets from the opened array `y`, and loads its items from `input` to do so.
ane_status ane_array_read_targets(ane_data_stream *input, ane_array_file *y, ane_task wanted,
                                  ane_data *data);
// Looks at samples of floats that have no schema yet. If their values are too large to learn from,
// this puts a scaling in the schema, or only adds a note if `may_scale` is false.
ane_status ane_array_choose_scaling(ane_data *data, ane_shape shape, bool may_scale);
