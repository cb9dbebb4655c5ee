// The built-in digits, as gzipped IDX files. The build generates the definitions.
#pragma once

#include <stddef.h>

typedef struct {
    const unsigned char *data;
    size_t size;
} ane_data_embedded_file;

extern const ane_data_embedded_file ane_data_sample_train_images, ane_data_sample_train_labels;
extern const ane_data_embedded_file ane_data_sample_test_images, ane_data_sample_test_labels;
