// A step runs the backward pass, the overflow scan, the user's hook, clipping, and the update.
#include "optim/optimizer.h"

#include <math.h>

#include "ane_train/base/config.h"
#include "optim/average.h"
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

static ane_status set_up(ane_optimizer *optimizer, const ane_config *given) {
    ane_session *session = optimizer->session;
    ane_config *config = &optimizer->config;
    ANE_TRY(ane_config_read(given, config));
    ANE_TRY(ane_optim_resolve_settings(config));
    optimizer->row = ane_optim_row_for(config);
    optimizer->step.backend = session->info.backend;
    optimizer->parameters = ane_alloc(session->store->count, sizeof *optimizer->parameters);
    if (!optimizer->parameters) return ANE_E_MEMORY;
    for (size_t i = 0; i < session->store->count; i++)
        optimizer->parameters[i].lr = optimizer->parameters[i].weight_decay = ANE_AUTO;
    ANE_TRY(ane_session_find_objective(session, config->minimize, config->parameters,
                                       &optimizer->objective));
    optimizer->scaled = optimizer->objective;
    if (config->loss_scale != ANE_AUTO)
        ANE_TRY(ane_session_set_loss_scale(session, config->loss_scale));
    if (config->fixed_loss_scale) optimizer->objective->scale_is_a_guess = false;
    session->has_optimizer = true;
    report_unused_settings(session, config);
    return ANE_OK;
}

ane_status ane_optimizer_create(ane_session *session, const ane_config *config,
                                ane_optimizer **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(session);
    ane_optimizer *optimizer = ane_alloc(1, sizeof *optimizer);
    if (!optimizer) return ANE_E_MEMORY;
    optimizer->session = session;
    ane_status status = set_up(optimizer, config);
    if (status)
        ane_optimizer_free(optimizer);
    else
        *out = optimizer;
    return status;
}

void ane_optimizer_free(ane_optimizer *optimizer) {
    if (!optimizer) return;
    ane_muon_free(&optimizer->muon);
    ane_custom_states_free(&optimizer->custom);
    free(optimizer->parameters);
    free(optimizer);
}

void ane_optimizer_own_state(ane_optimizer *optimizer) {
    ane_store *store = optimizer->session->store;
    optimizer->number = ++optimizer->session->last_optimizer_number;
    for (size_t i = 0; i < store->count; i++)
        if (ane_objective_covers(optimizer->objective, i))
            store->parameters[i].state_owner = optimizer->number;
}

static bool keeps_state_in_store(const ane_optimizer *optimizer) {
    const ane_config *config = &optimizer->config;
    bool plain_sgd = config->optimizer == ANE_SGD && config->momentum == 0;
    return config->average_decay > 0 || (optimizer->row->state_count && !plain_sgd);
}

ane_status ane_optimizer_claim_state(ane_optimizer *optimizer) {
    if (!keeps_state_in_store(optimizer)) return ANE_OK;
    ane_store *store = optimizer->session->store;
    for (size_t i = 0; i < store->count; i++) {
        ane_store_entry *parameter = &store->parameters[i];
        if (!ane_objective_covers(optimizer->objective, i)) continue;
        if (!optimizer->number) {
            ane_store_zero(parameter, ANE_STORE_STATE_0);
            ane_store_zero(parameter, ANE_STORE_STATE_1);
        } else if (parameter->state_owner != optimizer->number) {
            return ane_fail(ANE_E_ARGUMENT,
                            "another optimizer has used this session since, and replaced this "
                            "one's moments of %s: give each its own `parameters`, create a new "
                            "optimizer, or restore this one from a checkpoint",
                            parameter->info.name);
        }
    }
    if (!optimizer->number) ane_optimizer_own_state(optimizer);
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

// Gives the config with a group's rate and decay in it, where those are not ANE_AUTO.
static ane_config with_group(const ane_optimizer *optimizer, float lr, float weight_decay) {
    ane_config config = optimizer->config;
    if (lr != ANE_AUTO) config.lr = lr;
    if (weight_decay != ANE_AUTO) config.weight_decay = weight_decay;
    return config;
}

ane_status ane_optimizer_set_group(ane_optimizer *optimizer, const char *parameters, float lr,
                                   float weight_decay) {
    ANE_REQUIRE(optimizer);
    ANE_REQUIRE(parameters);
    ane_config changed = with_group(optimizer, lr, weight_decay);
    ANE_TRY(ane_optim_resolve_settings(&changed));
    const ane_store *store = optimizer->session->store;
    bool *selected = ane_alloc(store->count, sizeof *selected), any = false;
    ane_status status = selected ? ane_store_select(store, parameters, selected) : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < store->count; i++) {
        if (!selected[i] || !ane_objective_covers(optimizer->objective, i)) continue;
        if (lr != ANE_AUTO) optimizer->parameters[i].lr = lr;
        if (weight_decay != ANE_AUTO) optimizer->parameters[i].weight_decay = weight_decay;
        any = true;
    }
    free(selected);
    if (status || any) return status;
    return ane_fail(ANE_E_ARGUMENT, "this optimizer has none of the parameters \"%s\"", parameters);
}

static ane_optim_step_settings next_settings(const ane_optimizer *optimizer, size_t index) {
    const ane_optim_parameter *parameter = &optimizer->parameters[index];
    ane_config config = with_group(optimizer, parameter->lr, parameter->weight_decay);
    bool is_matrix = optimizer->session->store->parameters[index].info.shape.rank >= 2;
    double updates = (double)(parameter->updates + 1);
    return (ane_optim_step_settings){
        .lr = ane_optim_scheduled_lr(&config, optimizer->step.step),
        .momentum = config.momentum,
        .beta2 = config.beta2,
        .epsilon = config.epsilon,
        .weight_decay = is_matrix || !config.decay_matrices_only ? config.weight_decay : 0,
        .first_correction = (float)(1 - pow(config.momentum, updates)),
        .second_correction = (float)(1 - pow(config.beta2, updates)),
        .nesterov = config.nesterov,
    };
}

// Does all that can fail before a step's weights change.
static ane_status begin_step(ane_optimizer *optimizer) {
    ANE_TRY(ane_session_follow_graph(optimizer->session));
    ANE_TRY(ane_optimizer_claim_state(optimizer));
    ane_average_swap(optimizer, false);
    ANE_TRY(ane_average_allocate(optimizer));
    for (size_t i = 0; i < optimizer->session->store->count; i++)
        if (ane_optimizer_trains(optimizer, i))
            optimizer->parameters[i].settings = next_settings(optimizer, i);
    return ANE_OK;
}

// Applies the row's formula to a span, with the settings of the span's parameter.
static void update_span(const void *context, const ane_span *span) {
    const ane_optimizer *optimizer = context;
    size_t index = ane_store_span_owner(optimizer->session->store, span);
    if (ane_objective_covers(optimizer->objective, index) &&
        !ane_muon_updates(&optimizer->muon, index))
        optimizer->row->update(&optimizer->parameters[index].settings, span);
}

// `scaled` is the objective whose loss scale the pass used.
static ane_status finish_step(ane_optimizer *optimizer, ane_objective *scaled, ane_pass_info pass,
                              const ane_step **out) {
    ane_session *session = optimizer->session;
    ane_session_info *info = &session->info;
    if (!pass.overflowed) {
        for (size_t i = 0; i < session->store->count; i++)
            optimizer->parameters[i].updates += ane_optimizer_trains(optimizer, i);
        ane_average_update(optimizer);
    }
    ane_step *step = &optimizer->step;
    *step = (ane_step){.step = step->step + 1,
                       .skipped_steps = step->skipped_steps + pass.overflowed,
                       .loss = pass.loss,
                       .lr = ane_optim_scheduled_lr(&optimizer->config, step->step),
                       .loss_scale = info->half_precision ? scaled->loss_scale : 1,
                       .skipped = pass.overflowed,
                       .backend = info->backend,
                       .samples = pass.rows};
    bool dynamic = info->half_precision && !optimizer->config.fixed_loss_scale;
    ANE_TRY(ane_stability_observe(&optimizer->stability, step, dynamic, &scaled->loss_scale));
    info->loss_scale = scaled->loss_scale;
    optimizer->scaled = scaled;
    if (out) *out = step;
    return ANE_OK;
}

static ane_status apply_gradients(ane_optimizer *optimizer) {
    if (optimizer->row->update_tensors) ANE_TRY(optimizer->row->update_tensors(optimizer));
    if (!optimizer->row->update) return ANE_OK;
    return ane_session_update(optimizer->session, update_span, optimizer);
}

// Runs the rest of a step that has begun, on the gradients that the session holds.
static ane_status update(ane_optimizer *optimizer, const ane_step **out) {
    ane_session *session = optimizer->session;
    const ane_config *config = &optimizer->config;
    ane_objective *scaled = session->gradient_objective;
    ane_pass_info pass = session->gradient_info;
    double norm = ane_objective_gradient_norm(session, optimizer->objective);
    pass.overflowed = pass.overflowed || !isfinite(norm);
    if (config->on_gradients) {
        ane_status status = config->on_gradients(config->context, session, &pass.overflowed);
        if (status) return ane_fail(status, "the gradient hook failed: %s", ane_last_error());
        ANE_TRY(begin_step(optimizer));  // The hook may have frozen or thawed parameters.
        norm = ane_objective_gradient_norm(session, optimizer->objective);
        pass.overflowed = pass.overflowed || !isfinite(norm);
    }
    if (!pass.overflowed) {
        double shrink = config->clip_norm / (norm + 1e-6);
        if (config->clip_norm > 0 && shrink < 1)
            ane_objective_scale_gradients(session, optimizer->objective, (float)shrink);
        ANE_TRY(apply_gradients(optimizer));
    }
    return finish_step(optimizer, scaled, pass, out);
}

ane_status ane_optimizer_update(ane_optimizer *optimizer, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ane_session *session = optimizer->session;
    ANE_TRY(ane_session_require_gradients(session));
    const ane_value *ours = optimizer->objective->loss, *held = session->gradient_objective->loss;
    if (ours && ours != (held ? held : session->graph->loss))
        return ane_fail(ANE_E_ARGUMENT,
                        "the gradients are not those of the loss that this optimizer minimises: "
                        "call ane_optimizer_step(), or make that loss the graph's");
    ANE_TRY(begin_step(optimizer));
    return update(optimizer, out);
}

ane_status ane_optimizer_step(ane_optimizer *optimizer, const ane_step **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(optimizer);
    ANE_TRY(begin_step(optimizer));
    ane_session *session = optimizer->session;
    const ane_config *config = &optimizer->config;
    if (config->clip_norm > 0 || config->on_gradients || optimizer->row->update_tensors) {
        ANE_TRY(ane_objective_backward(session, optimizer->objective, NULL));
        return update(optimizer, out);
    }
    const ane_pass_info *pass;
    ANE_TRY(ane_objective_step(session, optimizer->objective, update_span, optimizer, &pass));
    return finish_step(optimizer, optimizer->objective, *pass, out);
}
