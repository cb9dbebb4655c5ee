// Compiles a model's backward pass, and reads a plan from the result.
#include "models/plan/plan.h"

#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/describe.h"
#include "ane_train/session/memory_limit.h"
#include "datasets/dataset.h"
#include "models/features.h"

// The forward part of a larger pass would keep a CPU busy for more than some seconds.
static const double MOST_MEASURED_OPERATIONS = 2e12;

static ane_status add_host_op(ane_plan *plan, ane_plan_host_info op) {
    for (size_t i = 0; i < plan->host_work_count; i++) {
        ane_plan_host_info *group = &plan->host_work[i];
        if (strcmp(group->op, op.op) != 0 || strcmp(group->reason, op.reason) != 0) continue;
        group->count++;
        group->bytes += op.bytes;
        return ANE_OK;
    }
    ANE_TRY(ane_reserve(&plan->host_work, &plan->host_work_capacity, plan->host_work_count + 1,
                        sizeof op));
    plan->host_work[plan->host_work_count++] = op;
    return ANE_OK;
}

static int most_bytes_first(const void *left, const void *right) {
    const ane_plan_host_info *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
    int by_name = strcmp(a->op, b->op);
    return by_name ? by_name : strcmp(a->reason, b->reason);
}

// Leaves out the ops whose values are kept from step to step.
static ane_status list_host_work(ane_plan *plan, const ane_compiler_result *compiled) {
    for (int id = 0; id < compiled->graph.count; id++) {
        const ane_compiler_node *node = &compiled->graph.nodes[id];
        double bytes = ane_cost_host_work(&compiled->graph, node).bytes;
        const char *reason = ane_compiler_why_on_host(compiled, id);
        if (reason && bytes > 0)
            ANE_TRY(add_host_op(
                plan, (ane_plan_host_info){ane_compiler_op_name(node), reason, 1, bytes}));
    }
    if (plan->host_work_count)
        qsort(plan->host_work, plan->host_work_count, sizeof *plan->host_work, most_bytes_first);
    return ANE_OK;
}

// Lists the programs, and estimates the times.
static ane_status estimate(ane_plan *plan, const ane_compiler_result *compiled, int passes) {
    size_t count = (size_t)compiled->program_count;
    plan->programs = ane_alloc(count, sizeof *plan->programs);
    ane_cost_counts *counts = plan->programs ? ane_alloc(count, sizeof *counts) : NULL;
    if (!counts) return ANE_E_MEMORY;
    ane_cost_step step;
    ane_status status = ane_cost_estimate_step(compiled, passes, counts, &step);
    for (int i = 0, at = 0; !status && i < compiled->graph.partition_count; i++) {
        if (compiled->partitions[i].target != ANE_TARGET_DEVICE) continue;
        const ane_compiler_program *program = &compiled->partitions[i].program;
        plan->programs[at] = (ane_plan_program_info){program->input_count, program->output_count,
                                                     counts[at].operations, counts[at].port_bytes,
                                                     counts[at].weight_bytes};
        at++;
    }
    free(counts);
    ANE_TRY(status);
    plan->info.compiles_per_step = step.compiles;
    plan->info.auto_uses_cpu = ane_cost_host_outlasts_cpu(&step);
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) {
        const ane_cost_step_times *times = &step.times[chip];
        plan->estimates[chip] = (ane_plan_estimate_info){.chip = ane_cost_chip_name(chip),
                                                         .seconds = ane_cost_device_seconds(times),
                                                         .engine_seconds = times->engine,
                                                         .host_seconds = times->host,
                                                         .compile_seconds = times->compile,
                                                         .cpu_seconds = times->cpu};
    }
    return ANE_OK;
}

// Adds up the surfaces, the baked weights, and the fp32 tensors that the host holds.
static double device_bytes(const ane_plan *plan, const ane_compiler_result *compiled) {
    double bytes = 0;
    for (int i = 0; i < compiled->buffer_count; i++) {
        const int *dims = compiled->buffers[i].dims;
        bytes += (double)dims[0] * dims[1] * dims[2] * sizeof(ane_half);
    }
    for (int i = 0; i < compiled->program_count; i++) bytes += plan->programs[i].baked_bytes;
    for (int id = 0; id < compiled->graph.count; id++) {
        const ane_compiler_node *node = &compiled->graph.nodes[id];
        if (node->target == ANE_TARGET_HELPER || (node->crosses && node->target != ANE_TARGET_LEAF))
            bytes += (double)ane_shape_count(node->shape) * sizeof(float);
    }
    return bytes;
}

static ane_status read_compiled(ane_plan *plan, const ane_compiler_result *compiled, int passes) {
    ane_plan_info *info = &plan->info;
    info->programs_per_step = compiled->program_count;
    info->distinct_programs = compiled->distinct_programs;
    info->host_bytes_per_step = (int64_t)compiled->host_bytes;
    ANE_TRY(estimate(plan, compiled, passes));
    info->memory_bytes =
        ane_session_store_bytes(compiled->user_graph) + device_bytes(plan, compiled);
    return list_host_work(plan, compiled);
}

// Gives the peaks of the pass's values, or NULL if they fit the device or cannot be measured. Only
// a residual stream with weights from elsewhere is expected to overflow on the first batch.
static ane_status find_peaks(ane_plan *plan, const ane_data *data, const ane_config *config,
                             const ane_pass *pass, float **peaks) {
    *peaks = NULL;
    if (!config->init || !ane_compiler_has_stream(pass)) return ANE_OK;
    plan->info.ranges_unmeasured =
        plan->info.operations > MOST_MEASURED_OPERATIONS ||
        ane_session_require_memory(plan->info.cpu_memory_bytes, "", "") != ANE_OK;
    return plan->info.ranges_unmeasured ? ANE_OK
                                        : ane_plan_measure_peaks(data, config, pass, peaks);
}

static ane_status plan_pass(ane_plan *plan, const ane_model *model, const ane_pass *pass,
                            const float *peaks, ane_rung rung) {
    const ane_config *config = &model->config;
    ane_compiler_result compiled;
    ane_status status =
        ane_compiler_compile_in_range(pass, peaks, model->graph, rung, config->weights, &compiled);
    if (!status) status = read_compiled(plan, &compiled, config->accumulate);
    ane_compiler_result_free(&compiled);
    return status;
}

// Fills in what is known before the pass is compiled.
static ane_status describe_model(ane_plan *plan, const ane_model *model, const ane_pass *pass,
                                 ane_rung rung) {
    double activations;
    ANE_TRY(ane_session_activation_bytes(pass, &activations));
    plan->rung = ane_strdup(ane_rung_print(rung).text);
    plan->info =
        (ane_plan_info){.rung = plan->rung,
                        .weights = model->config.weights,
                        .batch = model->config.batch,
                        .parameters = model->info.parameters,
                        .trainable_parameters = model->info.trainable_parameters,
                        .operations = ane_cost_pass_work(pass).operations,
                        .cpu_memory_bytes = ane_session_store_bytes(model->graph) + activations};
    return plan->rung ? ANE_OK : ANE_E_MEMORY;
}

// Builds the backward pass as a trainer does. With `from_features`, a feed stands in for `pooled`.
static ane_status build_pass(const ane_model *model, ane_graph_name *pooled, bool from_features,
                             ane_pass **out) {
    const ane_graph *graph = model->graph;
    if (!model->info.trainable_parameters)
        return ane_fail(ANE_E_ARGUMENT, "the model has no parameters to train");
    if (pooled) pooled->output = true;
    int *replaced_by = ane_alloc(graph->name_count, sizeof *replaced_by);
    if (!replaced_by) return ANE_E_MEMORY;
    for (size_t i = 0; i < graph->name_count; i++)
        replaced_by[i] =
            from_features && &graph->names[i] == pooled ? graph->input_count + (int)i : -1;
    ane_pass_request request = {
        .training = true, .with_loss = true, .backward = true, .replaced_by = replaced_by};
    ane_status status = ane_pass_build(graph, &request, out);
    free(replaced_by);
    return status;
}

ane_status ane_plan_create_for_batch(const ane_data *data, const ane_config *config,
                                     ane_plan_kind kind, ane_plan **out) {
    *out = NULL;
    ane_rung rung = 0;
    if (config->rung) ANE_TRY(ane_rung_parse(config->rung, &rung));
    ane_model *model;
    ANE_TRY(ane_model_create_without_weights(data, config, &model));
    ane_plan *plan = ane_alloc(1, sizeof *plan);
    ane_pass *pass = NULL;
    float *peaks = NULL;
    ane_graph_name *pooled = ane_features_name(model);
    if (plan) plan->keeps_features = pooled && !config->flip && !config->shift && !data->read;
    ane_status status =
        plan ? build_pass(model, pooled, kind == ANE_PLAN_HEAD, &pass) : ANE_E_MEMORY;
    if (!status) status = describe_model(plan, model, pass, rung);
    if (!status && kind == ANE_PLAN_WHOLE) status = find_peaks(plan, data, config, pass, &peaks);
    if (!status) status = plan_pass(plan, model, pass, peaks, rung);
    free(peaks);
    ane_pass_free(pass);
    ane_model_free(model);
    if (status)
        ane_plan_free(plan);
    else
        *out = plan;
    return status;
}

void ane_plan_free(ane_plan *plan) {
    if (!plan) return;
    free(plan->programs);
    free(plan->host_work);
    free(plan->rung);
    free(plan->advice);
    free(plan);
}

const ane_plan_info *ane_plan_describe(const ane_plan *plan) {
    return plan ? &plan->info : NULL;
}

const ane_plan_program_info *ane_plan_program(const ane_plan *plan, size_t index) {
    return plan && index < (size_t)plan->info.programs_per_step ? &plan->programs[index] : NULL;
}

const ane_plan_host_info *ane_plan_host_work(const ane_plan *plan, size_t index) {
    return plan && index < plan->host_work_count ? &plan->host_work[index] : NULL;
}

const ane_plan_estimate_info *ane_plan_estimate(const ane_plan *plan, size_t index) {
    return plan && index < ANE_COST_CHIPS ? &plan->estimates[index] : NULL;
}
