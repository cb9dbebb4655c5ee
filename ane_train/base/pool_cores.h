// What the system says about its cores and its limits. These take their source as an argument, so
// that tests can stand in for the system.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads a setting of macOS into `size` bytes at `value`. Returns false if there is no such setting.
typedef bool ane_sysctl_reader(const char *name, void *value, size_t size);
// Returns the number of a Mac's cores that are not efficiency cores, or 0 if it is not known.
int ane_apple_performance_cores(ane_sysctl_reader *read_setting);

// The next two read the limits that Linux control groups put on a process. `membership` is a file
// that lists its groups, as /proc/self/cgroup does, and `root` is the folder that holds them, such
// as /sys/fs/cgroup. Each returns the least limit of those groups and their parents.

// Returns the CPU quota in whole cores, which is at least 1, or INT_MAX if there is none.
int ane_quota_cores(const char *membership, const char *root);
// Returns the memory limit in bytes, or INT64_MAX if there is none.
int64_t ane_cgroup_memory_limit(const char *membership, const char *root);
