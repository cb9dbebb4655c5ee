#include "ane_train/devices/cache.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/memory.h"

enum { COMPILES_NEAR_CAP = 64 };

struct ane_device_cache_entry {
    ane_hash key;
    ane_route route;
    ane_device_program *loaded;
    ane_device_lease *leases;
    int pins;
    ane_device_cache_entry *next;
};

struct ane_device_cache {
    ane_hash kind;  // A hash of the backend and the quirks.
    ane_device *device;
    int users, loaded;
    ane_device_cache_entry *entries;         // The most recently used is first.
    unsigned refusals, refusals_waited_for;  // A load must wait while these differ.
    char refusal[ANE_ERROR_CAPACITY];        // The latest refused compile gave this message.
    ane_device_cache *next;
};

// This lock guards everything in this file, and keeps the devices' calls to one thread at a time.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ane_device_cache *caches;

// A cap on compiles applies to the whole process, so these counts outlive the caches.
static struct {
    ane_hash kind;
    unsigned compiles, channels, numbers_given;
} history;

static bool same_hash(ane_hash a, ane_hash b) {
    return a.low == b.low && a.high == b.high;
}

static ane_status create_cache(ane_backend backend, const char *quirks, ane_hash kind,
                               ane_device_cache **out) {
    ane_device_cache *cache = ane_alloc(1, sizeof *cache);
    if (!cache) return ANE_E_MEMORY;
    ane_status status = ane_device_open(backend, quirks, &cache->device);
    if (status) {
        free(cache);
        return status;
    }
    cache->kind = kind;
    cache->next = caches;
    *out = caches = cache;
    return ANE_OK;
}

ane_status ane_device_cache_open(ane_backend backend, const char *quirks, ane_device_cache **out) {
    if (backend == ANE_BACKEND_AUTO) backend = ANE_BACKEND_ANE;
    ane_hash kind = ane_hash_bytes((ane_hash){0}, &backend, sizeof backend);
    if (quirks && *quirks) kind = ane_hash_bytes(kind, quirks, strlen(quirks));
    pthread_mutex_lock(&lock);
    *out = caches;
    while (*out && !same_hash((*out)->kind, kind)) *out = (*out)->next;
    ane_status status = *out ? ANE_OK : create_cache(backend, quirks, kind, out);
    if (!status) (*out)->users++;
    pthread_mutex_unlock(&lock);
    return status;
}

ane_device *ane_device_cache_device(const ane_device_cache *cache) {
    return cache->device;
}

static void detach(ane_device_cache *cache, ane_device_lease *lease) {
    for (int set = 0; set < ANE_DEVICE_BUFFER_SETS; set++)
        if (lease->bindings[set]) cache->device->ops->unbind(cache->device, lease->bindings[set]);
    ane_device_lease **link = &lease->entry->leases;
    while (*link != lease) link = &(*link)->next;
    *link = lease->next;
    *lease = (ane_device_lease){0};
}

static void unlink_entry(ane_device_cache *cache, const ane_device_cache_entry *entry) {
    ane_device_cache_entry **link = &cache->entries;
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
}

static ane_status unload(ane_device_cache *cache, ane_device_cache_entry *entry, bool purge) {
    while (entry->leases) detach(cache, entry->leases);
    unlink_entry(cache, entry);
    cache->loaded--;
    ane_status status = cache->device->ops->unload(cache->device, entry->loaded, purge);
    free(entry);
    return status;
}

void ane_device_cache_close(ane_device_cache *cache) {
    if (!cache) return;
    pthread_mutex_lock(&lock);
    if (--cache->users == 0) {
        while (cache->entries) (void)unload(cache, cache->entries, false);
        cache->device->ops->close(cache->device);
        ane_device_cache **link = &caches;
        while (*link != cache) link = &(*link)->next;
        *link = cache->next;
        free(cache);
    }
    pthread_mutex_unlock(&lock);
}

// Chooses the least recently used program that has no lease. If there is none, chooses the most
// recently used one that is not pinned: a plan runs its programs in a cycle, so that one is needed
// last. Returns NULL if all are pinned.
static ane_device_cache_entry *choose_eviction(const ane_device_cache *cache) {
    ane_device_cache_entry *unheld = NULL, *idle = NULL;
    for (ane_device_cache_entry *entry = cache->entries; entry; entry = entry->next) {
        if (!entry->leases) unheld = entry;
        if (!entry->pins && !idle) idle = entry;
    }
    return unheld ? unheld : idle;
}

static ane_status make_room(ane_device_cache *cache, int most) {
    for (ane_device_cache_entry *entry; cache->loaded > most && (entry = choose_eviction(cache));)
        ANE_TRY(unload(cache, entry, false));
    return ANE_OK;
}

// A channel is a pair of a route and a dialect.
static unsigned channel_bit(ane_route route, bool old_dialect) {
    return 1u << (2 * route + old_dialect);
}

static void count_compile(const ane_device_cache *cache, unsigned channel) {
    if (!same_hash(history.kind, cache->kind)) history.compiles = history.channels = 0;
    history.kind = cache->kind;
    history.compiles++;
    history.channels |= channel;
}

static ane_device_cache_entry *find_entry(const ane_device_cache *cache,
                                          const ane_device_source *source) {
    ane_device_cache_entry *entry = cache->entries;
    while (entry && !(same_hash(entry->key, source->key) && entry->route == source->route))
        entry = entry->next;
    return entry;
}

static void attach(ane_device_lease *lease, ane_device_cache_entry *entry) {
    *lease = (ane_device_lease){.entry = entry, .next = entry->leases, .loaded = entry->loaded};
    entry->leases = lease;
}

// Makes one attempt to load `source`, and attaches the lease to it.
static ane_status load(ane_device_cache *cache, ane_device_lease *lease,
                       const ane_device_source *source, ane_device_cache_result *result) {
    *result = ANE_DEVICE_CACHE_FAILED;
    ANE_TRY(make_room(cache, ANE_DEVICE_MAX_LOADED - 1));
    ane_device_cache_entry *entry = ane_alloc(1, sizeof *entry);
    if (!entry) return ANE_E_MEMORY;
    double start = ane_seconds();
    ane_status status = cache->device->ops->load(cache->device, source, &entry->loaded);
    if (status == ANE_E_UNAVAILABLE) *result = ANE_DEVICE_CACHE_POOL_FULL;
    if (status == ANE_E_DEVICE) {
        *result = ANE_DEVICE_CACHE_REFUSED;
        cache->refusals++;
        snprintf(cache->refusal, sizeof cache->refusal, "%s", ane_last_error());
    }
    if (status) {
        free(entry);
        return status == ANE_E_UNAVAILABLE ? ANE_E_DEVICE : status;
    }
    *result = entry->loaded->was_cached ? ANE_DEVICE_CACHE_REUSED : ANE_DEVICE_CACHE_COMPILED;
    entry->key = source->key;
    entry->route = source->route;
    entry->next = cache->entries;
    cache->entries = entry;
    cache->loaded++;
    attach(lease, entry);
    lease->load_seconds = ane_seconds() - start;
    return ANE_OK;
}

// Attaches the lease to the program of `source`, waiting for the device where the rules say so.
// The lock is released during each wait. Another thread may load the program meanwhile, so every
// round looks for it again.
static ane_status find_or_load(ane_device_cache *cache, ane_device_lease *lease,
                               const ane_device_source *source, const ane_config *config,
                               ane_device_cache_result *result) {
    for (int retry = 0;;) {
        ane_device_cache_entry *entry = find_entry(cache, source);
        if (entry) {
            attach(lease, entry);
            *result = ANE_DEVICE_CACHE_REUSED;
            return ANE_OK;
        }
        unsigned refusals = cache->refusals;
        if (cache->refusals_waited_for < refusals) {
            char refusal[ANE_ERROR_CAPACITY];
            memcpy(refusal, cache->refusal, sizeof refusal);
            pthread_mutex_unlock(&lock);
            ane_device_wait_for_compiler(cache->device, config, refusal);
            pthread_mutex_lock(&lock);
            cache->refusals_waited_for = ANE_MAX(cache->refusals_waited_for, refusals);
            continue;
        }
        ane_status status = load(cache, lease, source, result);
        if (*result != ANE_DEVICE_CACHE_POOL_FULL) return status;
        ane_device_obstacle obstacle = cache->device->obstacle;
        if (obstacle == ANE_DEVICE_POOL_FULL) ANE_TRY(make_room(cache, cache->loaded / 2));
        pthread_mutex_unlock(&lock);
        bool try_again = ane_device_wait_to_load(cache->device, config, obstacle, retry++);
        pthread_mutex_lock(&lock);
        if (!try_again) return status;
    }
}

static void pin_entry(ane_device_cache *cache, ane_device_cache_entry *entry) {
    entry->pins++;
    unlink_entry(cache, entry);
    entry->next = cache->entries;
    cache->entries = entry;
}

bool ane_device_cache_pin_held(ane_device_cache *cache, ane_device_lease *lease) {
    pthread_mutex_lock(&lock);
    bool held = lease->entry != NULL;
    if (held) pin_entry(cache, lease->entry);
    pthread_mutex_unlock(&lock);
    return held;
}

ane_status ane_device_cache_pin(ane_device_cache *cache, ane_device_lease *lease,
                                const ane_device_source *source, bool old_dialect,
                                const ane_config *config, ane_device_cache_result *result) {
    pthread_mutex_lock(&lock);
    *result = ANE_DEVICE_CACHE_STILL_HELD;
    ane_status status = lease->entry ? ANE_OK : find_or_load(cache, lease, source, config, result);
    if (!status) {
        pin_entry(cache, lease->entry);
        if (*result == ANE_DEVICE_CACHE_COMPILED)
            count_compile(cache, channel_bit(source->route, old_dialect));
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ane_device_cache_unpin(ane_device_lease *lease) {
    pthread_mutex_lock(&lock);
    lease->entry->pins--;
    pthread_mutex_unlock(&lock);
}

ane_status ane_device_cache_release(ane_device_cache *cache, ane_device_lease *lease, bool purge) {
    pthread_mutex_lock(&lock);
    ane_device_cache_entry *entry = lease->entry;
    if (entry) detach(cache, lease);
    ane_status status = entry && purge && !entry->leases ? unload(cache, entry, true) : ANE_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

ane_status ane_device_cache_create_surface(ane_device_cache *cache, size_t bytes,
                                           ane_device_surface **out) {
    pthread_mutex_lock(&lock);
    ane_status status = cache->device->ops->create_surface(cache->device, bytes, out);
    pthread_mutex_unlock(&lock);
    return status;
}

void ane_device_cache_free_surface(ane_device_cache *cache, ane_device_surface *surface) {
    if (!surface) return;
    pthread_mutex_lock(&lock);
    cache->device->ops->free_surface(cache->device, surface);
    pthread_mutex_unlock(&lock);
}

ane_status ane_device_cache_bind(ane_device_cache *cache, ane_device_lease *lease, int buffer_set,
                                 ane_device_surface *const *inputs,
                                 ane_device_surface *const *outputs) {
    pthread_mutex_lock(&lock);
    ane_device_binding *binding = NULL;
    ane_status status =
        cache->device->ops->bind(cache->device, lease->loaded, inputs, outputs, &binding);
    if (!status) lease->bindings[buffer_set] = binding;
    pthread_mutex_unlock(&lock);
    return status;
}

unsigned ane_device_cache_near_compile_cap(ane_device_cache *cache, ane_route route,
                                           bool old_dialect) {
    pthread_mutex_lock(&lock);
    bool near = same_hash(history.kind, cache->kind) && history.compiles >= COMPILES_NEAR_CAP &&
                history.channels & channel_bit(route, old_dialect);
    unsigned number = near ? ++history.numbers_given : 0;
    pthread_mutex_unlock(&lock);
    return number;
}
