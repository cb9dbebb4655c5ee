// The inside of a session, which models, optimizers and checkpoints also use.
#pragma once

#include <sys/types.h>

#include "ane_train/graph/executor.h"
#include "ane_train/session/files.h"

// A feed holds the values of one input: the caller's own rows, or a copy of what was written.
typedef struct {
    const char *name;
    const ane_value *value;
    // These serve the coming pass and the one after it. A count of 0 means that they are not set.
    ane_rows now, next;
    // These are the row pointers of `now` and `next`, padded to a whole batch with the first row.
    const void **pointers[2];
    float *copy;
} ane_feed;

typedef enum {
    ANE_PASS_OUTPUTS,
    ANE_PASS_LOSS,
    ANE_PASS_BACKWARD,
    ANE_PASS_KINDS
} ane_session_pass_kind;

// This pairs a pass with the executor's plan for it.
typedef struct {
    ane_pass *pass;
    void *plan;
    bool normalizes_rows;  // It has a batch norm that gets one value for a channel from each row.
    bool *needs_feed;      // This says for each feed whether the pass reads it.
} ane_session_plan;

// An objective is a loss together with the parameters that are trained on it.
typedef struct ane_objective {
    const ane_value *loss;  // NULL stands for the graph's loss.
    bool *selected;         // This has an entry for each parameter, or is NULL for all of them.
    // The first two indices are `replacing` and `training`. Each plan is made when first needed.
    ane_session_plan planned[2][2][ANE_PASS_KINDS];
    float loss_scale;
    bool scale_is_a_guess;  // The next backward pass in fp16 is to find a scale by trial.
    struct ane_objective *next;
} ane_objective;

static inline bool ane_objective_covers(const ane_objective *objective, size_t parameter) {
    return !objective->selected || objective->selected[parameter];
}

struct ane_session {
    const ane_graph *graph;
    size_t graph_nodes, graph_names;  // These are the graph's sizes when the session was made.
    size_t graph_edits;  // The session has followed this many freezes and changes of the loss.
    pid_t process;       // This process made the session.
    ane_config config;   // Its only valid strings are the two copies below.
    char *quirks, *rung;
    ane_store *store;
    ane_pool *pool;
    ane_executor_context context;
    ane_executor *executor;
    bool on_device;
    ane_session_info info;
    char fallback[ANE_ERROR_CAPACITY];
    char expectation[256];

    // These have an entry for each name of the graph.
    ane_tensor_info *tensors;
    bool *watched;
    int *replaced_by;  // This is the feed that stands in for a written activation, or -1.
    bool replacing;    // Some activation is written.
    // If the plans for written activations were made with just one of them, this is its name.
    const ane_graph_name *sole_replacement;

    // There is a feed for each input, and then one for each name in case its activation is written.
    ane_feed *feeds;
    size_t feed_count;
    ane_rows *padded[2];  // The executor reads the feeds' `now` and `next` from these.
    // A serial number identifies a set of inputs, so that the executor can tell that it has already
    // staged them. These belong to `now` and `next`, and the last is the highest given out.
    uint64_t serial, next_serial, last_serial;

    // This one is the graph's loss with all parameters. Those of optimizers follow it in a list.
    ane_objective objective;
    float given_loss_scale;  // The user has set this scale, unless it is 0.
    bool has_optimizer;      // An optimizer lowers the scale after an overflow.

    const ane_session_plan *latest;  // Results can be read from this plan, unless it is NULL.
    bool plans_are_stale;            // The graph was edited, so the next pass must be built afresh.
    float latest_loss_scale;
    ane_pass_info latest_info;
    bool training;
    int64_t backward_passes;  // The dropout masks depend on this count.

    int64_t weight_writes;  // This counts the calls that wrote or loaded weights.
    // Optimizers are numbered from 1 as they first use the store's state arrays.
    int64_t last_optimizer_number;

    bool has_gradients;                 // The store's gradients are defined.
    ane_pass_info gradient_info;        // This is the weighted sum over the passes that made them.
    ane_objective *gradient_objective;  // They are gradients of this objective.
};

// Reads an element of a fed row, without dividing a byte by 255.
static inline double ane_feed_element(ane_element element, const void *row, size_t index) {
    if (element == ANE_F32) return ((const float *)row)[index];
    return element == ANE_I32 ? ((const int32_t *)row)[index] : ((const uint8_t *)row)[index];
}

// session.c
// Refuses NULL, and a session whose graph has grown.
ane_status ane_session_check(const ane_session *session);
// Takes on any freeze or new loss since the last call, and fails if the graph refused one.
ane_status ane_session_follow_graph(ane_session *session);
// Tells whether this is a child of fork() and the session's device belongs to the parent.
bool ane_session_device_is_inherited(const ane_session *session);
// Sends the user an ANE_EVENT_FALLBACK.
void ane_session_notify(const ane_session *session, const char *format, ...) ANE_PRINTF(2, 3);
// Frees every plan, so that the next pass is built afresh.
void ane_session_drop_plans(ane_session *session);
// Frees only the plans that were made with written activations.
void ane_session_drop_replaced_plans(ane_session *session);
ane_status ane_session_ensure_executor(ane_session *session);
// Moves from the device to the CPU, and reports ane_last_error() as the reason.
void ane_session_fall_back(ane_session *session);

// objectives.c
// Gives the session's objective for the loss of this name and for this list of parameters, adding
// it if it is new. Either may be NULL, as in the config.
ane_status ane_session_find_objective(ane_session *session, const char *loss,
                                      const char *parameters, ane_objective **out);
void ane_session_free_objectives(ane_session *session);

// loss_scale.c
// Gives a new objective the scale that the user has set, or else a guess.
void ane_objective_start_scale(ane_session *session, ane_objective *objective);
void ane_objective_set_scale(ane_session *session, ane_objective *objective, float scale);
// Runs a backward pass as ane_session_run_once() does, but first replaces a guessed scale.
ane_status ane_session_run_scaled(ane_session *session, ane_objective *objective,
                                  ane_executor_run run);

// passes.c
// Runs a pass on the current backend. The inputs, the random numbers and the running statistics do
// not move on, so the same pass can be run again.
ane_status ane_session_run_once(ane_session *session, ane_objective *objective,
                                ane_session_pass_kind kind, ane_executor_run run);
// These are ane_session_backward(), ane_session_accumulate() and ane_session_step() for any
// objective. The parameters that it does not cover get a gradient of 0.
ane_status ane_objective_backward(ane_session *session, ane_objective *objective,
                                  const ane_pass_info **out);
ane_status ane_objective_accumulate(ane_session *session, ane_objective *objective, float weight,
                                    const ane_pass_info **out);
ane_status ane_objective_step(ane_session *session, ane_objective *objective, ane_update_fn update,
                              const void *context, const ane_pass_info **out);
// Builds the backward pass without running it, so that what it would refuse is refused now.
ane_status ane_session_check_backward(ane_session *session, ane_objective *objective);

// tensors.c
ane_status ane_session_find(const ane_session *session, const char *name,
                            const ane_graph_name **out);
// Counts the elements of all parameters. This and the next two leave out those `in_base`.
size_t ane_session_parameter_count(const ane_session *session);
// These copy one array of every parameter, end to end and in PyTorch's layout.
void ane_session_get_arrays(const ane_session *session, ane_store_array array, float *values);
void ane_session_set_arrays(ane_session *session, ane_store_array array, const float *values);
// Zeroes the gradients or one state array of every parameter that has it.
void ane_session_zero_arrays(ane_session *session, ane_store_array array);

// gradients.c
// Clears the store's gradients, unless they are defined.
void ane_session_define_gradients(ane_session *session);
ane_status ane_session_require_gradients(ane_session *session);
// These cover only the objective's parameters.
double ane_objective_gradient_norm(const ane_session *session, const ane_objective *objective);
void ane_objective_scale_gradients(ane_session *session, const ane_objective *objective,
                                   float factor);

// feeds.c
ane_status ane_feeds_create(ane_session *session);
void ane_feeds_free(ane_session *session);
ane_feed *ane_feed_of(const ane_session *session, const ane_graph_name *entry);
// Copies whole rows of ANE_F32 or ANE_I32.
ane_status ane_feed_write(ane_session *session, ane_feed *feed, ane_element element,
                          const void *values, size_t count);
void ane_feed_read(const ane_feed *feed, float *values, size_t count);
// Gives the inputs of the coming pass. It fails if one is missing, or their rows differ in number.
ane_status ane_feeds_gather(ane_session *session, const ane_session_plan *planned,
                            ane_executor_inputs *out);
// Gives the inputs of the pass after that. It returns false if none were fed or they do not agree.
bool ane_feeds_gather_next(ane_session *session, const ane_session_plan *planned,
                           ane_executor_inputs *out);
// Makes what was fed as next the current input, once a pass has run.
void ane_feeds_advance(ane_session *session);
