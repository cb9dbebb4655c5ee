#include "ane_train/cost/count_mil.h"

#include <string.h>

#include "ane_train/base/memory.h"

static bool has_known_size(const mil_variable *variable) {
    return variable->type->kind == MIL_TENSOR && ane_mil_shape_is_static(&variable->type->shape);
}

// Gives 0 for a variable whose size is not known.
static double bytes_of(const mil_variable *variable) {
    const mil_type *type = variable->type;
    if (!has_known_size(variable)) return 0;
    int bits = mil_is(type, MIL_BOOL) ? 16 : type->element.bits;
    return ane_mil_shape_count(&type->shape) * bits / 8;
}

// Gives the operations for each element of the result. For softmax and layer norm this is a rough
// count.
static double operations_per_element(const mil_call *call) {
    // With a stride of s along each axis, only one tap in s * s of a transposed kernel meets input.
    if (call->code == MIL_CONV_TRANSPOSE)
        return 2 * call->terms / (double)call->window.stride[0] / (double)call->window.stride[1];
    if (call->op->group == MIL_MULTIPLY_ACCUMULATE) return 2 * call->terms;
    if (call->op->group == MIL_RENAMING || call->op->group == MIL_MOVEMENT) return 0;
    if (call->code == MIL_SOFTMAX || call->code == MIL_LAYER_NORM) return 5;
    return call->terms;
}

static bool renames(const mil_call *call) {
    return call->op->group == MIL_RENAMING;
}

// Tells whether the Neural Engine applies an op while it writes that op's first operand, so that no
// further tensor goes through memory.
static bool renames_or_fuses(const mil_call *call) {
    if (call->op->group == MIL_BINARY) return ane_mil_is_constant(mil_input(call, 1));
    return renames(call) || call->op->group == MIL_UNARY || call->code == MIL_CAST;
}

// Gives the bytes of the tensors that ops make, each written once and read once. An op for which
// `is_free` holds makes no tensor. The outputs are left out, since they count as ports.
static double traffic_of(const mil_block *body, bool (*is_free)(const mil_call *)) {
    double bytes = 0;
    for (const mil_statement *each = body->statements; each; each = each->next) {
        if (each->call && is_free(each->call)) continue;
        for (const mil_variable *result = each->results; result; result = result->next)
            if (!ane_mil_is_constant(result)) bytes += 2 * bytes_of(result);
    }
    int ports = 0;
    for (const mil_operand *output = body->results; output && ports < ANE_MIL_MAX_PORTS;
         output = output->next, ports++) {
        const mil_variable *made = output->variable;
        while (made && made->producer && made->producer->call && is_free(made->producer->call))
            made = mil_input(made->producer->call, 0);
        if (made && made->producer && !ane_mil_is_constant(made)) bytes -= 2 * bytes_of(made);
    }
    return ANE_MAX(bytes, 0);
}

static void count_port(const mil_variable *port, ane_cost_counts *counts, bool *counted_all) {
    counts->ports++;
    counts->port_bytes += bytes_of(port);
    *counted_all &= has_known_size(port);
}

static void count_statement(const mil_statement *statement, ane_cost_counts *counts,
                            bool *counted_all) {
    const mil_call *call = statement->call;
    if (call)
        counts->operations += ane_mil_shape_count(&call->shape) * operations_per_element(call);
    else if (strcmp(statement->op, "const") != 0)
        *counted_all = false;
    for (const mil_variable *result = statement->results; result; result = result->next) {
        bool is_constant = ane_mil_is_constant(result);
        if (is_constant && !mil_is(result->type, MIL_FLOAT)) continue;  // This is a setting.
        if (is_constant) counts->weight_bytes += bytes_of(result);
        *counted_all &= has_known_size(result);
    }
}

ane_cost_counts ane_cost_count_tree(const mil_tree *tree, ane_mil_report *report) {
    const mil_block *body = &ane_mil_main(tree)->body;
    ane_cost_counts counts = {.traffic_bytes = traffic_of(body, renames_or_fuses)};
    report->counted_all = true;
    for (const mil_variable *input = body->inputs; input; input = input->next)
        count_port(input, &counts, &report->counted_all);
    for (const mil_operand *output = body->results; output; output = output->next)
        if (output->variable) count_port(output->variable, &counts, &report->counted_all);
    for (const mil_statement *each = body->statements; each; each = each->next)
        count_statement(each, &counts, &report->counted_all);
    report->operations = counts.operations;
    report->bytes = counts.port_bytes + counts.weight_bytes + traffic_of(body, renames);
    return counts;
}

ane_status ane_cost_count_text(const char *text, size_t size, ane_cost_counts *out) {
    mil_checked checked;
    ane_status status = ane_mil_check_text(text, size, NULL, 0, &checked);
    if (!status && !checked.parsed)
        status = ane_fail(ANE_E_FORMAT, "cannot count a program that does not parse: %s",
                          checked.findings.items[0].info.message);
    if (!status) *out = ane_cost_count_tree(&checked.tree, &(ane_mil_report){0});
    ane_mil_checked_free(&checked);
    return status;
}
