#include "ane_train/devices/rules.h"

#include <stdio.h>

#include "ane_train/base/memory.h"

enum { SURFACE_UNIT = 64 << 10 };
static const double SECONDS_AFTER_FAILED_COMPILE = 15, SECONDS_BEFORE_FIRST_RETRY = 0.1;

// The waits double up to `doublings` times. Those for the pool add up to 6.3 s. Those for a folder
// add up to two minutes, since a compile is reported to take as long as 79 s.
static const struct {
    int retries, doublings;
    const char *reason;
} OBSTACLES[] = {
    [ANE_DEVICE_POOL_FULL] = {6, 5, "for a place in the system's pool of loaded programs"},
    [ANE_DEVICE_FOLDER_LOCKED] = {24, 6, "for another process that is compiling the same program"},
};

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
    snprintf(message, sizeof message, "waiting %g s %.950s", seconds, reason);
    ane_device_notify(config, ANE_EVENT_FALLBACK, message);
    device->ops->pause(device, seconds);
    ane_set_error("%s", error);
}

void ane_device_wait_for_compiler(ane_device *device, const ane_config *config,
                                  const char *refusal) {
    char reason[ANE_ERROR_CAPACITY];
    snprintf(reason, sizeof reason, "for the compiler to recover from a failed compile: %.850s",
             refusal);
    ane_device_wait(device, config, SECONDS_AFTER_FAILED_COMPILE, reason);
}

bool ane_device_wait_to_load(ane_device *device, const ane_config *config,
                             ane_device_obstacle obstacle, int retry) {
    if (retry >= OBSTACLES[obstacle].retries) return false;
    int doublings = ANE_MIN(retry, OBSTACLES[obstacle].doublings);
    ane_device_wait(device, config, SECONDS_BEFORE_FIRST_RETRY * (1 << doublings),
                    OBSTACLES[obstacle].reason);
    return true;
}
