// Times training steps, and shows each time beside the plan's estimate of it.
#include "cli/commands/bench.h"
#include "cli/commands/plan.h"

enum { WARM_UP = 2, MAX_STEPS = 1000, SIMULATED_STEPS = 5 };
static const double STEP_SECONDS = 0.4;

typedef struct {
    ane_session_info before, after;  // These are from either side of the timed steps.
    int steps;
    double seconds;
} timing;

static ane_status take_steps(ane_trainer *trainer, bool simulated, timing *out) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < WARM_UP; i++) status = ane_trainer_step(trainer, NULL);
    *out = (timing){.before = *ane_session_describe(cli_session(trainer))};
    double start = cli_now();
    for (bool enough = false; !status && !enough;) {
        status = ane_trainer_step(trainer, NULL);
        out->steps++;
        out->seconds = cli_now() - start;
        enough = simulated ? out->steps == SIMULATED_STEPS
                           : out->steps == MAX_STEPS || out->seconds >= STEP_SECONDS;
    }
    out->after = *ane_session_describe(cli_session(trainer));
    return status;
}

static void add_row(const timing *timed, const ane_plan *plan, cJSON *row) {
    const ane_session_info *before = &timed->before, *after = &timed->after;
    bool on_device = after->half_precision;
    cJSON_AddStringToObject(row, "backend", after->backend);
    if (on_device) cli_json_text(row, "weights", cli_weights_name(cli_settings.config.weights));
    cli_json_text(row, "rung", after->rung);
    cJSON_AddNumberToObject(row, "steps", timed->steps);
    cJSON_AddNumberToObject(row, "compiles", (double)(after->compiles - before->compiles));
    cJSON_AddNumberToObject(row, "evaluations", (double)(after->evaluations - before->evaluations));
    cJSON_AddNumberToObject(row, "programs_per_step", (double)after->programs_per_step);
    cJSON_AddNumberToObject(row, "host_bytes_per_step", (double)after->host_bytes_per_step);
    if (cli_settings.config.backend != ANE_BACKEND_SIM)
        cJSON_AddNumberToObject(row, "us_per_step",
                                cli_short((float)(1e6 * timed->seconds / timed->steps)));
    cli_json_estimates(row, plan, !on_device, "estimated_us");
}

// Times cli_settings.config, and sets `*chip` to the one whose estimates the table shows.
static cli_status time_steps(cli_training *training, cJSON *rows, const char **chip) {
    const ane_config *config = &cli_settings.config;
    ane_plan *plan;
    CLI_TRY(cli_check(ane_plan_create(training->data, config, &plan)));
    *chip = cli_format("%s", ane_plan_describe(plan)->chip);
    timing timed;
    cli_status status = cli_training_open_trainer(training);
    if (!status)
        status =
            cli_check(take_steps(training->trainer, config->backend == ANE_BACKEND_SIM, &timed));
    if (!status) add_row(&timed, plan, cli_json_item(rows));
    ane_trainer_free(training->trainer);
    training->trainer = NULL;
    ane_plan_free(plan);
    return status;
}

static double number_at(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static void print_rows(const cJSON *rows, const char *chip) {
    cli_table table = {.align = "llrrrrrr"};
    cli_table_head(&table, cli_format("backend|weights|steps|compiles|programs|host bytes|measured|"
                                      "estimate for an %s",
                                      chip));
    for (const cJSON *row = rows->child; row; row = row->next) {
        const char *weights = cJSON_GetStringValue(cJSON_GetObjectItem(row, "weights"));
        bool is_timed = cJSON_HasObjectItem(row, "us_per_step");
        double estimate = number_at(cJSON_GetObjectItem(row, "estimated_us"), chip);
        cli_table_cell(&table, "%s", cJSON_GetStringValue(cJSON_GetObjectItem(row, "backend")));
        cli_table_cell(&table, "%s", weights ? weights : "-");
        cli_table_cell(&table, "%s", cli_count((int64_t)number_at(row, "steps")));
        cli_table_cell(&table, "%s", cli_count((int64_t)number_at(row, "compiles")));
        cli_table_cell(&table, "%s", cli_count((int64_t)number_at(row, "programs_per_step")));
        cli_table_cell(&table, "%s", cli_amount(number_at(row, "host_bytes_per_step"), "B"));
        cli_table_cell(&table, "%s",
                       is_timed ? cli_duration(number_at(row, "us_per_step") / 1e6) : "-");
        cli_table_cell(&table, "%s", cli_duration(estimate / 1e6));
    }
    cli_print("\nA training step on %s, batch %d\n", cli_safe(cli_settings.data),
              cli_settings.config.batch);
    cli_table_print(&table);
}

// Baked weights compile at every step, so unless they are asked for, only the default model is
// timed with them.
static bool adds_baked_weights(void) {
    const ane_config *config = &cli_settings.config;
    return !cli_given(&config->weights) && !cli_given(&config->model) &&
           !cli_given(&cli_settings.data) && !cli_settings.init;
}

cli_status cli_bench_steps(cli_training *training, const ane_config *device, cJSON *result) {
    ane_config *config = &cli_settings.config;
    config->steps = WARM_UP + MAX_STEPS;
    config->patience = 0;
    config->drop_last = ane_data_describe(training->data)->samples >= (size_t)config->batch;
    config->backend = ANE_BACKEND_CPU;
    config->quirks = NULL;
    cJSON *rows = cJSON_AddArrayToObject(result, "steps");
    const char *chip;
    CLI_TRY(time_steps(training, rows, &chip));
    cli_status status = CLI_DONE;
    if (device) {
        config->backend = device->backend;
        config->route = device->route;
        config->quirks = device->quirks;
        status = time_steps(training, rows, &chip);
    }
    if (device && !status && adds_baked_weights()) {
        config->weights = ANE_WEIGHTS_BAKED;
        status = time_steps(training, rows, &chip);
    }
    print_rows(rows, chip);
    return status;
}
