// Separates what was drawn in a photo from its background.
#pragma once

#include "datasets/images/channel.h"

typedef struct {
    bool found;
    bool dark;    // The figure was darker than its background.
    bool uneven;  // The light varied over the background.
    bool specks;  // Marks away from the figure were removed.
} ane_image_foreground_report;

// Overwrites a grey picture with its main figure, from 0 for the background to 1 for the
// foreground. Set `solid` if the figure is an object, and not a line drawing.
ane_status ane_image_extract_foreground(ane_image_channel picture, bool solid,
                                        ane_image_foreground_report *out);
