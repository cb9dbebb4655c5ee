// The program cache. All sessions and hand-written programs of a process that use one device share
// it, and its loaded programs, which are keyed by content. The cache keeps at most
// ANE_DEVICE_MAX_LOADED programs loaded, unless more than that are pinned at once. The last user to
// close it unloads the programs and closes the device.
#pragma once

#include "ane_train/devices/rules.h"

// A program has two sets of surfaces, so that one is filled while the other is evaluated.
enum { ANE_DEVICE_BUFFER_SETS = 2 };

typedef struct ane_device_cache ane_device_cache;
typedef struct ane_device_cache_entry ane_device_cache_entry;

// One user's hold on a program. It starts as {0}. While the lease is not pinned, the cache may
// unbind it and unload the program.
typedef struct ane_device_lease {
    ane_device_cache_entry *entry;
    struct ane_device_lease *next;
    ane_device_program *loaded;
    ane_device_binding *bindings[ANE_DEVICE_BUFFER_SETS];
    double load_seconds;  // What the device took to load the program, or 0 if the cache had it.
} ane_device_lease;

ane_status ane_device_cache_open(ane_backend backend, const char *quirks, ane_device_cache **out);
void ane_device_cache_close(ane_device_cache *cache);
ane_device *ane_device_cache_device(const ane_device_cache *cache);

typedef enum {
    ANE_DEVICE_CACHE_STILL_HELD,  // The lease had its program, and keeps its bindings.
    ANE_DEVICE_CACHE_REUSED,      // This cache or the system's had the program compiled.
    ANE_DEVICE_CACHE_COMPILED,
    ANE_DEVICE_CACHE_REFUSED,    // The compile failed. The status is ANE_E_DEVICE.
    ANE_DEVICE_CACHE_POOL_FULL,  // No place came free for the program. The status is ANE_E_DEVICE.
    ANE_DEVICE_CACHE_FAILED,     // Something else failed.
} ane_device_cache_result;

// Pins the lease's program, first finding or loading `source` if the lease has none. Each wait for
// the device is announced to the callback of `config`, which may be NULL.
ane_status ane_device_cache_pin(ane_device_cache *cache, ane_device_lease *lease,
                                const ane_device_source *source, bool old_dialect,
                                const ane_config *config, ane_device_cache_result *result);
// Pins the lease's program if it is still loaded, and returns whether it was.
bool ane_device_cache_pin_held(ane_device_cache *cache, ane_device_lease *lease);
void ane_device_cache_unpin(ane_device_lease *lease);
// Ends a lease that is not pinned. If `purge` is set and no other lease holds the program, the
// program is unloaded and the system's compiled copy is dropped.
ane_status ane_device_cache_release(ane_device_cache *cache, ane_device_lease *lease, bool purge);

// These make the device's calls of the same names, one thread at a time. Bind only while pinned.
ane_status ane_device_cache_create_surface(ane_device_cache *cache, size_t bytes,
                                           ane_device_surface **out);
void ane_device_cache_free_surface(ane_device_cache *cache, ane_device_surface *surface);
ane_status ane_device_cache_bind(ane_device_cache *cache, ane_device_lease *lease, int buffer_set,
                                 ane_device_surface *const *inputs,
                                 ane_device_surface *const *outputs);

// Some systems cap the compiles of a process. If this process may be near such a cap, and has
// compiled on this route and in this dialect, returns a number that no earlier call returned, with
// which the caller can write a program that is in no cache. Otherwise returns 0.
unsigned ane_device_cache_near_compile_cap(ane_device_cache *cache, ane_route route,
                                           bool old_dialect);
