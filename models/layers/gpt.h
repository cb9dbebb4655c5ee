#pragma once

#include "models/layers/spec.h"

// Builds the transformer that "gpt:..." names. It turns tokens [batch, time] into logits
// [batch, time, classes].
ane_value *ane_layers_gpt(ane_spec_layer *spec, ane_value *tokens);
