// A step runs the backward pass, the overflow scan, the user's hook, clipping, and the update.
#include "optim/optimizer.h"

#include <math.h>

#include "ane_train/base/config.h"
#include "optim/settings.h"

static void report_unused_settings(const ane_session *session, const ane_config *config) {
    const ane_config usual = ane_config_default();
    if (config->final_lr != usual.final_lr && config->schedule != ANE_SCHEDULE_COSINE)
        ane_session_notify(session, "final_lr has no effect without the cosine schedule");
    if ((config->decay_every != usual.decay_every || config->decay_factor != usual.decay_factor) &&
        config->schedule != ANE_SCHEDULE_STEP)
        ane_session_notify(session,
                           "decay_every and decay_factor have no effect without the step schedule");
}

ane_status ane_optimizer_create(ane_session *session, const ane_config *config,
                                ane_optimizer **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(session);
    ane_config resolved;
    ANE_TRY(ane_config_read(config, &resolved));
    ANE_TRY(ane_optim_resolve_settings(&resolved));
    if (resolved.loss_scale != ANE_AUTO)
        ANE_TRY(ane_session_set_loss_scale(session, resolved.loss_scale));
    report_unused_settings(session, &resolved);
    *out = ane_alloc(1, sizeof **out);
    if (!*out) return ANE_E_MEMORY;
    **out = (ane_optimizer){session, resolved, ane_optim_find(resolved.optimizer),
                            .step.backend = session->info.backend};
    return ANE_OK;
}

void ane_optimizer_free(ane_optimizer *optimizer) {
    free(optimizer);
}

ane_status ane_optimizer_claim_state(ane_optimizer *optimizer) {
    ane_session *session = optimizer->session;
    bool has_no_moments = optimizer->config.optimizer == ANE_SGD && optimizer->config.momentum == 0;
    if (has_no_moments) return ANE_OK;
    if (optimizer->number) {
        if (optimizer->number == session->state_owner) return ANE_OK;
        return ane_fail(ANE_E_ARGUMENT,
                        "another optimizer has used this session since, and replaced this one's "
                        "moments: create a new optimizer, or restore this one from a checkpoint");
    }
    ane_session_zero_arrays(session, ANE_STORE_STATE_0);
    ane_session_zero_arrays(session, ANE_STORE_STATE_1);
    optimizer->number = ++session->state_owner;
    return ANE_OK;
}

ane_status ane_optimizer_set_lr(ane_optimizer *optimizer, float lr) {
    ANE_REQUIRE(optimizer);
    ane_config changed = optimizer->config;
    changed.lr = lr;
    ANE_TRY(ane_optim_resolve_settings(&changed));
    optimizer->config = changed;
    return ANE_OK;
}

static ane_optim_step_settings next_settings(const ane_optimizer *optimizer) {
    const ane_config *config = &optimizer->config;
    double updates = (double)(optimizer->step.step - optimizer->step.skipped_steps + 1);
    return (ane_optim_step_settings){
        .lr = ane_optim_scheduled_lr(config, optimizer->step.step),
        .momentum = config->momentum,
        .beta2 = config->beta2,
        .epsilon = config->epsilon,
        .weight_decay = config->weight_decay,
        .first_correction = (float)(1 - pow(config->momentum, updates)),
        .second_correction = (float)(1 - pow(config->beta2, updates)),
        .decay_matrices_only = config->decay_matrices_only,
        .nesterov = config->nesterov,
    };
}

static ane_status finish_step(ane_optimizer *optimizer, float lr, ane_pass_info pass,
                              const ane_step **out) {
    ane_session_info *info = &optimizer->session->info;
    ane_step *step = &optimizer->step;
    *step = (ane_step){.step = step->step + 1,
                       .skipped_steps = step->skipped_steps + pass.overflowed,
                       .loss = pass.loss,
                       .lr = lr,
                       .loss_scale = info->half_precision ? info->loss_scale : 1,
                       .skipped = pass.overflowed,
                       .backend = info->backend,
                       .samples = pass.rows};
    bool dynamic = info->half_precision && !optimizer->config.fixed_loss_scale;
    ANE_TRY(ane_stability_observe(&optimizer->stability, step, dynamic, &info->loss_scale));
    if (out) *out = step;
    return ANE_OK;
}

ane_status ane_optimizer_update(ane_optimizer *optimizer, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ane_session *session = optimizer->session;
    const ane_config *config = &optimizer->config;
    ANE_TRY(ane_session_require_gradients(session));
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    ane_pass_info pass = session->gradient_info;
    double norm = ane_session_gradient_norm(session);
    pass.overflowed = pass.overflowed || !isfinite(norm);
    if (config->on_gradients) {
        ane_status status = config->on_gradients(config->context, session, &pass.overflowed);
        if (status) return ane_fail(status, "the gradient hook failed: %s", ane_last_error());
        norm = ane_session_gradient_norm(session);
        pass.overflowed = pass.overflowed || !isfinite(norm);
    }
    ane_optim_step_settings settings = next_settings(optimizer);
    if (!pass.overflowed) {
        double shrink = config->clip_norm / (norm + 1e-6);
        if (config->clip_norm > 0 && shrink < 1)
            ane_session_scale_gradients(session, (float)shrink);
        ANE_TRY(ane_session_update(session, optimizer->row->update, &settings));
    }
    return finish_step(optimizer, settings.lr, pass, out);
}

ane_status ane_optimizer_step(ane_optimizer *optimizer, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    if (optimizer->config.clip_norm > 0 || optimizer->config.on_gradients) {
        ANE_TRY(ane_session_backward(optimizer->session, NULL));
        return ane_optimizer_update(optimizer, out);
    }
    ane_optim_step_settings settings = next_settings(optimizer);
    const ane_pass_info *pass;
    ANE_TRY(ane_session_step(optimizer->session, optimizer->row->update, &settings, &pass));
    return finish_step(optimizer, settings.lr, *pass, out);
}
