// A data set from an array of samples and an array of targets.
#pragma once

#include "datasets/readers.h"

typedef struct {
    ane_stream *samples;
    ane_stream *targets;  // May be NULL.
    // For a test split, the training split's targets, which decide the classes. May be NULL.
    ane_stream *training_targets;
} ane_pair;

ane_status ane_pair_read(const ane_pair *pair, ane_options options, ane_data *data);
void ane_pair_free(ane_pair *pair);
