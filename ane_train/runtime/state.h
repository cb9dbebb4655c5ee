// The state of the runtime that outlives any one pass: its device, its rung and its timers.
#pragma once

#include "ane_train/compiler/rung.h"
#include "ane_train/devices/cache.h"
#include "ane_train/devices/queue.h"
#include "ane_train/graph/executor.h"

// The kinds of device failure. The kind decides which fallback is tried first.
typedef enum {
    ANE_RUNTIME_FAULT_CALL,        // A surface, a binding or a load failed.
    ANE_RUNTIME_FAULT_COMPILE,     // The program was refused, or cannot be written on this rung.
    ANE_RUNTIME_FAULT_EVALUATION,  // An evaluation failed, or did not write its outputs.
    ANE_RUNTIME_FAULT_VALUES,      // The program's results disagree with the CPU's.
} ane_runtime_fault;

typedef struct {
    ane_executor base;
    ane_executor_context context;
    ane_executor *cpu;    // This runs host partitions, and the self-check's reference.
    uint64_t cpu_serial;  // This counts its runs.
    ane_device_cache *cache;
    ane_device *device;
    ane_device_queue *queue;

    ane_route route;  // This is the config's route, or the only one known to be safe.
    ane_rung rung;
    ane_rung_text rung_name;
    char fallback[ANE_ERROR_CAPACITY];
    ane_runtime_fault fault;  // This caused the latest ANE_E_DEVICE.
    ane_hash latest_program;  // This hashes the text of the program that a pass ran last.
    bool keeps_rung;          // A failure ends the pass, with no second try and no fallback.
    bool shares_surfaces;     // The programs of some plan have shared a surface.
    bool mixed_sizes;         // Some program has had surfaces of several sizes.
    // An error was over the self-check's tolerance, but within fp16's noise.
    bool self_check_inconclusive;
    bool probe_passed;  // The probe program, which has little noise, has passed.

    double compile_seconds, device_seconds, check_seconds;  // These time the current run.
} ane_runtime_state;

// Returns the route that programs take on `rung`, which is never ANE_ROUTE_AUTO.
ane_route ane_runtime_route(const ane_runtime_state *runtime, ane_rung rung);
// Sends an event to the user's callback, if there is one.
void ane_runtime_notify(const ane_runtime_state *runtime, ane_event event, const char *format, ...)
    ANE_PRINTF(3, 4);
