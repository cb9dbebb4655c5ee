#include "ane_train/cost/step.h"

#include "ane_train/base/memory.h"
#include "ane_train/cost/count_mil.h"

// Adam reads a weight, its gradient and two moments, and writes all of them but the gradient.
enum { UPDATE_ACCESSES = 7 };
// Two estimates that are closer than this cannot be told apart.
static const double CLEAR_FACTOR = 1.2;

static double bytes_of(ane_shape shape) {
    return (double)ane_shape_count(shape) * sizeof(float);
}

static void add_work(ane_cost_cpu_work *sum, ane_cost_cpu_work work) {
    sum->operations += work.operations;
    sum->bytes += work.bytes;
}

// Counts the bytes that the CPU reads and writes for a node. An elementwise op is fused with the op
// that computed an operand of its size, so neither that operand nor the result is counted for it.
static double cpu_bytes(const ane_value *node) {
    bool is_view = node->op == ANE_OP_INPUT || node->op == ANE_OP_PARAMETER ||
                   node->op == ANE_OP_CONSTANT || node->op == ANE_OP_RESHAPE;
    if (is_view) return 0;
    bool reads_part = node->op == ANE_OP_SLICE || node->op == ANE_OP_LOOKUP, is_fused = false;
    double result = bytes_of(node->shape), bytes = result;
    for (int i = 0; i < node->operand_count; i++) {
        double operand = bytes_of(node->operands[i]->shape);
        bytes += reads_part ? ANE_MIN(operand, result) : operand;
        is_fused |= node->operands[i]->operand_count > 0 && operand == result;
    }
    return is_fused && ane_op_is_elementwise(node->op) ? bytes - 2 * result : bytes;
}

ane_cost_cpu_work ane_cost_pass_work(const ane_pass *pass) {
    ane_cost_cpu_work work = {0};
    for (size_t id = 0; id < pass->graph->node_count; id++) {
        const ane_value *node = pass->graph->nodes[id];
        add_work(&work, (ane_cost_cpu_work){2 * ane_value_multiply_adds(node), cpu_bytes(node)});
    }
    return work;
}

static ane_cost_cpu_work work_of_update(const ane_pass *pass) {
    ane_cost_cpu_work work = {0};
    for (size_t i = 0; i < pass->result_count; i++)
        if (pass->results[i].kind == ANE_RESULT_PARAMETER_GRADIENT)
            work.bytes += UPDATE_ACCESSES * bytes_of(pass->results[i].value->shape);
    return work;
}

// Counts a node of the device graph as the CPU backend would run it in a host partition.
static ane_cost_cpu_work work_in_host_partition(const ane_compiler_graph *graph,
                                                const ane_compiler_node *node) {
    ane_value operands[ANE_MAX_OPERANDS];
    ane_value value = {.op = (ane_op)node->op,
                       .operand_count = node->operand_count,
                       .attributes = node->attributes,
                       .shape = node->shape};
    for (int i = 0; i < node->operand_count; i++) {
        const ane_compiler_node *source = ane_compiler_operand_node(graph, node, i);
        bool is_computed_here = source->partition == node->partition;
        operands[i] = (ane_value){.shape = node->operands[i].shape,
                                  .operand_count = is_computed_here ? source->operand_count : 0};
        value.operands[i] = &operands[i];
    }
    double multiply_adds = node->op == ANE_OP_MATMUL ? (double)ane_shape_count(node->shape) *
                                                           ane_compiler_matmul_depth(node)
                                                     : ane_value_multiply_adds(&value);
    return (ane_cost_cpu_work){2 * multiply_adds, cpu_bytes(&value)};
}

ane_cost_cpu_work ane_cost_host_work(const ane_compiler_graph *graph,
                                     const ane_compiler_node *node) {
    ane_cost_cpu_work work = {0};
    if (!(node->depends & ~(unsigned)(ANE_DEPENDS_ON_FROZEN | ANE_DEPENDS_ON_ROWS_OR_SCALE)))
        return work;
    if (node->target == ANE_TARGET_CPU && node->op < ANE_OPS)
        return work_in_host_partition(graph, node);
    if (node->target == ANE_TARGET_DEVICE || node->target == ANE_TARGET_LEAF ||
        node->target == ANE_TARGET_UNUSED)
        return work;
    // A staged result goes straight into a surface, where it counts as a copy. Only patches cost
    // more than that copy.
    if (node->target == ANE_TARGET_STAGED && node->op != ANE_OP_PATCHES) return work;
    if (node->target != ANE_TARGET_STAGED) work.bytes = bytes_of(node->shape);
    for (int i = 0; i < node->operand_count; i++) work.bytes += bytes_of(node->operands[i].shape);
    return work;
}

static bool bakes_trained_weights(const ane_compiler_graph *graph,
                                  const ane_compiler_program *program) {
    for (int i = 0; i < program->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->tensors[i];
        if (tensor->kind == ANE_PORT_TENSOR_BAKED && tensor->node >= 0 &&
            graph->nodes[tensor->node].depends & ANE_DEPENDS_ON_PARAMETERS)
            return true;
    }
    return false;
}

// Adds a program's evaluations and, if it is compiled in every step, the writing of its blob.
static void add_program(ane_cost_step *step, const ane_cost_counts *counts, int passes,
                        bool is_recompiled) {
    step->compiles += is_recompiled;
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) {
        ane_cost_step_times *times = &step->times[chip];
        times->engine += passes * ane_cost_evaluation_seconds(chip, counts);
        if (is_recompiled)
            times->compile +=
                ane_cost_compile_seconds() + ane_cost_copy_seconds(counts->weight_bytes);
    }
}

ane_status ane_cost_estimate_step(const ane_compiler_result *compiled, int passes,
                                  ane_cost_counts *programs, ane_cost_step *out) {
    const ane_compiler_graph *graph = &compiled->graph;
    ane_cost_cpu_work pass = ane_cost_pass_work(compiled->pass), host = {0};
    for (int id = 0; id < graph->count; id++)
        add_work(&host, ane_cost_host_work(graph, &graph->nodes[id]));
    *out = (ane_cost_step){0};
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) {
        double update = ane_cost_cpu_seconds(chip, work_of_update(compiled->pass));
        double copies = ane_cost_copy_seconds((double)compiled->host_bytes);
        out->times[chip].host = passes * (ane_cost_cpu_seconds(chip, host) + copies) + update;
        out->times[chip].cpu = passes * ane_cost_cpu_seconds(chip, pass) + update;
    }
    for (int i = 0; i < graph->partition_count; i++) {
        if (compiled->partitions[i].target != ANE_TARGET_DEVICE) continue;
        const ane_compiler_program *program = &compiled->partitions[i].program;
        ane_cost_counts counts;
        ANE_TRY(ane_cost_count_text(program->text.data, program->text.length, &counts));
        add_program(out, &counts, passes, bakes_trained_weights(graph, program));
        if (programs) *programs++ = counts;
    }
    return ANE_OK;
}

bool ane_cost_host_outlasts_cpu(const ane_cost_step *step) {
    const ane_cost_step_times *times = &step->times[ANE_COST_REFERENCE_CHIP];
    return times->host > CLEAR_FACTOR * times->cpu;
}
