// The ANE's functions of one variable. Their arguments are never NaN, and the caller rounds their
// results to fp16.
#pragma once

#include "ane_train/mil/ops.h"

typedef float (*sim_function)(float x);

// Gives the function of a unary op, or the last step of MIL_REDUCE_LOG_SUM_EXP. It gives NULL for
// relu, square and clip, which are built from binary ops, and for gelu, which depends on its mode.
sim_function ane_sim_function(mil_opcode op);
sim_function ane_sim_gelu(const mil_call *call);
sim_function ane_sim_reciprocal(void);
// On M1 and M2, a slice that starts past 0 on the last axis is reported to scale its values by 16
// on the way. This gives infinity where 16 x overflows fp16, and otherwise x.
float ane_sim_crop_overflow(float x);
// Casts to int8: drops the fraction, and clamps to the range from -128 to 127.
float ane_sim_to_int8(float x);
