#include "ane_train/devices/cache.h"

#include <pthread.h>
#include <string.h>

#include "ane_train/base/memory.h"

// Failures in a burst stall the compiler service for every process.
static const double SECONDS_AFTER_REFUSAL = 15;
// A place in the pool may come free only seconds after its program is unloaded.
static const double FIRST_RETRY_SECONDS = 0.1;
enum { LOAD_RETRIES = 6, COMPILES_NEAR_CAP = 64 };

struct ane_cached {
    ane_hash key;
    ane_route route;
    ane_loaded *loaded;
    ane_lease *leases;
    int pins;
    ane_cached *next;
};

struct ane_cache {
    ane_hash kind;  // Of the device's name and quirks.
    ane_device *device;
    int users, loaded;
    ane_cached *entries;  // The most recently used is first.
    bool owes_pause;
    ane_cache *next;
};

// Guards all that is in this file, and keeps the devices' calls to one thread at a time.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ane_cache *caches;

// A cap is on the process, so this outlives the caches.
static struct {
    ane_hash kind;
    unsigned compiles, channels, questions;
} history;

static bool same_hash(ane_hash a, ane_hash b) {
    return a.low == b.low && a.high == b.high;
}

static ane_status open_device(bool simulated, const char *quirks, ane_hash kind, ane_cache **out) {
    ane_cache *cache = ane_alloc(1, sizeof *cache);
    if (!cache) return ANE_E_MEMORY;
    ane_status status = (simulated ? ane_sim_open : ane_bridge_open)(quirks, &cache->device);
    if (status) {
        free(cache);
        return status;
    }
    cache->kind = kind;
    cache->next = caches;
    *out = caches = cache;
    return ANE_OK;
}

ane_status ane_cache_open(bool simulated, const char *quirks, ane_cache **out) {
    ane_hash kind = ane_hash_bytes((ane_hash){0}, &simulated, sizeof simulated);
    if (quirks && *quirks) kind = ane_hash_bytes(kind, quirks, strlen(quirks));
    pthread_mutex_lock(&lock);
    *out = caches;
    while (*out && !same_hash((*out)->kind, kind)) *out = (*out)->next;
    ane_status status = *out ? ANE_OK : open_device(simulated, quirks, kind, out);
    if (!status) (*out)->users++;
    pthread_mutex_unlock(&lock);
    return status;
}

ane_device *ane_cache_device(const ane_cache *cache) {
    return cache->device;
}

static void detach(ane_cache *cache, ane_lease *lease) {
    for (int lane = 0; lane < ANE_LANES; lane++)
        if (lease->bindings[lane]) cache->device->ops->unbind(cache->device, lease->bindings[lane]);
    ane_lease **link = &lease->entry->leases;
    while (*link != lease) link = &(*link)->next;
    *link = lease->next;
    *lease = (ane_lease){0};
}

static void unlink_entry(ane_cache *cache, const ane_cached *entry) {
    ane_cached **link = &cache->entries;
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
}

static ane_status unload(ane_cache *cache, ane_cached *entry, bool purge) {
    while (entry->leases) detach(cache, entry->leases);
    unlink_entry(cache, entry);
    cache->loaded--;
    ane_status status = cache->device->ops->unload(cache->device, entry->loaded, purge);
    free(entry);
    return status;
}

void ane_cache_close(ane_cache *cache) {
    if (!cache) return;
    pthread_mutex_lock(&lock);
    if (--cache->users == 0) {
        while (cache->entries) (void)unload(cache, cache->entries, false);
        cache->device->ops->close(cache->device);
        ane_cache **link = &caches;
        while (*link != cache) link = &(*link)->next;
        *link = cache->next;
        free(cache);
    }
    pthread_mutex_unlock(&lock);
}

// The oldest program that nobody holds. Failing that the newest that is idle: plans run their
// programs in a cycle, so the oldest of those is needed soonest.
static ane_cached *victim(const ane_cache *cache) {
    ane_cached *unheld = NULL, *idle = NULL;
    for (ane_cached *entry = cache->entries; entry; entry = entry->next) {
        if (!entry->leases) unheld = entry;
        if (!entry->pins && !idle) idle = entry;
    }
    return unheld ? unheld : idle;
}

static ane_status make_room(ane_cache *cache, int most) {
    for (ane_cached *entry; cache->loaded > most && (entry = victim(cache));)
        ANE_TRY(unload(cache, entry, false));
    return ANE_OK;
}

static ane_status load(ane_cache *cache, const ane_program_source *source, ane_loaded **out,
                       ane_fault *fault) {
    ane_device *device = cache->device;
    ANE_TRY(make_room(cache, ANE_MOST_LOADED - 1));
    if (cache->owes_pause) device->ops->pause(device, SECONDS_AFTER_REFUSAL);
    ane_status status = device->ops->load(device, source, out);
    for (int retry = 0; status == ANE_E_UNAVAILABLE && retry < LOAD_RETRIES; retry++) {
        ANE_TRY(make_room(cache, cache->loaded / 2));
        device->ops->pause(device, FIRST_RETRY_SECONDS * (1 << retry));
        status = device->ops->load(device, source, out);
    }
    cache->owes_pause = status == ANE_E_DEVICE;
    if (status == ANE_E_DEVICE) *fault = ANE_FAULT_COMPILE;
    return status == ANE_E_UNAVAILABLE ? ANE_E_DEVICE : status;
}

static unsigned channel_bit(ane_route route, bool old_dialect) {
    return 1u << (2 * route + old_dialect);
}

static void count_compile(const ane_cache *cache, unsigned channel) {
    if (!same_hash(history.kind, cache->kind)) history.compiles = history.channels = 0;
    history.kind = cache->kind;
    history.compiles++;
    history.channels |= channel;
}

static ane_status attach(ane_cache *cache, ane_lease *lease, const ane_program_source *source,
                         ane_arrival *arrival, ane_fault *fault) {
    ane_cached *entry = cache->entries;
    while (entry && !(same_hash(entry->key, source->key) && entry->route == source->route))
        entry = entry->next;
    *arrival = ANE_REUSED;
    if (!entry) {
        entry = ane_alloc(1, sizeof *entry);
        ane_status status = entry ? load(cache, source, &entry->loaded, fault) : ANE_E_MEMORY;
        if (status) {
            free(entry);
            return status;
        }
        if (!entry->loaded->was_cached) *arrival = ANE_COMPILED;
        entry->key = source->key;
        entry->route = source->route;
        entry->next = cache->entries;
        cache->entries = entry;
        cache->loaded++;
    }
    *lease = (ane_lease){.entry = entry, .next = entry->leases, .loaded = entry->loaded};
    entry->leases = lease;
    return ANE_OK;
}

ane_status ane_cache_pin(ane_cache *cache, ane_lease *lease, const ane_program_source *source,
                         bool old_dialect, ane_arrival *arrival, ane_fault *fault) {
    pthread_mutex_lock(&lock);
    *arrival = ANE_STILL_HELD;
    ane_status status = lease->entry ? ANE_OK : attach(cache, lease, source, arrival, fault);
    if (!status) {
        ane_cached *entry = lease->entry;
        entry->pins++;
        unlink_entry(cache, entry);
        entry->next = cache->entries;
        cache->entries = entry;
        if (*arrival == ANE_COMPILED) count_compile(cache, channel_bit(source->route, old_dialect));
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ane_cache_unpin(ane_lease *lease) {
    pthread_mutex_lock(&lock);
    lease->entry->pins--;
    pthread_mutex_unlock(&lock);
}

ane_status ane_cache_release(ane_cache *cache, ane_lease *lease, bool stale) {
    pthread_mutex_lock(&lock);
    ane_cached *entry = lease->entry;
    if (entry) detach(cache, lease);
    ane_status status = entry && stale && !entry->leases ? unload(cache, entry, true) : ANE_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

ane_status ane_cache_create_surface(ane_cache *cache, size_t bytes, ane_surface **out) {
    pthread_mutex_lock(&lock);
    ane_status status = cache->device->ops->create_surface(cache->device, bytes, out);
    pthread_mutex_unlock(&lock);
    return status;
}

void ane_cache_free_surface(ane_cache *cache, ane_surface *surface) {
    if (!surface) return;
    pthread_mutex_lock(&lock);
    cache->device->ops->free_surface(cache->device, surface);
    pthread_mutex_unlock(&lock);
}

ane_status ane_cache_bind(ane_cache *cache, ane_lease *lease, int lane, ane_surface *const *inputs,
                          ane_surface *const *outputs) {
    pthread_mutex_lock(&lock);
    ane_binding *binding = NULL;
    ane_status status =
        cache->device->ops->bind(cache->device, lease->loaded, inputs, outputs, &binding);
    if (!status) lease->bindings[lane] = binding;
    pthread_mutex_unlock(&lock);
    return status;
}

unsigned ane_cache_near_compile_cap(ane_cache *cache, ane_route route, bool old_dialect) {
    pthread_mutex_lock(&lock);
    bool near = same_hash(history.kind, cache->kind) && history.compiles >= COMPILES_NEAR_CAP &&
                history.channels & channel_bit(route, old_dialect);
    unsigned number = near ? ++history.questions : 0;
    pthread_mutex_unlock(&lock);
    return number;
}
