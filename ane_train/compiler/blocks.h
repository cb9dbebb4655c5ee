// Finds a model's equal blocks, so that programs can be cut between them. Equal blocks then give
// equal text, which is compiled once unless their weights are baked.
#pragma once

#include "ane_train/compiler/partition_size.h"

// A program is cut at the model's blocks if it is larger than this, and takes as many blocks as
// stay within it.
#define ANE_COMPILER_SMALL_PROGRAM ((ane_compiler_program_size){32, 24, 235})

// `order` lists `count` nodes of the device, operands first. This sets cuts[i] if a new program
// should start at order[i]. `cuts` has count + 1 elements, which start as false.
ane_status ane_compiler_cut_at_blocks(ane_compiler_meter *meter, const int *order, int count,
                                      bool *cuts);
