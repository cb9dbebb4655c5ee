// Clears, scales, measures and applies all of a session's gradients at once.
#include <math.h>

#include "ane_train/session/session.h"

static void clear(ane_session *session) {
    ane_session_zero_arrays(session, ANE_STORE_GRADIENT);
    session->has_gradients = true;
    session->gradient_info = (ane_pass_info){0};
    session->gradient_objective = &session->objective;
}

void ane_session_define_gradients(ane_session *session) {
    if (!session->has_gradients) clear(session);
}

void ane_objective_scale_gradients(ane_session *session, const ane_objective *objective,
                                   float factor) {
    for (size_t i = 0; i < session->store->count; i++) {
        const ane_store_entry *parameter = &session->store->parameters[i];
        float *gradient = parameter->arrays[ANE_STORE_GRADIENT];
        if (!gradient || !ane_objective_covers(objective, i)) continue;
        for (size_t j = 0, size = parameter->layout.size; j < size; j++) gradient[j] *= factor;
    }
}

void ane_session_scale_gradients(ane_session *session, float factor) {
    if (!session) return;
    if (factor == 0)
        clear(session);
    else
        ane_objective_scale_gradients(session, &session->objective, factor);
}

// Keeps several partial sums, so that the compiler can hold them in vector registers.
static double sum_of_squares(const float *values, size_t count) {
    enum { LANES = 8 };
    double lanes[LANES] = {0}, sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += (double)values[i + lane] * values[i + lane];
    for (; i < count; i++) sum += (double)values[i] * values[i];
    for (size_t lane = 0; lane < LANES; lane++) sum += lanes[lane];
    return sum;
}

double ane_objective_gradient_norm(const ane_session *session, const ane_objective *objective) {
    double sum = 0;
    for (size_t i = 0; session->has_gradients && i < session->store->count; i++) {
        const ane_store_entry *parameter = &session->store->parameters[i];
        if (parameter->info.trainable && ane_objective_covers(objective, i))
            sum += sum_of_squares(parameter->arrays[ANE_STORE_GRADIENT], parameter->layout.size);
    }
    return sqrt(sum);
}

double ane_session_gradient_norm(const ane_session *session) {
    return session ? ane_objective_gradient_norm(session, &session->objective) : 0;
}

ane_status ane_session_require_gradients(ane_session *session) {
    ANE_TRY(ane_session_follow_graph(session));
    if (session->has_gradients) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT,
                    "there are no gradients: run a backward pass (a fused step keeps none)");
}

ane_status ane_session_update(ane_session *session, ane_update_fn update, const void *context) {
    ANE_TRY(ane_session_require_gradients(session));
    ANE_REQUIRE(update);
    ane_store_update(session->store, session->pool, update, context);
    return ANE_OK;
}
