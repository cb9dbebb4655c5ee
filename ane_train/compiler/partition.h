// The compiler's third stage cuts a placed device graph into partitions, which run in order. A
// partition's nodes share one target, and each partition on the device becomes one MIL program.
#pragma once

#include "ane_train/compiler/device_graph.h"

// Sets each node's `partition` and `crosses`. It may move nodes from the device to the CPU.
ane_status ane_compiler_partition_graph(ane_compiler_graph *graph);
