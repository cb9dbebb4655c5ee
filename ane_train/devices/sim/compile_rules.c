// Decides what the simulator refuses to compile. It always refuses the checker's errors, and quirks
// make it refuse more.
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/loaded_program.h"

// The message starts with the real compiler's words, and adds the reason, which that does not give.
#define REFUSE(kind, format, ...) \
    ane_fail(ANE_E_DEVICE, "ANECCompile() FAILED (" kind "): " format, __VA_ARGS__)
#define REFUSE_INVALID(...) REFUSE("InvalidMILProgram", __VA_ARGS__)
#define REFUSE_ON_CHIP(...) REFUSE("CompilationFailure", __VA_ARGS__)

// Each of these quirks turns one of the checker's warnings or notes into a refusal.
static const struct {
    ane_quirk quirk;
    mil_rule rule;
} enforced_rules[] = {
    {ANE_QUIRK_ONE_BLOB_FILE, MIL_RULE_SEVERAL_FILES},
    {ANE_QUIRK_NO_CONV_BIAS, MIL_RULE_CONV_BIAS},
    {ANE_QUIRK_NO_CONSTANT_MATMUL, MIL_RULE_MATMUL_CONSTANT},
    {ANE_QUIRK_NO_INLINE_OPERANDS, MIL_RULE_INLINE_OPERAND},
    {ANE_QUIRK_NO_SQRT, MIL_RULE_SQRT},
    {ANE_QUIRK_WHOLE_ROWS, MIL_RULE_LAST_AXIS},
    {ANE_QUIRK_SOFTMAX_POWER_OF_TWO, MIL_RULE_SOFTMAX_SIZE},
    {ANE_QUIRK_FRAGILE_FUSION, MIL_RULE_FUSION},
};

static ane_status check_findings(const mil_findings *findings, ane_quirks quirks) {
    const mil_finding *found = ane_mil_likely_cause(findings);
    if (found)
        return REFUSE_INVALID("line %d, column %d: %s [%s]", found->info.line, found->info.column,
                              found->info.message, found->info.rule);
    for (size_t i = 0; i < ANE_LENGTH(enforced_rules); i++) {
        found = ane_mil_first_of(findings, enforced_rules[i].rule);
        if (found && ane_quirk_on(quirks, enforced_rules[i].quirk))
            return REFUSE_ON_CHIP("line %d: %s [%s]", found->info.line, found->info.message,
                                  found->info.rule);
    }
    return ANE_OK;
}

static ane_status check_dialect(const mil_tree *tree, ane_quirks quirks) {
    bool is_old = strcmp(tree->version, "1.0") == 0;
    if (ane_quirk_on(quirks, is_old ? ANE_QUIRK_ONLY_DIALECT_1_3 : ANE_QUIRK_ONLY_DIALECT_1_0))
        return REFUSE_INVALID("program(%s) is not supported", tree->version);
    if (!ane_quirk_on(quirks, ANE_QUIRK_ONLY_DIALECT_1_0)) return ANE_OK;
    if (tree->first_bare_scalar.line)
        return REFUSE_INVALID("line %d: a scalar type is not written as a tensor",
                              tree->first_bare_scalar.line);
    if (strcmp(ane_mil_main(tree)->opset, "ios18") == 0)
        return REFUSE_INVALID("the opset %s is not supported", "ios18");
    return ANE_OK;
}

// A binary op is in tier 0 only if it combines equal shapes, or a tensor and a scalar constant.
static bool is_tier_0(const mil_call *call) {
    if (call->op->tier > 0) return false;
    if (call->op->group != MIL_BINARY) return true;
    for (int side = 0; side < 2; side++) {
        const mil_variable *operand = mil_input(call, side);
        bool is_scalar_constant = operand->value && operand->type->shape.rank == 0;
        if (!is_scalar_constant && !ane_mil_shape_equal(&operand->type->shape, &call->shape))
            return false;
    }
    return true;
}

static ane_status check_ops(const mil_block *body, ane_quirks quirks) {
    int matmuls = 0;
    for (const mil_statement *each = body->statements; each; each = each->next) {
        if (!each->call) continue;
        if (ane_quirk_on(quirks, ANE_QUIRK_TIER_0_ONLY) && !is_tier_0(each->call))
            return REFUSE_ON_CHIP("line %d: this %s is not supported", each->place.line, each->op);
        if (each->call->op->group == MIL_MULTIPLY_ACCUMULATE)
            matmuls += each->call->code == MIL_ATTENTION ? 2 : 1;
    }
    if (ane_quirk_on(quirks, ANE_QUIRK_NO_LARGE_PROGRAMS) && matmuls > 2)
        return REFUSE_ON_CHIP("%d matmuls and convolutions are too many for one program", matmuls);
    return ANE_OK;
}

// Tells whether a file has several tensors. The header's count may be wrong, so this also looks for
// a second record.
static bool has_several_tensors(const ane_mil_weight_file *file) {
    size_t count;
    ane_mil_blob_tensor tensor;
    if (ane_mil_blob_count(file->data, file->size, &count)) return false;
    if (count > 1) return true;
    return !ane_mil_blob_read(file->data, file->size, ANE_MIL_BLOB_FIRST_RECORD, &tensor) &&
           !ane_mil_blob_read(file->data, file->size, tensor.next, &tensor);
}

static bool has_scalar_operand(const mil_block *body) {
    for (const mil_statement *each = body->statements; each; each = each->next) {
        const mil_call *call = each->call;
        if (!call || (call->code != MIL_ADD && call->code != MIL_MUL && call->code != MIL_POW))
            continue;
        if (mil_input_shape(call, 0)->rank == 0 || mil_input_shape(call, 1)->rank == 0) return true;
    }
    return false;
}

static ane_status check_files(const mil_checked *checked, ane_quirks quirks) {
    if (ane_quirk_on(quirks, ANE_QUIRK_ONE_BLOB_FILE) && checked->file_count > 1)
        return REFUSE_INVALID("verifyBundleAtPath: invalid model with %zu weight files",
                              checked->file_count);
    // Scalar operands are reported to take the place of one file.
    size_t most =
        ANE_MIL_MAX_WEIGHT_FILES - (size_t)has_scalar_operand(&ane_mil_main(&checked->tree)->body);
    if (checked->file_count > most)
        return REFUSE_INVALID("%zu weight files are more than %zu", checked->file_count, most);
    if (!ane_quirk_on(quirks, ANE_QUIRK_ONE_TENSOR_PER_FILE)) return ANE_OK;
    for (size_t i = 0; i < checked->file_count; i++) {
        if (has_several_tensors(&checked->files[i]))
            return REFUSE_INVALID("%s holds several tensors", checked->files[i].path);
    }
    return ANE_OK;
}

ane_status ane_sim_check_compile_rules(const mil_checked *checked, ane_quirks quirks) {
    ANE_TRY(check_findings(&checked->findings, quirks));
    ANE_TRY(check_dialect(&checked->tree, quirks));
    ANE_TRY(check_ops(&ane_mil_main(&checked->tree)->body, quirks));
    return check_files(checked, quirks);
}
