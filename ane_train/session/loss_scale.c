// Finds the first loss scale by trial. The first backward pass runs at several scales to find the
// highest at which nothing overflows, and then for real at a fraction of that. Every scale is a
// power of two, which divides out exactly, so the search is over exponents.
#include <math.h>

#include "ane_train/session/session.h"

enum {
    // The guess is about 2^3 times the number of terms in the loss's mean.
    GUESS_PER_TERM = 3,
    // Gradients can grow 2^4 times over those of the first batch before a step is lost.
    HEADROOM = 4,
    LOWEST = -10,
    HIGHEST = 28,
    DESCENT = 4,       // A scale that overflows is divided by 2^4 until one does not.
    OUTPUT_LIMIT = 14  // A backward pass has overflowed if one of its outputs reaches 2^14.
};

void ane_objective_set_scale(ane_session *session, ane_objective *objective, float scale) {
    session->info.loss_scale = objective->loss_scale = scale;
    objective->scale_is_a_guess = false;
}

void ane_objective_start_scale(ane_session *session, ane_objective *objective) {
    float terms = (float)ANE_MAX(session->graph->longest_mean, 1),
          given = session->given_loss_scale;
    ane_objective_set_scale(session, objective,
                            given != 0 ? given : ldexpf(1, ilogbf(terms) + GUESS_PER_TERM));
    // A fixed scale could not come down again, so it keeps to the guess, which is low.
    objective->scale_is_a_guess = given == 0 && !session->config.fixed_loss_scale;
}

ane_status ane_session_set_loss_scale(ane_session *session, float scale) {
    ANE_REQUIRE(session);
    if (!isnormal(scale) || scale < 0)
        return ane_fail(ANE_E_ARGUMENT, "loss_scale must be positive, not %g", (double)scale);
    session->given_loss_scale = scale;
    for (ane_objective *objective = &session->objective; objective; objective = objective->next)
        ane_objective_set_scale(session, objective, scale);
    return ANE_OK;
}

// Runs the pass at the scale 2^exponent, and leaves its gradients in the store.
static ane_status try_scale(ane_session *session, ane_objective *objective, int exponent,
                            bool *fits) {
    objective->loss_scale = ldexpf(1, exponent);
    ane_executor_run run = {.use = ANE_GRADIENTS_REPLACE, .weight = 1};
    ANE_TRY(ane_session_run_once(session, objective, ANE_PASS_BACKWARD, run));
    *fits = !session->latest_info.overflowed;
    return ANE_OK;
}

static float largest_gradient(const ane_session *session, const ane_objective *objective) {
    float largest = 0;
    for (size_t i = 0; i < session->store->count; i++) {
        const ane_store_entry *parameter = &session->store->parameters[i];
        if (!parameter->info.trainable || !ane_objective_covers(objective, i)) continue;
        for (size_t j = 0; j < parameter->layout.size; j++)
            largest = ANE_MAX(largest, fabsf(parameter->arrays[ANE_STORE_GRADIENT][j]));
    }
    return largest;
}

// Goes on from a trial at the exponent `guess`. It keeps that one if no scale fits, or if the
// gradients are 0 at every scale.
static ane_status search(ane_session *session, ane_objective *objective, int guess, bool fits,
                         int *out) {
    *out = guess;
    int fitting = guess, too_high = HIGHEST + 1;
    while (!fits) {
        too_high = fitting;
        fitting -= DESCENT;
        if (fitting < LOWEST) return ANE_OK;
        ANE_TRY(try_scale(session, objective, fitting, &fits));
    }
    // The largest gradient usually sets the limit, so the first trial is just under where it would.
    float largest = largest_gradient(session, objective);
    if (largest > 0) too_high = ANE_MIN(too_high, OUTPUT_LIMIT - ilogbf(largest));
    for (int next = too_high - 1; next > fitting; next = fitting + (too_high - fitting) / 2) {
        ANE_TRY(try_scale(session, objective, next, &fits));
        *(fits ? &fitting : &too_high) = next;
        if (fits && largest == 0) largest = largest_gradient(session, objective);
    }
    if (largest > 0) *out = ANE_MAX(fitting - HEADROOM, LOWEST);
    return ANE_OK;
}

static ane_status search_and_run(ane_session *session, ane_objective *objective, int guess,
                                 bool fits, ane_executor_run run) {
    int exponent;
    ANE_TRY(search(session, objective, guess, fits, &exponent));
    ane_session_zero_arrays(session, ANE_STORE_GRADIENT);
    objective->loss_scale = ldexpf(1, exponent);
    return ane_session_run_once(session, objective, ANE_PASS_BACKWARD, run);
}

static void pass_on_fallbacks(void *context, ane_event event, const char *message) {
    const ane_config *config = context;
    if (event == ANE_EVENT_FALLBACK && config->on_event)
        config->on_event(config->context, event, message);
}

// The user asked for one pass, so only the first run sends the usual events and counts as a
// backward pass. The others count as self-checks do.
static ane_status run_with_trials(ane_session *session, ane_objective *objective,
                                  ane_executor_run run) {
    int guess = ilogbf(objective->loss_scale);
    bool fits;
    ANE_TRY(try_scale(session, objective, guess, &fits));
    ane_session_info *info = &session->info, counted = *info;
    ane_config given = session->config;
    session->config.on_event = pass_on_fallbacks;
    session->config.context = &given;
    ane_status status = search_and_run(session, objective, guess, fits, run);
    session->config = given;
    info->other_evaluations += info->evaluations - counted.evaluations;
    info->evaluations = counted.evaluations;
    info->cache_hits = counted.cache_hits;
    info->device_seconds = counted.device_seconds;
    info->host_seconds = counted.host_seconds;
    if (status) {
        info->loss_scale = objective->loss_scale = ldexpf(1, guess);
        ane_session_zero_arrays(session, ANE_STORE_GRADIENT);
    }
    return status;
}

ane_status ane_session_run_scaled(ane_session *session, ane_objective *objective,
                                  ane_executor_run run) {
    // Trials overwrite the gradients, so they wait while there are some to add to.
    bool tries = objective->scale_is_a_guess && session->info.half_precision &&
                 (run.use != ANE_GRADIENTS_ADD || ane_session_gradient_norm(session) == 0);
    ANE_TRY(tries ? run_with_trials(session, objective, run)
                  : ane_session_run_once(session, objective, ANE_PASS_BACKWARD, run));
    if (tries) objective->scale_is_a_guess = false;
    // With nobody to lower the scale after an overflow, the next pass searches again.
    bool unattended = !session->has_optimizer && session->given_loss_scale == 0 &&
                      !session->config.fixed_loss_scale;
    if (session->latest_info.overflowed && unattended) objective->scale_is_a_guess = true;
    return ANE_OK;
}
