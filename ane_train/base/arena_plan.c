#include "ane_train/base/arena_plan.h"

#include "ane_train/base/memory.h"

static void drop_spans_last_used_before(ane_arena_plan *plan, size_t step) {
    size_t kept = 0;
    for (size_t i = 0; i < plan->live_count; i++)
        if (plan->live[i].last_step >= step) plan->live[kept++] = plan->live[i];
    plan->live_count = kept;
}

ane_status ane_arena_plan_add(ane_arena_plan *plan, size_t size, size_t first_step,
                              size_t last_step, size_t *offset) {
    drop_spans_last_used_before(plan, first_step);
    ANE_TRY(
        ane_reserve(&plan->live, &plan->live_capacity, plan->live_count + 1, sizeof *plan->live));
    size_t length = ane_round_up(size, plan->alignment), begin = 0, at = 0;
    for (; at < plan->live_count && begin + length > plan->live[at].begin; at++)
        begin = plan->live[at].end;
    for (size_t i = plan->live_count++; i > at; i--) plan->live[i] = plan->live[i - 1];
    plan->live[at] = (ane_arena_span){begin, begin + length, last_step};
    plan->size = ANE_MAX(plan->size, begin + length);
    *offset = begin;
    return ANE_OK;
}

void ane_arena_plan_free(ane_arena_plan *plan) {
    free(plan->live);
    *plan = (ane_arena_plan){.alignment = plan->alignment};
}
