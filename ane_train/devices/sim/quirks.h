// A quirk is one way in which some real Macs are reported to behave. Each can be switched on in the
// simulator and in the stand-in framework.
#pragma once

#include "ane_train/base/error.h"

typedef enum {
    // What compiles
    ANE_QUIRK_ONLY_DIALECT_1_0,
    ANE_QUIRK_ONLY_DIALECT_1_3,
    ANE_QUIRK_TIER_0_ONLY,
    ANE_QUIRK_NO_LARGE_PROGRAMS,
    ANE_QUIRK_ONE_BLOB_FILE,
    ANE_QUIRK_ONE_TENSOR_PER_FILE,
    ANE_QUIRK_NO_CONV_BIAS,
    ANE_QUIRK_NO_CONSTANT_MATMUL,
    ANE_QUIRK_NO_INLINE_OPERANDS,
    ANE_QUIRK_NO_SQRT,
    ANE_QUIRK_WHOLE_ROWS,
    ANE_QUIRK_SOFTMAX_POWER_OF_TWO,
    ANE_QUIRK_FRAGILE_FUSION,
    // When compiling and loading work
    ANE_QUIRK_VALUE_DEPENDENT_COMPILE,
    ANE_QUIRK_COMPILE_CAP,
    ANE_QUIRK_STALL_AFTER_FAILURE,
    ANE_QUIRK_NO_MEMORY_ROUTE,
    ANE_QUIRK_NO_CLIENT_ROUTE,
    ANE_QUIRK_SMALL_POOL,
    ANE_QUIRK_SLOW_RELEASE,
    // Ports and surfaces
    ANE_QUIRK_SINGLE_INPUT,
    ANE_QUIRK_UNIFORM_SURFACES,
    ANE_QUIRK_ORDERED_SURFACES,
    ANE_QUIRK_DECLARED_PORT_ORDER,
    ANE_QUIRK_WIDE_PORTS,
    ANE_QUIRK_WIDE_ROWS,
    ANE_QUIRK_DENSE_ROWS,
    // Evaluation
    ANE_QUIRK_SLICE_OVERFLOW,
    ANE_QUIRK_WIDE_ACCUMULATOR,
    ANE_QUIRK_ROUND_EVEN,
    ANE_QUIRK_ALIGNED_MATMUL,
    ANE_QUIRK_TILE_POISONS,
    ANE_QUIRK_WRONG_VALUES,
    // Only the stand-in acts on these. The simulator takes them and does nothing.
    ANE_QUIRK_NO_ATTRIBUTES,
    ANE_QUIRK_THROWS,
    ANE_QUIRK_HANGS,
    ANE_QUIRK_COUNT,
} ane_quirk;

typedef uint64_t ane_quirks;  // Bit n is set if quirk n is on.

static inline ane_quirks ane_quirk_bit(ane_quirk quirk) {
    return (ane_quirks)1 << quirk;
}

static inline bool ane_quirk_on(ane_quirks set, ane_quirk quirk) {
    return set & ane_quirk_bit(quirk);
}

const char *ane_quirk_name(ane_quirk quirk);
// Tells whether two quirks cannot both be on.
bool ane_quirks_contradict(ane_quirk a, ane_quirk b);
// Reads a list of names separated by commas. NULL is the empty list. An unknown name or a
// contradictory pair is ANE_E_ARGUMENT. The name round-away, which is the default, sets no bit.
ane_status ane_quirks_parse(const char *names, ane_quirks *out);
