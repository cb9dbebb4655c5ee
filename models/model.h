// The inside of a model, which importers, exporters and the trainer also use.
#pragma once

#include "ane_train/session/session.h"
#include "datasets/schema.h"

struct ane_model {
    ane_model_info info;
    ane_config config;  // Its loss and window are resolved, and the model owns its strings.
    char *spec, *schema_text, *lora_targets;
    char *base;  // This and its checksum are set once a model with adapters has loaded its base.
    uint64_t base_checksum;
    char *graph_json;  // A model without a spec is saved with this, unless it is NULL.
    ane_schema schema;
    ane_graph *graph;
    ane_session *session;
    // A prediction has this many outputs: 1 if one logit decides between two classes.
    size_t width;
    size_t per_row;  // A sample has this many predictions: the window for text, and otherwise 1.
    float *outputs;  // This holds a batch's outputs, as [batch, per_row, width].
    struct ane_features *features;  // This is NULL unless features are kept (features.h).
    ane_score score;
    ane_text sampled;
};

struct ane_import_source;

// Makes an untrained model with the original's schema and, if it was opened from a stored graph,
// with that graph. The config's `init` is ignored.
ane_status ane_model_create_like(const ane_model *original, const ane_config *config,
                                 ane_model **out);
// Makes the model that a source holds, ready for use. The schema and the config are the source's.
ane_status ane_model_open(const char *schema, const ane_config *config,
                          const struct ane_import_source *source, ane_model **out);
// Does what ane_model_create() does, but stops at the graph. The model has no session.
ane_status ane_model_create_without_weights(const ane_data *data, const ane_config *config,
                                            ane_model **out);
// Calls `build`, and gives its linear layers the adapters that the model has, if any.
ane_value *ane_model_adapt(const ane_model *model, ane_graph *graph, ane_build_fn build,
                           void *context, ane_value *x);
void ane_model_refresh_info(ane_model *model);
// Adds the format's version and the model's description.
void ane_model_write_settings(const ane_model *model, ane_tensor_writer *file);
// Adds those, the settings of any adapters, and the weights.
ane_status ane_model_write(const ane_model *model, ane_session_writer *writer);
// Sets the model, loss, window and label smoothing from a file. The spec is owned by the file, and
// is valid until the file is closed.
ane_status ane_model_read_settings(const ane_tensor_file *file, ane_config *config);

// Feeds a batch for the coming pass or, if `next`, for the one after it.
ane_status ane_model_feed(ane_model *model, const ane_batch *batch, bool next);
// Unsets the inputs. Call it before freeing the rows that they point to.
void ane_model_unfeed(ane_model *model);
// Reads the latest pass's outputs for this many rows into model->outputs.
ane_status ane_model_read_outputs(ane_model *model, int rows);
// Counts the targets in the rows, but for ignored labels.
size_t ane_model_count_targets(const ane_model *model, ane_rows targets);
// Gives the number of rows times the share of their labels that model->outputs predicts correctly.
double ane_model_count_correct(const ane_model *model, ane_rows labels);

// This is called for each batch in turn, with its outputs in model->outputs.
typedef ane_status ane_model_visit_fn(ane_model *model, const ane_batch *batch, float loss,
                                      void *context);
// Runs the model over all of the data in order, in evaluation mode.
ane_status ane_model_visit_batches(ane_model *model, const ane_data *data, bool with_targets,
                                   ane_model_visit_fn *visit, void *context);

// Gives the index of the first largest logit.
size_t ane_model_argmax(const float *logits, size_t count);
// Replaces the logits by softmax(logits / temperature).
void ane_model_softmax(float *logits, size_t count, float temperature);
