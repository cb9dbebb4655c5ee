#pragma once

#include "ane_train/base/hash.h"
#include "ane_train/base/isa.h"

typedef struct {
    ane_hash (*bytes)(const void *bytes, size_t size);
} ane_hash_kernels;

ANE_ISA_DECLARE(ane_hash_kernels, ane_xxh3);
