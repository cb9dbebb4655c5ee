// The CPU's kernel test still reads the formulas through these names.
#pragma once

#include "optim/table.h"

typedef struct {
    float lr, momentum, beta2, epsilon, weight_decay, first_correction, second_correction;
    bool decay_matrices_only, nesterov, decoupled_decay;
} ane_update_rule;

typedef struct {
    ane_update_fn sgd, adam, rmsprop;
} ane_update_kernels;

ANE_ISA_DECLARE(ane_update_kernels, ane_updates);
