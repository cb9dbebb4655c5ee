#include "ane_train/devices/sim/quirks.h"

#include <string.h>

#include "ane_train/base/memory.h"

static const char *const quirk_names[ANE_QUIRK_COUNT] = {
    [ANE_QUIRK_ONLY_DIALECT_1_0] = "only-dialect-1.0",
    [ANE_QUIRK_ONLY_DIALECT_1_3] = "only-dialect-1.3",
    [ANE_QUIRK_TIER_0_ONLY] = "tier-0-only",
    [ANE_QUIRK_NO_LARGE_PROGRAMS] = "no-large-programs",
    [ANE_QUIRK_ONE_BLOB_FILE] = "one-blob-file",
    [ANE_QUIRK_ONE_TENSOR_PER_FILE] = "one-tensor-per-file",
    [ANE_QUIRK_NO_CONV_BIAS] = "no-conv-bias",
    [ANE_QUIRK_NO_CONSTANT_MATMUL] = "no-constant-matmul",
    [ANE_QUIRK_NO_INLINE_OPERANDS] = "no-inline-operands",
    [ANE_QUIRK_NO_SQRT] = "no-sqrt",
    [ANE_QUIRK_WHOLE_ROWS] = "whole-rows",
    [ANE_QUIRK_SOFTMAX_POWER_OF_TWO] = "softmax-power-of-two",
    [ANE_QUIRK_FRAGILE_FUSION] = "fragile-fusion",
    [ANE_QUIRK_VALUE_DEPENDENT_COMPILE] = "value-dependent-compile",
    [ANE_QUIRK_COMPILE_CAP] = "compile-cap",
    [ANE_QUIRK_STALL_AFTER_FAILURE] = "stall-after-failure",
    [ANE_QUIRK_NO_MEMORY_ROUTE] = "no-memory-route",
    [ANE_QUIRK_NO_CLIENT_ROUTE] = "no-client-route",
    [ANE_QUIRK_SMALL_POOL] = "small-pool",
    [ANE_QUIRK_SLOW_RELEASE] = "slow-release",
    [ANE_QUIRK_SINGLE_INPUT] = "single-input",
    [ANE_QUIRK_UNIFORM_SURFACES] = "uniform-surfaces",
    [ANE_QUIRK_ORDERED_SURFACES] = "ordered-surfaces",
    [ANE_QUIRK_DECLARED_PORT_ORDER] = "declared-port-order",
    [ANE_QUIRK_WIDE_PORTS] = "wide-ports",
    [ANE_QUIRK_WIDE_ROWS] = "wide-rows",
    [ANE_QUIRK_DENSE_ROWS] = "dense-rows",
    [ANE_QUIRK_SLICE_OVERFLOW] = "slice-overflow",
    [ANE_QUIRK_WIDE_ACCUMULATOR] = "wide-accumulator",
    [ANE_QUIRK_ROUND_EVEN] = "round-even",
    [ANE_QUIRK_ALIGNED_MATMUL] = "aligned-matmul",
    [ANE_QUIRK_TILE_POISONS] = "tile-poisons",
    [ANE_QUIRK_WRONG_VALUES] = "wrong-values",
    [ANE_QUIRK_NO_ATTRIBUTES] = "no-attributes",
    [ANE_QUIRK_THROWS] = "throws",
    [ANE_QUIRK_HANGS] = "hangs",
};

static const ane_quirk contradictions[][2] = {
    {ANE_QUIRK_ONLY_DIALECT_1_0, ANE_QUIRK_ONLY_DIALECT_1_3},
    {ANE_QUIRK_ONE_BLOB_FILE, ANE_QUIRK_ONE_TENSOR_PER_FILE},
    {ANE_QUIRK_NO_MEMORY_ROUTE, ANE_QUIRK_NO_CLIENT_ROUTE},
    {ANE_QUIRK_WIDE_ROWS, ANE_QUIRK_DENSE_ROWS},
    {ANE_QUIRK_THROWS, ANE_QUIRK_HANGS},
};

const char *ane_quirk_name(ane_quirk quirk) {
    return quirk_names[quirk];
}

bool ane_quirks_contradict(ane_quirk a, ane_quirk b) {
    for (size_t i = 0; i < ANE_LENGTH(contradictions); i++) {
        const ane_quirk *pair = contradictions[i];
        if ((pair[0] == a && pair[1] == b) || (pair[0] == b && pair[1] == a)) return true;
    }
    return false;
}

static bool spells(const char *name, size_t length, const char *known) {
    return strlen(known) == length && memcmp(known, name, length) == 0;
}

static ane_status find(const char *name, size_t length, ane_quirk *out) {
    for (*out = 0; *out < ANE_QUIRK_COUNT; ++*out)
        if (spells(name, length, quirk_names[*out])) return ANE_OK;
    ane_set_error("unknown quirk \"%.*s\"; the quirks are %s", (int)ANE_MIN(length, 64), name,
                  quirk_names[0]);
    for (int i = 1; i < ANE_QUIRK_COUNT; i++)
        ane_set_error("%s, %s", ane_last_error(), quirk_names[i]);
    return ANE_E_ARGUMENT;
}

ane_status ane_quirks_parse(const char *names, ane_quirks *out) {
    *out = 0;
    if (!names) return ANE_OK;
    bool rounds_away = false;
    for (names += strspn(names, ", "); *names; names += strspn(names, ", ")) {
        const char *name = names;
        size_t length = strcspn(name, ", ");
        names += length;
        if (spells(name, length, "round-away")) {
            rounds_away = true;
            continue;
        }
        ane_quirk quirk;
        ANE_TRY(find(name, length, &quirk));
        for (ane_quirk other = 0; other < ANE_QUIRK_COUNT; other++) {
            if (ane_quirk_on(*out, other) && ane_quirks_contradict(quirk, other))
                return ane_fail(ANE_E_ARGUMENT, "the quirks %s and %s contradict each other",
                                quirk_names[other], quirk_names[quirk]);
        }
        *out |= ane_quirk_bit(quirk);
    }
    if (rounds_away && ane_quirk_on(*out, ANE_QUIRK_ROUND_EVEN))
        return ane_fail(ANE_E_ARGUMENT,
                        "the quirks round-away and round-even contradict each other");
    return ANE_OK;
}
