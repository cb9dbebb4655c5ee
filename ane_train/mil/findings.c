#include "ane_train/mil/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/memory.h"

// clang-format off
#define ERROR(rule, name, remedy) [MIL_RULE_##rule] = {name, ANE_MIL_ERROR, remedy}
#define WARNING(rule, name, remedy) [MIL_RULE_##rule] = {name, ANE_MIL_WARNING, remedy}
#define NOTE(rule, name, remedy) [MIL_RULE_##rule] = {name, ANE_MIL_NOTE, remedy}

static const struct {
    const char *name;
    ane_mil_severity severity;
    const char *remedy;
} rules[MIL_RULES] = {
    ERROR(SYNTAX, "syntax", "compare with a program from `ane-train mil emit`"),
    ERROR(BUILD_INFO, "build-info", "copy the second line of a program from `ane-train mil emit`"),
    ERROR(FUNCTION, "function", "write one function, called main, in each program"),
    ERROR(NAME, "name", "define each name once, before it is used"),
    ERROR(RESERVED_NAME, "reserved-name", "rename the variable"),
    ERROR(CONSTANT, "constant", "make the declaration, the value's type and its contents agree"),
    ERROR(PARAMETER, "parameter", "pass each parameter once, and make all but the tensors constants"),
    ERROR(TYPE, "type", "make the operands and the declared result agree"),
    ERROR(PORT_TYPE, "port-type", "make every input and output fp16, and convert on the host"),
    ERROR(PORT_COUNT, "port-count", "pack tensors together along axis 1"),
    ERROR(COMPUTE_TYPE, "compute-type", "compute in fp16, or move this op to the host"),
    ERROR(STATIC_SHAPE, "static-shape", "compile one program for each shape, over plain tensors"),
    ERROR(RANK, "rank", "reshape to rank 4"),
    ERROR(AXIS_SIZE, "axis-size", "split the axis into pieces of at most 16384"),
    ERROR(CONTROL_FLOW, "control-flow", "unroll it, or loop and branch on the host"),
    ERROR(UNAVAILABLE_OP, "unavailable-op", "compose it from other ops, or do it on the host"),
    ERROR(NO_WORK, "no-work", "return the result of an op that computes; a mul by 1 will do"),
    ERROR(CONV_WEIGHT, "conv-weight", "use matmul for weights that are inputs"),
    ERROR(KERNEL_WIDTH, "kernel-width", "split the kernel, or use matmul on patches"),
    ERROR(BLOB, "blob", "point each BLOBFILE at a record of its type and size under @model_path/"),
    ERROR(FILE_COUNT, "file-count", "put all weights in one file"),

    WARNING(DIALECT, "dialect", "write program(1.3) with ios18, or convert to 1.0 with ios16"),
    WARNING(UNKNOWN_OP, "unknown-op", "try it on a device, or compose it from known ops"),
    WARNING(DISPUTED_OP, "disputed-op", "keep a fallback, or compose it from ops of a lower tier"),
    WARNING(MISSING_FILE, "missing-file", "put the file beside the text"),
    WARNING(SEVERAL_FILES, "several-files", "put all weights in one file"),
    WARNING(INLINE_OPERAND, "inline-operand", "give the value a const statement of its own"),
    WARNING(PORT_ORDER, "port-order", "use names that sort as written, such as i00 and i01"),
    WARNING(PORT_WIDTH, "port-width", "make the last axis a multiple of 32, and at least 64"),
    WARNING(CONV_BIAS, "conv-bias", "add a [1, C, 1, 1] constant in a separate op"),
    WARNING(MATMUL_INNER, "matmul-inner", "pad the inner axis with zeros to a multiple of 32"),
    WARNING(LAST_AXIS, "last-axis", "work on axis 1, or in multiples of 32"),
    WARNING(BATCH_BROADCAST, "batch-broadcast", "keep axis 0 at size 1"),
    WARNING(SQRT, "sqrt", "use pow with an exponent of -0.5"),
    WARNING(SOFTMAX_SIZE, "softmax-size", "pad to a power of two with very negative values"),
    WARNING(TILE, "tile", "broadcast instead, or use concat"),
    WARNING(ATTENTION_MASK, "attention-mask", "write it out as matmul, add, softmax and matmul"),
    WARNING(FUSION, "fusion", "write it another way, or split the program here"),
    WARNING(EARLY_OVERFLOW, "early-overflow", "subtract the maximum first, and use exp and log"),
    WARNING(COMMENT, "comment", "remove the comments, as `ane-train mil convert` does"),
    WARNING(FP32_PORT, "fp32-port", "make the port fp16, and convert on the host"),
    WARNING(FP32_ROUND_TRIP, "fp32-round-trip", "remove both casts, as they change no value"),
    WARNING(INT8_CAST, "int8-cast", "stay in fp16, and use round and clip"),
    WARNING(IDENTITY_OUTPUT, "identity-output", "return the operand of identity, or use a mul by 1"),
    WARNING(LONG_AXIS, "long-axis", "split the axis into pieces of at most 16384"),
    WARNING(SOFTMAX_WIDTH, "softmax-width", "pad to a power of two with very negative values"),

    NOTE(MATMUL_CONSTANT, "matmul-constant", "if it does not compile, use a 1x1 conv"),
    NOTE(SLICE_OFFSET, "slice-offset", "keep the values small, or slice another axis"),
};
// clang-format on

const char *ane_mil_rule_name(mil_rule rule) {
    return rules[rule].name;
}

void ane_mil_flag(mil_findings *findings, mil_rule rule, mil_place place, const char *format, ...) {
    findings->by_severity[rules[rule].severity]++;
    bool is_repeat = findings->by_rule[rule]++ > 0;
    if (is_repeat && findings->count >= MIL_MAX_FINDINGS - MIL_RULES) return;

    char message[400];
    va_list arguments;
    va_start(arguments, format);
    locale_t previous = ane_c_locale_enter();
    vsnprintf(message, sizeof message, format, arguments);
    ane_c_locale_leave(previous);
    va_end(arguments);
    // Messages quote the text, which may hold anything, and end up on terminals and in JSON.
    for (char *c = message; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?';

    const char *kept = ane_mil_arena_strndup(&findings->messages, message, strlen(message));
    if (!kept || ane_reserve(&findings->items, &findings->capacity, findings->count + 1,
                             sizeof *findings->items)) {
        findings->failed = true;
        return;
    }
    ane_mil_finding_info info = {place.line,       place.column, rules[rule].severity,
                                 rules[rule].name, kept,         rules[rule].remedy};
    findings->items[findings->count] = (mil_finding){info, rule, findings->count};
    findings->count++;
}

static int by_place(const void *left, const void *right) {
    const mil_finding *a = left, *b = right;
    if (a->info.line != b->info.line) return a->info.line - b->info.line;
    if (a->info.column != b->info.column) return a->info.column - b->info.column;
    return (int)a->serial - (int)b->serial;
}

ane_status ane_mil_findings_finish(mil_findings *findings) {
    if (findings->failed) return ane_fail_memory();
    if (findings->count) qsort(findings->items, findings->count, sizeof *findings->items, by_place);
    return ANE_OK;
}

const mil_finding *ane_mil_first_of(const mil_findings *findings, mil_rule rule) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].rule == rule) return &findings->items[i];
    return NULL;
}

const mil_finding *ane_mil_likely_cause(const mil_findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].info.severity == ANE_MIL_ERROR) return &findings->items[i];
    const mil_finding *missing = ane_mil_first_of(findings, MIL_RULE_MISSING_FILE);
    return missing ? missing : ane_mil_first_of(findings, MIL_RULE_UNKNOWN_OP);
}

void ane_mil_findings_free(mil_findings *findings) {
    free(findings->items);
    ane_mil_arena_free(&findings->messages);
    *findings = (mil_findings){0};
}
