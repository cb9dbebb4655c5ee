#include "ane_train/devices/device.h"

ane_status ane_bridge_open(const char *quirks, ane_device **out) {
    (void)quirks;
    *out = NULL;
    return ane_fail(ANE_E_UNAVAILABLE, "no Neural Engine: this is not a Mac with Apple silicon");
}
