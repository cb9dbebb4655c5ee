// `ane-train compare`: what fp16 does to a gradient step.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/config_file.h"
#include "cli/train/run_folder.h"

enum { LARGEST_EXPONENT = 24 };

static int against = 2;

static const cli_group compare_options = {
    "Comparing",
    (const cli_option[]){
        {"against", CLI_CHOICE, &against, "ane|sim|cpu", .help = "The backend to take as right"},
        {0},
    },
};

static const char *const quantity_keys[] = {"activations", "activation_gradients",
                                            "parameter_gradients"};
static const char *const quantity_titles[] = {"activation", "activation's gradient",
                                              "parameter's gradient"};

static const char *const result_names[] = {
    [ANE_DIFFERENCE_OVERFLOW] = "overflow",
    [ANE_DIFFERENCE_ZERO] = "zero",
    [ANE_DIFFERENCE_OK] = "ok",
    [ANE_DIFFERENCE_UNDERFLOW] = "underflow",
    [ANE_DIFFERENCE_INEXACT] = "inexact",
};

// Formats one number, or gives "-" if it is not finite.
#define FINITE(format, value) (isfinite(value) ? cli_format(format, value) : "-")

static void add_tensor(const ane_difference *d, cli_table *table, cJSON *item) {
    cli_json_text(item, "name", d->name);
    cJSON_AddNumberToObject(item, "relative_error", d->relative_error);
    cJSON_AddNumberToObject(item, "cosine", d->cosine);
    cJSON_AddNumberToObject(item, "flushed", d->flushed);
    cJSON_AddNumberToObject(item, "largest", d->largest);
    cJSON_AddNumberToObject(item, "headroom_bits", d->headroom_bits);
    cli_json_text(item, "verdict", result_names[d->result]);
    cli_table_cell(table, "%s", d->name);
    cli_table_cell(table, "%s", FINITE("%.1e", d->relative_error));
    cli_table_cell(table, "%s", FINITE("%.6f", d->cosine));
    cli_table_cell(table, "%s", cli_percent(d->flushed));
    cli_table_cell(table, "%.3g", d->largest);
    cli_table_cell(table, "%s", FINITE("%.1f bits", d->headroom_bits));
    cli_table_cell(table, "%s", d->result == ANE_DIFFERENCE_OK ? "" : result_names[d->result]);
}

static void show_tensors(const ane_comparison *comparison, cJSON *result) {
    for (size_t quantity = 0; quantity < ANE_LENGTH(quantity_keys); quantity++) {
        cJSON *list = cJSON_AddArrayToObject(result, quantity_keys[quantity]);
        cli_table table = {.align = "lrrrrrl"};
        cli_table_cell(&table, "%-21s", quantity_titles[quantity]);
        cli_table_head(&table, "  error|  cosine|flushed| largest| headroom|");
        const ane_difference *d;
        for (size_t i = 0; (d = ane_comparison_tensor(comparison, i)); i++)
            if (d->quantity == quantity) add_tensor(d, &table, cli_json_item(list));
        cli_print("\n");
        cli_table_print(&table);
    }
    cli_print("\n");
}

// Names the layers that have a tensor with this result.
static void show_layers(const ane_comparison *comparison, ane_difference_result wanted,
                        const char *title, cJSON *result) {
    cJSON *list = cJSON_AddArrayToObject(result, result_names[wanted]),
          *seen = cJSON_CreateObject();
    ane_text names = {0};
    const ane_difference *d;
    for (size_t i = 0; (d = ane_comparison_tensor(comparison, i)); i++) {
        const char *layer = cli_format("%.*s", (int)strcspn(d->name, "."), d->name);
        if (d->result != wanted || cJSON_HasObjectItem(seen, layer)) continue;
        cJSON_AddTrueToObject(seen, layer);
        cJSON_AddItemToArray(list, cJSON_CreateString(layer));
        ane_text_printf(&names, "%s%s", names.length ? ", " : "", layer);
    }
    cJSON_Delete(seen);
    if (!names.length) return;
    cli_style(CLI_YELLOW);
    cli_print("%s: %s", title, cli_keep(&names));
    cli_style(CLI_PLAIN);
    cli_print("\n");
}

// Adds up the relative errors of the parameters' gradients. Each is capped at 1, so that one
// gradient that is far off does not outweigh all the others.
static double total_gradient_error(const ane_comparison *comparison) {
    double total = 0;
    const ane_difference *d;
    for (size_t i = 0; (d = ane_comparison_tensor(comparison, i)); i++)
        if (d->quantity == ANE_QUANTITY_PARAMETER_GRADIENT && d->result != ANE_DIFFERENCE_ZERO)
            total += fmin(d->relative_error, 1);
    return total;
}

typedef struct {
    double lowest, highest;  // These scales keep all errors within tolerance, or are NaN.
    double best, best_error;
} scale_range;

static void show_range(const scale_range *range, double tolerance, cJSON *object) {
    cJSON_AddNumberToObject(object, "lowest", range->lowest);
    cJSON_AddNumberToObject(object, "highest", range->highest);
    cJSON_AddNumberToObject(object, "best", range->best);
    if (!isnan(range->lowest))
        cli_print("Loss scales from %.0f to %.0f keep every parameter's gradient within %.0f%%.\n",
                  range->lowest, range->highest, 100 * tolerance);
    else if (!isnan(range->best))
        cli_print(
            "No loss scale keeps every parameter's gradient within %.0f%%; %.0f comes closest.\n",
            100 * tolerance, range->best);
    else
        cli_print("The step overflows even at a loss scale of 1.\n");
}

static cli_status try_loss_scales(ane_comparison *comparison, double tolerance, cJSON *result) {
    cJSON *object = cJSON_AddObjectToObject(result, "loss_scales");
    cJSON *tried = cJSON_AddArrayToObject(object, "tried");
    scale_range range = {NAN, NAN, NAN, INFINITY};
    for (int exponent = 0; exponent <= LARGEST_EXPONENT; exponent++) {
        float scale = ldexpf(1, exponent);
        cli_bar("loss scales", (double)exponent / (double)LARGEST_EXPONENT, "%.0f", scale);
        const ane_comparison_info *pass;
        CLI_TRY(cli_check(ane_comparison_run(comparison, scale, &pass)));
        double total_error = total_gradient_error(comparison);
        cJSON *item = cli_json_item(tried);
        cJSON_AddNumberToObject(item, "scale", scale);
        cJSON_AddNumberToObject(item, "worst_error", pass->worst_gradient_error);
        cJSON_AddBoolToObject(item, "overflowed", pass->overflowed);
        if (pass->overflowed) break;
        if (total_error <= range.best_error) {
            range.best = scale;
            range.best_error = total_error;
        }
        if (pass->worst_gradient_error > tolerance) continue;
        if (isnan(range.lowest)) range.lowest = scale;
        range.highest = scale;
    }
    show_range(&range, tolerance, object);
    return CLI_DONE;
}

static cli_status compare(ane_comparison *comparison, ane_session *tested_session,
                          ane_session *reference_session, int samples, cJSON *result) {
    float scale = ane_session_describe(tested_session)->loss_scale;
    const ane_comparison_info *pass;
    CLI_TRY(cli_check(ane_comparison_run(comparison, scale, &pass)));
    const ane_session_info *tested = ane_session_describe(tested_session);
    const char *reference = ane_session_describe(reference_session)->backend;
    cli_json_backend(result, tested);
    cli_json_text(result, "against", reference);
    cJSON_AddNumberToObject(result, "samples", samples);
    cJSON_AddNumberToObject(result, "loss_scale", scale);
    cJSON_AddNumberToObject(result, "loss", cli_short(pass->loss));
    cJSON_AddNumberToObject(result, "reference_loss", cli_short(pass->reference_loss));
    cJSON_AddBoolToObject(result, "overflowed", pass->overflowed);
    cli_print("%s against %s, on one batch of %d, at a loss scale of %.9g\n",
              cli_describe_backend(tested), reference, samples, scale);
    cli_print("loss %.6f against %.6f\n", pass->loss, pass->reference_loss);
    show_tensors(comparison, result);
    show_layers(comparison, ANE_DIFFERENCE_UNDERFLOW, "Layers that underflow", result);
    show_layers(comparison, ANE_DIFFERENCE_OVERFLOW, "Layers that overflow, or nearly", result);
    show_layers(comparison, ANE_DIFFERENCE_INEXACT, "Layers that are inexact", result);
    if (pass->overflowed) cli_print("Training would skip this step, as it overflowed.\n");
    return tested->half_precision ? try_loss_scales(comparison, pass->tolerance, result) : CLI_DONE;
}

// Takes a run's settings and weights. Its backend is left out, because that says where the run was
// trained and not what to compare.
static cli_status adopt_run(const char *run) {
    const char *saved = cli_join(run, CLI_CONFIG_FILE);
    ane_backend backend = cli_settings.config.backend;
    if (ane_path_exists(saved) && !cli_is_pretrained_folder(run))
        CLI_TRY(cli_config_read(saved, false));
    cli_settings.config.backend = backend;
    cli_settings.init = run;
    return CLI_DONE;
}

// Opens the tested backend. Under `auto` that is the Neural Engine, or else its simulator.
static cli_status open_tested(cli_training *training) {
    ane_config *config = &cli_settings.config;
    if (config->backend != ANE_BACKEND_AUTO) return cli_training_open(training);
    ane_event_fn show_event = config->on_event;
    config->on_event = NULL;
    cli_status status = cli_training_open(training);
    config->on_event = show_event;
    if (status || ane_session_describe(cli_session(training->trainer))->half_precision)
        return status;
    cli_note("The Neural Engine cannot be used here, so its simulator is compared.");
    cli_training_close(training);
    config->backend = ANE_BACKEND_SIM;
    return cli_training_open(training);
}

static cli_status open_reference(const cli_training *training, ane_trainer **out) {
    static const ane_backend backends[] = {ANE_BACKEND_ANE, ANE_BACKEND_SIM, ANE_BACKEND_CPU};
    ane_config config = cli_settings.config;
    config.backend = backends[against];
    config.quirks = config.rung = NULL;
    return cli_training_add_trainer(training, &config, out);
}

static cli_status feed(ane_session *session, const ane_batch *batch) {
    CLI_TRY(cli_check(ane_session_feed(session, "x", batch->x)));
    return cli_check(ane_session_feed(session, "y", batch->y));
}

static cli_status compare_first_batch(ane_loader *loader, ane_session *tested,
                                      ane_session *reference, cJSON *result) {
    const ane_batch *batch;
    CLI_TRY(cli_check(ane_loader_batch(loader, 0, &batch)));
    CLI_TRY(feed(tested, batch));
    CLI_TRY(feed(reference, batch));
    ane_comparison *comparison;
    CLI_TRY(cli_check(ane_comparison_create(tested, reference, &comparison)));
    cli_status status = compare(comparison, tested, reference, batch->x.count, result);
    ane_comparison_free(comparison);
    return status;
}

static cli_status open_loader(const cli_training *training, ane_loader **out) {
    ane_config config = cli_settings.config;
    config.window = ane_model_describe(ane_trainer_model(training->trainer))->window;
    return cli_check(ane_loader_create(training->data, &config, out));
}

static cli_status run(const cli_call *call) {
    if (call->count) CLI_TRY(adopt_run(call->operands[0]));
    cli_training training;
    ane_trainer *reference = NULL;
    ane_loader *loader = NULL;
    cli_status status = open_tested(&training);
    if (!status) status = open_reference(&training, &reference);
    if (!status) status = open_loader(&training, &loader);
    if (!status)
        status = compare_first_batch(loader, cli_session(training.trainer), cli_session(reference),
                                     call->result);
    ane_trainer_free(reference);
    ane_loader_free(loader);
    cli_training_close(&training);
    return status;
}

const cli_command cli_compare_command = {
    .name = "compare",
    .operands = "[RUN]",
    .summary = "See what fp16 does to each layer's activations and gradients",
    .details =
        "It runs one batch with the same weights on two backends: the Neural Engine, or its "
        "simulator where there is none, and the CPU. Then it tries each loss scale. With "
        "RUN it takes that run's settings and weights.",
    .examples =
        "ane-train compare --model mlp:256,128\n"
        "ane-train compare digits --loss-scale 1",
    .groups = {&compare_options, CLI_TRAINING_OPTIONS},
    .run = run,
};
