// The built-in digits, as gzipped IDX files. The build generates the definitions.
#pragma once

#include <stddef.h>

typedef struct {
    const unsigned char *data;
    size_t size;
} ane_embedded;

extern const ane_embedded ane_sample_train_images, ane_sample_train_labels;
extern const ane_embedded ane_sample_test_images, ane_sample_test_labels;
