// The program cache. All sessions and hand-written programs of a process that use one device share
// it, and its loaded programs, which are keyed by content. The cache keeps at most
// ANE_DEVICE_MAX_LOADED programs loaded, unless more than that are pinned at once. The last user to
// close it unloads the programs and closes the device.
#pragma once

#include "ane_train/devices/rules.h"

// A program has two sets of surfaces, so that one is filled while the other is evaluated.
enum { ANE_DEVICE_BUFFER_SETS = 2 };

typedef struct ane_cache ane_cache;
typedef struct ane_cache_entry ane_cache_entry;

// One user's hold on a program. It starts as {0}. While the lease is not pinned, the cache may
// unbind it and unload the program.
typedef struct ane_lease {
    ane_cache_entry *entry;
    struct ane_lease *next;
    ane_loaded *loaded;
    ane_binding *bindings[ANE_DEVICE_BUFFER_SETS];
    double load_seconds;  // What the device took to load the program, or 0 if the cache had it.
} ane_lease;

ane_status ane_cache_open_device(ane_backend backend, const char *quirks, ane_cache **out);
void ane_cache_close(ane_cache *cache);
ane_device *ane_cache_device(const ane_cache *cache);

typedef enum {
    ANE_CACHE_STILL_HELD,  // The lease had its program, and keeps its bindings.
    ANE_CACHE_REUSED,      // This cache or the system's had the program compiled.
    ANE_CACHE_COMPILED,
    ANE_CACHE_REFUSED,    // The compile failed. The status is ANE_E_DEVICE.
    ANE_CACHE_POOL_FULL,  // No place came free for the program. The status is ANE_E_DEVICE.
    ANE_CACHE_FAILED,     // Something else failed.
} ane_cache_result;

// Pins the lease's program, first finding or loading `source` if the lease has none. Each wait for
// the device is announced to the callback of `config`, which may be NULL.
ane_status ane_cache_pin_program(ane_cache *cache, ane_lease *lease,
                                 const ane_program_source *source, bool old_dialect,
                                 const ane_config *config, ane_cache_result *result);
void ane_cache_unpin(ane_lease *lease);
// Ends a lease that is not pinned. If `purge` is set and no other lease holds the program, the
// program is unloaded and the system's compiled copy is dropped.
ane_status ane_cache_release(ane_cache *cache, ane_lease *lease, bool purge);

// These make the device's calls of the same names, one thread at a time. Bind only while pinned.
ane_status ane_cache_create_surface(ane_cache *cache, size_t bytes, ane_surface **out);
void ane_cache_free_surface(ane_cache *cache, ane_surface *surface);
ane_status ane_cache_bind(ane_cache *cache, ane_lease *lease, int buffer_set,
                          ane_surface *const *inputs, ane_surface *const *outputs);

// Some systems cap the compiles of a process. If this process may be near such a cap, and has
// compiled on this route and in this dialect, returns a number that no earlier call returned, with
// which the caller can write a program that is in no cache. Otherwise returns 0.
unsigned ane_cache_near_compile_cap(ane_cache *cache, ane_route route, bool old_dialect);
