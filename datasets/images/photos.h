// Photos are the images of a pretrained model. They are too large to hold, so each is decoded,
// resized, cropped and standardised when it is needed.
#pragma once

#include "datasets/dataset.h"

// Makes photos of a data set whose rows are images of `shape`. Errors start with `source`.
ane_status ane_photos_from_rows(ane_data *data, const char *source, ane_shape shape);
// Adds the note that says what is done to each photo.
void ane_photos_note(ane_data *data);
// Gives one photo as the model takes it.
ane_status ane_photos_read(const ane_data *data, size_t index, float *x);

// A reader makes the photos of a batch on several threads.
typedef struct ane_photo_reader ane_photo_reader;

// With `keep`, it holds on to as many cropped photos as fit in ANE_DATA_KEPT_PHOTO_BYTES, for later
// epochs.
ane_status ane_photo_reader_create(const ane_data *data, int threads, bool keep,
                                   ane_photo_reader **out);
void ane_photo_reader_free(ane_photo_reader *reader);
// Fills x [count, 3, height, width] with these samples, which must all differ.
ane_status ane_photo_reader_read(ane_photo_reader *reader, const size_t *samples, size_t count,
                                 float *x);
