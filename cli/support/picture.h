// A sample of an image data set, as a person would see it.
#pragma once

#include <ane_train.h>

#include "cli/support/text.h"

enum { CLI_LARGEST_PICTURE = 64 };

typedef struct {
    int width, height;
    uint8_t pixels[CLI_LARGEST_PICTURE][CLI_LARGEST_PICTURE][3];  // The last axis is R, G, B.
} cli_picture;

// Shrinks the sample until neither side is over `largest`.
ane_status cli_picture_read(const ane_data *data, size_t index, int largest, cli_picture *out);
// Draws the picture through cli_print(), with two characters for each pixel.
void cli_picture_print(const cli_picture *picture);
// Appends the picture as a data: URL.
void cli_picture_add_url(ane_text *text, const cli_picture *picture);
