// Declares the reader of each format. Each fills in an empty data set, and follows its schema if it
// was given one.
#pragma once

#include "datasets/dataset.h"
#include "datasets/files/folder.h"
#include "datasets/files/stream.h"

// These read IDX and NumPy arrays, whose targets are in a file beside the samples.
ane_status ane_data_read_array_file(ane_data_stream *input, const ane_data_options *options,
                                    ane_data *data);
bool ane_array_folder_holds_any(const ane_data_listing *listing);
ane_status ane_data_read_array_folder(const char *path, const ane_data_listing *listing,
                                      const ane_data_options *options, ane_data *data);
// A .npz archive is read as a folder of its arrays would be.
ane_status ane_data_read_npz(ane_data_stream *input, const ane_data_options *options,
                             ane_data *data);
ane_status ane_data_read_built_in(const ane_data_options *options, ane_data *data);

ane_status ane_data_read_table(ane_data_stream *stream, const ane_data_options *options,
                               ane_data *data);
// Tells from the first rows how many columns there are, and whether the file is a table rather than
// prose.
ane_status ane_table_probe(ane_data_stream *stream, size_t *width, bool *regular);

bool ane_image_has_ending(const char *name);
ane_status ane_data_read_image_file(ane_data_stream *stream, const ane_data_options *options,
                                    ane_data *data);
ane_status ane_data_read_image_folder(const char *path, const ane_data_listing *listing,
                                      const ane_data_options *options, ane_data *data);

ane_status ane_data_read_text(ane_data_stream *input, const ane_data_options *options,
                              ane_data *data);

// Fails a request for ANE_SPLIT_TEST of a source that has none.
#define ane_data_fail_no_test_split(source) ane_fail(ANE_E_ARGUMENT, "%s has no test split", source)
