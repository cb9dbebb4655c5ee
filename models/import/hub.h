// The folders of pretrained models, laid out as on huggingface.co.
#pragma once

#include "datasets/names.h"
#include "datasets/text/json_files.h"

#define ANE_HUB_WEIGHTS "model.safetensors"
#define ANE_HUB_INDEX "model.safetensors.index.json"

// Returns whether the text has the form of a model's name: NAME or OWNER/NAME.
bool ane_hub_is_name(const char *text);
// Gives the folder that a model has in our cache, whether or not it is there. The caller frees it.
ane_status ane_hub_cache_folder(const char *name, char **out);
// Appends the names of the files in `folder` that hold the weights: model.safetensors, or else the
// shards that the index lists. No name can lead out of the folder.
ane_status ane_hub_weight_files(const char *folder, ane_names *out);
// Returns the value of an environment variable, or NULL if it is unset or empty.
const char *ane_hub_setting(const char *variable);
