#include "ane_train/runtime/evaluate.h"

#include "ane_train/base/clock.h"
#include "ane_train/runtime/outputs.h"

static ane_status note_evaluation(ane_runtime_state *runtime, ane_status status, double start) {
    runtime->device_seconds += ane_seconds() - start;
    if (status) runtime->fault = ANE_RUNTIME_FAULT_EVALUATION;
    return status;
}

ane_status ane_runtime_evaluate(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                int buffer_set) {
    ane_device *device = workspace->runtime->device;
    ANE_TRY(ane_runtime_outputs_mark(workspace, program, buffer_set));
    double start = ane_seconds();
    return note_evaluation(workspace->runtime,
                           device->ops->evaluate(device, program->lease.bindings[buffer_set]),
                           start);
}

ane_status ane_runtime_submit(ane_runtime_workspace *workspace, ane_runtime_program *program,
                              int buffer_set) {
    ANE_TRY(ane_runtime_outputs_mark(workspace, program, buffer_set));
    double start = ane_seconds();
    return note_evaluation(
        workspace->runtime,
        ane_device_queue_submit(workspace->runtime->queue, program->lease.bindings[buffer_set]),
        start);
}

ane_status ane_runtime_wait(ane_runtime_workspace *workspace, ane_runtime_program *program,
                            int buffer_set) {
    double start = ane_seconds();
    return note_evaluation(
        workspace->runtime,
        ane_device_queue_wait(workspace->runtime->queue, program->lease.bindings[buffer_set]),
        start);
}
