// Decodes a list of image files on several threads.
#pragma once

#include "datasets/readers.h"

// Makes a sample of each of `data->files`. If there is one file and it is already open, `only` is
// its stream. Otherwise `only` is NULL.
ane_status ane_image_load_files(const char *source, ane_data_stream *only,
                                const ane_data_options *options, ane_data *data);
