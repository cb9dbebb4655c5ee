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

// Borrows `session`, which must outlive the optimizer. Optimizers with different `parameters` can
// share a session. Each parameter has one set of moments: a new optimizer clears those of its own
// when it first steps or saves, and an earlier one that also has them then fails until restored.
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
// Gives a group of parameters, listed as in the config's `parameters`, its own rate for the
// schedule to start from and its own weight decay. ANE_AUTO leaves either as it is. A checkpoint
// does not keep them.
ANE_API ane_status ane_optimizer_set_group(ane_optimizer *optimizer, const char *parameters,
                                           float lr, float weight_decay);
// Puts the moving average in place of the weights, or the weights back. The optimizer's next step
// also puts them back. Weights that you write meanwhile stay, and the average starts from them.
ANE_API ane_status ane_optimizer_use_average(ane_optimizer *optimizer, bool average);
// These save and restore a loop of your own: the weights, the moments and the counters.
// A failed save keeps the old file, and a failed restore changes nothing. `out` may be NULL; its
// `step` says where to go on.
ANE_API ane_status ane_optimizer_save(ane_optimizer *optimizer, const char *path);
ANE_API ane_status ane_optimizer_restore(ane_optimizer *optimizer, const char *path,
                                         const ane_step **out);

// An optimizer of your own: the config's `update_tensor` gets this for each parameter in turn,
// after clipping, and never for a step that overflowed. Both arrays are in PyTorch's layout.
struct ane_tensor_update {
    const ane_tensor_info *parameter;
    float *value;  // Change this.
    const float *gradient;
    float lr, weight_decay;  // These follow the schedule and the parameter's group.
    int64_t step;            // This counts the parameter's updates, and is 1 for the first.
    ane_optimizer *optimizer;
};

// Gives `count` numbers that the optimizer keeps for this parameter under `key`, between steps and
// in checkpoints. They start as 0, and the pointer is valid until the update returns.
ANE_API ane_status ane_tensor_update_state(const ane_tensor_update *update, const char *key,
                                           size_t count, float **out);
