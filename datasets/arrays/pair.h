// A data set from an array of samples and an array of targets.
#pragma once

#include "datasets/readers.h"

typedef struct {
    ane_data_stream *samples;
    ane_data_stream *targets;  // May be NULL.
    // For a test split, the training split's targets, which decide the classes. May be NULL.
    ane_data_stream *training_targets;
} ane_array_pair;

ane_status ane_array_pair_read(const ane_array_pair *pair, const ane_data_options *options,
                               ane_data *data);
void ane_array_pair_free(ane_array_pair *pair);
