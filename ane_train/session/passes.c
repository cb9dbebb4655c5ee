// Builds and runs forward and backward passes.
#include <math.h>

#include "ane_train/session/memory_limit.h"
#include "ane_train/session/session.h"

// Tells whether a batch norm takes its statistics from just one value of each row, as it does after
// a linear layer.
static bool normalizes_rows(const ane_graph *graph) {
    for (size_t id = 0; id < graph->node_count; id++) {
        const ane_value *node = graph->nodes[id];
        size_t rows_times_channels = (size_t)node->shape.dims[0] * (size_t)node->shape.dims[1];
        if (node->op == ANE_OP_BATCH_NORM && ane_shape_count(node->shape) == rows_times_channels)
            return true;
    }
    return false;
}

static ane_status check_pass(const ane_session *session, const ane_pass *pass) {
    if (session->graph->batch == 1 && normalizes_rows(pass->graph))
        return ane_fail(
            ANE_E_ARGUMENT,
            "batch norm cannot train with a batch size of 1, since each channel then has "
            "one value, which normalises to 0: use a larger batch, or layer norm");
    if (!pass->backward) return ANE_OK;
    double activations;
    ANE_TRY(ane_session_activation_bytes(pass, &activations));
    return ane_session_require_memory(ane_session_store_bytes(session->graph) + activations,
                                      "the model and one batch's activations",
                                      "use a smaller batch or a smaller model");
}

static ane_status build_pass(ane_session *session, ane_objective *objective,
                             ane_session_pass_kind kind, ane_session_plan **out) {
    ane_session_plan *planned = *out =
        &objective->planned[session->replacing][session->training][kind];
    if (planned->pass) return ANE_OK;
    if (!planned->needs_feed) planned->needs_feed = ane_alloc(session->feed_count, sizeof(bool));
    if (!planned->needs_feed) return ANE_E_MEMORY;
    ane_pass_request request = {.training = session->training,
                                .with_loss = kind != ANE_PASS_OUTPUTS,
                                .backward = kind == ANE_PASS_BACKWARD,
                                .watched = session->watched,
                                .replaced_by = session->replaced_by,
                                .loss = objective->loss,
                                .selected = objective->selected};
    ane_pass *pass;
    ANE_TRY(ane_pass_build(session->graph, &request, &pass));
    ane_status status = check_pass(session, pass);
    if (status) {
        ane_pass_free(pass);
        return status;
    }
    const ane_graph *graph = pass->graph;
    planned->pass = pass;
    planned->normalizes_rows = normalizes_rows(graph);
    for (size_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_INPUT)
            planned->needs_feed[graph->nodes[id]->attributes.index] = true;
    return ANE_OK;
}

ane_status ane_session_run_once(ane_session *session, ane_objective *objective,
                                ane_session_pass_kind kind, ane_executor_run run) {
    ane_session_plan *planned;
    ane_executor_inputs next;
    ANE_TRY(ane_session_ensure_executor(session));
    ANE_TRY(build_pass(session, objective, kind, &planned));
    if (planned->pass->result_count == 0)
        return ane_fail(ANE_E_ARGUMENT,
                        "a forward pass needs an ane_output(), or a loss and its inputs");
    ANE_TRY(ane_feeds_gather(session, planned, &run.inputs));
    if (ane_feeds_gather_next(session, planned, &next)) run.next = &next;
    if (kind == ANE_PASS_BACKWARD) session->info.loss_scale = objective->loss_scale;
    run.loss_scale = session->info.half_precision ? objective->loss_scale : 1;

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
    // One value has no variance, and would only pull the stored variance towards 0.
    if (session->latest_info.rows == 1 && session->latest->normalizes_rows) return;
    const ane_pass *pass = session->latest->pass;
    ane_executor *executor = session->executor;
    for (size_t i = 0; i < pass->result_count; i++)
        if (pass->results[i].kind == ANE_RESULT_STATE)
            ane_store_write(&session->store->parameters[pass->results[i].parameter],
                            ANE_STORE_VALUE,
                            executor->ops->result(executor, session->latest->plan, i));
}

static ane_status run_on_backend(ane_session *session, ane_objective *objective,
                                 ane_session_pass_kind kind, ane_executor_run run) {
    return kind == ANE_PASS_BACKWARD ? ane_session_run_scaled(session, objective, run)
                                     : ane_session_run_once(session, objective, kind, run);
}

static ane_status run_pass(ane_session *session, ane_objective *objective,
                           ane_session_pass_kind kind, ane_executor_run run,
                           const ane_pass_info **out) {
    ane_status status = run_on_backend(session, objective, kind, run);
    if (status == ANE_E_DEVICE && session->on_device &&
        session->config.backend == ANE_BACKEND_AUTO) {
        ane_session_fall_back(session);
        status = run_on_backend(session, objective, kind, run);
    }
    ANE_TRY(status);
    if (kind == ANE_PASS_BACKWARD) session->backward_passes++;
    if (!session->latest_info.overflowed) store_running_statistics(session);
    ane_feeds_advance(session);
    if (out) *out = &session->latest_info;
    return ANE_OK;
}

static ane_status begin(ane_session *session, const ane_pass_info **out) {
    if (out) *out = NULL;
    ANE_TRY(ane_session_follow_graph(session));
    if (ane_session_device_is_inherited(session))
        return ane_fail(ANE_E_UNAVAILABLE,
                        "a child of fork() cannot run passes on its parent's device");
    if (session->plans_are_stale) ane_session_drop_plans(session);
    return ANE_OK;
}

ane_status ane_session_check_backward(ane_session *session, ane_objective *objective) {
    ane_session_plan *planned;
    ANE_TRY(begin(session, NULL));
    return build_pass(session, objective, ANE_PASS_BACKWARD, &planned);
}

ane_status ane_session_forward(ane_session *session, const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ane_session_plan *with_loss;
    ANE_TRY(build_pass(session, &session->objective, ANE_PASS_LOSS, &with_loss));
    bool all_set = true;
    for (size_t i = 0; i < session->feed_count; i++)
        all_set = all_set && (!with_loss->needs_feed[i] || session->feeds[i].now.count);
    return run_pass(session, &session->objective, all_set ? ANE_PASS_LOSS : ANE_PASS_OUTPUTS,
                    (ane_executor_run){0}, out);
}

ane_status ane_objective_backward(ane_session *session, ane_objective *objective,
                                  const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ane_executor_run run = {.use = ANE_GRADIENTS_REPLACE, .weight = 1};
    ANE_TRY(run_pass(session, objective, ANE_PASS_BACKWARD, run, out));
    for (size_t i = 0; i < session->store->count; i++)
        if (!ane_objective_covers(objective, i))
            ane_store_zero(&session->store->parameters[i], ANE_STORE_GRADIENT);
    session->has_gradients = true;
    session->gradient_info = session->latest_info;
    session->gradient_objective = objective;
    return ANE_OK;
}

ane_status ane_objective_accumulate(ane_session *session, ane_objective *objective, float weight,
                                    const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    if (!isfinite(weight)) return ane_fail(ANE_E_ARGUMENT, "accumulate: the weight is not finite");
    ane_session_define_gradients(session);
    ane_executor_run run = {.use = ANE_GRADIENTS_ADD, .weight = weight};
    ANE_TRY(run_pass(session, objective, ANE_PASS_BACKWARD, run, out));
    session->gradient_info.loss += weight * session->latest_info.loss;
    session->gradient_info.rows += session->latest_info.rows;
    session->gradient_info.overflowed |= session->latest_info.overflowed;
    session->gradient_objective = objective;
    return ANE_OK;
}

ane_status ane_objective_step(ane_session *session, ane_objective *objective, ane_update_fn update,
                              const void *context, const ane_pass_info **out) {
    ANE_TRY(begin(session, out));
    ANE_REQUIRE(update);
    ane_executor_run run = {
        .use = ANE_GRADIENTS_UPDATE, .weight = 1, .update = update, .update_context = context};
    ANE_TRY(run_pass(session, objective, ANE_PASS_BACKWARD, run, out));
    session->has_gradients = false;
    return ANE_OK;
}

static ane_objective *own_objective(ane_session *session) {
    return session ? &session->objective : NULL;
}

ane_status ane_session_backward(ane_session *session, const ane_pass_info **out) {
    return ane_objective_backward(session, own_objective(session), out);
}

ane_status ane_session_accumulate(ane_session *session, float weight, const ane_pass_info **out) {
    return ane_objective_accumulate(session, own_objective(session), weight, out);
}

ane_status ane_session_step(ane_session *session, ane_update_fn update, const void *context,
                            const ane_pass_info **out) {
    return ane_objective_step(session, own_objective(session), update, context, out);
}
