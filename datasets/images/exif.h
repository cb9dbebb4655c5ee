// The one EXIF tag that changes what a picture shows. stb_image ignores it.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The orientation of a JPEG or PNG file, from 1 to 8. It is 1, upright, if absent or damaged.
int ane_exif_orientation(const uint8_t *file, size_t size);
