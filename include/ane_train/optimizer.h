// Part of <ane_train.h>: PyTorch's optimizers, with schedules, clipping and dynamic loss scaling.
#pragma once

typedef struct ane_optimizer ane_optimizer;

typedef struct {
    int64_t step;           // Steps so far, skipped ones included.
    int64_t skipped_steps;  // So far.
    float loss;             // Mean over the step's samples, without loss scaling.
    float lr;               // The rate of this step.
    float loss_scale;       // The scale of this step.
    bool skipped;           // Gradients overflowed, so weights and moments were left alone.
    const char *backend;    // What really ran the step.
    int samples;            // In this step.
    // Only a trainer fills these.
    int64_t total_steps;  // That the run is to have.
    int epoch;            // Of this step, from 1.
    bool ends_epoch;
    float accuracy;  // On the step's samples, from 0 to 1. 0 where the targets are numbers.
} ane_step;

// Gives a name such as "adam", or NULL past the last kind, so that a loop from 0 lists them all.
ANE_API const char *ane_optimizer_name(ane_optimizer_kind kind);

// Borrows `session`, which must outlive the optimizer.
ANE_API ane_status ane_optimizer_create(ane_session *session, const ane_config *config,
                                        ane_optimizer **out);
ANE_API void ane_optimizer_free(ane_optimizer *optimizer);
// After your own backward pass: the hook, clipping and the update. A step that overflowed is
// skipped and lowers the loss scale; when that cannot help, the status is ANE_E_DIVERGED.
ANE_API ane_status ane_optimizer_update(ane_optimizer *optimizer, const ane_step **out);
// A backward pass on the session's inputs and then the update, fused where they can be.
// In both calls `out` may be NULL.
ANE_API ane_status ane_optimizer_step(ane_optimizer *optimizer, const ane_step **out);
// Sets the rate that the schedule starts from, for a schedule of your own.
ANE_API ane_status ane_optimizer_set_lr(ane_optimizer *optimizer, float lr);
// A checkpoint for a loop of your own: the session's weights, and all that later steps depend on.
// A failed save keeps the old file, and a failed restore changes nothing. `out` may be NULL; its
// `step` says where to go on.
ANE_API ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path);
ANE_API ane_status ane_optimizer_restore(ane_optimizer *optimizer, const char *path,
                                         const ane_step **out);
