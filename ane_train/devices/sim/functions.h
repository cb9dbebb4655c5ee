// The ANE's functions of one variable. Arguments are never NaN, and results are yet to be rounded.
#pragma once

#include "ane_train/mil/ops.h"

typedef float (*sim_function)(float x);

// For an op of the group MIL_UNARY other than relu, square and clip, which need no table. For
// MIL_REDUCE_LOG_SUM_EXP, its last step.
sim_function ane_sim_function(mil_opcode op);
sim_function ane_sim_gelu(const mil_call *call);
// What the crop's gain of 16 does to a slice on some chips.
float ane_sim_crop_overflow(float x);
// Casts to int8: drops the fraction, and clamps to the range from -128 to 127.
float ane_sim_to_int8(float x);
