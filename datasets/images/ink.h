// Finding what was drawn in a photo.
#pragma once

#include "datasets/images/plane.h"

typedef struct {
    bool found;
    bool dark;    // It was darker than its ground.
    bool uneven;  // The light varied over the ground.
    bool specks;  // Marks away from the figure were removed.
} ane_ink_report;

// Turns a grey picture into the ink of its main figure, from 0 for the ground to 1. `solid` is for
// objects, rather than lines.
ane_status ane_ink_extract(ane_image_channel picture, bool solid, ane_ink_report *out);
