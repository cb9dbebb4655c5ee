#include "ane_train/session/auto_backend.h"

#include <stdio.h>

#include "ane_train/cost/step.h"
#include "ane_train/devices/device.h"

static ane_status estimate_step(const ane_session *session, const ane_objective *objective,
                                ane_cost_step *out) {
    const ane_config *config = &session->config;
    ane_rung rung;
    ANE_TRY(ane_rung_parse(session->info.rung, &rung));
    ane_pass_request request = {.training = true,
                                .with_loss = true,
                                .backward = true,
                                .loss = objective->loss,
                                .selected = objective->selected};
    ane_pass *pass;
    ANE_TRY(ane_pass_build(session->graph, &request, &pass));
    ane_compiler_result compiled;
    ane_status status =
        ane_compiler_compile(pass, session->graph, rung, config->weights, &compiled);
    if (!status) status = ane_cost_estimate_step(&compiled, config->accumulate, NULL, out);
    ane_compiler_result_free(&compiled);
    ane_pass_free(pass);
    return status;
}

size_t ane_session_chip(ane_backend backend, const char *quirks) {
    ane_device_identity identity;
    if (ane_device_identify(backend, quirks, &identity)) return ANE_COST_REFERENCE_CHIP;
    return ane_cost_chip_of(identity.machine);
}

static void set_expectation(ane_session *session, const ane_cost_step *step) {
    size_t chip = ane_session_chip(session->config.backend, session->quirks);
    double device = ane_cost_device_seconds(&step->times[chip]), cpu = step->times[chip].cpu;
    snprintf(session->expectation, sizeof session->expectation,
             "a step is estimated at %.2f ms on an %s's Neural Engine and %.2f ms on its CPU%s",
             1e3 * device, ane_cost_chip_name(chip), 1e3 * cpu,
             cpu < device ? ", so the backend cpu should be faster" : "");
    session->info.expectation = session->expectation;
}

ane_status ane_session_choose_backend(ane_session *session, const ane_objective *objective) {
    if (session->config.backend != ANE_BACKEND_AUTO || !session->on_device) return ANE_OK;
    ane_cost_step step;
    ane_status status = estimate_step(session, objective, &step);
    // The runtime reports a pass that cannot be written on this rung, and tries the others.
    if (status) return status == ANE_E_DEVICE ? ANE_OK : status;
    if (!ane_cost_host_outlasts_cpu(&step)) {
        set_expectation(session, &step);
        return ANE_OK;
    }
    const ane_cost_step_times *times = &step.times[ANE_COST_REFERENCE_CHIP];
    ane_set_error(
        "beside the Neural Engine, the host's share alone is estimated at %.1f times a whole CPU "
        "step; the backend ane uses the Neural Engine anyway",
        times->host / times->cpu);
    ane_session_fall_back(session);
    return ane_session_ensure_executor(session);
}
