#include "tests/runtime/spy.h"

#include <pthread.h>
#include <stdatomic.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/fp16.h"
#include "ane_train/base/text.h"
#include "ane_train/devices/cache.h"

enum { MOST_BINDINGS = 512, MOST_PORTS = 255 };

static spy state;
static ane_device_cache *cache;
static const ane_device_ops *real;
static atomic_int evaluations_begun;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // Evaluations come on other threads.

static struct {
    ane_device_binding *binding;
    ane_device_surface *last_output;  // NULL if it is not to be scaled.
} bindings[MOST_BINDINGS];

static const ane_device_program *with_blob;  // This is the latest program that had a blob.

static ane_status injected(void) {
    pthread_mutex_lock(&mutex);
    bool fails = state.calls_until_failure > 0 && --state.calls_until_failure == 0;
    pthread_mutex_unlock(&mutex);
    return fails ? ane_fail(ANE_E_DEVICE, "injected") : ANE_OK;
}

static bool has_square(const char *text) {
    for (char x[16], y[16]; (text = strstr(text, " = matmul(")); text++) {
        assert_int_equal(sscanf(strstr(text, ", x = "), ", x = %15[^,], y = %15[^)]", x, y), 2);
        if (strcmp(x, y) == 0) return true;
    }
    return false;
}

static bool is_refused(const ane_device_source *source) {
    const char *route = source->route == ANE_ROUTE_CLIENT ? "client" : "memory";
    return (state.refuses && strstr(source->text, state.refuses)) ||
           (state.refuses_squares && has_square(source->text)) ||
           (state.only_route && strcmp(route, state.only_route) != 0);
}

static ane_status load_miscompiled(ane_device *device, ane_device_source source,
                                   ane_device_program **out) {
    const char *at = state.miscompiles ? strstr(source.text, state.miscompiles) : NULL;
    if (!at) return real->load(device, &source, out);
    char *text = ane_format("%.*s%s%s", (int)(at - source.text), source.text, state.as,
                            at + strlen(state.miscompiles));
    source.text = text;
    source.text_size = strlen(text);
    ane_status status = real->load(device, &source, out);
    free(text);
    return status;
}

static ane_status load(ane_device *device, const ane_device_source *source,
                       ane_device_program **out) {
    state.hurried |= state.refusals && state.paused < 15;
    ANE_TRY(injected());
    if (is_refused(source)) {
        state.refusals++;
        state.paused = 0;
        return ane_fail(ANE_E_DEVICE, "the spy refuses");
    }
    if (state.pool && state.loaded >= state.pool) return ane_fail(ANE_E_UNAVAILABLE, "pool full");
    ANE_TRY(load_miscompiled(device, *source, out));
    if (source->file_count || *out == with_blob) with_blob = source->file_count ? *out : NULL;
    state.loads++;
    state.loaded++;
    if (state.loaded > state.most_loaded) state.most_loaded = state.loaded;
    if (state.doubles_strides) {
        ane_device_port *port = (ane_device_port *)&(*out)->inputs[0];
        port->row_stride *= 2;
        port->plane_stride *= 2;
        port->batch_stride *= 2;
        port->bytes *= 2;
    }
    return ANE_OK;
}

static ane_status unload(ane_device *device, ane_device_program *program, bool purge) {
    state.loaded--;
    state.purges += purge;
    ANE_TRY(real->unload(device, program, purge));
    return injected();
}

static ane_status create_surface(ane_device *device, size_t bytes, ane_device_surface **out) {
    ANE_TRY(injected());
    ANE_TRY(real->create_surface(device, bytes, out));
    state.surfaces++;
    return ANE_OK;
}

static void free_surface(ane_device *device, ane_device_surface *surface) {
    state.surfaces--;
    real->free_surface(device, surface);
}

static ane_status lock(ane_device *device, ane_device_surface *surface, bool write, void **base) {
    ANE_TRY(injected());
    return real->lock(device, surface, write, base);
}

// A failure leaves the surface locked.
static ane_status unlock(ane_device *device, ane_device_surface *surface, bool write) {
    ANE_TRY(injected());
    return real->unlock(device, surface, write);
}

static size_t place_of(const ane_device_binding *binding) {
    size_t i = 0;
    while (i < MOST_BINDINGS - 1 && bindings[i].binding != binding) i++;
    return i;
}

static ane_status bind(ane_device *device, ane_device_program *program,
                       ane_device_surface *const *inputs, ane_device_surface *const *outputs,
                       ane_device_binding **out) {
    ANE_TRY(injected());
    ane_device_surface *given[MOST_PORTS];
    bool swaps = state.swaps_ports && program->input_count > 1;
    for (size_t i = 0; i < program->input_count; i++) given[i] = inputs[swaps && i < 2 ? !i : i];
    ANE_TRY(real->bind(device, program, given, outputs, out));
    pthread_mutex_lock(&mutex);
    size_t place = place_of(NULL), last = program->output_count - 1;
    bindings[place].binding = *out;
    bool spared = state.spares_programs_without_blob && program != with_blob;
    bindings[place].last_output = last && !spared ? outputs[last] : NULL;
    pthread_mutex_unlock(&mutex);
    return ANE_OK;
}

static void unbind(ane_device *device, ane_device_binding *binding) {
    pthread_mutex_lock(&mutex);
    bindings[place_of(binding)].binding = NULL;
    pthread_mutex_unlock(&mutex);
    real->unbind(device, binding);
}

static ane_status scale_last_output(ane_device *device, const ane_device_binding *binding) {
    pthread_mutex_lock(&mutex);
    ane_device_surface *surface = bindings[place_of(binding)].last_output;
    pthread_mutex_unlock(&mutex);
    void *base;
    if (!surface) return ANE_OK;
    ANE_TRY(real->lock(device, surface, true, &base));
    ane_half *values = base;
    for (size_t i = 0; i < surface->bytes / sizeof *values; i++)
        values[i] = ane_float_to_half(ane_half_to_float(values[i]) * 1.1f);
    return real->unlock(device, surface, true);
}

static void wait_for_another(void) {
    pthread_mutex_lock(&mutex);
    bool waits = state.waits_for_two;
    state.waits_for_two = false;
    int own_number = atomic_fetch_add(&evaluations_begun, 1) + 1;
    pthread_mutex_unlock(&mutex);
    for (int i = 0; waits && !state.saw_two && i < 10000; i++) {
        state.saw_two = atomic_load(&evaluations_begun) > own_number;
        ane_sleep(1e-3);
    }
}

static ane_status evaluate(ane_device *device, ane_device_binding *binding) {
    ANE_TRY(injected());
    if (state.fails_evaluations) return ane_fail(ANE_E_DEVICE, "status=0x1d");
    if (state.skips_evaluations) return ANE_OK;
    wait_for_another();
    ANE_TRY(real->evaluate(device, binding));
    return state.scales_last_output ? scale_last_output(device, binding) : ANE_OK;
}

static void pause_for(ane_device *device, double seconds) {
    state.paused += seconds;
    real->pause(device, seconds);
}

static void close_device(ane_device *device) {
    real->close(device);
}

spy *spy_start(const char *machine) {
    static const ane_device_ops ops = {load,     unload,    create_surface, free_surface,
                                       lock,     unlock,    bind,           unbind,
                                       evaluate, pause_for, close_device};
    state = (spy){0};
    assert_ok(ane_device_cache_open(ANE_BACKEND_SIM, NULL, &cache));
    ane_device *device = ane_device_cache_device(cache);
    if (device->ops != &ops) real = device->ops;
    device->ops = &ops;
    device->machine = machine;
    return &state;
}

void spy_stop(void) {
    ane_device_cache_close(cache);
    assert_int_equal(state.loaded, 0);
    assert_int_equal(state.surfaces, 0);
}
