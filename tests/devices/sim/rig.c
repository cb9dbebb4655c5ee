#include "tests/devices/sim/rig.h"

ane_device_source source_of(const char *text) {
    return (ane_device_source){.text = text, .text_size = strlen(text), .route = ANE_ROUTE_MEMORY};
}

ane_status try_compile(const char *quirks, const char *text, const ane_mil_weight_file *files,
                       size_t file_count) {
    ane_device *device;
    assert_ok(ane_sim_open(quirks, &device));
    ane_device_source source = source_of(text);
    source.files = files;
    source.file_count = file_count;
    ane_device_program *program;
    ane_status status = device->ops->load(device, &source, &program);
    if (!status) assert_ok(device->ops->unload(device, program, false));
    device->ops->close(device);
    return status;
}

void rig_open(rig *r, const char *quirks, const char *text) {
    assert_ok(ane_sim_open(quirks, &r->device));
    const ane_device_ops *ops = r->device->ops;
    ane_device_source source = source_of(text);
    assert_ok(ops->load(r->device, &source, &r->program));
    size_t inputs = r->program->input_count;
    for (size_t i = 0; i < inputs + r->program->output_count; i++) {
        const ane_device_port *port =
            i < inputs ? &r->program->inputs[i] : &r->program->outputs[i - inputs];
        assert_ok(ops->create_surface(r->device, r->bytes[i] ? r->bytes[i] : port->bytes,
                                      i < inputs ? &r->inputs[i] : &r->outputs[i - inputs]));
    }
    assert_ok(ops->bind(r->device, r->program, r->inputs, r->outputs, &r->binding));
}

void rig_close(rig *r) {
    const ane_device_ops *ops = r->device->ops;
    ops->unbind(r->device, r->binding);
    for (size_t i = 0; i < RIG_PORTS; i++) {
        ops->free_surface(r->device, r->inputs[i]);
        ops->free_surface(r->device, r->outputs[i]);
    }
    assert_ok(ops->unload(r->device, r->program, false));
    ops->close(r->device);
    *r = (rig){0};
}

ane_status rig_evaluate(rig *r) {
    return r->device->ops->evaluate(r->device, r->binding);
}

void rig_write(rig *r, size_t input, size_t at, const float *values, size_t count) {
    void *base;
    assert_ok(r->device->ops->lock(r->device, r->inputs[input], true, &base));
    ane_floats_to_halves(values, (ane_half *)base + at, count, 1);
    assert_ok(r->device->ops->unlock(r->device, r->inputs[input], true));
}

float rig_read(rig *r, size_t output, size_t at) {
    void *base;
    assert_ok(r->device->ops->lock(r->device, r->outputs[output], false, &base));
    float value = ane_half_to_float(((const ane_half *)base)[at]);
    assert_ok(r->device->ops->unlock(r->device, r->outputs[output], false));
    return value;
}

float first_result(const char *quirks, const char *text, const float *values, size_t count) {
    rig r = {0};
    rig_open(&r, quirks, text);
    rig_write(&r, 0, 0, values, count);
    assert_ok(rig_evaluate(&r));
    float result = rig_read(&r, 0, 0);
    rig_close(&r);
    return result;
}
