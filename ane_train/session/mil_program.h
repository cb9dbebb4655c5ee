// The public handle for a program that a device has loaded.
#pragma once

#include "ane_train/devices/queue.h"

struct ane_mil_program {
    ane_device *device;
    ane_loaded *loaded;
    ane_queue *queue;
    ane_mil_port_info *ports;  // The inputs and then the outputs.
    size_t port_count;
    ane_mil_program_info info;
    char fallback[ANE_ERROR_CAPACITY];
};

static inline const ane_port *mil_device_port(const ane_mil_program *program, size_t index) {
    const ane_loaded *loaded = program->loaded;
    return index < loaded->input_count ? &loaded->inputs[index]
                                       : &loaded->outputs[index - loaded->input_count];
}
