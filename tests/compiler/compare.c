#include "tests/compiler/compare.h"

#include <cjson/cJSON.h>

#include "tests/support/tensors.h"
#include "tests/support/workloads.h"

void assert_checker_accepts(ane_session *session, const char *allowed) {
    const ane_program_info *program;
    for (size_t i = 0; (program = ane_session_program(session, i)); i++) {
        ane_mil *mil;
        const ane_mil_report *report;
        assert_ok(ane_mil_create(program->text, &mil));
        if (program->blob)
            assert_ok(ane_mil_set_file(mil, program->blob_path, program->blob, program->blob_size));
        assert_ok(ane_mil_check(mil, &report));
        const ane_mil_finding_info *finding;
        for (size_t j = 0; (finding = ane_mil_finding(mil, j)); j++)
            if (!allowed || !strstr(allowed, finding->rule))
                fail_msg("line %d: %s\n%s", finding->line, finding->message, program->text);
        ane_mil_free(mil);
    }
}

void feed_all(ane_session *session, float bound) {
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_INPUT) continue;
        float *values = calloc(tensor->count, sizeof *values);
        bool indices = !strncmp(tensor->name, "labels", 6) || !strncmp(tensor->name, "tokens", 6);
        fill_uniform(values, tensor->count, i, indices ? FED_CLASSES - 0.01f : bound);
        for (size_t j = 0; indices && j < tensor->count; j++) values[j] = floorf(fabsf(values[j]));
        assert_ok(ane_session_write(session, tensor->name, values, tensor->count));
        free(values);
    }
}

static partitioning partitioning_of(ane_session *session) {
    partitioning result = {.programs = (int)ane_session_describe(session)->programs_per_step};
    for (size_t i = 0; i < count_programs(session); i++) {
        cJSON *ports = cJSON_Parse(ane_session_program(session, i)->ports);
        int inputs = cJSON_GetArraySize(cJSON_GetObjectItem(ports, "inputs"));
        int outputs = cJSON_GetArraySize(cJSON_GetObjectItem(ports, "outputs"));
        if (inputs > result.most_inputs) result.most_inputs = inputs;
        if (outputs > result.most_outputs) result.most_outputs = outputs;
        cJSON_Delete(ports);
    }
    return result;
}

partitioning compare_with_cpu(const ane_graph *graph, comparison how) {
    tensor_list gradients[2];
    float losses[2];
    partitioning result = {0};
    for (int on_sim = 0; on_sim < 2; on_sim++) {
        ane_config config = config_on(on_sim ? ANE_BACKEND_SIM : ANE_BACKEND_CPU);
        config.rung = how.rung;
        config.weights = how.weights;
        if (how.loss_scale) config.loss_scale = how.loss_scale;
        ane_session *session;
        const ane_pass_info *pass;
        assert_ok(ane_session_create(graph, &config, &session));
        feed_all(session, how.input_bound ? how.input_bound : 1);
        assert_ok(ane_session_backward(session, &pass));
        assert_false(pass->overflowed);
        const char *fallback = ane_session_describe(session)->fallback;
        if (fallback) fail_msg("%s", fallback);
        losses[on_sim] = pass->loss;
        gradients[on_sim] = read_gradients(session);
        assert_checker_accepts(session, how.warnings);
        if (on_sim) result = partitioning_of(session);
        ane_session_free(session);
    }
    assert_near(losses[1], losses[0], 2e-3 * fmaxf(1, fabsf(losses[0])));
    assert_tensors_close(&gradients[1], &gradients[0], how.tolerance ? how.tolerance : 2e-2,
                         how.rung ? how.rung : "whole");
    tensor_list_free(&gradients[0]);
    tensor_list_free(&gradients[1]);
    return result;
}
