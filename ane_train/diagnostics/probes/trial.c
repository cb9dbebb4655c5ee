// A trial takes one small program from its text to a comparison of its results.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/diagnostics/probes/probe.h"

enum { MAX_COMPARED = 4096 };

ane_probe_trial ane_probe_trial_start(const ane_probe *probe, ane_probe_trial_values expect) {
    return (ane_probe_trial){.expect = expect, .builder.writer.old_dialect = probe->old_dialect};
}

static float doubled(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)trial, (void)port;
    return 2 * ane_probe_value(0, index);
}

ane_probe_trial ane_probe_trial_doubling(const ane_probe *probe, ane_shape shape) {
    ane_probe_trial trial = ane_probe_trial_start(probe, doubled);
    ane_probe_write_input(&trial.builder, "i00", shape);
    ane_probe_write_binary(&trial.builder, "o00", shape, "add", "i00", "i00");
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

static float shifted(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    return ane_probe_value(0, index) + (float)trial->numbers[0] / 8;
}

ane_probe_trial ane_probe_trial_numbered(const ane_probe *probe, size_t serial) {
    ane_probe_trial trial = ane_probe_trial_start(probe, shifted);
    trial.numbers[0] = serial + 1;
    ane_probe_write_input(&trial.builder, "i00", ANE_PROBE_PLANES(32, 64));
    ane_probe_write_with_number(&trial.builder, "o00", ANE_PROBE_PLANES(32, 64), "add", "i00",
                                (float)(serial + 1) / 8);
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

static float convolved(const ane_probe_trial *trial, size_t port, size_t index) {
    (void)port;
    size_t channels = trial->numbers[0], width = trial->numbers[1], tensor = trial->numbers[2];
    float sum = 0;
    for (size_t k = 0; k < channels; k++)
        sum += ane_probe_value(tensor, index / width * channels + k) *
               ane_probe_value(0, k * width + index % width);
    return sum;
}

ane_probe_trial ane_probe_trial_conv(const ane_probe *probe, int channels, int width,
                                     size_t tensor) {
    ane_probe_trial trial = ane_probe_trial_start(probe, convolved);
    trial.numbers[0] = (size_t)channels;
    trial.numbers[1] = (size_t)width;
    trial.numbers[2] = tensor;
    ane_probe_write_input(&trial.builder, "i00", ANE_PROBE_PLANES(channels, width));
    ane_probe_write_conv(&trial.builder, "o00", ANE_PROBE_PLANES(channels, width), "i00", channels,
                         tensor, 0);
    ane_probe_write_output(&trial.builder, "o00");
    return trial;
}

ane_probe_outcome ane_probe_trial_load_at_once(ane_probe *probe, ane_probe_trial *trial) {
    ane_device_source source;
    ane_status status = ane_probe_builder_finish(&trial->builder, probe->route, &source);
    if (!status) status = probe->device->ops->load(probe->device, &source, &trial->program);
    if (!status)
        ane_device_notify(probe->config,
                          trial->program->was_cached ? ANE_EVENT_CACHE_HIT : ANE_EVENT_COMPILE,
                          "loaded a probe's program");
    return ane_probe_outcome_of(
        probe, status, status == ANE_E_DEVICE ? ANE_PROBE_NOT_COMPILED : ANE_PROBE_NOT_LOADED);
}

ane_probe_outcome ane_probe_trial_load(ane_probe *probe, ane_probe_trial *trial) {
    ane_probe_outcome outcome = ane_probe_trial_load_at_once(probe, trial);
    for (int retry = 0; outcome == ANE_PROBE_NOT_LOADED && !probe->status; retry++) {
        if (!ane_device_wait_to_load(probe->device, probe->config, probe->device->obstacle, retry))
            break;
        outcome = ane_probe_trial_load_at_once(probe, trial);
    }
    if (outcome == ANE_PROBE_NOT_COMPILED)
        ane_device_wait_for_compiler(probe->device, probe->config, ane_last_error());
    return outcome;
}

// The inputs or the outputs.
typedef struct {
    const ane_device_port *ports;
    size_t count;
    const ane_probe_ports_written *written;
} side;

static side side_of(const ane_probe_trial *trial, bool inputs) {
    const ane_device_program *program = trial->program;
    return inputs ? (side){program->inputs, program->input_count, &trial->builder.inputs}
                  : (side){program->outputs, program->output_count, &trial->builder.outputs};
}

// Converts a port's index in binding order to its index in written order.
static size_t written_index(const ane_probe_trial *trial, side ports, size_t index) {
    for (size_t i = 0; !trial->written_order && i < ports.written->count; i++)
        if (strcmp(ports.written->names[i], ports.ports[index].name) == 0) return i;
    return index;
}

static ane_device_port layout(const ane_probe_trial *trial, ane_device_port port) {
    if (!trial->row_multiple) return port;
    port.row_stride = ane_round_up((size_t)port.width * sizeof(ane_half), trial->row_multiple);
    port.plane_stride = port.row_stride * (size_t)port.height;
    port.batch_stride = port.plane_stride * (size_t)port.channels;
    port.bytes = port.batch_stride * (size_t)port.batches;
    return port;
}

static size_t element_count(const ane_device_port *port) {
    return (size_t)port->batches * (size_t)port->channels * (size_t)port->height *
           (size_t)port->width;
}

static void *element(const ane_probe_trial *trial, const ane_device_port *port, void *base,
                     size_t index) {
    size_t row = index / (size_t)port->width, plane = row / (size_t)port->height;
    return (char *)base + plane / (size_t)port->channels * port->batch_stride +
           plane % (size_t)port->channels * port->plane_stride +
           row % (size_t)port->height * port->row_stride +
           index % (size_t)port->width * (trial->fp32_ports ? sizeof(float) : sizeof(ane_half));
}

static size_t surface_size(const ane_probe_trial *trial, const ane_device_port *port) {
    if (trial->sizing == ANE_PROBE_SIZE_EXACT) return port->bytes;
    size_t largest = 0;
    for (int inputs = 0; inputs < 2; inputs++) {
        side ports = side_of(trial, inputs);
        for (size_t i = 0; i < ports.count; i++)
            largest = ANE_MAX(largest, layout(trial, ports.ports[i]).bytes);
    }
    if (trial->sizing == ANE_PROBE_SIZE_HALF) return largest / 2;
    return ane_device_surface_size(largest) * (trial->sizing == ANE_PROBE_SIZE_DOUBLE ? 2 : 1);
}

static ane_status write_input(ane_device *device, const ane_probe_trial *trial, size_t index) {
    side ports = side_of(trial, true);
    ane_device_port port = layout(trial, ports.ports[index]);
    size_t place = written_index(trial, ports, index);
    if (trial->inputs[index]->bytes < port.bytes) return ANE_OK;
    void *base;
    ANE_TRY(device->ops->lock(device, trial->inputs[index], true, &base));
    for (size_t i = 0, count = element_count(&port); i < count; i++) {
        float value = trial->give ? trial->give(trial, place, i) : ane_probe_value(place, i);
        if (trial->fp32_ports)
            *(float *)element(trial, &port, base, i) = value;
        else
            *(ane_half *)element(trial, &port, base, i) = ane_float_to_half(value);
    }
    return device->ops->unlock(device, trial->inputs[index], true);
}

static ane_status bind(ane_device *device, ane_probe_trial *trial) {
    for (int inputs = 0; inputs < 2; inputs++) {
        side ports = side_of(trial, inputs);
        ane_device_surface **surfaces = inputs ? trial->inputs : trial->outputs;
        if (ports.count != ports.written->count)
            return ane_fail(ANE_E_DEVICE, "the device reports %zu ports where %zu were written",
                            ports.count, ports.written->count);
        for (size_t i = 0; i < ports.count; i++) {
            if (surfaces[i]) continue;
            size_t bytes = surface_size(trial, &ports.ports[i]);
            ANE_TRY(device->ops->create_surface(device, bytes, &surfaces[i]));
            if (inputs) ANE_TRY(write_input(device, trial, i));
        }
    }
    return device->ops->bind(device, trial->program, trial->inputs, trial->outputs,
                             &trial->binding);
}

ane_probe_outcome ane_probe_trial_bind(ane_probe *probe, ane_probe_trial *trial) {
    return ane_probe_outcome_of(probe, bind(probe->device, trial), ANE_PROBE_NOT_EVALUATED);
}

// Sets *error to |found - expected| / |expected| for one output, in the Euclidean norm.
static ane_status measure(ane_device *device, const ane_probe_trial *trial, size_t index,
                          double *error) {
    side ports = side_of(trial, false);
    ane_device_port port = layout(trial, ports.ports[index]);
    size_t place = written_index(trial, ports, index), count = element_count(&port);
    if (trial->outputs[index]->bytes < port.bytes)
        return ane_fail(ANE_E_DEVICE, "the device took a surface that is too small");
    void *base;
    ANE_TRY(device->ops->lock(device, trial->outputs[index], false, &base));
    double difference = 0, norm = 0;
    // An odd step visits every column of a large tensor.
    for (size_t i = 0, step = count / MAX_COMPARED | 1; i < count; i += step) {
        const void *at = element(trial, &port, base, i);
        double found =
            trial->fp32_ports ? *(const float *)at : ane_half_to_float(*(const ane_half *)at);
        double expected = trial->expect(trial, place, i);
        difference += (found - expected) * (found - expected);
        norm += expected * expected;
    }
    *error = isfinite(difference) ? sqrt(difference / (norm > 0 ? norm : 1)) : INFINITY;
    return device->ops->unlock(device, trial->outputs[index], false);
}

ane_probe_outcome ane_probe_trial_compare(ane_probe *probe, const ane_probe_trial *trial) {
    double worst = 0;
    for (size_t i = 0; i < trial->program->output_count; i++) {
        double error;
        ane_status status = measure(probe->device, trial, i, &error);
        if (status) return ane_probe_outcome_of(probe, status, ANE_PROBE_WRONG);
        worst = fmax(worst, error);
    }
    return ane_probe_outcome_of_error(worst, trial->exact);
}

ane_probe_outcome ane_probe_trial_run(ane_probe *probe, ane_probe_trial *trial) {
    ane_probe_outcome outcome =
        trial->program ? ANE_PROBE_RIGHT : ane_probe_trial_load(probe, trial);
    if (!outcome && !trial->binding) outcome = ane_probe_trial_bind(probe, trial);
    if (outcome) return outcome;
    ane_status status = probe->device->ops->evaluate(probe->device, trial->binding);
    return status ? ane_probe_outcome_of(probe, status, ANE_PROBE_NOT_EVALUATED)
                  : ane_probe_trial_compare(probe, trial);
}

void ane_probe_trial_unload(ane_probe *probe, ane_probe_trial *trial) {
    ane_device *device = probe->device;
    if (trial->binding) device->ops->unbind(device, trial->binding);
    trial->binding = NULL;
    for (size_t i = 0; i < ANE_PROBE_MAX_PORTS; i++) {
        if (trial->inputs[i]) device->ops->free_surface(device, trial->inputs[i]);
        if (trial->outputs[i]) device->ops->free_surface(device, trial->outputs[i]);
        trial->inputs[i] = trial->outputs[i] = NULL;
    }
    if (trial->program && device->ops->unload(device, trial->program, !trial->keep_compiled))
        ane_probe_record(probe, "unloading", ANE_PROBE_WRONG, ANE_PROBE_REQUIRED);
    trial->program = NULL;
}

void ane_probe_trial_free(ane_probe *probe, ane_probe_trial *trial) {
    ane_probe_trial_unload(probe, trial);
    ane_probe_builder_free(&trial->builder);
}
