// Decides whether a plan runs on all its threads or on the caller alone. Which is faster for a
// short pass depends on the machine and its load, so the way that is not in use is tried now and
// then. Both ways give the same bits.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { ANE_CPU_TIMED_RUNS = 5 };

// Starts as {0}.
typedef struct {
    bool alone;      // Whether the next run is on the caller alone.
    bool trying;     // Whether the current way is on trial against the usual one.
    size_t runs;     // The runs since the way last changed.
    unsigned wins;   // The trials in a row that the usual way won. Each delays the next.
    double to_beat;  // The usual way's time, during a trial.
    double seconds[ANE_CPU_TIMED_RUNS];
} ane_cpu_sharing;

// Records the time of a run that was made as `alone` said.
void ane_cpu_sharing_record(ane_cpu_sharing *sharing, double seconds);
