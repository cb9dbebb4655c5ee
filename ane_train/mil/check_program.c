// Checks what the ANE is reported to require of a whole program: its header and its ports.
#include <inttypes.h>
#include <string.h>

#include "ane_train/mil/check.h"

static void check_header(mil_findings *findings, const mil_tree *tree, const mil_function *entry) {
    const mil_place start = {1, 1};
    const mil_value *info = ane_mil_attribute(tree->attributes, "buildInfo");
    if (!info || info->type->kind != MIL_DICT)
        ane_mil_flag(findings, MIL_RULE_BUILD_INFO, start, "the program has no buildInfo dict");
    bool is_old = strcmp(tree->version, "1.0") == 0;
    if (!is_old && strcmp(tree->version, "1.3") != 0)
        ane_mil_flag(findings, MIL_RULE_DIALECT, start, "version %s is neither 1.0 nor 1.3",
                     tree->version);
    else if (strcmp(entry->opset, is_old ? "ios16" : "ios18") != 0)
        ane_mil_flag(findings, MIL_RULE_DIALECT, entry->body.place,
                     "version %s with %s is not one of the two headers known to work",
                     tree->version, entry->opset);
    if (tree->first_comment.line)
        ane_mil_flag(
            findings, MIL_RULE_COMMENT, tree->first_comment,
            "Apple's compiler writes no comments, and only one report says that it accepts them");
    if (is_old && tree->first_bare_scalar.line)
        ane_mil_flag(findings, MIL_RULE_DIALECT, tree->first_bare_scalar,
                     "version 1.0 writes a scalar type as a tensor, such as tensor<int32, []>");
}

static void check_functions(mil_findings *findings, const mil_tree *tree,
                            const mil_function *entry) {
    for (const mil_function *each = tree->functions; each; each = each->next) {
        if (each != entry || strcmp(each->name, "main") != 0)
            ane_mil_flag(findings, MIL_RULE_FUNCTION, each->body.place,
                         "there is a function %s, but the only function must be main", each->name);
        const mil_value *flexible = ane_mil_attribute(each->attributes, "FlexibleShapeInformation");
        if (flexible)
            ane_mil_flag(findings, MIL_RULE_STATIC_SHAPE, flexible->place, "%s has flexible shapes",
                         each->name);
    }
}

// The inputs, or the outputs, seen so far.
typedef struct {
    const char *kind;
    const mil_variable *ports[ANE_MIL_MAX_PORTS];
    int count;
    bool unsorted;
} port_list;

static void check_port(mil_findings *findings, port_list *list, const mil_variable *port,
                       mil_place place) {
    int64_t width = mil_dim_from_end(&port->type->shape, 1);
    if (mil_is_fp32(port->type))
        ane_mil_flag(findings, MIL_RULE_FP32_PORT, place,
                     "the %s %s is fp32, which is reported to work on an M4 and to fail on an M1",
                     list->kind, port->name);
    else if (!mil_is_fp16(port->type))
        ane_mil_flag(findings, MIL_RULE_PORT_TYPE, place, "the %s %s is %s, not fp16", list->kind,
                     port->name, ane_mil_type_name(port->type).text);
    else if (width != MIL_UNKNOWN && (width % 32 || width < 64))
        ane_mil_flag(findings, MIL_RULE_PORT_WIDTH, place, "the %s %s is %" PRId64 " wide, %s",
                     list->kind, port->name, width,
                     width % 32 ? "so each row is padded to a multiple of 64 bytes"
                                : "and according to one report it must be at least 64");
    int at = list->count++;
    if (at == ANE_MIL_MAX_PORTS)
        ane_mil_flag(findings, MIL_RULE_PORT_COUNT, place, "more than %d %ss", ANE_MIL_MAX_PORTS,
                     list->kind);
    if (at >= ANE_MIL_MAX_PORTS) return;
    list->ports[at] = port;
    for (int i = 0; i < at; i++) {
        if (list->ports[i] == port)
            ane_mil_flag(findings, MIL_RULE_NAME, place, "%s is returned twice", port->name);
    }
    if (at && !list->unsorted && strcmp(list->ports[at - 1]->name, port->name) > 0) {
        list->unsorted = true;
        ane_mil_flag(findings, MIL_RULE_PORT_ORDER, place,
                     "%ss bind in the order of their names, so %s comes before %s", list->kind,
                     port->name, list->ports[at - 1]->name);
    }
}

static void check_output(mil_findings *findings, const mil_operand *output) {
    const mil_variable *variable = output->variable;
    if (!variable->producer || variable->value)
        ane_mil_flag(findings, MIL_RULE_NO_WORK, output->place, "the output %s is %s", output->name,
                     variable->value ? "a constant" : "an input");
    else if (strcmp(variable->producer->op, "identity") == 0)
        ane_mil_flag(
            findings, MIL_RULE_IDENTITY_OUTPUT, variable->producer->place,
            "the output %s comes from identity, which does not compile according to one report",
            output->name);
}

static void check_ports(mil_findings *findings, const mil_block *body) {
    port_list inputs = {.kind = "input"}, outputs = {.kind = "output"};
    for (const mil_variable *input = body->inputs; input; input = input->next) {
        ane_mil_check_variable(findings, input);
        check_port(findings, &inputs, input, input->place);
    }
    for (const mil_operand *output = body->results; output; output = output->next) {
        if (!output->variable) continue;
        check_port(findings, &outputs, output->variable, output->place);
        check_output(findings, output);
    }
    if (!body->inputs || !body->results)
        ane_mil_flag(findings, MIL_RULE_PORT_COUNT, body->place, "the function has no %s",
                     body->inputs ? "output" : "input");
}

static bool computes(const mil_statement *statement) {
    mil_opcode code;
    const mil_op *op = ane_mil_find_op(statement->op, &code);
    if (!op) return strcmp(statement->op, "const") != 0;
    return op->group != MIL_RENAMING && code != MIL_SLICE_BY_INDEX && code != MIL_TILE;
}

// A program must have an op that computes. One that has nothing but identity is the exception: it
// is reported to run, and check_output() warns of it.
static void check_work(mil_findings *findings, const mil_block *body) {
    bool only_identity = body->statements != NULL;
    for (const mil_statement *each = body->statements; each; each = each->next) {
        if (computes(each)) return;
        only_identity &= strcmp(each->op, "identity") == 0;
    }
    if (only_identity) return;
    ane_mil_flag(findings, MIL_RULE_NO_WORK, body->place, "the function computes nothing");
}

void ane_mil_check_program(mil_checked *checked) {
    const mil_function *entry = ane_mil_main(&checked->tree);
    mil_findings *findings = &checked->findings;
    check_header(findings, &checked->tree, entry);
    check_functions(findings, &checked->tree, entry);
    check_ports(findings, &entry->body);
    check_work(findings, &entry->body);
}
