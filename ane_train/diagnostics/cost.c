#include "ane_train/diagnostics/cost.h"

#include <string.h>

#include "ane_train/base/memory.h"

static double bytes_of(const mil_variable *variable, ane_mil_report *report) {
    const mil_type *type = variable->type;
    if (type->kind != MIL_TENSOR || !ane_mil_shape_is_static(&type->shape)) {
        report->counted_all = false;
        return 0;
    }
    int bits = mil_is(type, MIL_BOOL) ? 16 : type->element.bits;
    return ane_mil_shape_count(&type->shape) * bits / 8;
}

// Gives the operations for each element of the result. For softmax and layer norm this is a rough
// count.
static double operations_per_element(const mil_call *call) {
    if (call->op->group == MIL_MULTIPLY_ACCUMULATE) return 2 * call->terms;
    if (call->op->group == MIL_RENAMING || call->op->group == MIL_MOVEMENT) return 0;
    if (call->code == MIL_SOFTMAX || call->code == MIL_LAYER_NORM) return 5;
    return call->terms;
}

// Gives the variable that holds this one's memory, looking back through ops such as reshape.
static const mil_variable *storage_of(const mil_variable *variable) {
    while (variable->producer && variable->producer->call &&
           variable->producer->call->op->group == MIL_RENAMING)
        variable = mil_input(variable->producer->call, 0);
    return variable;
}

static void count_statement(const mil_statement *statement, ane_mil_report *report) {
    const mil_call *call = statement->call;
    if (call)
        report->operations += ane_mil_shape_count(&call->shape) * operations_per_element(call);
    if (!call && strcmp(statement->op, "const") != 0) report->counted_all = false;
    if (call && call->op->group == MIL_RENAMING) return;
    for (const mil_variable *result = statement->results; result; result = result->next) {
        if (!ane_mil_is_constant(result))
            report->bytes += 2 * bytes_of(result, report);
        else if (mil_is(result->type, MIL_FLOAT))  // Constants of other types are settings.
            report->bytes += bytes_of(result, report);
    }
}

void ane_mil_count_cost(const mil_tree *tree, ane_mil_report *report) {
    const mil_block *body = &ane_mil_main(tree)->body;
    report->counted_all = true;
    for (const mil_variable *input = body->inputs; input; input = input->next)
        report->bytes += bytes_of(input, report);
    for (const mil_statement *each = body->statements; each; each = each->next)
        count_statement(each, report);
    // An output is written, but not read back.
    int ports = 0;
    for (const mil_operand *output = body->results; output && ports < ANE_MIL_MAX_PORTS;
         output = output->next, ports++) {
        const mil_variable *storage = output->variable ? storage_of(output->variable) : NULL;
        if (storage && storage->producer && !ane_mil_is_constant(storage))
            report->bytes -= bytes_of(storage, report);
    }
    report->bytes = ANE_MAX(report->bytes, 0);
}

// These are round figures from others' measurements. There are too few measurements of the M3.
static const struct {
    const char *name;
    double dispatch_seconds, operations_per_second, bytes_per_second;
} chips[MIL_CHIPS] = {
    {"M1", 200e-6, 4e12, 25e9},
    {"M2", 200e-6, 4e12, 25e9},
    {"M4", 100e-6, 10e12, 60e9},
    {"M5", 100e-6, 10e12, 60e9},
};

void ane_mil_estimate_times(const ane_mil_report *report, ane_mil_estimate_info out[MIL_CHIPS]) {
    for (int i = 0; i < MIL_CHIPS; i++) {
        double computing = report->operations / chips[i].operations_per_second;
        double moving = report->bytes / chips[i].bytes_per_second;
        out[i].chip = chips[i].name;
        out[i].seconds = chips[i].dispatch_seconds + ANE_MAX(computing, moving);
    }
}
