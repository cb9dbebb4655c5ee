// The program cache. All engines of a process that use one device share it and its loaded
// programs, which are keyed by content. The last to leave unloads them and closes the device.
#pragma once

#include "ane_train/compiler/rung.h"
#include "ane_train/devices/device.h"

enum {
    ANE_LANES = 2,         // Sets of surfaces, so that one is staged while the other is evaluated.
    ANE_MOST_LOADED = 48,  // The least pool reported is 55, and the whole machine shares it.
};

typedef struct ane_cache ane_cache;
typedef struct ane_cached ane_cached;

// One user's hold on a program. Starts as {0}. While it is not pinned, the cache may unbind it and
// unload the program.
typedef struct ane_lease {
    ane_cached *entry;
    struct ane_lease *next;
    ane_loaded *loaded;
    ane_binding *bindings[ANE_LANES];
} ane_lease;

// `simulated` picks the simulator rather than the Neural Engine.
ane_status ane_cache_open(bool simulated, const char *quirks, ane_cache **out);
void ane_cache_close(ane_cache *cache);
ane_device *ane_cache_device(const ane_cache *cache);

typedef enum { ANE_STILL_HELD, ANE_REUSED, ANE_COMPILED } ane_arrival;

// Pins the lease's program, first finding or loading `source` if it has none. Sets *fault if the
// program was refused.
ane_status ane_cache_pin(ane_cache *cache, ane_lease *lease, const ane_program_source *source,
                         bool old_dialect, ane_arrival *arrival, ane_fault *fault);
void ane_cache_unpin(ane_lease *lease);
// Ends a lease that is not pinned. If it was the last on a `stale` program, unloads and purges it.
ane_status ane_cache_release(ane_cache *cache, ane_lease *lease, bool stale);

// The device's calls of these names, made one thread at a time. Bind only while pinned.
ane_status ane_cache_create_surface(ane_cache *cache, size_t bytes, ane_surface **out);
void ane_cache_free_surface(ane_cache *cache, ane_surface *surface);
ane_status ane_cache_bind(ane_cache *cache, ane_lease *lease, int lane, ane_surface *const *inputs,
                          ane_surface *const *outputs);

// If the process has compiled so much that a cap may be near, and some of it on this route
// and in this dialect, a number that no earlier call gave. Else 0.
unsigned ane_cache_near_compile_cap(ane_cache *cache, ane_route route, bool old_dialect);
