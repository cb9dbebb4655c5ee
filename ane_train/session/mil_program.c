#include "ane_train/session/mil_program.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/config.h"
#include "ane_train/mil/source.h"

enum {
    POOL_RETRIES = 6,
    RECOVERY_SECONDS = 15,  // Compiles soon after a failed one are reported to stall the service.
};

static void announce(const ane_config *config, ane_event event, const char *message) {
    if (config->on_event) config->on_event(config->context, event, message);
}

// Gives the latest error as the reason.
static void fall_back(ane_mil_program *program, const ane_config *config, const char *action) {
    char message[ANE_ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s: %.900s", action, ane_last_error());
    announce(config, ANE_EVENT_FALLBACK, message);
    if (!program->info.fallback) memcpy(program->fallback, message, sizeof message);
    program->info.fallback = program->fallback;
}

static ane_status open_device(ane_mil_program *program, const ane_config *config) {
    if (config->backend == ANE_BACKEND_CPU)
        return ane_fail(ANE_E_ARGUMENT, "the cpu backend runs no MIL; use sim or ane");
    if ((unsigned)config->backend > ANE_BACKEND_CPU || (unsigned)config->route > ANE_ROUTE_MEMORY)
        return ane_fail(ANE_E_ARGUMENT, "the config has an unknown backend or route");
    if (config->backend != ANE_BACKEND_SIM) {
        ane_status status = ane_bridge_open(config->quirks, &program->device);
        if (status != ANE_E_UNAVAILABLE || config->backend == ANE_BACKEND_ANE) return status;
        fall_back(program, config, "using the simulator");
    }
    return ane_sim_open(config->quirks, &program->device);
}

static ane_program_source source_of(const ane_mil *mil) {
    ane_program_source source = {.text = (const char *)mil->text.data,
                                 .text_size = mil->text.size,
                                 .files = mil->files,
                                 .file_count = mil->file_count};
    source.key = ane_hash_bytes(source.key, source.text, source.text_size);
    for (size_t i = 0; i < mil->file_count; i++) {
        source.key = ane_hash_bytes(source.key, mil->files[i].path, strlen(mil->files[i].path));
        source.key = ane_hash_bytes(source.key, mil->files[i].data, mil->files[i].size);
    }
    return source;
}

// The pool of loaded programs is shared by the machine, and frees its places late.
static ane_status load_by(ane_mil_program *program, const ane_mil *mil, ane_route route) {
    ane_device *device = program->device;
    ane_program_source source = source_of(mil);
    source.route = route;
    program->info.route = route == ANE_ROUTE_CLIENT ? "client" : "memory";
    for (int retry = 0;; retry++) {
        double start = ane_seconds();
        ane_status status = device->ops->load(device, &source, &program->loaded);
        program->info.compile_seconds = ane_seconds() - start;
        if (status != ANE_E_UNAVAILABLE || retry == POOL_RETRIES) return status;
        device->ops->pause(device, 0.1 * (1 << retry));
    }
}

// The device has the last word, but Apple's compiler gives no reasons, so the checker's is added.
static ane_status load(ane_mil_program *program, const ane_mil *mil, const mil_findings *findings,
                       const ane_config *config) {
    bool is_auto = config->route == ANE_ROUTE_AUTO;
    ane_status status = load_by(program, mil, is_auto ? ANE_ROUTE_MEMORY : config->route);
    if (status != ANE_E_DEVICE) return status;
    const mil_finding *cause = ane_mil_likely_cause(findings);
    if (cause && !strstr(ane_last_error(), cause->info.message))
        ane_set_error("%s; perhaps because of line %d: %s [%s]", ane_last_error(), cause->info.line,
                      cause->info.message, cause->info.rule);
    if (cause || !is_auto) return status;
    fall_back(program, config, "trying the client route");
    program->device->ops->pause(program->device, RECOVERY_SECONDS);
    return load_by(program, mil, ANE_ROUTE_CLIENT);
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

// A device gives four axes. The text has the true rank.
static ane_mil_port_info describe_port(const ane_port *port, const mil_checked *checked) {
    ane_mil_port_info info = {
        .name = port->name,
        .shape = {4, {port->batches, port->channels, port->height, port->width}},
        .count = (size_t)port->batches * (size_t)port->channels * (size_t)port->height *
                 (size_t)port->width,
        .row_stride = port->row_stride};
    const mil_shape *shape = declared_shape(checked, port->name);
    if (shape && shape->rank <= MIL_MAX_ANE_RANK && ane_mil_shape_is_static(shape) &&
        ane_mil_shape_count(shape) == (double)info.count) {
        info.shape = (ane_shape){.rank = shape->rank};
        for (int i = 0; i < shape->rank; i++) info.shape.dims[i] = (int)shape->dims[i];
    }
    return info;
}

static ane_status compile(ane_mil_program *program, const ane_mil *mil, const mil_checked *checked,
                          const ane_config *config) {
    ANE_TRY(open_device(program, config));
    ANE_TRY(load(program, mil, &checked->findings, config));
    const ane_loaded *loaded = program->loaded;
    program->info.backend = program->device->backend;
    program->info.was_cached = loaded->was_cached;
    if (loaded->was_cached)
        announce(config, ANE_EVENT_CACHE_HIT, "loaded a program that the system had compiled");
    else
        announce(config, ANE_EVENT_COMPILE, "compiled and loaded a program");
    program->port_count = loaded->input_count + loaded->output_count;
    program->ports = ane_alloc(program->port_count, sizeof *program->ports);
    if (!program->ports) return ANE_E_MEMORY;
    for (size_t i = 0; i < program->port_count; i++) {
        program->ports[i] = describe_port(mil_device_port(program, i), checked);
        program->ports[i].is_output = i >= loaded->input_count;
    }
    return ane_queue_create(program->device, &program->queue);
}

ane_status ane_mil_compile(const ane_mil *mil, const ane_config *config, ane_mil_program **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(mil);
    ane_config full;
    ANE_TRY(ane_config_read(config, &full));
    ane_mil_program *program = ane_alloc(1, sizeof *program);
    if (!program) return ANE_E_MEMORY;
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
    ane_device *device = program->device;
    ane_queue_free(program->queue);
    if (program->loaded) device->ops->unload(device, program->loaded, false);
    if (device) device->ops->close(device);
    free(program->ports);
    free(program);
}

const ane_mil_program_info *ane_mil_program_describe(const ane_mil_program *program) {
    return program ? &program->info : NULL;
}

const ane_mil_port_info *ane_mil_program_port(const ane_mil_program *program, size_t index) {
    return program && index < program->port_count ? &program->ports[index] : NULL;
}
