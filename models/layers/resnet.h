#pragma once

#include "models/layers/spec.h"

// Returns whether a spec that starts with this word is a ResNet: "resnet", or one such as
// "resnet18".
bool ane_layers_is_resnet(const char *name);
// Builds that ResNet. It turns images [batch, channels, height, width] into logits
// [batch, outputs].
ane_value *ane_layers_resnet(ane_spec_layer *spec, ane_value *images, int outputs);
