// The doctor's short training run trains on the built-in digits, on the device and on the CPU, and
// compares the losses.
#include <math.h>

#include "cli/doctor/doctor.h"

enum { STEPS = 30, BAKED_STEPS = 8 };
static const double MAX_LOSS_GAP = 0.03;

typedef struct {
    float losses[STEPS];
    const char *backend, *route, *rung, *fallback, *kernels;
    double device_share;
    int64_t programs_per_step, host_bytes_per_step;
} outcome;

static const char *copy_or_null(const char *text) {
    return text ? cli_format("%s", text) : NULL;
}

static ane_status train(const ane_data *data, const ane_config *config, outcome *out) {
    ane_trainer *trainer;
    ane_status status = ane_trainer_create(data, config, &trainer);
    for (int i = 0; !status && i < config->steps; i++) {
        const ane_step *step;
        status = ane_trainer_step(trainer, &step);
        if (!status) out->losses[i] = step->loss;
    }
    if (!status) {
        const ane_session_info *info =
            ane_session_describe(ane_model_session(ane_trainer_model(trainer)));
        out->backend = copy_or_null(info->backend);
        out->route = copy_or_null(info->route);
        out->rung = copy_or_null(info->rung);
        out->fallback = copy_or_null(info->fallback);
        out->kernels = copy_or_null(info->kernels);
        out->programs_per_step = info->programs_per_step;
        out->host_bytes_per_step = info->host_bytes_per_step;
        out->device_share = info->device_share;
    }
    ane_trainer_free(trainer);
    return status;
}

static void report(const ane_config *config, const outcome *run, const outcome *reference,
                   cJSON *record) {
    int steps = (int)config->steps;
    double gap = 0, first = run->losses[0], last = run->losses[steps - 1];
    for (int i = 0; i < steps; i++) gap = fmax(gap, fabsf(run->losses[i] - reference->losses[i]));
    bool on_cpu = config->backend == ANE_BACKEND_CPU;
    bool passed = last < first && gap <= MAX_LOSS_GAP && (on_cpu || run->programs_per_step > 0);
    const char *summary = cli_format("loss %.3f to %.3f on %s", first, last, run->backend);
    if (run->rung)
        summary = cli_format("%s, within %.4f of the CPU's; rung %s", summary, gap, run->rung);
    cJSON_AddStringToObject(record, "status", passed ? "passed" : "failed");
    cJSON_AddStringToObject(record, "summary", summary);
    cJSON *details = cJSON_AddObjectToObject(record, "details");
    cli_json_text(details, "backend", run->backend);
    cli_json_text(details, "route", run->route);
    cli_json_text(details, "rung", run->rung);
    cli_json_text(details, "fallback", run->fallback);
    cli_json_text(details, "kernels", run->kernels);
    cJSON_AddNumberToObject(details, "steps", steps);
    cJSON_AddNumberToObject(details, "last_loss", cli_short((float)last));
    cJSON_AddNumberToObject(details, "gap_to_cpu", cli_short((float)gap));
    cJSON_AddNumberToObject(details, "programs_per_step", (double)run->programs_per_step);
    cJSON_AddNumberToObject(details, "host_bytes_per_step", (double)run->host_bytes_per_step);
    cJSON_AddNumberToObject(details, "device_share", cli_short((float)run->device_share));
}

ane_status cli_doctor_train(const ane_config *given, cJSON *record) {
    ane_config config = *given, on_cpu = ane_config_default();
    if (config.backend == ANE_BACKEND_AUTO) config.backend = ANE_BACKEND_ANE;
    on_cpu.backend = ANE_BACKEND_CPU;
    on_cpu.model = config.model = "mlp:64";
    on_cpu.batch = config.batch = 64;
    on_cpu.steps = config.steps = config.weights == ANE_WEIGHTS_BAKED ? BAKED_STEPS : STEPS;
    outcome run = {0}, reference = {0};
    ane_data *data;
    ane_status status = ane_data_open("sample", ANE_SPLIT_TRAIN, &data);
    if (!status) status = train(data, &on_cpu, &reference);
    if (!status) status = train(data, &config, &run);
    ane_data_free(data);
    if (!status) report(&config, &run, &reference, record);
    if (status != ANE_E_DEVICE) return status;
    cJSON_AddStringToObject(record, "status", "failed");
    cJSON_AddStringToObject(record, "summary", ane_last_error());
    return ANE_OK;
}
