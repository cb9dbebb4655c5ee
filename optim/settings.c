#include "optim/settings.h"

#include <math.h>

#include "ane_train/base/memory.h"
#include "optim/table.h"

static ane_status check_ranges(const ane_config *config) {
    const struct {
        const char *name;
        double value, below;
    } fields[] = {
        {"lr", config->lr, INFINITY},
        {"momentum", config->momentum, 1},
        {"beta2", config->beta2, 1},
        {"weight_decay", config->weight_decay, INFINITY},
        {"warmup_steps", config->warmup_steps, INFINITY},
        {"decay_factor", config->decay_factor, INFINITY},
        {"final_lr", config->final_lr, INFINITY},
        {"clip_norm", config->clip_norm, INFINITY},
        {"average_decay", config->average_decay, 1},
    };
    for (size_t i = 0; i < ANE_LENGTH(fields); i++)
        if (!(fields[i].value >= 0 && fields[i].value < fields[i].below))
            return ane_fail(ANE_E_ARGUMENT, "%s must be 0 or more and %s, not %g", fields[i].name,
                            isinf(fields[i].below) ? "finite" : "under 1", fields[i].value);
    // Updates flush denormals, so a smaller epsilon would let a zero gradient give 0 / 0.
    if (!(config->epsilon >= 1e-30f && isfinite(config->epsilon)))
        return ane_fail(ANE_E_ARGUMENT, "epsilon must be 1e-30 or more, not %g",
                        (double)config->epsilon);
    return ANE_OK;
}

ane_status ane_optim_resolve_settings(ane_config *config) {
    ane_optimizer_kind kind = config->optimizer;
    const ane_optim_row *row = ane_optim_row_for(config);
    if (!row) return ane_fail(ANE_E_ARGUMENT, "there is no optimizer number %d", (int)kind);
    if ((unsigned)config->schedule > ANE_SCHEDULE_COSINE)
        return ane_fail(ANE_E_ARGUMENT, "there is no schedule number %d", (int)config->schedule);
    if (config->momentum == ANE_AUTO) config->momentum = row->defaults.momentum;
    if (config->beta2 == ANE_AUTO) config->beta2 = row->defaults.beta2;
    if (config->weight_decay == ANE_AUTO) config->weight_decay = row->defaults.weight_decay;
    ANE_TRY(check_ranges(config));
    if (config->nesterov && (kind != ANE_SGD || config->momentum == 0))
        return ane_fail(ANE_E_ARGUMENT, "nesterov needs the sgd optimizer and a momentum");
    if (config->schedule == ANE_SCHEDULE_STEP && config->decay_every < 1)
        return ane_fail(ANE_E_ARGUMENT, "decay_every must be at least 1, not %d",
                        config->decay_every);
    if (config->schedule == ANE_SCHEDULE_COSINE && config->steps < 1)
        return ane_fail(ANE_E_ARGUMENT, "a cosine schedule needs `steps`, to know where it ends");
    return ANE_OK;
}

float ane_optim_scheduled_lr(const ane_config *config, int64_t step) {
    double lr = config->lr;
    int64_t warmup = config->warmup_steps;
    if (step < warmup) return (float)(lr * (double)(step + 1) / (double)(warmup + 1));
    switch (config->schedule) {
        case ANE_SCHEDULE_STEP: {
            int64_t decays = (step - warmup) / config->decay_every;
            return (float)(lr * pow(config->decay_factor, (double)decays));
        }
        case ANE_SCHEDULE_COSINE: {
            if (step >= config->steps) return config->final_lr;
            double done = (double)(step - warmup) / (double)(config->steps - warmup);
            return (float)(config->final_lr + (lr - config->final_lr) * (1 + cos(M_PI * done)) / 2);
        }
        case ANE_SCHEDULE_CONSTANT: break;
    }
    return config->lr;
}
