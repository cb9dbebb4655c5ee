// The inside of a trainer, which the files of this folder share.
#pragma once

#include "models/model.h"

// A checkpoint keeps this besides the optimizer's state. The position in the data follows from the
// number of the step.
typedef struct {
    int64_t epoch_samples;
    double epoch_loss_sum, epoch_correct;
    double seconds;
    int64_t validated_step;  // Validation last ran after this step.
    int64_t best_epoch;
    double best_loss;
} ane_trainer_state;

struct ane_trainer {
    const ane_data *data;
    ane_config config;  // Its `steps` is always set, and its strings are not valid.
    ane_model *model;
    ane_loader *loader;
    ane_optimizer *optimizer;
    int64_t batches_per_epoch, steps_per_epoch;
    int last_batch_rows;  // The size of an epoch's last batch is known only when accumulating.

    // This batch was fed early. It is still there if the session's inputs have not changed since.
    ane_batch ahead;
    int64_t ahead_index, ahead_input_changes;

    ane_trainer_state state;
    // These exist only with patience. A finished run's model has the best weights, but further
    // steps and checkpoints go on from the last, which are kept aside meanwhile.
    float *best_weights, *last_weights;
    bool has_best_weights;
    int64_t weight_writes;  // This was the session's count when it got the best weights.
    ane_step step;
    ane_score validation;
    ane_progress progress;
};

// Brings the step and the progress into line with the optimizer's latest step and the state.
void ane_trainer_refresh(ane_trainer *trainer, const ane_step *latest);
// Gives the model its best weights, which without a best epoch are the moving average if there is
// one, or its last weights back. Weights that the user has written over the best ones become the
// last ones. It returns whether it changed the weights.
bool ane_trainer_use_best(ane_trainer *trainer, bool best);
