#include "tests/memory/failures.h"

#include <cjson/cJSON.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>

#include "ane_train/base/error.h"
#include "ane_train/base/hash.h"

enum { MAX_FRAMES = 64, MAX_STACKS = 1 << 14 };

static atomic_long countdown;  // The allocation that takes it to 0 fails.

// These are the different call stacks that have allocated, in the order of their first allocations.
static struct {
    uint64_t hash;
    long allocation;  // This counts from 1.
} stacks[MAX_STACKS];
static size_t stack_count;
static long allocation_count;
static _Thread_local bool recording;

static void record_stack(void) {
    void *frames[MAX_FRAMES];
    size_t bytes = (size_t)backtrace(frames, MAX_FRAMES) * sizeof *frames;
    uint64_t hash = ane_hash_bytes((ane_hash){0}, frames, bytes).low;
    allocation_count++;
    for (size_t i = stack_count; i > 0; i--)
        if (stacks[i - 1].hash == hash) return;
    assert_true(stack_count < MAX_STACKS);
    stacks[stack_count].hash = hash;
    stacks[stack_count++].allocation = allocation_count;
}

static bool fails_now(void) {
    if (recording) record_stack();
    if (atomic_load(&countdown) <= 0 || atomic_fetch_sub(&countdown, 1) != 1) return false;
    errno = ENOMEM;
    return true;
}

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);

void *__wrap_malloc(size_t size) {
    return fails_now() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size) {
    return fails_now() ? NULL : __real_realloc(memory, size);
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    return fails_now() ? ENOMEM : __real_posix_memalign(out, alignment, size);
}

static ane_status try_once(ane_status (*run)(job *), job *work, long failing, bool *reached) {
    job copy = *work;
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    countdown = failing;
    ane_status status = run(&copy);
    ane_mil_request_free(copy.request);
    ane_mil_program_free(copy.program);
    ane_mil_free(copy.mil);
    ane_metrics_free(copy.metrics);
    ane_plan_free(copy.plan);
    ane_comparison_free(copy.comparison);
    ane_model_free(copy.reference);
    ane_model_free(copy.model);
    ane_trainer_free(copy.trainer);
    ane_data_free(copy.held_out);
    ane_data_free(copy.data);
    free(copy.spec);
    free(copy.schema);
    *reached = atomic_exchange(&countdown, 0) == 0;
    work->result = copy.result;
    return status;
}

// Returns whether the job stopped for lack of memory, rather than doing without.
static bool is_refused(ane_status (*run)(job *), job work, long failing, bool *reached) {
    double expected = work.result;
    work.result = 0;
    ane_set_error("no message");
    ane_status status = try_once(run, &work, failing, reached);
    bool sound = status ? status == ANE_E_MEMORY && strstr(ane_last_error(), "memory")
                        : work.result == expected;
    if (!sound)
        fail_msg("allocation %ld: status %d, result %g, not %g: %s", failing, status, work.result,
                 expected, ane_last_error());
    return status != ANE_OK;
}

static void run_without_failures(ane_status (*run)(job *), job *work) {
    bool reached;
    if (!work->saved) work->saved = temp_path("saved");
    work->result = 0;
    assert_ok(try_once(run, work, 0, &reached));
}

void sweep(ane_status (*run)(job *), job work) {
    run_without_failures(run, &work);
    long failing = 0, refused = 0;
    for (bool reached = true; reached;) refused += is_refused(run, work, ++failing, &reached);
    assert_true(refused > failing / 2);
}

void sweep_call_stacks(ane_status (*run)(job *), job work) {
    // The first run fills caches, so the second is the one that allocates as the tries will.
    run_without_failures(run, &work);
    stack_count = 0;
    allocation_count = 0;
    recording = true;
    run_without_failures(run, &work);
    recording = false;
    size_t refused = 0;
    bool reached;
    for (size_t i = 0; i < stack_count; i++)
        refused += is_refused(run, work, stacks[i].allocation, &reached);
    assert_true(refused > stack_count / 2);
}
