// A model with adapters stores only what it trains. For its other weights it stores where its base
// is, and a checksum by which it notices that the base has changed.
#pragma once

#include "models/model.h"

// Sets one parameter from the base, and adds it to the checksum, which starts as 0. If the model
// has adapters, its files leave the parameter out from then on.
void ane_adapters_write_base(ane_model *model, const char *name, const float *values,
                             uint64_t *checksum);
ane_status ane_adapters_set_base(ane_model *model, const char *reference, uint64_t checksum);

// Adds the adapters' settings and the base to a file's metadata, if the model has adapters.
void ane_adapters_write_settings(const ane_model *model, ane_tensor_writer *file);
bool ane_adapters_in_file(const ane_tensor_file *file);
// If the file has adapters, gives the config their settings, and fails if it asks for others. The
// file owns the targets.
ane_status ane_adapters_take_settings(const ane_tensor_file *file, ane_config *config);
// Fails unless the file's adapters have the rank and alpha of the model's, or neither has any.
ane_status ane_adapters_check_settings(const ane_model *model, const ane_tensor_file *file);
// Does the same, and also fails unless the file's base has the weights of the model's.
ane_status ane_adapters_check_same(const ane_model *model, const ane_tensor_file *file);
// Loads a file that has every parameter that did not come from the base.
ane_status ane_adapters_load(ane_model *model, const ane_tensor_file *file);
