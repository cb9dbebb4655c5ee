// Measures how large a model's values are, since those that overflow the device stay on the host.
#include "ane_train/base/memory.h"
#include "ane_train/runtime/calibration.h"
#include "models/model.h"
#include "models/plan/plan.h"

static ane_status gather_first_batch(ane_model *model, ane_loader *loader,
                                     ane_executor_inputs *out) {
    ane_session *session = model->session;
    const ane_batch *batch;
    ANE_TRY(ane_loader_batch(loader, 0, &batch));
    ANE_TRY(ane_model_feed(model, batch, false));
    ane_session_plan fed = {.needs_feed = ane_alloc(session->feed_count, sizeof(bool))};
    if (!fed.needs_feed) return ANE_E_MEMORY;
    for (size_t i = 0; i < session->feed_count; i++)
        fed.needs_feed[i] = session->feeds[i].now.count > 0;
    ane_status status = ane_feeds_gather(session, &fed, out);
    free(fed.needs_feed);
    return status;
}

static ane_status measure(ane_model *model, ane_loader *loader, const ane_pass *pass, float **peaks,
                          bool *too_large) {
    ane_executor_inputs inputs;
    ANE_TRY(gather_first_batch(model, loader, &inputs));
    *peaks = ane_alloc(pass->graph->node_count, sizeof **peaks);
    if (!*peaks) return ANE_E_MEMORY;
    return ane_runtime_measure_peaks(model->session->executor, pass, inputs, *peaks, too_large);
}

ane_status ane_plan_measure_peaks(const ane_data *data, const ane_config *config,
                                  const ane_pass *pass, float **peaks) {
    *peaks = NULL;
    ane_config on_cpu = *config;
    on_cpu.backend = ANE_BACKEND_CPU;
    on_cpu.quirks = on_cpu.rung = NULL;
    ane_model *model;
    ANE_TRY(ane_model_create(data, &on_cpu, &model));
    on_cpu.window = model->info.window;
    ane_loader *loader;
    bool too_large = false;
    ane_status status = ane_loader_create(data, &on_cpu, &loader);
    if (!status) status = measure(model, loader, pass, peaks, &too_large);
    ane_model_free(model);
    ane_loader_free(loader);
    if (status || !too_large) {
        free(*peaks);
        *peaks = NULL;
    }
    return status;
}
