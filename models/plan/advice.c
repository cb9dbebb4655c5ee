// Completes a plan: looks for the batch size from which the Neural Engine wins, and gives advice.
#include <math.h>

#include "ane_train/base/config.h"
#include "ane_train/base/text.h"
#include "ane_train/session/auto_backend.h"
#include "models/plan/plan.h"

// The search tries no larger batch. It takes no batch that needs more memory than most Macs have.
enum { LARGEST_BATCH = 8192 };
static const double MOST_MEMORY_BYTES = 32e9;
// Programs pad a batch to a multiple of at most this.
enum { PADDED_BATCH = 64 };

static double seconds_behind(const ane_plan_estimate_info *estimate) {
    return estimate->seconds - estimate->cpu_seconds;
}

// Gives the trial's batch size to the chips that first win with it. `behind` has each chip's lag at
// the previous batch size, and gets this one's. Returns whether a chip that loses is catching up.
static bool record_trial(ane_plan *plan, const ane_plan *trial, double *behind) {
    bool catches_up = false;
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) {
        if (plan->estimates[chip].winning_batch) continue;
        double lag = seconds_behind(&trial->estimates[chip]);
        if (lag < 0) plan->estimates[chip].winning_batch = trial->info.batch;
        // A program pads a small batch, so its lag may shrink or grow by chance.
        catches_up |= lag >= 0 && (lag < behind[chip] || trial->info.batch <= PADDED_BATCH);
        behind[chip] = lag;
    }
    return catches_up;
}

// Doubles the batch size for as long as that can help.
static ane_status find_winning_batches(ane_plan *plan, const ane_data *data, ane_config config,
                                       ane_plan_kind kind) {
    double behind[ANE_COST_CHIPS];
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) behind[chip] = INFINITY;
    int largest = (int)ANE_MIN(ane_data_describe(data)->samples, (size_t)LARGEST_BATCH);
    config.batch = plan->info.batch;
    config.on_event = NULL;
    for (bool goes_on = record_trial(plan, plan, behind); goes_on && config.batch <= largest / 2;) {
        config.batch *= 2;
        ane_plan *trial;
        ane_status status = ane_plan_create_for_batch(data, &config, kind, &trial);
        // Any other failure means that this batch is too large for the graph or the device.
        if (status) return status == ANE_E_MEMORY ? status : ANE_OK;
        goes_on =
            trial->info.memory_bytes <= MOST_MEMORY_BYTES && record_trial(plan, trial, behind);
        ane_plan_free(trial);
    }
    return ANE_OK;
}

static char *advice_for(const ane_plan *plan) {
    const ane_plan_estimate_info *estimate = &plan->estimates[plan->chip];
    const char *chip = estimate->chip;
    double slowdown = estimate->seconds / estimate->cpu_seconds;
    if (plan->info.compiles_per_step)
        return ane_format(
            "Baked weights that are trained must be compiled again after each update, so use the "
            "weight mode %s.",
            plan->info.trainable_parameters < plan->info.parameters ? "mixed" : "inputs");
    if (plan->info.memory_bytes > MOST_MEMORY_BYTES)
        return ane_format(
            "A step needs about %.0f GB, so unless the Mac has that much, use a "
            "smaller batch or model, or train only adapters.",
            plan->info.memory_bytes / 1e9);
    if (plan->keeps_features)
        return ane_format(
            "The frozen backbone runs once for each sample, before steps that train "
            "only the head, and on an %s the %s should run it about %.1f times as "
            "fast as the %s.",
            chip, slowdown < 1 ? "Neural Engine" : "CPU", fmax(slowdown, 1 / slowdown),
            slowdown < 1 ? "CPU" : "Neural Engine");
    if (slowdown < 1)
        return ane_format(
            "Use the Neural Engine: on an %s it should be about %.1f times as fast as the CPU.",
            chip, 1 / slowdown);
    if (estimate->winning_batch)
        return ane_format(
            "On an %s the CPU should be about %.1f times as fast at this batch size, and the "
            "Neural Engine should win from a batch of %d.",
            chip, slowdown, estimate->winning_batch);
    return ane_format(
        "Use the CPU%s: on an %s it should be about %.1f times as fast, and a larger batch of this "
        "data is not expected to change that.",
        plan->info.auto_uses_cpu ? ", as the backend auto will" : "", chip, slowdown);
}

// Replaces a plan of the whole model by one of a step that starts from the backbone's features.
// The memory and the choice of backend stay those of the whole model, which still has to run.
static ane_status replace_by_head(ane_plan **plan, const ane_data *data, const ane_config *config) {
    ane_plan *whole = *plan, *head;
    ANE_TRY(ane_plan_create_for_batch(data, config, ANE_PLAN_HEAD, &head));
    head->chip = whole->chip;
    head->info.memory_bytes = whole->info.memory_bytes;
    head->info.cpu_memory_bytes = whole->info.cpu_memory_bytes;
    head->info.auto_uses_cpu = whole->info.auto_uses_cpu;
    ane_plan_free(whole);
    *plan = head;
    return find_winning_batches(head, data, *config, ANE_PLAN_HEAD);
}

static ane_status check_config(const ane_config *config) {
    if ((unsigned)config->weights > ANE_WEIGHTS_MIXED)
        return ane_fail(ANE_E_ARGUMENT, "weights is not a value of its enum");
    if (config->accumulate < 1)
        return ane_fail(ANE_E_ARGUMENT, "accumulate must be at least 1, not %d",
                        config->accumulate);
    return ANE_OK;
}

ane_status ane_plan_create(const ane_data *data, const ane_config *given, ane_plan **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(data);
    ane_config config;
    ANE_TRY(ane_config_read(given, &config));
    ANE_TRY(check_config(&config));
    ane_plan *plan;
    ANE_TRY(ane_plan_create_for_batch(data, &config, ANE_PLAN_WHOLE, &plan));
    plan->chip = ane_session_chip(ANE_BACKEND_ANE, NULL);
    ane_status status =
        plan->keeps_features ? ANE_OK : find_winning_batches(plan, data, config, ANE_PLAN_TRIAL);
    char *advice = status ? NULL : advice_for(plan);
    if (!status && !advice) status = ANE_E_MEMORY;
    if (!status && plan->keeps_features) status = replace_by_head(&plan, data, &config);
    if (status) {
        free(advice);
        ane_plan_free(plan);
        return status;
    }
    plan->info.chip = ane_cost_chip_name(plan->chip);
    plan->info.advice = plan->advice = advice;
    *out = plan;
    return ANE_OK;
}
