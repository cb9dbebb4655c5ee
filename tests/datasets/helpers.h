// These make files, and read them back as data sets.
#pragma once

#include "tests/support/support.h"

// These give the path of the temporary file `name`, and make any folders in it.
const char *make_file(const char *name, const void *bytes, size_t size);
const char *make_text(const char *name, const char *text);
const char *make_gzip(const char *name, const void *bytes, size_t size);
// `dims` ends in 0. The items are bytes.
const char *make_idx(const char *name, const uint32_t *dims, const uint8_t *items, bool gzipped);
// The image has 1 to 4 channels, and each value has 8 bits, or 16 in big-endian order.
const char *make_png(const char *name, int width, int height, int channels, int bits,
                     const uint8_t *pixels);
// Copies a file of tests/datasets/pictures.
const char *copy_picture(const char *name, const char *picture);

ane_data *open_data(const char *path);
ane_data *open_with(const char *path, ane_data_options options);
ane_data_options under_schema_of(const ane_data *data, bool for_prediction);
// Checks that opening fails with a message that contains `part`.
#define assert_refused_with(path, options, status, part)                                  \
    do {                                                                                  \
        ane_data *refused;                                                                \
        ane_data_options refused_options = (options);                                     \
        assert_fails(ane_data_open_with(path, &refused_options, &refused), status, part); \
        assert_null(refused);                                                             \
    } while (0)
#define assert_refused(path, part) \
    assert_refused_with(path, ane_data_options_default(), ANE_E_FORMAT, part)

// These return one value of a sample, and the first value of its target.
float value_of(const ane_data *data, size_t sample, size_t index);
float target_of(const ane_data *data, size_t sample);
uint64_t fingerprint_of(const char *path);

// Checks that one of the data set's notes contains `part`.
void assert_noted(const ane_data *data, const char *part);
// Checks all the values of one sample, which follow its index.
#define assert_sample(data, sample, ...)                      \
    assert_values(data, sample, (const float[]){__VA_ARGS__}, \
                  sizeof((const float[]){__VA_ARGS__}) / sizeof(float))
void assert_values(const ane_data *data, size_t sample, const float *expected, size_t count);
