// Helpers that drive the simulator through the device interface.
#pragma once

#include "ane_train/base/fp16.h"
#include "ane_train/devices/sim/sim.h"
#include "tests/mil/text.h"

enum { RIG_PORTS = 4 };

typedef struct {
    ane_device *device;
    ane_device_program *program;
    ane_device_surface *inputs[RIG_PORTS], *outputs[RIG_PORTS];
    // These are the sizes of the inputs' and then the outputs' surfaces. 0 means the size that the
    // port needs.
    size_t bytes[2 * RIG_PORTS];
    ane_device_binding *binding;
} rig;

ane_device_source source_of(const char *text);
// Compiles on a fresh device. The source has no files unless `files` is given.
ane_status try_compile(const char *quirks, const char *text, const ane_mil_weight_file *files,
                       size_t file_count);

// Loads a program and binds new surfaces to it. To choose their sizes, set r->bytes first.
void rig_open(rig *r, const char *quirks, const char *text);
void rig_close(rig *r);
ane_status rig_evaluate(rig *r);
// These write and read fp16 elements at an offset from the start of a surface, ignoring its
// strides.
void rig_write(rig *r, size_t input, size_t at, const float *values, size_t count);
float rig_read(rig *r, size_t output, size_t at);
// Runs a program whose first input starts with these values, and gives the first element of its
// first output.
float first_result(const char *quirks, const char *text, const float *values, size_t count);

#define VALUES(...) \
    (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)
