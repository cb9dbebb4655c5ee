// Decoding a list of image files, on several threads.
#pragma once

#include "datasets/readers.h"

// Makes a sample of each of `data->files`. `only` is the one file's stream if that is open
// already, else NULL.
ane_status ane_image_load_files(const char *source, ane_data_stream *only,
                                const ane_data_options *options, ane_data *data);
