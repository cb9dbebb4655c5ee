#include <math.h>

#include "optim/update.h"

static float decay_for(const ane_update_rule *rule, const ane_span *span) {
    return rule->decay_matrices_only && span->parameter->shape.rank < 2 ? 0 : rule->weight_decay;
}

static void sgd(const void *context, const ane_span *span) {
    const ane_update_rule rule = *(const ane_update_rule *)context;
    float *restrict value = span->value, *restrict velocity = span->state[0];
    const float *restrict gradient = span->gradient;
    float decay = decay_for(&rule, span);
    size_t count = span->count;
    if (rule.momentum == 0) {
        for (size_t i = 0; i < count; i++) value[i] -= rule.lr * (gradient[i] + decay * value[i]);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        float g = gradient[i] + decay * value[i];
        velocity[i] = rule.momentum * velocity[i] + g;
        value[i] -= rule.lr * (rule.nesterov ? g + rule.momentum * velocity[i] : velocity[i]);
    }
}

static void adam(const void *context, const ane_span *span) {
    const ane_update_rule rule = *(const ane_update_rule *)context;
    float *restrict value = span->value, *restrict mean = span->state[0];
    float *restrict square = span->state[1];
    const float *restrict gradient = span->gradient;
    float decay = rule.decoupled_decay ? 0 : decay_for(&rule, span);
    float keep = rule.decoupled_decay ? 1 - rule.lr * decay_for(&rule, span) : 1;
    // The corrections are folded into the rate and epsilon.
    float root = sqrtf(rule.second_correction);
    float rate = rule.lr * root / rule.first_correction, epsilon = rule.epsilon * root;
    for (size_t i = 0, count = span->count; i < count; i++) {
        float g = gradient[i] + decay * value[i];
        mean[i] += (1 - rule.momentum) * (g - mean[i]);
        square[i] += (1 - rule.beta2) * (g * g - square[i]);
        value[i] = keep * value[i] - rate * mean[i] / (sqrtf(square[i]) + epsilon);
    }
}

static void rmsprop(const void *context, const ane_span *span) {
    const ane_update_rule rule = *(const ane_update_rule *)context;
    float *restrict value = span->value, *restrict velocity = span->state[0];
    float *restrict square = span->state[1];
    const float *restrict gradient = span->gradient;
    float decay = decay_for(&rule, span);
    for (size_t i = 0, count = span->count; i < count; i++) {
        float g = gradient[i] + decay * value[i];
        square[i] += (1 - rule.beta2) * (g * g - square[i]);
        velocity[i] = rule.momentum * velocity[i] + g / (sqrtf(square[i]) + rule.epsilon);
        value[i] -= rule.lr * velocity[i];
    }
}

const ane_update_kernels ANE_ISA_NAME(ane_updates) = {sgd, adam, rmsprop};
