// Builds and runs forward and backward passes.
#include <math.h>

#include "ane_train/session/session.h"

static ane_status build_pass(ane_session *session, ane_session_pass_kind kind,
                             ane_session_plan **out) {
    ane_session_plan *planned = *out = &session->planned[session->training][kind];
    if (planned->pass) return ANE_OK;
    if (!planned->needs_feed) planned->needs_feed = ane_alloc(session->feed_count, sizeof(bool));
    if (!planned->needs_feed) return ANE_E_MEMORY;
    ane_pass_request request = {.training = session->training,
                                .with_loss = kind != ANE_PASS_OUTPUTS,
                                .backward = kind == ANE_PASS_BACKWARD,
                                .watched = session->watched,
                                .replaced_by = session->replaced_by};
    ANE_TRY(ane_pass_build(session->graph, &request, &planned->pass));
    const ane_graph *graph = planned->pass->graph;
    for (size_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_INPUT)
            planned->needs_feed[graph->nodes[id]->attributes.index] = true;
    return ANE_OK;
}

static ane_status run_on_backend(ane_session *session, ane_session_pass_kind kind,
                                 ane_executor_run run) {
    ane_session_plan *planned;
    ane_executor_inputs next;
    ANE_TRY(ane_session_ensure_executor(session));
    ANE_TRY(build_pass(session, kind, &planned));
    if (planned->pass->result_count == 0)
        return ane_fail(ANE_E_ARGUMENT,
                        "a forward pass needs an ane_output(), or a loss and its inputs");
    ANE_TRY(ane_feeds_gather(session, planned, &run.inputs));
    if (ane_feeds_gather_next(session, planned, &next)) run.next = &next;
    run.loss_scale = session->info.half_precision ? session->info.loss_scale : 1;

    ane_executor *executor = session->executor;
    bool overflowed = false;
    session->latest = NULL;
    if (!planned->plan) ANE_TRY(executor->ops->plan(executor, planned->pass, &planned->plan));
    ANE_TRY(executor->ops->run(executor, planned->plan, &run, &overflowed));

    int loss_at = planned->pass->loss;
    float loss = loss_at < 0 ? 0 : *executor->ops->result(executor, planned->plan, (size_t)loss_at);
    session->latest = planned;
    session->latest_loss_scale = run.loss_scale;
    session->latest_info = (ane_pass_info){loss, run.inputs.rows, overflowed};
    return ANE_OK;
}

static void store_running_statistics(ane_session *session) {
    const ane_pass *pass = session->latest->pass;
    ane_executor *executor = session->executor;
    for (size_t i = 0; i < pass->result_count; i++)
        if (pass->results[i].kind == ANE_RESULT_STATE)
            ane_store_write(&session->store->parameters[pass->results[i].parameter],
                            ANE_STORE_VALUE,
                            executor->ops->result(executor, session->latest->plan, i));
}

static ane_status run_pass(ane_session *session, ane_session_pass_kind kind, ane_executor_run run,
                           const ane_pass_info **out) {
    ane_status status = run_on_backend(session, kind, run);
    if (status == ANE_E_DEVICE && session->on_device &&
        session->config.backend == ANE_BACKEND_AUTO) {
        ane_session_fall_back(session);
        status = run_on_backend(session, kind, run);
    }
    ANE_TRY(status);
    if (kind == ANE_PASS_BACKWARD) session->backward_passes++;
    if (!session->latest_info.overflowed) store_running_statistics(session);
    ane_feeds_advance(session);
    if (out) *out = &session->latest_info;
    return ANE_OK;
}

static ane_status begin(const ane_session *session, const ane_pass_info **out) {
    if (out) *out = NULL;
    return ane_session_check(session);
}

ane_status ane_session_forward(ane_session *session, const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ane_session_plan *with_loss;
    ANE_TRY(build_pass(session, ANE_PASS_LOSS, &with_loss));
    bool all_set = true;
    for (size_t i = 0; i < session->feed_count; i++)
        all_set = all_set && (!with_loss->needs_feed[i] || session->feeds[i].now.count);
    return run_pass(session, all_set ? ANE_PASS_LOSS : ANE_PASS_OUTPUTS, (ane_executor_run){0},
                    out);
}

ane_status ane_session_backward(ane_session *session, const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ane_executor_run run = {.use = ANE_GRADIENTS_REPLACE, .weight = 1};
    ANE_TRY(run_pass(session, ANE_PASS_BACKWARD, run, out));
    session->has_gradients = true;
    session->gradient_info = session->latest_info;
    return ANE_OK;
}

ane_status ane_session_accumulate(ane_session *session, float weight, const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    if (!isfinite(weight)) return ane_fail(ANE_E_ARGUMENT, "accumulate: the weight is not finite");
    ane_session_define_gradients(session);
    ane_executor_run run = {.use = ANE_GRADIENTS_ADD, .weight = weight};
    ANE_TRY(run_pass(session, ANE_PASS_BACKWARD, run, out));
    session->gradient_info.loss += weight * session->latest_info.loss;
    session->gradient_info.rows += session->latest_info.rows;
    session->gradient_info.overflowed |= session->latest_info.overflowed;
    return ANE_OK;
}

ane_status ane_session_step(ane_session *session, ane_update_fn update, const void *context,
                            const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ANE_REQUIRE(update);
    ane_executor_run run = {
        .use = ANE_GRADIENTS_UPDATE, .weight = 1, .update = update, .update_context = context};
    ANE_TRY(run_pass(session, ANE_PASS_BACKWARD, run, out));
    session->has_gradients = false;
    return ANE_OK;
}
