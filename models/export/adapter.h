// What the writers of adapters and of merged models share.
#pragma once

#include "ane_train/base/json.h"
#include "models/model.h"

// Writes the JSON as the file `name` in the folder.
ane_status ane_export_json(const cJSON *json, const char *folder, const char *name);
// If `status` is ANE_OK, writes the tensors as the file `name` in the folder. It frees the writer
// in any case, and returns the first failure.
ane_status ane_export_tensors(ane_tensor_writer *file, ane_status status, const char *folder,
                              const char *name);
