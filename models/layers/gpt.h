#pragma once

#include "models/layers/spec.h"

// The transformer that "gpt:..." names: tokens [batch, time] to logits [batch, time, classes].
ane_value *ane_gpt(ane_spec_layer *spec, ane_value *tokens);
