// Takes the place of the library's own ane_bridge_host_find at link time, and points it at the
// stand-in.
#include "ane_train/devices/ane/host.h"

#include <stdio.h>

#include "ane_train/base/file.h"
#include "tests/standin/standin.h"

ane_status ane_bridge_host_find(const char *quirks, ane_bridge_host *out) {
    const char *complaint = standin_configure(quirks);
    if (complaint) return ane_fail(ANE_E_ARGUMENT, "%s", complaint);
    *out = (ane_bridge_host){.backend = "standin", .pause = standin_pause};
    snprintf(out->machine, sizeof out->machine, "Stand-in, no macOS (%s)", standin_build());
    for (int i = 0; i < ANE_BRIDGE_LIBRARY_COUNT; i++) out->libraries[i] = STANDIN_LIBRARY;
    char *programs;
    ANE_TRY(ane_cache_path("programs", &programs));
    snprintf(out->programs, sizeof out->programs, "%s", programs);
    free(programs);
    return ANE_OK;
}

// GNUstep never frees its own tables. The stand-in counts the objects that this would hide.
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libobjc.so\nleak:libgnustep-base.so\n";
}

const char *__lsan_default_options(void);
const char *__lsan_default_options(void) {
    return "print_suppressions=0";
}
