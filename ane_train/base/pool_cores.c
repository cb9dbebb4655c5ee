// Finds how many cores the process may use, and reads the limits of its control groups.
#include "ane_train/base/pool_cores.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "ane_train/base/memory.h"
#include "ane_train/base/pool.h"

enum { TEXT_CAPACITY = 4096 };

// Leaves `text` empty if the file cannot be read.
static void read_text(const char *path, char text[TEXT_CAPACITY]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, TEXT_CAPACITY - 1);
    text[ANE_MAX(length, 0)] = '\0';
    if (file >= 0) close(file);
}

// Reads the file's first two numbers. A number that it lacks is 0.
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char path[TEXT_CAPACITY], text[TEXT_CAPACITY] = "";
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < TEXT_CAPACITY) read_text(path, text);
    char *rest;
    numbers[0] = strtol(text, &rest, 10);
    numbers[1] = strtol(rest, NULL, 10);
}

// Reads one limit of the control group in `folder`. Returns INT64_MAX if the group sets none.
typedef int64_t limit_reader(const char *folder);

static int64_t read_core_limit(const char *folder) {
    long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[1] <= 0) {  // Version 1 keeps the quota and its period in two files.
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? ANE_MAX(quota[0] / quota[1], 1) : INT64_MAX;
}

static int64_t read_memory_limit(const char *folder) {
    long bytes[2];
    read_numbers(folder, "memory.max", bytes);
    if (bytes[0] <= 0) read_numbers(folder, "memory.limit_in_bytes", bytes);
    return bytes[0] > 0 ? bytes[0] : INT64_MAX;
}

// Returns the least limit of a group and of its parents.
static int64_t inherited_limit(const char *root, const char *controllers, const char *group,
                               limit_reader *read_limit) {
    char folder[TEXT_CAPACITY];
    if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) >= TEXT_CAPACITY)
        return INT64_MAX;
    int64_t least = INT64_MAX;
    for (;;) {
        int64_t limit = read_limit(folder);
        least = ANE_MIN(least, limit);
        char *slash = strrchr(folder + strlen(root), '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

static int64_t least_limit(const char *membership, const char *root, const char *controller,
                           limit_reader *read_limit) {
    char text[TEXT_CAPACITY], *rest;
    read_text(membership, text);
    int64_t least = INT64_MAX;
    // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers.
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (*controllers && !strstr(controllers, controller)) continue;
        int64_t limit = inherited_limit(root, controllers, group, read_limit);
        least = ANE_MIN(least, limit);
    }
    return least;
}

int ane_quota_cores(const char *membership, const char *root) {
    int64_t cores = least_limit(membership, root, "cpu", read_core_limit);
    return (int)ANE_MIN(cores, INT_MAX);
}

int64_t ane_cgroup_memory_limit(const char *membership, const char *root) {
    return least_limit(membership, root, "memory", read_memory_limit);
}

static int read_number(ane_sysctl_reader *read_setting, const char *name) {
    int number = 0;
    return read_setting(name, &number, sizeof number) ? number : 0;
}

// A chip may have several levels of fast cores. M5 Pro has "Super" and "Performance" cores, and no
// efficiency cores.
int ane_apple_performance_cores(ane_sysctl_reader *read_setting) {
    int cores = 0, levels = read_number(read_setting, "hw.nperflevels");
    for (int level = 0; level < levels; level++) {
        char setting[48], name[64] = "";
        snprintf(setting, sizeof setting, "hw.perflevel%d.name", level);
        bool named = read_setting(setting, name, sizeof name - 1);
        if (named ? strcmp(name, "Efficiency") == 0 : level > 0) continue;
        snprintf(setting, sizeof setting, "hw.perflevel%d.physicalcpu", level);
        cores += read_number(read_setting, setting);
    }
    return cores ? cores : read_number(read_setting, "hw.physicalcpu");
}

#if defined(__APPLE__)
static bool read_sysctl(const char *name, void *value, size_t size) {
    return sysctlbyname(name, value, &size, NULL, 0) == 0;
}

static int performance_cores(void) {
    return ane_apple_performance_cores(read_sysctl);
}
#elif defined(__linux__)
// Reads a list such as "0-3,8".
static void read_cpu_list(const char *path, cpu_set_t *cpus) {
    char text[TEXT_CAPACITY];
    read_text(path, text);
    CPU_ZERO(cpus);
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        size_t first = strtoul(at, &at, 10);
        size_t last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (size_t cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++) CPU_SET(cpu, cpus);
    }
}

static int performance_cores(void) {
    cpu_set_t allowed, others;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 0;
    read_cpu_list("/sys/devices/cpu_core/cpus", &others);  // Only Intel's hybrid chips have this.
    CPU_AND(&others, &others, &allowed);
    if (CPU_COUNT(&others)) allowed = others;
    int cores = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        cores++;
        // Hardware threads of one core share its vector units, so they count once.
        char path[96];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list",
                 cpu);
        read_cpu_list(path, &others);
        CPU_AND(&others, &others, &allowed);
        CPU_XOR(&allowed, &allowed, &others);
    }
    return cores;
}
#else
static int performance_cores(void) {
    return 0;
}
#endif

int ane_usable_cores(void) {
    int cores = performance_cores();
    if (cores < 1) cores = (int)sysconf(_SC_NPROCESSORS_ONLN);
    int quota = ane_quota_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    return ANE_MAX(ANE_MIN(cores, quota), 1);
}
