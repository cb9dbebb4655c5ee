#include "ane_train/devices/rules.h"

#include <stdio.h>

#include "ane_train/base/memory.h"

enum { SURFACE_UNIT = 64 << 10, LOAD_RETRIES = 6 };
static const double SECONDS_AFTER_FAILED_COMPILE = 15, SECONDS_BEFORE_FIRST_RETRY = 0.1;

size_t ane_device_surface_size(size_t bytes) {
    return ane_round_up(bytes, SURFACE_UNIT);
}

void ane_device_notify(const ane_config *config, ane_event event, const char *message) {
    if (config && config->on_event) config->on_event(config->context, event, message);
}

void ane_device_wait(ane_device *device, const ane_config *config, double seconds,
                     const char *reason) {
    char error[ANE_ERROR_CAPACITY], message[ANE_ERROR_CAPACITY];
    snprintf(error, sizeof error, "%s", ane_last_error());
    snprintf(message, sizeof message, "waiting %g s %s", seconds, reason);
    ane_device_notify(config, ANE_EVENT_FALLBACK, message);
    device->ops->pause(device, seconds);
    ane_set_error("%s", error);
}

void ane_device_wait_for_compiler(ane_device *device, const ane_config *config) {
    ane_device_wait(device, config, SECONDS_AFTER_FAILED_COMPILE,
                    "for the compiler to recover from a failed compile");
}

bool ane_device_wait_for_pool(ane_device *device, const ane_config *config, int retry) {
    if (retry >= LOAD_RETRIES) return false;
    ane_device_wait(device, config, SECONDS_BEFORE_FIRST_RETRY * (1 << retry),
                    "for a place in the system's pool of loaded programs");
    return true;
}
