// Part of <ane_train.h>: a model, an optimizer and a loader put together, with checkpoints.
#pragma once

typedef struct ane_trainer ane_trainer;

typedef struct {
    const ane_step *step;  // This is the latest step. Before any, only its counts are set.
    // These are means over the current epoch so far.
    double epoch_loss, epoch_accuracy;
    const ane_score *validation;  // A fit with validation data sets this when an epoch ends.
    double train_seconds;         // This is the time spent in steps, before a restore too.
    bool finished;                // All steps are done, or patience ran out.
    int best_epoch;               // With patience, a finished run has the weights of this epoch.
} ane_progress;

// This is called after each step. Return false to stop the fit, which a later one can carry on.
typedef bool (*ane_progress_fn)(void *context, const ane_progress *progress);

// Borrows `data`, which must outlive the trainer.
ANE_API ane_status ane_trainer_create(const ane_data *data, const ane_config *config,
                                      ane_trainer **out);
ANE_API void ane_trainer_free(ane_trainer *trainer);
// Puts the session in training mode, and trains on the next batch or the next `accumulate` of them.
// `out` may be NULL.
ANE_API ane_status ane_trainer_step(ane_trainer *trainer, const ane_step **out);
// Steps to the end of the run. With patience, the model then has the weights of its best epoch.
// With `average_decay`, validation and the finished model have the moving average of the weights.
// `validation` and `on_step` may be NULL.
ANE_API ane_status ane_trainer_fit(ane_trainer *trainer, const ane_data *validation,
                                   ane_progress_fn on_step, void *context);
ANE_API const ane_progress *ane_trainer_progress(const ane_trainer *trainer);
// Gives the model that is being trained. The trainer owns it.
ANE_API ane_model *ane_trainer_model(ane_trainer *trainer);
// Gives the trainer's own optimizer, so that you can set its rate and its groups.
ANE_API ane_optimizer *ane_trainer_optimizer(ane_trainer *trainer);

// Writes a checkpoint beside `path`, flushes it and renames it, so a failure keeps the old one.
ANE_API ane_status ane_trainer_save(ane_trainer *trainer, const char *path);
// Carries on where a checkpoint stopped, on any backend. The model, the optimizer, the data and
// their order must be the same. A failure changes nothing.
ANE_API ane_status ane_trainer_restore(ane_trainer *trainer, const char *path);
