// The seeds that a target gave, for the program that runs it.
#pragma once

#include "ane_train/base/memory.h"

extern ane_bytes *fuzz_seed_list;
extern size_t fuzz_seed_count;
