// The limits that Linux control groups put on a process. `membership` is a file that lists its
// groups, as /proc/self/cgroup does, and `root` is the folder that holds them, such as
// /sys/fs/cgroup. Each function returns the least limit of those groups and their parents.
#pragma once

#include <stdint.h>

// Returns the CPU quota in whole cores, which is at least 1, or INT_MAX if there is none.
int ane_quota_cores(const char *membership, const char *root);
// Returns the memory limit in bytes, or INT64_MAX if there is none.
int64_t ane_cgroup_memory_limit(const char *membership, const char *root);
