// The checker's rules, and the list of places where a program breaks them.
#pragma once

#include "ane_train/mil/tree.h"

// clang-format off
typedef enum {
    // Errors
    MIL_RULE_SYNTAX, MIL_RULE_BUILD_INFO, MIL_RULE_FUNCTION, MIL_RULE_NAME, MIL_RULE_RESERVED_NAME,
    MIL_RULE_CONSTANT, MIL_RULE_PARAMETER, MIL_RULE_TYPE, MIL_RULE_PORT_TYPE, MIL_RULE_PORT_COUNT,
    MIL_RULE_COMPUTE_TYPE, MIL_RULE_STATIC_SHAPE, MIL_RULE_RANK, MIL_RULE_AXIS_SIZE,
    MIL_RULE_CONTROL_FLOW, MIL_RULE_UNAVAILABLE_OP, MIL_RULE_NO_WORK, MIL_RULE_CONV_WEIGHT,
    MIL_RULE_KERNEL_WIDTH, MIL_RULE_BLOB, MIL_RULE_FILE_COUNT,
    // Warnings
    MIL_RULE_DIALECT, MIL_RULE_UNKNOWN_OP, MIL_RULE_DISPUTED_OP, MIL_RULE_MISSING_FILE,
    MIL_RULE_SEVERAL_FILES, MIL_RULE_INLINE_OPERAND, MIL_RULE_PORT_ORDER, MIL_RULE_PORT_WIDTH,
    MIL_RULE_CONV_BIAS, MIL_RULE_MATMUL_INNER, MIL_RULE_LAST_AXIS, MIL_RULE_BATCH_BROADCAST,
    MIL_RULE_SQRT, MIL_RULE_SOFTMAX_SIZE, MIL_RULE_TILE, MIL_RULE_ATTENTION_MASK, MIL_RULE_FUSION,
    MIL_RULE_EARLY_OVERFLOW, MIL_RULE_COMMENT, MIL_RULE_FP32_PORT, MIL_RULE_FP32_ROUND_TRIP,
    MIL_RULE_INT8_CAST, MIL_RULE_IDENTITY_OUTPUT, MIL_RULE_LONG_AXIS, MIL_RULE_SOFTMAX_WIDTH,
    // Notes
    MIL_RULE_MATMUL_CONSTANT, MIL_RULE_SLICE_OFFSET,
    MIL_RULES,
} mil_rule;
// clang-format on

enum { MIL_MAX_FINDINGS = 10000 };

typedef struct {
    ane_mil_finding_info info;
    mil_rule rule;
    size_t serial;
} mil_finding;

// Start from {0}. A failed allocation is remembered, and ane_mil_findings_finish() reports it.
typedef struct {
    // Once there are nearly MIL_MAX_FINDINGS, only the first finding of each rule is added.
    mil_finding *items;
    size_t count, capacity;
    size_t by_rule[MIL_RULES], by_severity[ANE_MIL_ERROR + 1];
    bool failed;
    mil_arena messages;
} mil_findings;

const char *ane_mil_rule_name(mil_rule rule);
void ane_mil_flag(mil_findings *findings, mil_rule rule, mil_place place, const char *format, ...)
    ANE_PRINTF(4, 5);
// Sorts the findings by line and column. Fails if an allocation failed while they were added.
ane_status ane_mil_findings_finish(mil_findings *findings);
// Gives the first finding of a rule, or NULL if there is none.
const mil_finding *ane_mil_first_of(const mil_findings *findings, mil_rule rule);
// Gives the finding that best explains a failed compile: the first error, or else a missing file,
// or else an unknown op. Gives NULL if there is none of these.
const mil_finding *ane_mil_likely_cause(const mil_findings *findings);
void ane_mil_findings_free(mil_findings *findings);
