#include "ane_train/runtime/calibration.h"

#include <math.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/memory.h"
#include "ane_train/compiler/describe.h"
#include "ane_train/graph/ops.h"

enum { MOST_CHANGES = 4 };

// Appends max |x|, so that the CPU need not keep x.
static ane_value *peak_of(ane_graph *graph, ane_value *x) {
    ane_shape row = ANE_SHAPE(1, (int)ane_shape_count(x->shape));
    x = ane_abs(graph, ane_graph_append(graph, ANE_OP_RESHAPE, &x, 1, row, ANE_NO_ATTRIBUTES));
    return ane_graph_append(graph, ANE_OP_ROW_MAX, &x, 1, ANE_SHAPE(1, 1), ANE_NO_ATTRIBUTES);
}

// Copies the values that do not depend on the loss scale, and makes a result of the peak of each
// one that is computed or fed as numbers. A result's `parameter` is the id of the value in `pass`.
static ane_status copy_forward_part(const ane_pass *pass, ane_value **copies, ane_pass *out) {
    for (size_t id = 0; id < pass->graph->node_count; id++) {
        const ane_value *value = pass->graph->nodes[id];
        ane_value *operands[ANE_MAX_OPERANDS] = {0};
        bool forward = value->op != ANE_OP_LOSS_SCALE;
        for (int i = 0; i < value->operand_count; i++)
            forward &= (operands[i] = copies[value->operands[i]->id]) != NULL;
        if (!forward) continue;
        copies[id] = ane_graph_copy_node(out->graph, value, operands);
        ANE_TRY(ane_graph_status(out->graph));
        if (value->classes || (!value->operand_count && value->op != ANE_OP_INPUT)) continue;
        ane_result peak = {ANE_RESULT_VALUE, peak_of(out->graph, copies[id]), (int)id, ""};
        ANE_TRY(ane_pass_add_result(out, peak));
    }
    return ane_pass_simplify(out);
}

static ane_status measure(ane_executor *cpu, const ane_pass *forward, ane_executor_inputs inputs,
                          float *peaks, bool *changed) {
    void *plan;
    ANE_TRY(cpu->ops->plan(cpu, forward, &plan));
    ane_executor_run own = {.inputs = inputs, .loss_scale = 1};
    bool overflowed;
    ane_status status = cpu->ops->run(cpu, plan, &own, &overflowed);
    for (size_t i = 0; !status && i < forward->result_count; i++) {
        float peak = *cpu->ops->result(cpu, plan, i),
              *known = &peaks[forward->results[i].parameter];
        if (!isfinite(peak) || peak <= *known) continue;
        *changed |= ane_compiler_shift_for(peak) > ane_compiler_shift_for(*known);
        *known = peak;
    }
    cpu->ops->free_plan(cpu, plan);
    return status;
}

ane_status ane_runtime_measure_peaks(ane_executor *cpu, const ane_pass *pass,
                                     ane_executor_inputs inputs, float *peaks, bool *changed) {
    *changed = false;
    ane_value **copies = ane_alloc(pass->graph->node_count, sizeof *copies);
    ane_pass *forward = NULL;
    ane_status status = copies ? ane_pass_create(pass->graph->batch, &forward) : ANE_E_MEMORY;
    if (!status) status = copy_forward_part(pass, copies, forward);
    if (!status) status = measure(cpu, forward, inputs, peaks, changed);
    ane_pass_free(forward);
    free(copies);
    return status;
}

static uint64_t version_of_parameters(const ane_store *store) {
    uint64_t version = 0;
    for (size_t i = 0; i < store->count; i++) version += store->parameters[i].version;
    return version;
}

ane_status ane_runtime_calibrate(ane_runtime_state *runtime, const ane_pass *pass,
                                 const ane_executor_run *run, ane_runtime_calibration *calibration,
                                 bool *changed) {
    *changed = false;
    uint64_t version = version_of_parameters(runtime->context.store);
    if ((calibration->serial == run->inputs.serial && calibration->version == version) ||
        calibration->changes >= MOST_CHANGES || !ane_compiler_has_stream(pass))
        return ANE_OK;
    double start = ane_seconds();
    size_t count = pass->graph->node_count;
    if (!calibration->peaks) calibration->peaks = ane_alloc(count, sizeof *calibration->peaks);
    if (!calibration->peaks) return ANE_E_MEMORY;
    ane_executor_inputs inputs = run->inputs;
    inputs.serial = ++runtime->cpu_serial;
    ANE_TRY(ane_runtime_measure_peaks(runtime->cpu, pass, inputs, calibration->peaks, changed));
    calibration->changes += *changed;
    calibration->serial = run->inputs.serial;
    calibration->version = version;
    runtime->check_seconds += ane_seconds() - start;
    return ANE_OK;
}

const float *ane_runtime_calibration_peaks(const ane_runtime_calibration *calibration) {
    return calibration->changes ? calibration->peaks : NULL;
}

void ane_runtime_report_large_values(const ane_runtime_state *runtime,
                                     const ane_compiler_graph *graph) {
    const ane_compiler_node *first = NULL;
    int count = 0;
    for (int id = 0; id < graph->count; id++) {
        const ane_compiler_node *node = &graph->nodes[id];
        if (node->host_reason != ane_compiler_too_large || node->partition < 0) continue;
        if (!count++) first = node;
    }
    if (first)
        ane_runtime_notify(runtime, ANE_EVENT_FALLBACK,
                           "the host computes %d of the pass's ops, whose values are too large for "
                           "the device; the first is a %s of shape %s",
                           count, ane_compiler_op_name(first), ane_shape_print(first->shape).text);
}
