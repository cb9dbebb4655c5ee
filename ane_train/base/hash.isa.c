// xxHash picks its vector width when it is compiled. Every width gives the same hash.
#include "ane_train/base/hash_kernels.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static ane_hash hash_bytes(const void *bytes, size_t size) {
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (ane_hash){hash.low64, hash.high64};
}

const ane_hash_kernels ANE_ISA_NAME(ane_xxh3) = {hash_bytes};
