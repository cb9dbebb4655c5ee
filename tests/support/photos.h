// Makes small photos, and a tiny ResNet in a folder as timm lays it out.
#pragma once

#include "tests/support/support.h"

#define TINY_RESNET_SPEC "resnet:1,1,1,1,width=4,stem=64,bottleneck=0"
enum { TINY_RESNET_CLASSES = 5, TINY_RESNET_FEATURES = 32, TINY_RESNET_SIDE = 16 };

// These return the temporary path of `name`. The network's weights are seeded.
const char *make_tiny_resnet(const char *name);
// Makes a subfolder of `count` noisy pictures for each of up to three classes, which differ in
// colour. `classes` ends in NULL.
const char *make_photos(const char *name, const char *const *classes, int count);
// Opens photos for training the model at `source`.
ane_data *open_photos_for(const char *source, const char *photos, ane_data_options options);
