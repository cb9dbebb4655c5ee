// The inside of a model, which importers, exporters and the trainer also use.
#pragma once

#include "ane_train/session/session.h"
#include "datasets/schema.h"

struct ane_model {
    ane_model_info info;
    ane_config config;  // Its loss and window are resolved, and the model owns its strings.
    char *spec, *schema_text;
    ane_schema schema;
    ane_graph *graph;
    ane_session *session;
    size_t
        width;  // A prediction has this many outputs: 1 if one logit decides between two classes.
    size_t per_row;  // A sample has this many predictions: the window for text, and otherwise 1.
    float *outputs;  // This holds a batch's outputs, as [batch, per_row, width].
    ane_score score;
    ane_text sampled;
};

ane_status ane_model_from_schema(const char *schema, const ane_config *config, ane_model **out);
// Adds the format's version, the model's description and its weights.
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
// Counts the rows of model->outputs that are predicted correctly. A row of text counts as the share
// of its characters that are correct.
double ane_model_count_correct(const ane_model *model, ane_rows labels);

// Gives the index of the first largest logit.
size_t ane_model_argmax(const float *logits, size_t count);
// Replaces the logits by softmax(logits / temperature).
void ane_model_softmax(float *logits, size_t count, float temperature);
