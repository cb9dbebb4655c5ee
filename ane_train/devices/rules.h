// The rules for using a device: how long to wait for it, how large to make surfaces, and how many
// programs to keep loaded. They come from published reports, which docs/hardware.md cites.
#pragma once

#include "ane_train/devices/device.h"

// The system has one pool of loaded programs for all processes. The smallest reported holds 55.
enum { ANE_DEVICE_MAX_LOADED = 48 };

// Returns the size of a surface that holds `bytes`: the next multiple of 64 KiB.
size_t ane_device_surface_size(size_t bytes);

// Sends an event to the config's callback, if there is one. `config` may be NULL, here and below.
void ane_device_notify(const ane_config *config, ane_event event, const char *message);

// Sends an event that gives the length and the `reason`, and then sleeps on the device's clock.
// Every wait for a device goes through this function. The caller must hold no lock, because the
// callback may call the library. ane_last_error() is unchanged afterwards.
void ane_device_wait(ane_device *device, const ane_config *config, double seconds,
                     const char *reason);

// Waits after a failed compile, whose message is `refusal`. Compiles that follow one closely are
// reported to stall Apple's compiler service for every process.
void ane_device_wait_for_compiler(ane_device *device, const ane_config *config,
                                  const char *refusal);

// Waits before a load is tried again. `retry` counts from 0, and the waits grow with it. Returns
// false, without waiting, when it is time to give up.
bool ane_device_wait_to_load(ane_device *device, const ane_config *config,
                             ane_device_obstacle obstacle, int retry);
