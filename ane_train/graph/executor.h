// What a backend does for a session. There are two: the CPU, and the engine, which drives a device.
#pragma once

#include "ane_train/graph/pass.h"
#include "ane_train/graph/store.h"

// What a fed byte is multiplied by, unless it is an index. Every path must give the same bits.
#define ANE_BYTE_SCALE (1.0f / 255)

// Lent by the session for the executor's life.
typedef struct {
    const ane_graph *graph;  // The user's.
    const ane_config *config;
    ane_store *store;
    ane_pool *pool;
    ane_session_info *info;  // The engine keeps its names, counts and times here.
} ane_executor_context;

// The inputs of one run.
typedef struct {
    // By the `index` of INPUT nodes. An input with a batch axis has a pointer for every row of the
    // graph's batch: those past `rows` repeat the first, so that they stay finite. Any other input
    // is one row. Indices are known to be in range.
    const ane_rows *feeds;
    int rows;
    uint64_t random_key;  // For dropout masks.
    uint64_t serial;      // Equal serials mean that all of the above is equal. Never 0.
} ane_executor_inputs;

typedef enum {
    ANE_GRADIENTS_REPLACE,  // The store's gradients become these.
    ANE_GRADIENTS_ADD,      // `weight` times these is added to the store's.
    ANE_GRADIENTS_UPDATE,   // `update` is applied. The store's gradients are then undefined.
} ane_gradient_use;

typedef struct {
    ane_executor_inputs inputs;
    const ane_executor_inputs *next;  // Those that this plan is likely to get next, or NULL.
    float loss_scale;                 // Parameter gradients are divided by it before use.
    ane_gradient_use use;
    float weight;
    ane_update_fn update;
    const void *update_context;
} ane_executor_run;

typedef struct ane_executor ane_executor;

// A plan is the executor's own form of a pass, which it borrows.
typedef struct {
    ane_status (*plan)(ane_executor *executor, const ane_pass *pass, void **out);
    void (*free_plan)(ane_executor *executor, void *plan);
    // Allocates nothing once a plan has run, unless it must compile. A failure changes nothing in
    // the store. If *overflowed, no update was applied; the CPU sets it for a loss that is not
    // finite. The engine gives ANE_E_DEVICE when no rung of its ladder works.
    ane_status (*run)(ane_executor *executor, void *plan, const ane_executor_run *run,
                      bool *overflowed);
    // A result of the plan's latest run, row-major. Valid until it runs again.
    const float *(*result)(ane_executor *executor, void *plan, size_t index);
    // These two serve the public calls of the same names, and are NULL for the CPU.
    const ane_program_info *(*program)(ane_executor *executor, void *plan, size_t index);
    ane_status (*surface)(ane_executor *executor, void *plan, const char *name,
                          const ane_surface_info **out);
    void (*free)(ane_executor *executor);  // After its plans.
} ane_executor_ops;

struct ane_executor {
    const ane_executor_ops *ops;
};
