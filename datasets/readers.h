// The readers of each format. Each fills in an empty data set, following its schema if it has one.
#pragma once

#include "datasets/dataset.h"
#include "datasets/files/folder.h"
#include "datasets/files/stream.h"

typedef const ane_data_options *ane_options;

// IDX and NumPy arrays. The targets are in a file beside the samples.
ane_status ane_read_array_file(ane_stream *input, ane_options options, ane_data *data);
bool ane_holds_arrays(const ane_listing *listing);
ane_status ane_read_array_folder(const char *path, const ane_listing *listing, ane_options options,
                                 ane_data *data);
ane_status ane_read_built_in(ane_options options, ane_data *data);

ane_status ane_read_table(ane_stream *stream, ane_options options, ane_data *data);
// From the first rows: the number of columns, and whether they look like a table rather than prose.
ane_status ane_table_probe(ane_stream *stream, size_t *width, bool *regular);

bool ane_names_image(const char *name);
ane_status ane_read_image_file(ane_stream *stream, ane_options options, ane_data *data);
ane_status ane_read_image_folder(const char *path, const ane_listing *listing, ane_options options,
                                 ane_data *data);

ane_status ane_read_text(ane_stream *input, ane_options options, ane_data *data);

// The failure for ANE_SPLIT_TEST of a source without one.
#define ane_fail_no_test_split(source) ane_fail(ANE_E_ARGUMENT, "%s has no test split", source)
