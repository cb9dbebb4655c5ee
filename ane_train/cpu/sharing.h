// Whether a plan's runs are shared among its threads, or run by the caller alone. For a short pass
// that depends on the machine and on its load, so the way not in use is tried now and then. Both
// ways give the same bits.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { ANE_TIMED_RUNS = 5 };

// Starts as {0}.
typedef struct {
    bool alone;      // How the next run goes.
    bool trying;     // That is not the way that was last found faster.
    size_t runs;     // Since the way last changed.
    unsigned wins;   // Of the usual way, in a row. Each makes the next trial later.
    double to_beat;  // The usual way's time, during a trial.
    double seconds[ANE_TIMED_RUNS];
} ane_sharing;

// Takes the time of a run that went as `alone` said.
void ane_sharing_record(ane_sharing *sharing, double seconds);
