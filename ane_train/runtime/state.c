#include "ane_train/runtime/state.h"

#include <stdarg.h>
#include <stdio.h>

ane_route ane_runtime_route(const ane_runtime_state *runtime, ane_rung rung) {
    const ane_config *config = runtime->context.config;
    if (runtime->route != ANE_ROUTE_AUTO) return runtime->route;
    // Baked weights need purging, which only the client route is reported to do. Otherwise the
    // memory route comes first, as only it is reported to run on every chip.
    bool prefers_client = config->weights == ANE_WEIGHTS_BAKED;
    return prefers_client != (bool)(rung & ANE_RUNG_OTHER_ROUTE) ? ANE_ROUTE_CLIENT
                                                                 : ANE_ROUTE_MEMORY;
}

void ane_runtime_notify(const ane_runtime_state *runtime, ane_event event, const char *format,
                        ...) {
    const ane_config *config = runtime->context.config;
    if (!config->on_event) return;
    char message[ANE_ERROR_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ane_device_notify(config, event, message);
}
