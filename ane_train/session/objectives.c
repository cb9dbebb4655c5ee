// Keeps a session's list of objectives. Each has its own plans, so that optimizers with different
// losses can take turns without anything being compiled again.
#include "ane_train/session/session.h"

static ane_status find_loss(const ane_session *session, const char *name, const ane_value **out) {
    const ane_graph_name *entry;
    ANE_TRY(ane_session_find(session, name, &entry));
    *out = entry->value;
    if (ane_shape_count(entry->value->shape) == 1 && !entry->value->classes) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "the loss %s must be one number, not %s%s", name,
                    entry->value->classes ? "indices of " : "",
                    ane_shape_print(entry->value->shape).text);
}

static bool are_equal(const ane_objective *a, const ane_objective *b, size_t parameters) {
    for (size_t i = 0; i < parameters; i++)
        if (ane_objective_covers(a, i) != ane_objective_covers(b, i)) return false;
    return a->loss == b->loss;
}

// Takes over wanted->selected if it adds an objective.
static ane_status find_or_add(ane_session *session, ane_objective *wanted, ane_objective **out) {
    size_t parameters = session->store->count;
    for (*out = &session->objective; *out; *out = (*out)->next)
        if (are_equal(*out, wanted, parameters)) return ANE_OK;
    ane_objective *added = ane_alloc(1, sizeof *added);
    if (!added) return ANE_E_MEMORY;
    *added = *wanted;
    wanted->selected = NULL;
    added->next = session->objective.next;
    *out = session->objective.next = added;
    ane_objective_start_scale(session, added);
    return ANE_OK;
}

ane_status ane_session_find_objective(ane_session *session, const char *loss,
                                      const char *parameters, ane_objective **out) {
    ane_objective wanted = {0};
    ane_status status = ANE_OK;
    if (loss) ANE_TRY(find_loss(session, loss, &wanted.loss));
    if (parameters) {
        wanted.selected = ane_alloc(session->store->count, sizeof *wanted.selected);
        if (!wanted.selected) return ANE_E_MEMORY;
        status = ane_store_select(session->store, parameters, wanted.selected);
    }
    if (!status) status = find_or_add(session, &wanted, out);
    free(wanted.selected);
    return status;
}

void ane_session_free_objectives(ane_session *session) {
    while (session->objective.next) {
        ane_objective *objective = session->objective.next;
        session->objective.next = objective->next;
        free(objective->selected);
        free(objective);
    }
}
