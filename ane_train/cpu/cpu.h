// The CPU backend: any pass, in fp32.
#pragma once

#include "ane_train/base/isa.h"
#include "ane_train/graph/executor.h"

// Puts the store in the layouts that the kernels like best for this graph. Before any plan.
ane_status ane_cpu_choose_layouts(const ane_graph *graph, ane_store *store);
// Its plans take the store in whatever layouts they find, so the engine can use one for its host
// parts and its self-check. Uses the context's store and pool only.
ane_status ane_cpu_create(const ane_executor_context *context, ane_executor **out);

// The choices that ane_cpu_create() makes, which tests vary.
typedef struct {
    ane_isa isa;
    bool fuse;
    double cycles_per_part;  // The least work that a thread is woken for.
    double blas_from;        // BLAS takes products of this many multiply-adds or more. 0: none.
} ane_cpu_options;

ane_cpu_options ane_cpu_default_options(void);
ane_status ane_cpu_create_with(const ane_executor_context *context, ane_cpu_options options,
                               ane_executor **out);
