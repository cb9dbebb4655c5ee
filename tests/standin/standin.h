// A stand-in for AppleNeuralEngine.framework, IOSurface and Apple's Objective-C runtime: real
// classes with Apple's names and signatures, on GNUstep, backed by the simulator. It does what
// others report of the real thing, and takes the harsher reading where they differ. It proves
// nothing about a Mac.
//
// These are its controls. A process that exits with anything still held fails with status 86.
#pragma once

#include <stdbool.h>

typedef struct {
    long objects;   // Of the private classes.
    long surfaces;  // IOSurfaces.
    long retains;   // That the caller has sent and not released, to objects of any class.
    long pools;     // Autorelease pools that are open.
    long loaded;    // Models. Releasing one does not unload it.
    // These only rise.
    long compiles, loads, purges, evaluations, most_in_flight;
} standin_counts;

standin_counts standin_count(void);

// Makes this the machine with these quirks. Returns NULL, or what is wrong. Its disk, which
// outlives the process, is in the library's cache folder.
const char *standin_configure(const char *quirks);
// Its system build, which differs with the quirks: they make it another machine.
const char *standin_build(void);
// Forgets what a new process would not know.
void standin_restart(void);
// Moves the machine's clock on. It sleeps only for the share of that time, such as 0.1, that
// ANE_TRAIN_STANDIN_SLEEP gives.
void standin_pause(double seconds);
// Returns the sum of all pauses on this machine, which is how long a user would have waited.
double standin_seconds_paused(void);
// Takes places in the pool of loaded programs, as other processes do.
void standin_occupy(int places);
// Evaluations wait, for a few seconds at most, until this many are in flight at once.
void standin_gather(int evaluations);

typedef struct {
    long call;          // The call that fails, counted from 1. 0 for none.
    bool from_then_on;  // All later ones fail too.
    // Foundation's calls count as well as the private framework's and IOSurface's.
    bool foundation;
    const char *only;  // Counts just the calls whose name starts so, such as "evaluate".
} standin_fault;

// Returns whether the fault that it replaces was reached.
bool standin_inject(standin_fault fault);
