#include "ane_train/runtime/program.h"

#include "ane_train/base/clock.h"
#include "ane_train/runtime/evaluate.h"
#include "ane_train/runtime/outputs.h"
#include "ane_train/runtime/self_check.h"
#include "ane_train/runtime/staging.h"
#include "ane_train/runtime/surfaces.h"

// Decides whether a plan's first program gets a second buffer set, so that the next batch can be
// staged during an evaluation. A forward pass also submits that batch early, if the program's other
// inputs are all weights and no later program needs its surfaces meanwhile.
static void choose_buffering(const ane_runtime_workspace *workspace, ane_runtime_program *program) {
    const ane_compiler_program *compiled = program->compiled;
    program->streams = !workspace->graph->backward;
    for (int i = 0; !compiled->packed && i < compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &compiled->tensors[i];
        if (ane_runtime_tensor_is_early(workspace, tensor))
            program->looks_ahead = ane_runtime_tensor_buffer(program, i)->double_buffered = true;
        else if (tensor->kind == ANE_PORT_TENSOR_INPUT)
            program->streams &= !(workspace->graph->nodes[tensor->node].depends &
                                  ~(unsigned)ANE_DEPENDS_ON_WEIGHTS);
    }
    program->streams &= program->looks_ahead;
    for (int i = 0; i < compiled->input_count + compiled->output_count; i++)
        program->streams &= workspace->compiled->buffers[compiled->ports[i].buffer].port_count == 1;
    for (int i = 0; i < compiled->output_count; i++)
        program->ports[compiled->input_count + i].buffer->double_buffered = program->streams;
}

// Points each port at its buffer, and each tensor at the record of what the host wrote for it.
static void attach_buffers(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    const ane_compiler_program *compiled = program->compiled;
    for (int i = 0; i < compiled->input_count + compiled->output_count; i++)
        program->ports[i].buffer = &workspace->buffers[compiled->ports[i].buffer];
    for (int i = 0; i < compiled->tensor_count; i++) {
        ane_runtime_tensor_state *state = &program->states[i];
        bool has_buffer = compiled->tensors[i].kind != ANE_PORT_TENSOR_BAKED && !compiled->packed;
        ane_runtime_contents *contents =
            has_buffer ? &ane_runtime_tensor_buffer(program, i)->contents : &state->own;
        state->versions = contents->versions;
        state->overflowed = contents->overflowed;
    }
}

ane_status ane_runtime_program_create(ane_runtime_workspace *workspace, int partition, bool first,
                                      ane_runtime_program *program) {
    const ane_compiler_program *compiled = program->compiled =
        &workspace->compiled->partitions[partition].program;
    program->partition = partition;
    program->key = program->text_key =
        ane_hash_bytes((ane_hash){0}, compiled->text.data, compiled->text.length);
    int ports = compiled->input_count + compiled->output_count;
    program->ports = ane_alloc((size_t)ports, sizeof *program->ports);
    program->states = ane_alloc((size_t)compiled->tensor_count, sizeof *program->states);
    if (!program->ports || !program->states) return ANE_E_MEMORY;
    attach_buffers(workspace, program);
    for (int i = 0; i < compiled->tensor_count; i++)
        if (compiled->tensors[i].kind == ANE_PORT_TENSOR_BAKED && compiled->tensors[i].node >= 0)
            program->blob_depends |= workspace->graph->nodes[compiled->tensors[i].node].depends;
    program->purge_on_unload =
        program->blob_depends & ANE_DEPENDS_ON_PARAMETERS && workspace->graph->backward;
    if (first) choose_buffering(workspace, program);
    for (int i = 0; i < ports; i++)
        program->has_two_sets |= program->ports[i].buffer->double_buffered;
    program->info = (ane_program_info){.text = compiled->text.data, .ports = compiled->ports_json};
    return ANE_OK;
}

// Brings the blob up to date. If it has been freed, this first makes room for each baked tensor, at
// the offset that the text names.
static ane_status write_blob(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    ane_mil_blob *blob = &program->blob;
    bool is_new = !blob->size;
    for (int i = 0; is_new && i < program->compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
        if (tensor->kind != ANE_PORT_TENSOR_BAKED) continue;
        size_t record;
        program->states[i].versions[0] = 0;
        ane_status status =
            ane_mil_blob_add(blob, ANE_MIL_BLOB_FP16, ane_compiler_baked_bytes(tensor), &record);
        if (status) ane_mil_blob_free(blob);
        ANE_TRY(status);
    }
    program->blob_size = blob->size;
    ane_runtime_stage_blob(workspace, program, &(ane_executor_run){0});
    return ANE_OK;
}

const ane_program_info *ane_runtime_program_describe(ane_runtime_workspace *workspace,
                                                     ane_runtime_program *program) {
    if (!program->blob_depends) return &program->info;
    if (!program->blob.size && write_blob(workspace, program)) return NULL;
    program->info.blob = program->blob.data;
    program->info.blob_size = program->blob.size;
    program->info.blob_path = ANE_BLOB_PATH;
    return &program->info;
}

void ane_runtime_program_settle(const ane_runtime_workspace *workspace,
                                ane_runtime_program *program) {
    if (!program->ahead) return;
    (void)ane_device_queue_wait(workspace->runtime->queue,
                                program->lease.bindings[!program->buffer_set]);
    ane_device_cache_unpin(&program->lease);
    program->ahead = false;
}

void ane_runtime_program_free(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    ane_runtime_program_settle(workspace, program);
    (void)ane_device_cache_release(workspace->runtime->cache, &program->lease,
                                   program->purge_on_unload);
    free(program->ports);
    free(program->states);
    ane_mil_blob_free(&program->blob);
}

// Sends an event such as "evaluated training program 1 of 2 (no blob)".
static void announce(const ane_runtime_workspace *workspace, const ane_runtime_program *program,
                     ane_event event, const char *what) {
    if (workspace->is_probe || !workspace->runtime->context.config->on_event) return;
    int number = 0, count = 0;
    for (int i = 0; i < workspace->graph->partition_count; i++) {
        count += workspace->compiled->partitions[i].target == ANE_TARGET_DEVICE;
        if (i == program->partition) number = count;
    }
    size_t baked = program->blob_size;
    const char *pass = workspace->graph->backward ? "training" : "forward";
    if (baked)
        ane_runtime_notify(workspace->runtime, event,
                           "%s %s program %d of %d (a blob of %zu bytes)", what, pass, number,
                           count, baked);
    else
        ane_runtime_notify(workspace->runtime, event, "%s %s program %d of %d (no blob)", what,
                           pass, number, count);
}

// Writes the blob again if a parameter has changed, and unloads the program with the old weights.
static ane_status bake(ane_runtime_workspace *workspace, ane_runtime_program *program,
                       const ane_executor_run *run) {
    const ane_mil_blob *blob = &program->blob;
    if (!program->blob_depends) return ANE_OK;
    uint64_t version = ane_runtime_version(workspace, program->blob_depends, run),
             before = program->baked_version;
    if (version == before) return ANE_OK;
    ANE_TRY(write_blob(workspace, program));
    program->baked_version = version;
    ane_hash key = ane_hash_bytes(program->text_key, blob->data, blob->size);
    if (key.low == program->key.low && key.high == program->key.high) return ANE_OK;
    program->key = key;
    announce(workspace, program, ANE_EVENT_WEIGHTS, "wrote the weights of");
    if (!before) return ANE_OK;
    program->purge_on_unload = true;
    double start = ane_seconds();
    ane_status status = ane_device_cache_release(workspace->runtime->cache, &program->lease, true);
    workspace->runtime->compile_seconds += ane_seconds() - start;
    if (!status) announce(workspace, program, ANE_EVENT_UNLOAD, "unloaded and purged the stale");
    return status;
}

static void count_cache_result(const ane_runtime_workspace *workspace,
                               const ane_runtime_program *program, ane_device_cache_result result) {
    ane_session_info *info = workspace->runtime->context.info;
    if (result == ANE_DEVICE_CACHE_COMPILED) {
        ++*(workspace->graph->backward ? &info->compiles : &info->other_compiles);
        announce(workspace, program, ANE_EVENT_COMPILE, "compiled and loaded");
    } else {
        info->cache_hits += workspace->graph->backward;
        announce(workspace, program, ANE_EVENT_CACHE_HIT, "reused");
    }
}

// Loads or finds the program, pins it and binds it.
static ane_status load(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    ane_runtime_state *runtime = workspace->runtime;
    if (program->blob_depends && !program->blob.size) ANE_TRY(write_blob(workspace, program));
    const ane_mil_blob *blob = &program->blob;
    ane_mil_weight_file file = {ANE_BLOB_PATH, blob->data, blob->size};
    ane_device_source source = {.text = program->compiled->text.data,
                                .text_size = program->compiled->text.length,
                                .files = &file,
                                .file_count = blob->size > 0,
                                .key = program->key,
                                .route = ane_runtime_route(runtime, workspace->graph->rung)};
    ane_device_cache_result result;
    double start = ane_seconds();
    ane_status status = ane_device_cache_pin(runtime->cache, &program->lease, &source,
                                             workspace->graph->rung & ANE_RUNG_OLD_DIALECT,
                                             runtime->context.config, &result);
    if (result == ANE_DEVICE_CACHE_REFUSED) runtime->fault = ANE_RUNTIME_FAULT_COMPILE;
    if (!status) {
        status = ane_runtime_surfaces_prepare(workspace, program);
        for (int buffer_set = 0; !status && buffer_set <= program->has_two_sets; buffer_set++)
            status = ane_runtime_surfaces_bind(workspace, program, buffer_set);
        if (status) ane_device_cache_unpin(&program->lease);
    }
    runtime->compile_seconds += ane_seconds() - start;
    if (!status) count_cache_result(workspace, program, result);
    return status;
}

// Makes sure that the program is loaded and bound, and keeps the cache from unloading it. The
// device has its own copy of the blob from then on, so one that training does not change is freed.
static ane_status pin(ane_runtime_workspace *workspace, ane_runtime_program *program) {
    if (ane_device_cache_pin_held(workspace->runtime->cache, &program->lease))
        count_cache_result(workspace, program, ANE_DEVICE_CACHE_STILL_HELD);
    else
        ANE_TRY(load(workspace, program));
    if (!(program->blob_depends & ANE_DEPENDS_ON_PARAMETERS)) ane_mil_blob_free(&program->blob);
    return ANE_OK;
}

// Stages the next batch into the other buffer set while the device evaluates the current one. If it
// submits that batch too, it sets `ahead`.
static ane_status prepare_next(ane_runtime_workspace *workspace, ane_runtime_program *program,
                               const ane_executor_run *run) {
    ane_executor_run next = *run;
    next.inputs = *run->next;
    ANE_TRY(ane_runtime_stage(workspace, program, !program->buffer_set, &next, true));
    if (!program->streams || program->until_check <= 1) return ANE_OK;
    ANE_TRY(ane_runtime_submit(workspace, program, !program->buffer_set));
    program->ahead = true;
    program->ahead_serial = next.inputs.serial;
    program->ahead_version = ane_runtime_version(workspace, ANE_DEPENDS_ON_WEIGHTS, run);
    return ANE_OK;
}

static ane_status wait_for_evaluation(ane_runtime_workspace *workspace,
                                      ane_runtime_program *program, const ane_executor_run *run) {
    ane_status staged = run->next ? prepare_next(workspace, program, run) : ANE_OK;
    ANE_TRY(ane_runtime_wait(workspace, program, program->buffer_set));
    return staged;
}

// Whether a buffer set already holds the batch with this serial number.
static bool has_batch(const ane_runtime_workspace *workspace, const ane_runtime_program *program,
                      int buffer_set, uint64_t serial) {
    for (int i = 0; i < program->compiled->tensor_count; i++)
        if (ane_runtime_tensor_is_early(workspace, &program->compiled->tensors[i]))
            return program->states[i].versions[buffer_set] == serial;
    return false;
}

// A program that repeats an earlier one is the same loaded program, which that one checks.
static ane_status check_if_due(ane_runtime_workspace *workspace, ane_runtime_program *program,
                               const ane_executor_run *run) {
    if (workspace->compiled->partitions[program->partition].repeats) program->until_check = 1;
    return program->until_check > 0 ? ANE_OK : ane_runtime_self_check(workspace, program, run);
}

static ane_status evaluate_pinned(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                  const ane_executor_run *run) {
    if (!program->looks_ahead && program->has_two_sets) program->buffer_set = workspace->buffer_set;
    ANE_TRY(check_if_due(workspace, program, run));
    if (workspace->is_probe) return ANE_OK;
    if (program->looks_ahead &&
        has_batch(workspace, program, !program->buffer_set, run->inputs.serial))
        program->buffer_set = !program->buffer_set;
    ANE_TRY(ane_runtime_stage(workspace, program, program->buffer_set, run, false));
    if (!run->next || !program->looks_ahead)
        return ane_runtime_evaluate(workspace, program, program->buffer_set);
    ANE_TRY(ane_runtime_submit(workspace, program, program->buffer_set));
    return wait_for_evaluation(workspace, program, run);
}

ane_status ane_runtime_program_run(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                   const ane_executor_run *run, bool *overflowed) {
    bool in_flight =
        program->ahead && program->ahead_serial == run->inputs.serial &&
        program->ahead_version == ane_runtime_version(workspace, ANE_DEPENDS_ON_WEIGHTS, run);
    if (in_flight) {
        program->ahead = false;
        program->buffer_set = !program->buffer_set;
        count_cache_result(workspace, program, ANE_DEVICE_CACHE_STILL_HELD);
    } else {
        ane_runtime_program_settle(workspace, program);
        ANE_TRY(bake(workspace, program, run));
        ANE_TRY(pin(workspace, program));
    }
    ane_status status =
        (in_flight ? wait_for_evaluation : evaluate_pinned)(workspace, program, run);
    if (!program->ahead) ane_device_cache_unpin(&program->lease);
    if (status || workspace->is_probe) return status;
    if (program->looks_ahead) workspace->buffer_set = program->buffer_set;

    ane_session_info *info = workspace->runtime->context.info;
    ++*(workspace->graph->backward ? &info->evaluations : &info->other_evaluations);
    program->until_check--;
    announce(workspace, program, ANE_EVENT_EVALUATE, "evaluated");
    return ane_runtime_outputs_collect(workspace, program, overflowed);
}
