// A model that is built in code has no spec, so its file carries its graph instead.
#pragma once

#include "models/model.h"

// Gives the model a copy of the graph `json`, and sets the config's batch size if the graph works
// at only one. It does nothing if `json` is NULL or the config has a build function.
ane_status ane_stored_graph_use(ane_model *model, const char *json, ane_config *config);
// Does the same with the file's graph, if it has one, and the model's own config.
ane_status ane_stored_graph_take(ane_model *model, const ane_tensor_file *file);
// Builds the graph that was taken, as the build function would have.
ane_value *ane_stored_graph_build(const ane_model *model);
// Records the graph as the build function has just left it, with `output` as its result.
ane_status ane_stored_graph_record(ane_model *model, const ane_value *output);
// Adds the graph to the metadata, or sends an event if a model without a spec has none.
void ane_stored_graph_write(const ane_model *model, ane_tensor_writer *file);
bool ane_stored_graph_is_in(const ane_tensor_file *file);
