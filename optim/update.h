// The optimizers' formulas, which are PyTorch's, as elementwise updates.
#pragma once

#include <ane_train.h>

#include "ane_train/base/isa.h"

// The context of each update function: the settings of one step.
typedef struct {
    float lr, momentum, beta2, epsilon, weight_decay;
    float first_correction, second_correction;  // Adam's 1 - momentum^t and 1 - beta2^t.
    bool decay_matrices_only;
    bool decoupled_decay;  // AdamW shrinks the weight. The others add to the gradient.
    bool nesterov;
} ane_update_rule;

// state[0] is the momentum, and state[1] the mean square.
typedef struct {
    ane_update_fn sgd, adam, rmsprop;
} ane_update_kernels;

ANE_ISA_DECLARE(ane_update_kernels, ane_updates);
