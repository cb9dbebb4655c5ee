// The inside of a model, for its own files and for checkpoints.
#pragma once

#include "ane_train/session/session.h"
#include "datasets/schema.h"

struct ane_model {
    ane_model_info info;
    ane_config config;  // With the loss and the window settled, and strings that the model owns.
    char *spec, *schema_text;
    ane_schema schema;
    ane_graph *graph;
    ane_session *session;
    size_t width;    // Outputs for each prediction. 1 where one logit decides between two classes.
    size_t per_row;  // Predictions for each sample: 1, or the window.
    float *outputs;  // Room for those of a batch.
    ane_score score;
    ane_text sampled;
};

ane_status ane_model_from_schema(const char *schema, const ane_config *config, ane_model **out);
// Adds the format's version, the model's description and its weights.
ane_status ane_model_write(const ane_model *model, ane_tensor_writer *writer);
// Sets the model, loss, window and label smoothing from a file, which lends the spec.
ane_status ane_model_read_settings(const ane_tensor_file *file, ane_config *config);

// Feeds a batch: now, or for the pass after the next.
ane_status ane_model_feed(ane_model *model, const ane_batch *batch, bool next);
// Unsets the inputs, for when the rows that they point to are about to go.
void ane_model_unfeed(ane_model *model);
// Reads the latest pass's outputs for this many rows into model->outputs.
ane_status ane_model_read_outputs(ane_model *model, int rows);
// The share of each row's predictions in model->outputs that is right, summed over the rows.
double ane_model_count_right(const ane_model *model, ane_rows labels);

// The place of the largest.
size_t ane_likeliest(const float *logits, size_t count);
// Softmax in place.
void ane_to_probabilities(float *logits, size_t count, float temperature);
