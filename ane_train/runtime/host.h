// Runs the partitions that stay on the host.
#pragma once

#include "ane_train/runtime/subpass.h"

typedef struct {
    ane_runtime_subpass subpass;  // Only a partition for the CPU backend has one.
    uint64_t version;             // Its latest run had this version of its inputs.
} ane_runtime_host_partition;

// Runs a partition, unless nothing that it depends on has changed since it last ran.
ane_status ane_runtime_host_run(ane_runtime_workspace *workspace, int partition,
                                ane_runtime_host_partition *state, const ane_executor_run *run);
