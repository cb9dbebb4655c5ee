// Checks that arguments fit their parameters, and that each result is declared with the type that
// its op gives.
#include <string.h>

#include "ane_train/mil/check.h"

static void check_value(mil_findings *findings, const mil_value *value) {
    const char *fault = ane_mil_value_fault(value);
    if (fault)
        ane_mil_flag(findings, MIL_RULE_CONSTANT, value->place, "the value is not %s: %s",
                     ane_mil_type_name(value->type).text, fault);
}

static void check_attributes(mil_findings *findings, const mil_attribute *attributes) {
    for (; attributes; attributes = attributes->next) check_value(findings, attributes->value);
}

static bool same_type(const mil_type *a, const mil_type *b) {
    return a->kind == b->kind && mil_same_element(a->element, b->element) &&
           ane_mil_shape_equal(&a->shape, &b->shape);
}

static void check_constant(mil_findings *findings, const mil_statement *statement) {
    const mil_variable *result = statement->results;
    if (!result || result->next || statement->arguments || !result->value)
        ane_mil_flag(findings, MIL_RULE_CONSTANT, statement->place,
                     "const must have one result, no arguments and the attribute val");
    else if (!same_type(result->type, result->value->type))
        ane_mil_flag(findings, MIL_RULE_CONSTANT, result->place, "%s is declared %s, but is %s",
                     result->name, ane_mil_type_name(result->type).text,
                     ane_mil_type_name(result->value->type).text);
}

// Gives NULL if the parameter accepts `type`, and otherwise says in words what it accepts.
static const char *wanted_instead(mil_parameter_kind takes, const mil_type *type) {
    bool is_int = mil_is(type, MIL_INT) && type->element.bits == 32;
    bool is_scalar = type->shape.rank == 0;
    bool is_list = type->shape.rank == 1 && type->shape.dims[0] <= MIL_MAX_LIST;
    switch (takes) {
        case MIL_TAKES_INT: return is_int && is_scalar ? NULL : "an int32";
        case MIL_TAKES_INTS: return is_int && is_list ? NULL : "a short list of int32";
        case MIL_TAKES_BOOL: return mil_is(type, MIL_BOOL) && is_scalar ? NULL : "a bool";
        case MIL_TAKES_BOOLS: return mil_is(type, MIL_BOOL) && is_list ? NULL : "a list of bool";
        case MIL_TAKES_FLOAT: return mil_is(type, MIL_FLOAT) && is_scalar ? NULL : "an fp16 scalar";
        case MIL_TAKES_STRING: return mil_is(type, MIL_STRING) && is_scalar ? NULL : "a string";
        case MIL_TAKES_TENSOR:
        case MIL_TAKES_CONSTANT:
        case MIL_TAKES_TUPLE: break;
    }
    return type->kind == MIL_TENSOR ? NULL : "a tensor";
}

// Tells whether the shape rules can use this operand. If not, this pass or another adds a finding.
static bool check_operand(mil_findings *findings, const mil_call *call,
                          const mil_parameter *parameter, const mil_operand *operand) {
    const mil_variable *variable = operand->variable;
    if (!variable) return false;
    const char *wanted = wanted_instead(parameter->takes, variable->type);
    if (wanted) {
        ane_mil_flag(findings, MIL_RULE_PARAMETER, operand->place, "%s: %s is %s, not %s",
                     call->op->name, parameter->name, ane_mil_type_name(variable->type).text,
                     wanted);
        return false;
    }
    bool is_setting = ane_mil_is_setting(parameter->takes);
    const mil_value *value = variable->value;
    if (is_setting ? !value || !value->literal
                   : parameter->takes == MIL_TAKES_CONSTANT && !ane_mil_is_constant(variable)) {
        bool is_conv = call->code == MIL_CONV || call->code == MIL_CONV_TRANSPOSE;
        ane_mil_flag(findings, is_conv && !is_setting ? MIL_RULE_CONV_WEIGHT : MIL_RULE_PARAMETER,
                     operand->place, "%s: %s is not a constant%s", call->op->name, parameter->name,
                     is_setting ? " written in the text" : "");
        return false;
    }
    const mil_shape *shape = &variable->type->shape;
    if (!ane_mil_shape_is_static(shape)) return false;
    if (!is_setting) return ane_mil_shape_count(shape) > 0;
    return same_type(variable->type, value->type) && !ane_mil_value_fault(value);
}

static bool bind_argument(mil_findings *findings, mil_call *call, const mil_argument *argument) {
    const mil_parameter *parameters = call->op->parameters;
    int at = 0;
    while (parameters[at].name && strcmp(parameters[at].name, argument->name) != 0) at++;
    const char *fault = NULL;
    if (!parameters[at].name)
        fault = "is not one of its parameters";
    else if (call->operands[at])
        fault = "is passed twice";
    else if (argument->is_tuple && parameters[at].takes != MIL_TAKES_TUPLE)
        fault = "takes one operand, not a tuple";
    if (parameters[at].name) call->operands[at] = argument->operands;
    if (fault) {
        ane_mil_flag(findings, MIL_RULE_PARAMETER, argument->place, "%s: %s %s", call->op->name,
                     argument->name, fault);
        return false;
    }
    bool usable = true;
    for (const mil_operand *each = argument->operands; each; each = each->next)
        usable &= check_operand(findings, call, &parameters[at], each);
    return usable;
}

static bool bind_arguments(mil_findings *findings, const mil_statement *statement, mil_call *call) {
    bool usable = true;
    for (const mil_argument *each = statement->arguments; each; each = each->next)
        usable &= bind_argument(findings, call, each);
    for (int i = 0; call->op->parameters[i].name; i++) {
        const mil_parameter *parameter = &call->op->parameters[i];
        if (call->operands[i] || parameter->optional) continue;
        ane_mil_flag(
            findings, MIL_RULE_PARAMETER, statement->place, "%s lacks %s%s", call->op->name,
            parameter->name,
            ane_mil_is_setting(parameter->takes) ? ", and the ANE may assume no default" : "");
        usable = false;
    }
    return usable;
}

static bool check_result(mil_findings *findings, const mil_statement *statement, mil_call *call) {
    const mil_variable *result = statement->results;
    if (!result || result->next) {
        ane_mil_flag(findings, MIL_RULE_TYPE, statement->place, "%s must have one result",
                     statement->op);
        return false;
    }
    if (ane_mil_infer(call)) {
        ane_mil_flag(findings, MIL_RULE_TYPE, statement->place, "%s: %s", statement->op,
                     ane_last_error());
        return false;
    }
    mil_type inferred = {.element = call->element, .shape = call->shape};
    if (same_type(result->type, &inferred)) return true;
    if (ane_mil_shape_is_static(&result->type->shape))
        ane_mil_flag(findings, MIL_RULE_TYPE, result->place, "%s is declared %s, but %s gives %s",
                     result->name, ane_mil_type_name(result->type).text, statement->op,
                     ane_mil_type_name(&inferred).text);
    return false;
}

static ane_status check_statement(mil_checked *checked, mil_statement *statement) {
    mil_findings *findings = &checked->findings;
    check_attributes(findings, statement->attributes);
    for (const mil_argument *argument = statement->arguments; argument; argument = argument->next) {
        for (const mil_operand *each = argument->operands; each; each = each->next)
            if (!each->name) check_value(findings, each->variable->value);
    }
    if (strcmp(statement->op, "const") == 0) {
        check_constant(findings, statement);
        return ANE_OK;
    }
    mil_call call = {0};
    call.op = ane_mil_find_op(statement->op, &call.code);
    if (!call.op || !bind_arguments(findings, statement, &call) ||
        !check_result(findings, statement, &call))
        return ANE_OK;
    mil_call *kept = ane_mil_arena_alloc(&checked->tree.arena, sizeof *kept);
    if (!kept) return ANE_E_MEMORY;
    *kept = call;
    statement->call = kept;
    return ANE_OK;
}

static ane_status check_block(mil_checked *checked, mil_block *block) {
    for (mil_statement *each = block->statements; each; each = each->next) {
        ANE_TRY(check_statement(checked, each));
        for (mil_block *inner = each->blocks; inner; inner = inner->next)
            ANE_TRY(check_block(checked, inner));
    }
    return ANE_OK;
}

ane_status ane_mil_check_types(mil_checked *checked) {
    check_attributes(&checked->findings, checked->tree.attributes);
    for (mil_function *function = checked->tree.functions; function; function = function->next) {
        check_attributes(&checked->findings, function->attributes);
        ANE_TRY(check_block(checked, &function->body));
    }
    return ANE_OK;
}
