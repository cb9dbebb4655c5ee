// What models, importers and exporters need to know of adapters. <ane_train/lora.h> has the
// formula.
#pragma once

#include "ane_train/base/error.h"

// These follow a layer's name in the names of its adapter's two matrices.
#define ANE_LORA_A ".lora_A.weight"
#define ANE_LORA_B ".lora_B.weight"
#define ANE_LORA_ALL_LINEAR "all-linear"

// If the name is that of a layer and then `role`, returns the length of the layer's, and else 0.
size_t ane_lora_layer_length(const char *name, const char *role);
// Returns whether the parameter of this name is the A or the B of an adapter.
bool ane_lora_is_adapter(const char *name);
// Replaces an alpha of 0 by its usual value.
float ane_lora_alpha(int rank, float alpha);
