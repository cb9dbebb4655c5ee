// A model that is built in code has no spec, so its file carries its graph instead.
#pragma once

#include "models/model.h"

// Takes the file's graph for a model that is opened without its build function, and sets the
// model's batch size if the graph works at only one. A file without a graph changes nothing.
ane_status ane_stored_graph_take(ane_model *model, const ane_tensor_file *file);
// Builds the graph that was taken, as the build function would have.
ane_value *ane_stored_graph_build(const ane_model *model);
// Records the graph as the build function has just left it, with `output` as its result.
ane_status ane_stored_graph_record(ane_model *model, const ane_value *output);
// Adds the graph to the metadata, or sends an event if a model without a spec has none.
void ane_stored_graph_write(const ane_model *model, ane_tensor_writer *file);
bool ane_stored_graph_is_in(const ane_tensor_file *file);
