// Decoding a list of image files, on several threads.
#pragma once

#include "datasets/readers.h"

// Makes a sample of each of `data->files`. `only` is the one file's stream if that is open
// already, else NULL.
ane_status ane_images_load(const char *source, ane_stream *only, ane_options options,
                           ane_data *data);
