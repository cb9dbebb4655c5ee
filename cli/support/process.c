#include "cli/support/process.h"

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#include "cli/support/text.h"

static const char *executable;

void cli_process_start(const char *name) {
    char resolved[PATH_MAX];
#ifdef __APPLE__
    char link[PATH_MAX] = "";
    uint32_t size = sizeof link;
    _NSGetExecutablePath(link, &size);
#else
    const char *link = "/proc/self/exe";
#endif
    executable = realpath(link, resolved) ? cli_format("%s", resolved) : name;
}

const char *cli_executable(void) {
    return executable;
}

double cli_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
