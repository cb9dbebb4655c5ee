// The inside of a trainer, for its checkpoints.
#pragma once

#include "models/model.h"

// What a checkpoint keeps besides the optimizer's state. The place in the data follows from the
// step.
typedef struct {
    int64_t epoch_samples;
    double epoch_loss_sum, epoch_right;
    double seconds;
    int64_t validated_step;  // The latest after which validation ran.
    int64_t best_epoch;
    double best_loss;
} ane_trainer_state;

struct ane_trainer {
    const ane_data *data;
    ane_config config;  // With `steps` settled. Its strings are not valid.
    ane_model *model;
    ane_loader *loader;
    ane_optimizer *optimizer;
    int64_t batches_per_epoch, steps_per_epoch;
    int last_batch_rows;  // Of an epoch. Known only when accumulating.

    // The batch that was fed early, which is still there if the session's inputs have not changed.
    ane_batch ahead;
    int64_t ahead_index, ahead_input_changes;

    ane_trainer_state state;
    // With patience. A finished run's model has the best weights, but further steps and checkpoints
    // go on from the last, which are kept aside meanwhile.
    float *best_weights, *last_weights;
    bool has_best_weights;
    ane_step step;
    ane_score validation;
    ane_progress progress;
};

// Brings the step and the progress into line with the optimizer's latest step and the state.
void ane_trainer_refresh(ane_trainer *trainer, const ane_step *latest);
// Gives the model its best weights, if there are any, or its last ones back.
void ane_trainer_use_best(ane_trainer *trainer, bool best);
