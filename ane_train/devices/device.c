// The table of devices. A new device needs a value of ane_backend and a row here.
#include "ane_train/devices/device.h"

#include <stdio.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/ane/host.h"
#include "ane_train/devices/sim/quirks.h"

static ane_status identify_neural_engine(const char *quirks, ane_device_identity *out) {
    ane_bridge_host host;
    ANE_TRY(ane_bridge_host_find(quirks, &host));
    out->backend = host.backend;
    snprintf(out->machine, sizeof out->machine, "%s", host.machine);
    return ANE_OK;
}

static ane_status identify_simulator(const char *quirks, ane_device_identity *out) {
    ane_quirks parsed;
    out->backend = "sim";
    return ane_quirks_parse(quirks, &parsed);
}

typedef struct {
    ane_status (*identify)(const char *quirks, ane_device_identity *out);
    ane_status (*open)(const char *quirks, ane_device **out);
} device_row;

static const device_row devices[] = {
    [ANE_BACKEND_AUTO] = {identify_neural_engine, ane_bridge_open},
    [ANE_BACKEND_ANE] = {identify_neural_engine, ane_bridge_open},
    [ANE_BACKEND_SIM] = {identify_simulator, ane_sim_open},
};

static ane_status require_device(ane_backend backend) {
    if ((size_t)backend < ANE_LENGTH(devices) && devices[backend].open) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "only the backends auto, ane and sim have a device");
}

ane_status ane_device_identify(ane_backend backend, const char *quirks, ane_device_identity *out) {
    *out = (ane_device_identity){0};
    ANE_TRY(require_device(backend));
    return devices[backend].identify(quirks, out);
}

ane_status ane_device_open(ane_backend backend, const char *quirks, ane_device **out) {
    *out = NULL;
    ANE_TRY(require_device(backend));
    return devices[backend].open(quirks, out);
}
