// Reads the one EXIF tag that changes what a picture shows, which stb_image ignores.
#pragma once

#include "ane_train/base/error.h"

// Gives the orientation of a JPEG or PNG file, from 1 to 8. It is 1, which is upright, if the tag
// is absent or damaged.
ane_status ane_image_orientation(const uint8_t *file, size_t size, int *out);
