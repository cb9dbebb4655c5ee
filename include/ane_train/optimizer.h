// Part of <ane_train.h>: PyTorch's optimizers, with schedules, clipping and dynamic loss scaling.
#pragma once

typedef struct ane_optimizer ane_optimizer;

typedef struct {
    int64_t step;           // This counts the steps so far, skipped ones included.
    int64_t skipped_steps;  // This counts the skipped steps so far.
    float loss;             // This is the mean over the step's samples, without loss scaling.
    float lr;               // The step used this learning rate.
    float loss_scale;       // The step used this loss scale.
    bool skipped;           // Gradients overflowed, so weights and moments were left alone.
    const char *backend;    // This backend really ran the step.
    int samples;            // The step had this many samples.
    // Only a trainer fills these.
    int64_t total_steps;  // The whole run is to have this many steps.
    int epoch;            // The step belongs to this epoch, counted from 1.
    bool ends_epoch;
    float accuracy;  // This runs from 0 to 1 on the step's samples, and is 0 for numbers.
} ane_step;

// Gives a name such as "adam", or NULL past the last kind, so that a loop from 0 lists them all.
ANE_API const char *ane_optimizer_name(ane_optimizer_kind kind);

// Borrows `session`, which must outlive the optimizer. A session holds one set of moments. A new
// optimizer clears them when it first steps or saves, and an earlier one then fails until restored.
ANE_API ane_status ane_optimizer_create(ane_session *session, const ane_config *config,
                                        ane_optimizer **out);
ANE_API void ane_optimizer_free(ane_optimizer *optimizer);
// Runs the hook, clipping and the update after your own backward pass. A step that overflowed is
// skipped and lowers the loss scale; when that cannot help, the status is ANE_E_DIVERGED.
ANE_API ane_status ane_optimizer_update(ane_optimizer *optimizer, const ane_step **out);
// Runs a backward pass on the session's inputs and then the update, fused where they can be.
// In both calls `out` may be NULL.
ANE_API ane_status ane_optimizer_step(ane_optimizer *optimizer, const ane_step **out);
// Sets the rate that the schedule starts from. A checkpoint does not keep it.
ANE_API ane_status ane_optimizer_set_lr(ane_optimizer *optimizer, float lr);
// These save and restore a loop of your own: the weights, the moments and the counters.
// A failed save keeps the old file, and a failed restore changes nothing. `out` may be NULL; its
// `step` says where to go on.
ANE_API ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path);
ANE_API ane_status ane_optimizer_restore(ane_optimizer *optimizer, const char *path,
                                         const ane_step **out);
