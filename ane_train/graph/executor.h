// The interface through which a session runs passes. It has two implementations: the CPU backend,
// and the runtime, which drives a device.
#pragma once

#include "ane_train/graph/pass.h"
#include "ane_train/graph/store.h"

// A fed byte that is not an index stands for byte * ANE_BYTE_SCALE. Every conversion must use this
// multiplication, as a division by 255 would give other bits.
#define ANE_BYTE_SCALE (1.0f / 255)

// The session owns all of these, and they stay valid for the executor's life.
typedef struct {
    const ane_graph *graph;  // The graph that the user built.
    const ane_config *config;
    ane_store *store;
    ane_pool *pool;
    ane_session_info *info;  // The runtime writes its names, counts and times here.
} ane_executor_context;

// The inputs of one run.
typedef struct {
    // There is one feed for each `index` of the INPUT nodes. An input with a batch axis has a
    // pointer for every row of the graph's batch, and those past `rows` repeat the first, so that
    // their values are finite. Any other input is one row. The session has checked that indices are
    // in range.
    const ane_rows *feeds;
    int rows;
    uint64_t random_key;  // The key from which dropout masks are drawn.
    uint64_t serial;      // Two runs with the same serial have the same inputs. It is never 0.
} ane_executor_inputs;

typedef enum {
    ANE_GRADIENTS_REPLACE,  // The run's gradients replace the store's.
    ANE_GRADIENTS_ADD,      // `weight` times the run's gradients is added to the store's.
    ANE_GRADIENTS_UPDATE,   // `update` is applied. The store's gradients are then undefined.
} ane_gradient_use;

typedef struct {
    ane_executor_inputs inputs;
    const ane_executor_inputs *next;  // The inputs that this plan will probably get next, or NULL.
    float loss_scale;                 // Parameter gradients are divided by it before use.
    ane_gradient_use use;
    float weight;
    ane_update_fn update;
    const void *update_context;
} ane_executor_run;

typedef struct ane_executor ane_executor;

// A plan is a pass that an executor has prepared for running. The pass must outlive it.
typedef struct {
    ane_status (*plan)(ane_executor *executor, const ane_pass *pass, void **out);
    void (*free_plan)(ane_executor *executor, void *plan);
    // Runs a plan. After the plan's first run this allocates nothing, unless it must compile. A
    // failure changes nothing in the store. If *overflowed is set, no update was applied; the CPU
    // sets it when the loss is not finite. The runtime returns ANE_E_DEVICE when no rung works.
    ane_status (*run)(ane_executor *executor, void *plan, const ane_executor_run *run,
                      bool *overflowed);
    // Returns a result of the plan's latest run, row-major. It is valid until the plan runs again.
    const float *(*result)(ane_executor *executor, void *plan, size_t index);
    // These two serve the public calls of the same names, and are NULL for the CPU.
    const ane_program_info *(*program)(ane_executor *executor, void *plan, size_t index);
    ane_status (*surface)(ane_executor *executor, void *plan, const char *name,
                          const ane_surface_info **out);
    void (*free)(ane_executor *executor);  // Call this after freeing its plans.
} ane_executor_ops;

struct ane_executor {
    const ane_executor_ops *ops;
};
