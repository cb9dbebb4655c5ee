// The parts of ane_usable_cores() that read files, with their places as arguments.
#pragma once

// The CPU quota, in whole cores and at least 1, of the control groups that the file `membership`
// lists (as /proc/self/cgroup does) and their parents under the folder `root`. INT_MAX if none.
int ane_quota_cores(const char *membership, const char *root);
