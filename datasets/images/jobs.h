// Reads image files, and works through a list of images on several threads.
#pragma once

#include "ane_train/base/pool.h"
#include "datasets/dataset.h"
#include "datasets/files/stream.h"

// Reads a whole file, within the limit for images. If it is already open, `open` is its stream, and
// otherwise NULL. The caller frees *out even after a failure.
ane_status ane_image_read_file(const char *path, ane_data_stream *open, ane_bytes *out);

// Makes a pool of up to `threads` threads, as suits `images` images. 0 means all usable cores.
ane_status ane_image_pool_create(int threads, size_t images, ane_pool **out);

typedef ane_status ane_image_work_fn(void *context, size_t index);
// Calls `work` for each index below `count`. The error is that of the lowest index to fail,
// whichever thread had it. If `opening` is not NULL, its program is told of the progress.
ane_status ane_image_for_each(ane_pool *pool, size_t count, ane_image_work_fn *work, void *context,
                              const ane_data *opening);
