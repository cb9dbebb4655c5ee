// The inside of a session, for its own files, the optimizer and checkpoints.
#pragma once

#include "ane_train/graph/executor.h"
#include "ane_train/session/metadata.h"

// What a feed holds: the caller's rows, or a copy of what was written.
typedef struct {
    const char *name;
    const ane_value *value;
    ane_rows now, next;        // No rows: not set. `count` leaves out the padding.
    const void **pointers[2];  // Behind `now` and `next`, which take turns with them.
    float *copy;
} ane_feed;

typedef enum { ANE_PASS_OUTPUTS, ANE_PASS_LOSS, ANE_PASS_BACKWARD, ANE_PASS_KINDS } ane_pass_kind;

typedef struct {
    ane_pass *pass;
    void *plan;
    bool *needs_feed;  // For each feed.
} ane_planned;

struct ane_session {
    const ane_graph *graph;
    size_t graph_nodes, graph_names;  // When the session was made.
    ane_config config;  // Only the session's own strings are valid, and they are these copies:
    char *quirks, *rung;
    ane_store *store;
    ane_pool *pool;
    ane_executor_context context;
    ane_executor *executor;
    bool on_device;
    ane_session_info info;
    char fallback[ANE_ERROR_CAPACITY];

    // For each name of the graph:
    ane_tensor_info *tensors;
    bool *watched;
    int *replaced_by;

    // One for each input, then one for each name, which serves if that activation is written.
    ane_feed *feeds;
    size_t feed_count;
    ane_rows *padded[2];                        // What the executor sees of `now` and of `next`.
    uint64_t serial, next_serial, last_serial;  // Of `now`, of `next`, and the last one given out.

    ane_planned planned[2][ANE_PASS_KINDS];  // By mode and kind, each made when first needed.
    const ane_planned *latest;               // Whose results can be read, or NULL.
    float latest_loss_scale;
    ane_pass_info latest_info;
    bool training;
    int64_t backward_passes;  // Keys the dropout masks.

    bool has_gradients;           // The store's gradients are defined.
    ane_pass_info gradient_info;  // Of the passes that they are from, summed by weight.
};

// An element of a fed row, without the scaling of bytes.
static inline double ane_raw_element(ane_element element, const void *row, size_t index) {
    if (element == ANE_F32) return ((const float *)row)[index];
    return element == ANE_I32 ? ((const int32_t *)row)[index] : ((const uint8_t *)row)[index];
}

// session.c
// Refuses NULL, and a session whose graph has grown.
ane_status ane_session_check(const ane_session *session);
void ane_session_notify(const ane_session *session, const char *message);
// For when the passes must change.
void ane_session_drop_plans(ane_session *session);
ane_status ane_session_ensure_executor(ane_session *session);
// Gives up the device, for the reason in ane_last_error().
void ane_session_fall_back(ane_session *session);

// tensors.c
ane_status ane_session_find(const ane_session *session, const char *name,
                            const ane_graph_name **out);

// gradients.c
// Clears the store's gradients, unless they are defined.
void ane_session_define_gradients(ane_session *session);
ane_status ane_session_require_gradients(const ane_session *session);

// feeds.c
ane_status ane_feeds_create(ane_session *session);
void ane_feeds_free(ane_session *session);
ane_feed *ane_feed_of(const ane_session *session, const ane_graph_name *entry);
// Copies whole rows of ANE_F32 or ANE_I32.
ane_status ane_feed_write(ane_session *session, ane_feed *feed, ane_element element,
                          const void *values, size_t count);
void ane_feed_read(const ane_feed *feed, float *values, size_t count);
// The inputs of the coming pass. Fails if one that it needs is missing, or their rows differ.
ane_status ane_feeds_gather(ane_session *session, const ane_planned *planned,
                            ane_executor_inputs *out);
// Those of the pass after it. False if none were fed, or if they do not agree yet.
bool ane_feeds_gather_next(ane_session *session, const ane_planned *planned,
                           ane_executor_inputs *out);
// After a pass: what was fed as next becomes current.
void ane_feeds_advance(ane_session *session);

// weights.c
// Adds one plane of every parameter, as PREFIXNAME. Fails if any value is not finite.
ane_status ane_session_add_arrays(const ane_session *session, ane_store_array plane,
                                  const char *prefix, ane_tensor_writer *writer);
// One plane of all parameters, end to end in PyTorch's layout, has this many values.
size_t ane_session_parameter_count(const ane_session *session);
void ane_session_get_arrays(const ane_session *session, ane_store_array plane, float *values);
void ane_session_set_arrays(ane_session *session, ane_store_array plane, const float *values);
// Reads such a plane from the tensors PREFIXNAME.
ane_status ane_session_read_arrays(const ane_session *session, const ane_tensor_file *file,
                                   const char *prefix, float *values);
ane_status ane_session_load_file(ane_session *session, const ane_tensor_file *file);
// Reads a tensor that must be finite.
ane_status ane_read_weights(const ane_tensor_file *file, const ane_file_tensor *tensor,
                            float *values);

// import.c
// Reads the plane of values from a file that another framework may have named and laid out.
ane_status ane_session_import(const ane_session *session, const ane_tensor_file *file,
                              float *values);
