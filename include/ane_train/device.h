// Part of <ane_train.h>: what device this machine has, and whether it works.
#pragma once

typedef struct ane_machine ane_machine;

typedef struct {
    const char *backend;  // "ane" or "sim".
    const char *name;     // The chip and the system build. NULL for the simulator.
    // A folder, which may not exist yet, for what is learnt about this chip and build. NULL for the
    // simulator, and if the user has no cache folder.
    const char *records;
} ane_machine_info;

// Finds the config's device without calling it. Reads `backend`, `route`, `quirks` and `on_event`.
// ANE_E_UNAVAILABLE says in one line why this machine has no Neural Engine.
ANE_API ane_status ane_machine_open(const ane_config *config, ane_machine **out);
ANE_API void ane_machine_free(ane_machine *machine);
ANE_API const ane_machine_info *ane_machine_describe(const ane_machine *machine);

// How a route did when it was last tried in a child process on this chip and system build.
// Sessions and ane_mil_compile() avoid a fatal route, and send a fallback event that says so.
typedef struct {
    const char *status;   // "passed", "failed", "crashed" or "hung".
    const char *summary;  // One line.
    bool fatal;           // The child crashed or hung.
    bool outdated;        // Another release stored it, or it is one hang or failure, an hour old.
} ane_route_record;

// Sets *out to NULL if the route has no record. The record is owned by `machine`, and is valid
// until the next call of this function. `route` is ANE_ROUTE_CLIENT or ANE_ROUTE_MEMORY.
ANE_API ane_status ane_machine_read_route(ane_machine *machine, ane_route route,
                                          const ane_route_record **out);
// Stores the result of a trial. For the simulator it does nothing.
ANE_API ane_status ane_machine_write_route(ane_machine *machine, ane_route route,
                                           const char *status, const char *summary);

typedef struct {
    const char *name;
    const char *purpose;
    bool disturbs;  // It can make other programs that use the Neural Engine fail while it runs.
} ane_probe_info;

// Lists the probes (docs/hardware.md) in the order to run them. NULL past the last one.
ANE_API const ane_probe_info *ane_probe_list(size_t index);

typedef struct {
    bool passed;
    const char *summary;  // One line.
    const char *quirks;   // The quirks that it observed, separated by commas, or "".
    const char *details;  // A JSON object: each check, with the device's own words, or the times.
} ane_probe_result;

// Tries one thing on the device. `dialect` is MIL's "1.3", which NULL also means, or "1.0". A probe
// that does not pass is still ANE_OK. Apple's framework may end or hang the process instead of
// failing, so run this in a child process. It sends `on_event` an event for each program, and
// before each wait.
ANE_API ane_status ane_machine_probe(ane_machine *machine, const char *name, const char *dialect,
                                     const ane_probe_result **out);
