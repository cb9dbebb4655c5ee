#include "ane_train/base/hash.h"

#include <xxhash.h>

static ane_hash xxh3(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (ane_hash){hash.low64, hash.high64};
}

ane_hash ane_hash_bytes(ane_hash so_far, const void *bytes, size_t size) {
    ane_hash pair[2] = {so_far, xxh3(bytes, size)};
    return xxh3(pair, sizeof pair);
}
