#include "ane_train/devices/ane/host.h"

#ifdef __APPLE__
#include <stdio.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "ane_train/base/clock.h"
#endif

#if defined(__APPLE__) && defined(__aarch64__)

enum { SETTING_CAPACITY = 48 };

static const char *setting(const char *name, char value[SETTING_CAPACITY]) {
    size_t size = SETTING_CAPACITY;
    return sysctlbyname(name, value, &size, NULL, 0) == 0 && size ? value : "unknown";
}

ane_status ane_bridge_host_find(const char *quirks, ane_bridge_host *out) {
    if (quirks && *quirks)
        return ane_fail(ANE_E_ARGUMENT, "quirks are for the simulator: choose the backend sim");
    *out = (ane_bridge_host){.backend = "ane", .pause = ane_sleep};
    out->libraries[ANE_BRIDGE_LIBRARY_OBJC] = "/usr/lib/libobjc.A.dylib";
    out->libraries[ANE_BRIDGE_LIBRARY_CORE_FOUNDATION] =
        "/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation";
    out->libraries[ANE_BRIDGE_LIBRARY_FOUNDATION] =
        "/System/Library/Frameworks/Foundation.framework/Foundation";
    out->libraries[ANE_BRIDGE_LIBRARY_IO_SURFACE] =
        "/System/Library/Frameworks/IOSurface.framework/IOSurface";
    out->libraries[ANE_BRIDGE_LIBRARY_NEURAL_ENGINE] =
        "/System/Library/PrivateFrameworks/AppleNeuralEngine.framework/AppleNeuralEngine";

    char chip[SETTING_CAPACITY], version[SETTING_CAPACITY], build[SETTING_CAPACITY];
    snprintf(out->machine, sizeof out->machine, "%s, macOS %s (%s)",
             setting("machdep.cpu.brand_string", chip), setting("kern.osproductversion", version),
             setting("kern.osversion", build));

    // Apple's compiler is another process, and this is the place that it is known to read from.
    char caches[PATH_MAX / 2];
    size_t size = confstr(_CS_DARWIN_USER_CACHE_DIR, caches, sizeof caches);
    if (!size || size > sizeof caches)
        return ane_fail(ANE_E_UNAVAILABLE,
                        "no Neural Engine: macOS gives this user no cache folder");
    snprintf(out->programs, sizeof out->programs, "%sane-train", caches);  // It ends in a slash.
    return ANE_OK;
}

#else

static const char *reason(void) {
#ifdef __APPLE__
    int translated = 0;
    size_t size = sizeof translated;
    if (sysctlbyname("sysctl.proc_translated", &translated, &size, NULL, 0) == 0 && translated)
        return "this is an Intel build running under Rosetta, so build it for arm64";
    return "this Mac has an Intel processor";
#else
    return "this is not a Mac with Apple silicon";
#endif
}

ane_status ane_bridge_host_find(const char *quirks, ane_bridge_host *out) {
    (void)quirks, (void)out;
    return ane_fail(ANE_E_UNAVAILABLE, "no Neural Engine: %s", reason());
}

#endif
