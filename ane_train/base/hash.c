#include "ane_train/base/hash_kernels.h"

ane_hash ane_hash_bytes(ane_hash so_far, const void *bytes, size_t size) {
    ane_isa isa = ane_isa_best();
    const ane_hash_kernels *xxh3 = ANE_ISA_PICK(ane_xxh3, isa);
    ane_hash pair[2] = {so_far, xxh3->bytes(bytes, size)};
    return xxh3->bytes(pair, sizeof pair);
}
