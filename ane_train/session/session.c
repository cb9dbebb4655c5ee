// Creates and frees a session, and chooses its backend.
#include "ane_train/session/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "ane_train/base/config.h"
#include "ane_train/base/isa.h"
#include "ane_train/cpu/cpu.h"
#include "ane_train/runtime/runtime.h"
#include "ane_train/session/memory_limit.h"

enum { MAX_THREADS = 256 };

void ane_session_notify(const ane_session *session, const char *format, ...) {
    const ane_config *config = &session->config;
    char message[ANE_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (config->on_event) config->on_event(config->context, ANE_EVENT_FALLBACK, message);
}

bool ane_session_device_is_inherited(const ane_session *session) {
    return session->on_device && session->process != getpid();
}

// A child of fork() leaves the device's plans and executor alone. Freeing them would wait for
// threads that the child does not have, and unload programs that the parent is using.
static void drop_plans(ane_session *session, bool replacing) {
    bool inherited = ane_session_device_is_inherited(session);
    for (ane_objective *objective = &session->objective; objective; objective = objective->next) {
        for (int mode = 0; mode < 2; mode++) {
            for (int kind = 0; kind < ANE_PASS_KINDS; kind++) {
                ane_session_plan *planned = &objective->planned[replacing][mode][kind];
                if (planned->plan && !inherited)
                    session->executor->ops->free_plan(session->executor, planned->plan);
                ane_pass_free(planned->pass);
                free(planned->needs_feed);
                *planned = (ane_session_plan){0};
            }
        }
    }
    session->latest = NULL;
}

void ane_session_drop_replaced_plans(ane_session *session) {
    drop_plans(session, true);
}

void ane_session_drop_plans(ane_session *session) {
    drop_plans(session, false);
    drop_plans(session, true);
    session->plans_are_stale = false;
}

static void drop_executor(ane_session *session) {
    ane_session_drop_plans(session);
    if (session->executor && !ane_session_device_is_inherited(session))
        session->executor->ops->free(session->executor);
    session->executor = NULL;
}

static void choose_cpu(ane_session *session) {
    ane_session_info *info = &session->info;
    session->on_device = false;
    info->backend = "cpu";
    info->route = info->rung = NULL;
    info->half_precision = false;
    info->device_share = 0;
    info->programs_per_step = info->host_bytes_per_step = 0;
}

void ane_session_fall_back(ane_session *session) {
    snprintf(session->fallback, sizeof session->fallback, "using the CPU: %s", ane_last_error());
    drop_executor(session);
    choose_cpu(session);
    session->info.fallback = session->fallback;
    ane_session_notify(session, "%s", session->fallback);
}

ane_status ane_session_ensure_executor(ane_session *session) {
    if (session->executor) return ANE_OK;
    ANE_TRY(ane_cpu_choose_layouts(&session->context));
    return ane_cpu_create(&session->context, &session->executor);
}

static ane_status open_backend(ane_session *session) {
    choose_cpu(session);
    if (session->config.backend != ANE_BACKEND_CPU) {
        ane_status status = ane_runtime_create(&session->context, &session->executor);
        bool unusable = status == ANE_E_UNAVAILABLE || status == ANE_E_DEVICE;
        session->on_device = !status;
        if (!unusable || session->config.backend != ANE_BACKEND_AUTO) return status;
        ane_session_fall_back(session);
    }
    return ane_session_ensure_executor(session);
}

static ane_status check_config(const ane_config *config) {
    if ((unsigned)config->backend > ANE_BACKEND_CPU || (unsigned)config->route > ANE_ROUTE_MEMORY ||
        (unsigned)config->weights > ANE_WEIGHTS_MIXED)
        return ane_fail(ANE_E_ARGUMENT, "backend, weights or route is not a value of its enum");
    if (config->threads < 0 || config->threads > MAX_THREADS)
        return ane_fail(ANE_E_ARGUMENT, "threads must be from 0 to %d, not %d", MAX_THREADS,
                        config->threads);
    return ane_cpu_check_blas_from(config->blas_from);
}

static ane_status keep_string(const char **borrowed, char **copy) {
    if (!*borrowed) return ANE_OK;
    *borrowed = *copy = ane_strdup(*borrowed);
    return *copy ? ANE_OK : ANE_E_MEMORY;
}

static ane_status list_names(ane_session *session) {
    size_t count = session->graph->name_count;
    session->tensors = ane_alloc(count, sizeof *session->tensors);
    session->watched = ane_alloc(count, sizeof *session->watched);
    session->replaced_by = ane_alloc(count, sizeof *session->replaced_by);
    if (!session->tensors || !session->watched || !session->replaced_by) return ANE_E_MEMORY;
    for (size_t i = 0; i < count; i++) {
        session->tensors[i] = ane_named_info(&session->graph->names[i]);
        session->replaced_by[i] = -1;
    }
    return ANE_OK;
}

// The config's `freeze` is for models, which apply it to the graph before they make a session.
static void report_unapplied_freeze(const ane_session *session) {
    const char *freeze = session->config.freeze;
    if (!freeze || !*freeze) return;
    for (size_t i = 0; i < session->graph->name_count; i++)
        if (session->graph->names[i].frozen) return;
    ane_session_notify(
        session, "config.freeze has no effect on a graph of your own: call ane_graph_freeze()");
}

static ane_status set_up(ane_session *session, const ane_config *given) {
    ane_config *config = &session->config;
    ANE_TRY(ane_config_read(given, config));
    ANE_TRY(check_config(config));
    ANE_TRY(keep_string(&config->quirks, &session->quirks));
    ANE_TRY(keep_string(&config->rung, &session->rung));
    report_unapplied_freeze(session);
    config->model = config->freeze = NULL;
    ANE_TRY(ane_session_require_memory(ane_session_store_bytes(session->graph),
                                       "the model's weights, gradients and optimizer state",
                                       "use a smaller model"));
    ane_objective_start_scale(session, &session->objective);
    if (config->loss_scale != ANE_AUTO)
        ANE_TRY(ane_session_set_loss_scale(session, config->loss_scale));
    ANE_TRY(list_names(session));
    ANE_TRY(ane_feeds_create(session));
    ANE_TRY(ane_store_create_values(session->graph, config->seed, &session->store));
    ANE_TRY(ane_pool_create(config->threads, &session->pool));
    session->info.threads = ane_pool_threads(session->pool);
    session->info.kernels = ane_isa_name(ane_isa_best());
    session->context = (ane_executor_context){session->graph, config, session->store, session->pool,
                                              &session->info};
    ANE_TRY(open_backend(session));
    return ane_store_prepare_training(session->store, session->graph);
}

ane_status ane_session_create(const ane_graph *graph, const ane_config *config, ane_session **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(graph);
    ANE_TRY(ane_graph_status(graph));
    ane_session *session = ane_alloc(1, sizeof *session);
    if (!session) return ANE_E_MEMORY;
    session->graph = graph;
    session->graph_nodes = graph->node_count;
    session->graph_names = graph->name_count;
    session->graph_edits = graph->edits;
    session->process = getpid();
    session->training = true;
    session->gradient_objective = &session->objective;
    ane_status status = set_up(session, config);
    if (status)
        ane_session_free(session);
    else
        *out = session;
    return status;
}

ane_status ane_session_check(const ane_session *session) {
    ANE_REQUIRE(session);
    if (session->graph->node_count != session->graph_nodes ||
        session->graph->name_count != session->graph_names)
        return ane_fail(ANE_E_ARGUMENT, "the graph has grown since this session was made from it");
    return ANE_OK;
}

ane_status ane_session_follow_graph(ane_session *session) {
    ANE_TRY(ane_session_check(session));
    const ane_graph *graph = session->graph;
    if (graph->edits == session->graph_edits) return ANE_OK;
    ANE_TRY(ane_graph_status(graph));
    for (size_t i = 0; i < graph->name_count; i++) {
        const ane_graph_name *entry = &graph->names[i];
        if (entry->kind != ANE_TENSOR_PARAMETER) continue;
        ane_store_entry *parameter = &session->store->parameters[entry->value->attributes.index];
        ANE_TRY(ane_store_set_trainable(parameter, ane_named_is_trainable(entry)));
        session->tensors[i].trainable = parameter->info.trainable;
    }
    session->graph_edits = graph->edits;
    session->plans_are_stale = true;
    return ANE_OK;
}

void ane_session_free(ane_session *session) {
    if (!session) return;
    drop_executor(session);
    ane_session_free_objectives(session);
    ane_pool_free(session->pool);
    ane_store_free(session->store);
    ane_feeds_free(session);
    free(session->tensors);
    free(session->watched);
    free(session->replaced_by);
    free(session->quirks);
    free(session->rung);
    free(session);
}

void ane_session_set_training(ane_session *session, bool training) {
    if (session) session->training = training;
}

const ane_session_info *ane_session_describe(ane_session *session) {
    return session ? &session->info : NULL;
}

const ane_program_info *ane_session_program(ane_session *session, size_t index) {
    if (!session || !session->on_device || !session->latest) return NULL;
    return session->executor->ops->program(session->executor, session->latest->plan, index);
}

ane_status ane_session_surface(ane_session *session, const char *name,
                               const ane_surface_info **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    const ane_graph_name *entry;
    ANE_TRY(ane_session_find(session, name, &entry));
    if (!session->on_device) return ane_fail(ANE_E_UNAVAILABLE, "the CPU backend has no surfaces");
    if (!session->latest) return ane_fail(ANE_E_ARGUMENT, "%s has no surface before a pass", name);
    return session->executor->ops->surface(session->executor, session->latest->plan, name, out);
}
