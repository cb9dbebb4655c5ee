// The simulator's surfaces, bindings and evaluations.
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/device_state.h"

enum { LEAST_UNIFORM_BYTES = 49152, LEAST_WIDE_PORT = 64 };

typedef struct {
    ane_device_surface surface;
    ane_half *data;
    int locks[2];  // locks[0] counts the locks for reading, and locks[1] those for writing.
    int evaluations;
} sim_surface;

typedef struct {
    ane_device_binding binding;
    size_t input_count, count;
    sim_surface *surfaces[];  // The inputs come first, and then the outputs.
} sim_binding;

// Surfaces

static ane_status create_surface(ane_device *device, size_t bytes, ane_device_surface **out) {
    (void)device;
    *out = NULL;
    if (bytes == 0) return ane_fail(ANE_E_DEVICE, "a surface cannot be empty");
    sim_surface *surface = ane_alloc(1, sizeof *surface);
    if (!surface) return ANE_E_MEMORY;
    surface->surface.bytes = bytes;
    surface->data = ane_alloc_aligned(bytes, 1);
    if (!surface->data) {
        free(surface);
        return ANE_E_MEMORY;
    }
    *out = &surface->surface;
    return ANE_OK;
}

static void free_surface(ane_device *device, ane_device_surface *surface) {
    (void)device;
    if (surface) free(((sim_surface *)surface)->data);
    free(surface);
}

static ane_status lock(ane_device *device, ane_device_surface *handle, bool write, void **base) {
    sim_device *sim = (sim_device *)device;
    sim_surface *surface = (sim_surface *)handle;
    pthread_mutex_lock(&sim->driving);
    bool in_use = surface->evaluations > 0;
    if (!in_use) surface->locks[write]++;
    pthread_mutex_unlock(&sim->driving);
    if (in_use) return ane_fail(ANE_E_DEVICE, "a surface was locked while an evaluation used it");
    *base = surface->data;
    return ANE_OK;
}

static ane_status unlock(ane_device *device, ane_device_surface *handle, bool write) {
    sim_device *sim = (sim_device *)device;
    sim_surface *surface = (sim_surface *)handle;
    pthread_mutex_lock(&sim->driving);
    bool was_locked = surface->locks[write] > 0;
    if (was_locked) surface->locks[write]--;
    pthread_mutex_unlock(&sim->driving);
    if (was_locked) return ANE_OK;
    return ane_fail(ANE_E_DEVICE, "the surface is not locked for %s",
                    write ? "writing" : "reading");
}

// Bindings

static ane_status bind(ane_device *device, ane_device_program *program,
                       ane_device_surface *const *inputs, ane_device_surface *const *outputs,
                       ane_device_binding **out) {
    (void)device;
    *out = NULL;
    size_t count = program->input_count + program->output_count;
    sim_binding *binding = ane_alloc(1, sizeof *binding + count * sizeof *binding->surfaces);
    if (!binding) return ANE_E_MEMORY;
    binding->binding.program = program;
    binding->input_count = program->input_count;
    binding->count = count;
    for (size_t i = 0; i < count; i++) {
        bool is_input = i < program->input_count;
        binding->surfaces[i] =
            (sim_surface *)(is_input ? inputs[i] : outputs[i - program->input_count]);
    }
    *out = &binding->binding;
    return ANE_OK;
}

static void unbind(ane_device *device, ane_device_binding *binding) {
    (void)device;
    free(binding);
}

// Evaluating

// The message starts with the real driver's words, and adds the reason, which that does not give.
#define INFERENCE_ERROR(...) \
    ane_fail(ANE_E_DEVICE, "status=0x1d : statusType=0x9: Program Inference error: " __VA_ARGS__)

// Gives the size of the previous input's or output's surface. The first of each gets its own size.
static size_t previous_bytes(const sim_binding *binding, size_t index) {
    bool is_first = index == 0 || index == binding->input_count;
    return binding->surfaces[is_first ? index : index - 1]->surface.bytes;
}

static ane_status check_port(const sim_device *sim, const sim_binding *binding, size_t index) {
    const ane_device_port *port = &((const sim_program *)binding->binding.program)->ports[index];
    const sim_surface *surface = binding->surfaces[index];
    size_t bytes = surface->surface.bytes;
    if (bytes < port->bytes)
        return INFERENCE_ERROR("%s needs %zu bytes, and its surface has %zu", port->name,
                               port->bytes, bytes);
    if (surface->locks[0] || surface->locks[1])
        return INFERENCE_ERROR("the surface of %s is locked", port->name);
    for (size_t i = 0; index >= binding->input_count && i < index; i++) {
        if (binding->surfaces[i] == surface)
            return INFERENCE_ERROR("the output %s shares its surface with another port",
                                   port->name);
    }
    if (sim_has(sim, ANE_QUIRK_UNIFORM_SURFACES) &&
        (bytes < LEAST_UNIFORM_BYTES || bytes != previous_bytes(binding, index)))
        return INFERENCE_ERROR("the surface of %s is too small, or differs in size from the others",
                               port->name);
    if (sim_has(sim, ANE_QUIRK_WIDE_PORTS) && port->width < LEAST_WIDE_PORT)
        return INFERENCE_ERROR("%s is only %d wide", port->name, port->width);
    return ANE_OK;
}

static ane_status check_request(sim_device *sim, const sim_binding *binding) {
    if (sim_has(sim, ANE_QUIRK_TILE_POISONS))
        sim->poisoned |= ((const sim_program *)binding->binding.program)->has_tile;
    if (sim->poisoned) return INFERENCE_ERROR("a program with tile has been evaluated");
    if (sim_has(sim, ANE_QUIRK_SINGLE_INPUT) && binding->input_count > 1)
        return INFERENCE_ERROR("the program has %zu inputs", binding->input_count);
    for (size_t i = 0; i < binding->count; i++) ANE_TRY(check_port(sim, binding, i));
    return ANE_OK;
}

// Tells whether the inputs' surfaces are in rising order of size, and the outputs' in falling
// order.
static bool is_ordered(const sim_binding *binding) {
    for (size_t i = 0; i < binding->count; i++) {
        size_t bytes = binding->surfaces[i]->surface.bytes, before = previous_bytes(binding, i);
        if (i < binding->input_count ? bytes < before : bytes > before) return false;
    }
    return true;
}

static void run(const sim_device *sim, const sim_binding *binding) {
    sim_program *program = (sim_program *)binding->binding.program;
    pthread_mutex_lock(&program->running);
    for (size_t i = 0; i < binding->count; i++)
        program->plan.buffers[i].data = binding->surfaces[i]->data;
    if (!sim_has(sim, ANE_QUIRK_ORDERED_SURFACES) || is_ordered(binding)) {
        ane_sim_plan_run(&program->plan);
    } else {
        for (size_t i = binding->input_count; i < binding->count; i++)
            memset(binding->surfaces[i]->data, 0, program->ports[i].bytes);
    }
    pthread_mutex_unlock(&program->running);
}

static ane_status evaluate(ane_device *device, ane_device_binding *handle) {
    sim_device *sim = (sim_device *)device;
    const sim_binding *binding = (sim_binding *)handle;
    pthread_mutex_lock(&sim->driving);
    ane_status status = check_request(sim, binding);
    for (size_t i = 0; !status && i < binding->count; i++) binding->surfaces[i]->evaluations++;
    pthread_mutex_unlock(&sim->driving);
    ANE_TRY(status);

    run(sim, binding);

    pthread_mutex_lock(&sim->driving);
    for (size_t i = 0; i < binding->count; i++) binding->surfaces[i]->evaluations--;
    pthread_mutex_unlock(&sim->driving);
    return ANE_OK;
}

// The device

static void close_device(ane_device *device) {
    sim_device *sim = (sim_device *)device;
    if (!sim) return;
    pthread_mutex_destroy(&sim->compiling);
    pthread_mutex_destroy(&sim->driving);
    free(sim);
}

static const ane_device_ops ops = {.load = ane_sim_load,
                                   .unload = ane_sim_unload,
                                   .create_surface = create_surface,
                                   .free_surface = free_surface,
                                   .lock = lock,
                                   .unlock = unlock,
                                   .bind = bind,
                                   .unbind = unbind,
                                   .evaluate = evaluate,
                                   .pause = ane_sim_pause,
                                   .close = close_device};

ane_status ane_sim_open(const char *quirks, ane_device **out) {
    *out = NULL;
    ane_quirks set;
    ANE_TRY(ane_quirks_parse(quirks, &set));
    sim_device *sim = ane_alloc(1, sizeof *sim);
    if (!sim) return ANE_E_MEMORY;
    *sim = (sim_device){.device = {.ops = &ops, .backend = "sim"},
                        .quirks = set,
                        .compiling = PTHREAD_MUTEX_INITIALIZER,
                        .driving = PTHREAD_MUTEX_INITIALIZER};
    *out = &sim->device;
    return ANE_OK;
}
