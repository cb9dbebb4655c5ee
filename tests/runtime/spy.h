// Stands between the runtime and the simulator without quirks, to count calls and to misbehave.
#pragma once

#include "tests/support/workloads.h"

typedef struct {
    // Faults
    bool swaps_ports;                   // Binds the first two inputs the wrong way round.
    bool doubles_strides;               // Reports the first input's rows twice as long as they are.
    bool skips_evaluations;             // And says that they succeeded.
    bool fails_evaluations;             // With a status.
    bool scales_last_output;            // By 1.1, in programs with several outputs.
    bool spares_programs_without_blob;  // Those are not scaled.
    const char *refuses;                // Programs with this in their text.
    const char *miscompiles, *as;  // The first of these in a program's text is read as the second.
    bool refuses_squares;          // Programs with a matmul that takes one tensor twice.
    const char *only_route;        // "client" or "memory".
    int calls_until_failure;       // Of any kind. The call that takes this from 1 to 0 fails.
    int pool;                      // Programs that can be loaded at once, if not 0.
    bool waits_for_two;            // Holds up the next evaluation until another is in flight.
    // Counts
    int loads, refusals, purges, loaded, most_loaded, surfaces;
    double paused;  // Seconds since the latest refusal.
    bool hurried;   // A load came less than 15 s after one.
    bool saw_two;
} spy;

// There is one at a time. `machine` may be NULL.
spy *spy_start(const char *machine);
// After all sessions are freed. Checks that they left no program or surface.
void spy_stop(void);
