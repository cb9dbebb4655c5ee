#include "ane_train/engine/engine.h"

#include "ane_train/devices/device.h"

ane_status ane_engine_create(const ane_executor_context *context, ane_executor **out) {
    *out = NULL;
    const ane_config *config = context->config;
    ane_device *device;
    if (config->backend == ANE_BACKEND_SIM)
        ANE_TRY(ane_sim_open(config->quirks, &device));
    else
        ANE_TRY(ane_bridge_open(config->quirks, &device));
    device->ops->close(device);
    return ane_fail(ANE_E_UNAVAILABLE, "this build cannot lower a graph to MIL yet");
}
