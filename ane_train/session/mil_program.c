#include "ane_train/session/mil_program.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/devices/route_record.h"
#include "ane_train/mil/source.h"

// Announces `action` as a fallback, with the latest error as its reason.
static void fall_back(ane_mil_program *program, const ane_config *config, const char *action) {
    char message[ANE_ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s: %.900s", action, ane_last_error());
    ane_device_notify(config, ANE_EVENT_FALLBACK, message);
    if (!program->info.fallback) memcpy(program->fallback, message, sizeof message);
    program->info.fallback = program->fallback;
}

// Opens the Neural Engine, and sets *route to avoid a route that is known to crash or hang here.
static ane_status open_neural_engine(ane_mil_program *program, const ane_config *config,
                                     ane_route *route) {
    ANE_TRY(ane_device_choose_route(config, route, program->fallback));
    ANE_TRY(ane_device_cache_open(ANE_BACKEND_ANE, config->quirks, &program->cache));
    if (*program->fallback) program->info.fallback = program->fallback;
    return ANE_OK;
}

static ane_status open_cache(ane_mil_program *program, const ane_config *config, ane_route *route) {
    if (config->backend == ANE_BACKEND_CPU)
        return ane_fail(ANE_E_ARGUMENT, "the cpu backend runs no MIL; use sim or ane");
    if ((unsigned)config->backend > ANE_BACKEND_CPU || (unsigned)config->route > ANE_ROUTE_MEMORY)
        return ane_fail(ANE_E_ARGUMENT, "the config has an unknown backend or route");
    if (config->backend != ANE_BACKEND_SIM) {
        ane_status status = open_neural_engine(program, config, route);
        if (status != ANE_E_UNAVAILABLE || config->backend == ANE_BACKEND_ANE) return status;
        fall_back(program, config, "using the simulator");
    }
    *route = config->route;
    return ane_device_cache_open(ANE_BACKEND_SIM, config->quirks, &program->cache);
}

// Returns a copy of the bytes with a NUL after them, or NULL if memory runs out.
static void *copy_bytes(const void *bytes, size_t size) {
    void *copy = ane_alloc(size + 1, 1);
    if (copy && size) memcpy(copy, bytes, size);
    return copy;
}

// The caller may free `mil` after the compile, and the program may have to be loaded again later.
static ane_status copy_source(const ane_mil *mil, ane_device_source *out) {
    ane_mil_weight_file *files = ane_alloc(mil->file_count + 1, sizeof *files);
    *out = (ane_device_source){.text = copy_bytes(mil->text.data, mil->text.size),
                               .text_size = mil->text.size,
                               .files = files};
    if (!files || !out->text) return ANE_E_MEMORY;
    out->key = ane_hash_bytes(out->key, out->text, out->text_size);
    for (size_t i = 0; i < mil->file_count; i++) {
        const ane_mil_weight_file *file = &mil->files[i];
        files[out->file_count++] = (ane_mil_weight_file){
            ane_strdup(file->path), copy_bytes(file->data, file->size), file->size};
        if (!files[i].path || !files[i].data) return ANE_E_MEMORY;
        out->key = ane_hash_bytes(out->key, file->path, strlen(file->path));
        out->key = ane_hash_bytes(out->key, file->data, file->size);
    }
    return ANE_OK;
}

static void free_source(ane_device_source *source) {
    for (size_t i = 0; i < source->file_count; i++) {
        free((void *)source->files[i].path);
        free((void *)source->files[i].data);
    }
    free((void *)source->files);
    free((void *)source->text);
}

ane_status ane_mil_program_pin(ane_mil_program *program, ane_device_lease *lease,
                               const ane_config *config, ane_device_cache_result *result) {
    ane_status status = ane_device_cache_pin(program->cache, lease, &program->source,
                                             program->old_dialect, config, result);
    return *result == ANE_DEVICE_CACHE_POOL_FULL ? ANE_E_UNAVAILABLE : status;
}

static ane_status load_by(ane_mil_program *program, ane_route route, const ane_config *config) {
    program->source.route = route;
    program->info.route = ane_device_route_name(route);
    ane_device_cache_result result;
    ANE_TRY(ane_mil_program_pin(program, &program->lease, config, &result));
    program->info.was_cached = result != ANE_DEVICE_CACHE_COMPILED;
    program->info.compile_seconds = program->lease.load_seconds;
    return ANE_OK;
}

// Loads and pins the program. Apple's compiler gives no reason for a refusal, so the error gets the
// checker's likeliest cause. If the checker knows none, the route may be at fault, and the other
// route is tried if `route` allows it.
static ane_status load(ane_mil_program *program, ane_route route, const mil_findings *findings,
                       const ane_config *config) {
    bool is_auto = route == ANE_ROUTE_AUTO;
    ane_status status = load_by(program, is_auto ? ANE_ROUTE_MEMORY : route, config);
    if (status != ANE_E_DEVICE) return status;
    const mil_finding *cause = ane_mil_likely_cause(findings);
    if (cause && !strstr(ane_last_error(), cause->info.message))
        ane_set_error("%s; perhaps because of line %d: %s [%s]", ane_last_error(), cause->info.line,
                      cause->info.message, cause->info.rule);
    if (cause || !is_auto) return status;
    fall_back(program, config, "trying the client route");
    return load_by(program, ANE_ROUTE_CLIENT, config);
}

static const mil_shape *declared_shape(const mil_checked *checked, const char *name) {
    if (!checked->parsed) return NULL;
    const mil_block *body = &ane_mil_main(&checked->tree)->body;
    for (const mil_variable *input = body->inputs; input; input = input->next)
        if (strcmp(input->name, name) == 0) return &input->type->shape;
    for (const mil_operand *output = body->results; output; output = output->next)
        if (output->variable && strcmp(output->name, name) == 0)
            return &output->variable->type->shape;
    return NULL;
}

// A device reports every port with four axes, so the true rank is taken from the program's text.
// The name is a new string, or NULL if memory runs out.
static ane_mil_port_info describe_port(const ane_device_port *port, const mil_checked *checked) {
    ane_mil_port_info info = {
        .name = ane_strdup(port->name),
        .shape = {4, {port->batches, port->channels, port->height, port->width}},
        .count = (size_t)port->batches * (size_t)port->channels * (size_t)port->height *
                 (size_t)port->width,
        .row_stride = port->row_stride};
    const mil_shape *shape = declared_shape(checked, port->name);
    if (shape && shape->rank <= ANE_MIL_MAX_DEVICE_RANK && ane_mil_shape_is_static(shape) &&
        ane_mil_shape_count(shape) == (double)info.count) {
        info.shape = (ane_shape){.rank = shape->rank};
        for (int i = 0; i < shape->rank; i++) info.shape.dims[i] = (int)shape->dims[i];
    }
    return info;
}

static ane_status describe_ports(ane_mil_program *program, const mil_checked *checked) {
    const ane_device_program *loaded = program->lease.loaded;
    size_t count = loaded->input_count + loaded->output_count;
    program->ports = ane_alloc(count, sizeof *program->ports);
    if (!program->ports) return ANE_E_MEMORY;
    program->port_count = count;
    for (size_t i = 0; i < count; i++) {
        program->ports[i] = describe_port(ane_mil_loaded_port(loaded, i), checked);
        if (!program->ports[i].name) return ANE_E_MEMORY;
        program->ports[i].is_output = i >= loaded->input_count;
    }
    return ANE_OK;
}

static ane_status compile(ane_mil_program *program, const ane_mil *mil, const mil_checked *checked,
                          const ane_config *config) {
    ane_route route;
    ANE_TRY(open_cache(program, config, &route));
    program->device = ane_device_cache_device(program->cache);
    program->info.backend = program->device->backend;
    ANE_TRY(copy_source(mil, &program->source));
    program->old_dialect = checked->parsed && strcmp(checked->tree.version, "1.0") == 0;
    ANE_TRY(load(program, route, &checked->findings, config));
    ane_status status = describe_ports(program, checked);
    ane_device_cache_unpin(&program->lease);
    ANE_TRY(status);
    if (program->info.was_cached)
        ane_device_notify(config, ANE_EVENT_CACHE_HIT,
                          "loaded a program that the system had compiled");
    else
        ane_device_notify(config, ANE_EVENT_COMPILE, "compiled and loaded a program");
    return ane_device_queue_create(program->device, &program->queue);
}

ane_status ane_mil_compile(const ane_mil *mil, const ane_config *config, ane_mil_program **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(mil);
    ane_config full;
    ANE_TRY(ane_config_read(config, &full));
    ane_mil_program *program = ane_alloc(1, sizeof *program);
    if (!program) return ANE_E_MEMORY;
    program->creator = getpid();
    mil_checked checked;
    ane_status status = ane_mil_check_source(mil, &checked);
    if (!status) status = compile(program, mil, &checked, &full);
    ane_mil_checked_free(&checked);
    if (status)
        ane_mil_program_free(program);
    else
        *out = program;
    return status;
}

void ane_mil_program_free(ane_mil_program *program) {
    if (!program) return;
    if (program->cache && !ane_mil_program_is_inherited(program)) {
        ane_device_queue_free(program->queue);
        (void)ane_device_cache_release(program->cache, &program->lease, false);
        ane_device_cache_close(program->cache);
    }
    free_source(&program->source);
    for (size_t i = 0; i < program->port_count; i++) free((void *)program->ports[i].name);
    free(program->ports);
    free(program);
}

const ane_mil_program_info *ane_mil_program_describe(const ane_mil_program *program) {
    return program ? &program->info : NULL;
}

const ane_mil_port_info *ane_mil_program_port(const ane_mil_program *program, size_t index) {
    return program && index < program->port_count ? &program->ports[index] : NULL;
}
