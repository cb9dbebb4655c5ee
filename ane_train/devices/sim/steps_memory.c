// Gives a plan its memory. The temporaries share one arena.
#include "ane_train/base/arena_plan.h"
#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/steps.h"

enum { ALIGNMENT = 32 };  // This counts elements.

// Sets each temporary's position in the arena, and gives the arena's size. A temporary's first use
// is always as the result of a step, so the steps list the temporaries in order of first use.
static ane_status place_all(sim_plan *plan, size_t *size) {
    ane_arena_plan arena = {.alignment = ALIGNMENT};
    ane_status status = ANE_OK;
    for (size_t i = 0; i < plan->step_count && !status; i++) {
        sim_buffer *buffer = &plan->buffers[plan->steps[i].views[0].buffer];
        if (buffer->storage != SIM_TEMPORARY || buffer->first_step != i) continue;
        status = ane_arena_plan_add(&arena, buffer->count, i, buffer->last_step, &buffer->position);
    }
    *size = arena.size;
    ane_arena_plan_free(&arena);
    return status;
}

static bool has_matmul(const sim_plan *plan) {
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kind == SIM_MATMUL) return true;
    return false;
}

ane_status ane_sim_plan_allocate(sim_plan *plan) {
    ANE_TRY(plan->status);
    size_t size;
    ANE_TRY(place_all(plan, &size));
    if ((double)size > SIM_MAX_ELEMENTS)
        return ane_fail(ANE_E_DEVICE, "tensors of %zu elements in all are too large to simulate",
                        size);
    plan->arena = ane_alloc_aligned(size, sizeof *plan->arena);
    if (!plan->arena) return ANE_E_MEMORY;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        sim_buffer *buffer = &plan->buffers[i];
        if (buffer->storage == SIM_TEMPORARY) buffer->data = plan->arena + buffer->position;
    }
    plan->scratch = ane_alloc_aligned(has_matmul(plan) ? SIM_MATMUL_SCRATCH : 0, 1);
    return plan->scratch ? ANE_OK : ANE_E_MEMORY;
}

void ane_sim_plan_free(sim_plan *plan) {
    for (size_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].storage == SIM_CONSTANT) free(plan->buffers[i].data);
    free(plan->buffers);
    free(plan->steps);
    free(plan->arena);
    free(plan->scratch);
    *plan = (sim_plan){0};
}
