// The simulator's compiler service. It has a cache of compiled programs and a limited pool of
// loaded ones, and under some quirks it stalls or stops compiling.
#include <stdatomic.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/device_state.h"

enum { FIRST_REFUSED_WEIGHTS = 40 };

// The real limits hold beyond one connection, so these are shared by the process's devices.
static atomic_size_t loaded_programs;
static atomic_int capped_compiles;

void ane_sim_forget_compiles(void) {
    capped_compiles = 0;
}

static double now(const sim_device *sim) {
    return ane_seconds() + sim->paused;
}

void ane_sim_pause(ane_device *device, double seconds) {
    sim_device *sim = (sim_device *)device;
    pthread_mutex_lock(&sim->compiling);
    sim->paused += seconds;
    pthread_mutex_unlock(&sim->compiling);
}

// The cache

static bool same_hash(ane_hash a, ane_hash b) {
    return a.low == b.low && a.high == b.high;
}

static ane_hash text_key(const ane_device_source *source) {
    return ane_hash_bytes((ane_hash){0}, source->text, source->text_size);
}

static ane_hash content_key(const ane_device_source *source) {
    ane_hash key = ane_hash_bytes(text_key(source), &source->route, sizeof source->route);
    for (size_t i = 0; i < source->file_count; i++) {
        key = ane_hash_bytes(key, source->files[i].path, strlen(source->files[i].path));
        key = ane_hash_bytes(key, source->files[i].data, source->files[i].size);
    }
    return key;
}

static ane_hash *find_compiled(sim_device *sim, ane_hash key) {
    for (size_t i = 0; i < SIM_CACHE_SIZE; i++)
        if (same_hash(sim->cache[i], key)) return &sim->cache[i];
    return NULL;
}

// Compiling

#define REFUSE(reason) ane_fail(ANE_E_DEVICE, "ANECCompile() FAILED (CompilationFailure): " reason)

static ane_status check_weight_quirk(sim_device *sim, const ane_device_source *source) {
    if (!sim_has(sim, ANE_QUIRK_VALUE_DEPENDENT_COMPILE) || source->file_count == 0) return ANE_OK;
    if (++sim->compiles_with_weights == FIRST_REFUSED_WEIGHTS) sim->refused_text = text_key(source);
    if (!same_hash(sim->refused_text, text_key(source))) return ANE_OK;
    return REFUSE("these weights do not compile in this program");
}

static ane_status check_compile(sim_device *sim, const ane_device_source *source,
                                const mil_checked *checked) {
    if (now(sim) < sim->stalled_until)
        return ane_fail(ANE_E_DEVICE, "the connection to the compiler service was lost");
    bool is_client = source->route == ANE_ROUTE_CLIENT;
    if (sim_has(sim, is_client ? ANE_QUIRK_NO_CLIENT_ROUTE : ANE_QUIRK_NO_MEMORY_ROUTE))
        return REFUSE("nothing compiles on this route");
    if (sim_has(sim, ANE_QUIRK_COMPILE_CAP) && ++capped_compiles > ANE_SIM_COMPILE_CAP)
        return REFUSE("the service compiles no more for this process");
    ANE_TRY(ane_sim_check_compile_rules(checked, sim->quirks));
    return check_weight_quirk(sim, source);
}

static ane_status compile(sim_device *sim, const ane_device_source *source,
                          const mil_checked *checked, ane_hash key) {
    ane_status status = check_compile(sim, source, checked);
    if (status && sim_has(sim, ANE_QUIRK_STALL_AFTER_FAILURE))
        sim->stalled_until = now(sim) + ANE_SIM_STALL_SECONDS;
    if (!status && !find_compiled(sim, key)) sim->cache[sim->cache_next++ % SIM_CACHE_SIZE] = key;
    return status;
}

static ane_status check(const ane_device_source *source, mil_checked *out) {
    return ane_mil_check_text(source->text, source->text_size, source->files, source->file_count,
                              out);
}

ane_status ane_sim_compile(ane_device *device, const ane_device_source *source) {
    sim_device *sim = (sim_device *)device;
    mil_checked checked;
    ane_status status = check(source, &checked);
    pthread_mutex_lock(&sim->compiling);
    if (!status) status = compile(sim, source, &checked, content_key(source));
    pthread_mutex_unlock(&sim->compiling);
    ane_mil_checked_free(&checked);
    return status;
}

// The pool

static ane_status reserve_pool_entry(sim_device *sim) {
    size_t kept = 0;
    for (size_t i = 0; i < sim->release_count; i++)
        if (sim->releases[i] > now(sim)) sim->releases[kept++] = sim->releases[i];
    sim->release_count = kept;
    size_t pool_size = sim_has(sim, ANE_QUIRK_SMALL_POOL) ? ANE_SIM_SMALL_POOL : ANE_SIM_POOL;
    if (++loaded_programs + kept <= pool_size) return ANE_OK;
    loaded_programs--;
    return ane_fail(ANE_E_UNAVAILABLE,
                    "Program load failure (0x50004): no more than %zu programs can be loaded",
                    pool_size);
}

static ane_status load_checked(sim_device *sim, const ane_device_source *source,
                               const mil_checked *checked, bool is_compiled,
                               ane_device_program **out) {
    ane_hash key = content_key(source);
    bool was_cached = is_compiled || find_compiled(sim, key);
    ANE_TRY(was_cached ? ane_sim_check_compile_rules(checked, 0)
                       : compile(sim, source, checked, key));
    ANE_TRY(reserve_pool_entry(sim));
    sim_program *program;
    ane_status status = ane_sim_program_create(checked, sim->quirks, &program);
    if (status) {
        loaded_programs--;
        return status;
    }
    program->key = key;
    program->loaded.was_cached = was_cached;
    *out = &program->loaded;
    return ANE_OK;
}

static ane_status load(ane_device *device, const ane_device_source *source, bool is_compiled,
                       ane_device_program **out) {
    sim_device *sim = (sim_device *)device;
    *out = NULL;
    mil_checked checked;
    ane_status status = check(source, &checked);
    pthread_mutex_lock(&sim->compiling);
    if (!status) status = load_checked(sim, source, &checked, is_compiled, out);
    pthread_mutex_unlock(&sim->compiling);
    ane_mil_checked_free(&checked);
    return status;
}

ane_status ane_sim_load(ane_device *device, const ane_device_source *source,
                        ane_device_program **out) {
    return load(device, source, false, out);
}

ane_status ane_sim_load_compiled(ane_device *device, const ane_device_source *source,
                                 ane_device_program **out) {
    return load(device, source, true, out);
}

ane_status ane_sim_unload(ane_device *device, ane_device_program *loaded, bool purge) {
    sim_device *sim = (sim_device *)device;
    sim_program *program = (sim_program *)loaded;
    pthread_mutex_lock(&sim->compiling);
    ane_hash *compiled = purge ? find_compiled(sim, program->key) : NULL;
    if (compiled) *compiled = (ane_hash){0};
    if (sim_has(sim, ANE_QUIRK_SLOW_RELEASE) && sim->release_count < ANE_SIM_POOL)
        sim->releases[sim->release_count++] = now(sim) + ANE_SIM_RELEASE_SECONDS;
    loaded_programs--;
    pthread_mutex_unlock(&sim->compiling);
    ane_sim_program_free(program);
    return ANE_OK;
}
