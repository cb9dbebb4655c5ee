// Giving a plan its memory. Temporaries share one arena, each at the first gap that it fits.
#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/plan.h"

enum { ALIGNMENT = 32 };  // In elements.

typedef struct {
    sim_buffer **buffers;  // In order of position.
    size_t count;
} live_set;

static size_t end_of(const sim_buffer *buffer) {
    return buffer->position + ane_round_up(buffer->count, ALIGNMENT);
}

static void retire_before(live_set *live, size_t step) {
    size_t kept = 0;
    for (size_t i = 0; i < live->count; i++)
        if (live->buffers[i]->last_step >= step) live->buffers[kept++] = live->buffers[i];
    live->count = kept;
}

static void place(live_set *live, sim_buffer *buffer) {
    size_t at = 0;
    buffer->position = 0;
    for (; at < live->count && end_of(buffer) > live->buffers[at]->position; at++)
        buffer->position = end_of(live->buffers[at]);
    for (size_t i = live->count++; i > at; i--) live->buffers[i] = live->buffers[i - 1];
    live->buffers[at] = buffer;
}

// A temporary is first used as a step's result.
static ane_status place_all(sim_plan *plan, size_t *size) {
    live_set live = {.buffers = ane_alloc(plan->buffer_count, sizeof *live.buffers)};
    if (!live.buffers) return ANE_E_MEMORY;
    *size = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        sim_buffer *buffer = &plan->buffers[plan->steps[i].views[0].buffer];
        if (buffer->storage != SIM_TEMPORARY || buffer->first_step != i) continue;
        retire_before(&live, i);
        place(&live, buffer);
        *size = ANE_MAX(*size, end_of(buffer));
    }
    free(live.buffers);
    return ANE_OK;
}

static bool has_product(const sim_plan *plan) {
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kind == SIM_PRODUCT) return true;
    return false;
}

ane_status ane_sim_plan_finish(sim_plan *plan) {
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
    plan->scratch = ane_alloc_aligned(has_product(plan) ? SIM_PRODUCT_SCRATCH : 0, 1);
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
