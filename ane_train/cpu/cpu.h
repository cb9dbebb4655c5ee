// The CPU backend, which runs any pass in fp32. plan.h explains how.
#pragma once

#include "ane_train/base/isa.h"
#include "ane_train/graph/executor.h"

// Puts the store's parameters in the layouts that the kernels read fastest for the graph. Call it
// before making plans, which are otherwise rebuilt.
ane_status ane_cpu_choose_layouts(const ane_executor_context *context);
// Creates the executor. Its plans accept the store in any layouts, so the runtime can use one for
// its host partitions and its self-check. Of the context, it uses the store, the pool and any
// config.
ane_status ane_cpu_create(const ane_executor_context *context, ane_executor **out);

// The choices that ane_cpu_create() makes, which tests vary.
typedef struct {
    ane_isa isa;
    bool fuse;
    double cycles_per_part;  // The least work that a thread is woken for.
    // BLAS takes matmuls of at least this many multiply-adds, or none if 0.
    double blas_from;
} ane_cpu_options;

// `config` may be NULL.
ane_cpu_options ane_cpu_options_for(const ane_config *config);
// Refuses a `blas_from` that is not a size, or that asks for a BLAS which this build cannot use.
ane_status ane_cpu_check_blas_from(float blas_from);
ane_status ane_cpu_create_with(const ane_executor_context *context, ane_cpu_options options,
                               ane_executor **out);
