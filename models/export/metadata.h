// What an exported file says about its model, beside the graph.
#pragma once

#include "models/model.h"

typedef void ane_export_metadata_fn(void *file, const char *key, const char *value);

// Calls `put` for "class_names", which is a JSON array, and for "model" and "schema".
ane_status ane_export_list_metadata(const ane_model *model, ane_export_metadata_fn *put,
                                    void *file);
