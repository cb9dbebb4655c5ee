// Part of <ane_train.h>: what a training step would do on a Neural Engine, and how long it should
// take. A plan needs no device. Its times and its memory are estimates.
#pragma once

typedef struct ane_plan ane_plan;

typedef struct {
    const char *rung;
    ane_weights weights;
    int batch;
    size_t parameters, trainable_parameters;
    // These are of one backward pass's matmuls and convolutions. A multiply-add is two.
    double operations;
    // These two are what ane_session_describe() would give after a step.
    int64_t programs_per_step, host_bytes_per_step;
    int64_t distinct_programs;  // Equal programs are compiled once, and count once here.
    int64_t compiles_per_step;  // This is 0 unless trained weights are baked.
    // A run needs about this much memory besides its data, on the Neural Engine and on the CPU.
    double memory_bytes, cpu_memory_bytes;
    bool auto_uses_cpu;  // ANE_BACKEND_AUTO would not use a Neural Engine for this step.
    // A model whose values must be measured on a batch, to see which of them are too large for the
    // device, was too large for that. A run may then keep more on the host than the plan shows.
    bool ranges_unmeasured;
    const char *chip;    // This is this machine's chip, or "M4" if it has none of those estimated.
    const char *advice;  // This is one sentence, about that chip.
} ane_plan_info;

typedef struct {
    int inputs, outputs;
    double operations, port_bytes, baked_bytes;
} ane_plan_program_info;

// This describes all ops of one name that stay on the host for one reason.
typedef struct {
    const char *op, *reason;
    int count;
    double bytes;  // They read and write this many bytes in a backward pass.
} ane_plan_host_info;

// A step is `accumulate` backward passes and an update.
typedef struct {
    const char *chip;  // This is a name such as "M4".
    double seconds;    // A step on the Neural Engine takes this long. It includes the next three.
    double engine_seconds, host_seconds, compile_seconds;
    double cpu_seconds;  // A step of the CPU backend takes this long on the same chip.
    // This is the first of batch, 2 batch, 4 batch and so on at which the Neural Engine is faster.
    // It is 0 if there is none within the limits that docs/plan.md gives.
    int winning_batch;
} ane_plan_estimate_info;

// Plans a step of the trainer that ane_trainer_create() would make. The config's backend is unused.
// It allocates no weights, unless the config's `init` is a transformer, which it runs on one batch.
ANE_API ane_status ane_plan_create(const ane_data *data, const ane_config *config, ane_plan **out);
ANE_API void ane_plan_free(ane_plan *plan);
ANE_API const ane_plan_info *ane_plan_describe(const ane_plan *plan);
// These three give NULL past the last item. Programs are in running order, the host's work has the
// most bytes first, and chips have the oldest first. All are valid until the plan is freed.
ANE_API const ane_plan_program_info *ane_plan_program(const ane_plan *plan, size_t index);
ANE_API const ane_plan_host_info *ane_plan_host_work(const ane_plan *plan, size_t index);
ANE_API const ane_plan_estimate_info *ane_plan_estimate(const ane_plan *plan, size_t index);
