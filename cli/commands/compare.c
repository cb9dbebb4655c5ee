// `ane-train compare`: what fp16 does to a gradient step.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/comparison.h"
#include "cli/support/files.h"
#include "cli/train/config_file.h"
#include "cli/train/run_folder.h"

static const double tolerance = 0.1;  // Of a tensor's error, and of its share flushed to zero.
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

static const char *verdict(const cli_difference *d) {
    if (!(d->largest < CLI_OVERFLOW / 2)) return "overflow";
    if (d->vanishes) return "zero";
    if (d->error <= tolerance) return "ok";
    return d->flushed > tolerance ? "underflow" : "inexact";
}

static void add_tensor(const cli_difference *d, cli_table *table, cJSON *item) {
    double headroom = log2(CLI_OVERFLOW / d->largest);
    cli_json_text(item, "name", d->name);
    cJSON_AddNumberToObject(item, "relative_error", d->vanishes ? NAN : d->error);
    cJSON_AddNumberToObject(item, "cosine", d->vanishes ? NAN : d->cosine);
    cJSON_AddNumberToObject(item, "flushed", d->flushed);
    cJSON_AddNumberToObject(item, "largest", d->largest);
    cJSON_AddNumberToObject(item, "headroom_bits", headroom);
    cli_json_text(item, "verdict", verdict(d));
    cli_table_cell(table, "%s", d->name);
    cli_table_cell(table, "%s", d->vanishes ? "-" : cli_format("%.1e", d->error));
    cli_table_cell(table, "%s",
                   d->vanishes || isnan(d->cosine) ? "-" : cli_format("%.6f", d->cosine));
    cli_table_cell(table, "%s", cli_percent(d->flushed));
    cli_table_cell(table, "%.3g", d->largest);
    cli_table_cell(table, "%s", isfinite(headroom) ? cli_format("%.1f bits", headroom) : "-");
    cli_table_cell(table, "%s", strcmp(verdict(d), "ok") == 0 ? "" : verdict(d));
}

static void show_tensors(const cli_comparison *c, cJSON *result) {
    for (size_t quantity = 0; quantity < CLI_COUNT(quantity_keys); quantity++) {
        cJSON *list = cJSON_AddArrayToObject(result, quantity_keys[quantity]);
        cli_table table = {.align = "lrrrrrl"};
        cli_table_cell(&table, "%-21s", quantity_titles[quantity]);
        cli_table_head(&table, "  error|  cosine|flushed| largest| headroom|");
        for (size_t i = 0; i < c->count; i++)
            if (c->tensors[i].quantity == quantity)
                add_tensor(&c->tensors[i], &table, cli_json_item(list));
        cli_print("\n");
        cli_table_print(&table);
    }
    cli_print("\n");
}

// Names the layers that have a tensor with this verdict.
static void show_layers(const cli_comparison *c, const char *wanted, const char *title,
                        cJSON *result) {
    cJSON *list = cJSON_AddArrayToObject(result, wanted), *seen = cJSON_CreateObject();
    cli_text names = {0};
    for (size_t i = 0; i < c->count; i++) {
        const cli_difference *d = &c->tensors[i];
        const char *layer = cli_format("%.*s", (int)strcspn(d->name, "."), d->name);
        if (strcmp(verdict(d), wanted) != 0 || cJSON_HasObjectItem(seen, layer)) continue;
        cJSON_AddTrueToObject(seen, layer);
        cJSON_AddItemToArray(list, cJSON_CreateString(layer));
        cli_add(&names, "%s%s", names.length ? ", " : "", layer);
    }
    cJSON_Delete(seen);
    if (!names.length) return;
    cli_style(CLI_YELLOW);
    cli_print("%s: %s", title, cli_keep(&names));
    cli_style(CLI_PLAIN);
    cli_print("\n");
}

typedef struct {
    double worst;
    double sum;  // With each error capped at 1: a gradient that is lost counts once, however lost.
} gradient_errors;

static gradient_errors errors_of(const cli_comparison *c) {
    gradient_errors errors = {0};
    for (const cli_difference *d = c->tensors; d < c->tensors + c->count; d++) {
        if (d->quantity != CLI_PARAMETER_GRADIENT || d->vanishes) continue;
        errors.worst = fmax(errors.worst, isnan(d->error) ? INFINITY : d->error);
        errors.sum += fmin(d->error, 1);
    }
    return errors;
}

typedef struct {
    double lowest, highest;  // Of the scales that work. NaN if none does.
    double best, best_error;
} scale_range;

static void show_range(const scale_range *range, cJSON *object) {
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

static cli_status try_loss_scales(cli_comparison *c, cJSON *result) {
    cJSON *object = cJSON_AddObjectToObject(result, "loss_scales");
    cJSON *tried = cJSON_AddArrayToObject(object, "tried");
    scale_range range = {NAN, NAN, NAN, INFINITY};
    for (int exponent = 0; exponent <= LARGEST_EXPONENT; exponent++) {
        float scale = ldexpf(1, exponent);
        cli_bar("loss scales", (double)exponent / (double)LARGEST_EXPONENT, "%.0f", scale);
        CLI_TRY(cli_comparison_run(c, scale));
        gradient_errors errors = errors_of(c);
        cJSON *item = cli_json_item(tried);
        cJSON_AddNumberToObject(item, "scale", scale);
        cJSON_AddNumberToObject(item, "worst_error", errors.worst);
        cJSON_AddBoolToObject(item, "overflowed", c->overflowed);
        if (c->overflowed) break;
        if (errors.sum <= range.best_error) {
            range.best = scale;
            range.best_error = errors.sum;
        }
        if (errors.worst > tolerance) continue;
        if (isnan(range.lowest)) range.lowest = scale;
        range.highest = scale;
    }
    show_range(&range, object);
    return CLI_DONE;
}

static cli_status compare(cli_comparison *c, cJSON *result) {
    CLI_TRY(cli_comparison_start(c));
    float scale = ane_session_describe(c->tested)->loss_scale;
    CLI_TRY(cli_comparison_run(c, scale));
    const ane_session_info *tested = ane_session_describe(c->tested);
    const char *reference = ane_session_describe(c->reference)->backend;
    cli_json_backend(result, tested);
    cli_json_text(result, "against", reference);
    cJSON_AddNumberToObject(result, "samples", c->batch->x.count);
    cJSON_AddNumberToObject(result, "loss_scale", scale);
    cJSON_AddNumberToObject(result, "loss", cli_short(c->loss));
    cJSON_AddNumberToObject(result, "reference_loss", cli_short(c->reference_loss));
    cJSON_AddBoolToObject(result, "overflowed", c->overflowed);
    cli_print("%s against %s, on one batch of %d, at a loss scale of %.9g\n",
              cli_describe_backend(tested), reference, c->batch->x.count, scale);
    cli_print("loss %.6f against %.6f\n", c->loss, c->reference_loss);
    show_tensors(c, result);
    show_layers(c, "underflow", "Layers that underflow", result);
    show_layers(c, "overflow", "Layers that overflow, or nearly", result);
    show_layers(c, "inexact", "Layers that are inexact", result);
    if (c->overflowed) cli_print("Training would skip this step, as it overflowed.\n");
    return tested->half_precision ? try_loss_scales(c, result) : CLI_DONE;
}

// The run's backend is left out: it says where the run was trained, not what to compare.
static cli_status adopt_run(const char *run) {
    const char *saved = cli_join(run, CLI_CONFIG_FILE);
    ane_backend backend = cli_settings.config.backend;
    if (cli_exists(saved)) CLI_TRY(cli_config_read(saved, false));
    cli_settings.config.backend = backend;
    cli_settings.init = run;
    return CLI_DONE;
}

// The device, or where there is none its simulator.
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

static cli_status open_batch(const cli_training *training, ane_loader **loader,
                             const ane_batch **out) {
    ane_config config = cli_settings.config;
    config.window = ane_model_describe(ane_trainer_model(training->trainer))->window;
    CLI_TRY(cli_check(ane_loader_create(training->data, &config, loader)));
    return cli_check(ane_loader_batch(*loader, 0, out));
}

static cli_status run(const cli_call *call) {
    if (call->count) CLI_TRY(adopt_run(call->operands[0]));
    cli_training training;
    ane_trainer *reference = NULL;
    ane_loader *loader = NULL;
    cli_comparison comparison = {0};
    cli_status status = open_tested(&training);
    if (!status) status = open_reference(&training, &reference);
    if (!status) status = open_batch(&training, &loader, &comparison.batch);
    if (!status) {
        comparison.tested = cli_session(training.trainer);
        comparison.reference = cli_session(reference);
        status = compare(&comparison, call->result);
    }
    free(comparison.tensors);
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
