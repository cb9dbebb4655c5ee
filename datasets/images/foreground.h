// Finding what was drawn in a photo.
#pragma once

#include "datasets/images/channel.h"

typedef struct {
    bool found;
    bool dark;    // It was darker than its background.
    bool uneven;  // The light varied over the background.
    bool specks;  // Marks away from the figure were removed.
} ane_image_foreground_report;

// Turns a grey picture into the foreground of its main figure, from 0 for the background to 1.
// `solid` is for objects, rather than lines.
ane_status ane_image_extract_foreground(ane_image_channel picture, bool solid,
                                        ane_image_foreground_report *out);
