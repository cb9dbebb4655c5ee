// `ane-train plan`: shows what a training step would run where, and how long it should take.
#include "cli/commands/plan.h"

enum { SHOWN_KINDS_OF_PROGRAM = 20 };
// The table leaves out host work that moves less than this share of its first row's bytes.
static const double LEAST_SHOWN_SHARE = 1e-3;

void cli_json_estimates(cJSON *object, const ane_plan *plan, bool on_cpu, const char *key) {
    cJSON *times = cJSON_AddObjectToObject(object, key);
    const ane_plan_estimate_info *estimate;
    for (size_t i = 0; (estimate = ane_plan_estimate(plan, i)); i++) {
        double seconds = on_cpu ? estimate->cpu_seconds : estimate->seconds;
        cJSON_AddNumberToObject(times, estimate->chip, cli_short((float)(seconds * 1e6)));
    }
}

const char *cli_weights_name(ane_weights weights) {
    return cli_word("inputs|baked|mixed", (int)weights);
}

static void add_summary(cJSON *result, const ane_plan_info *info) {
    cli_json_text(result, "weights", cli_weights_name(info->weights));
    cli_json_text(result, "rung", info->rung);
    cJSON_AddNumberToObject(result, "batch", info->batch);
    cJSON_AddNumberToObject(result, "parameters", (double)info->parameters);
    cJSON_AddNumberToObject(result, "trainable_parameters", (double)info->trainable_parameters);
    cJSON_AddNumberToObject(result, "operations", info->operations);
    cJSON_AddNumberToObject(result, "programs_per_step", (double)info->programs_per_step);
    cJSON_AddNumberToObject(result, "distinct_programs", (double)info->distinct_programs);
    cJSON_AddNumberToObject(result, "compiles_per_step", (double)info->compiles_per_step);
    cJSON_AddNumberToObject(result, "host_bytes_per_step", (double)info->host_bytes_per_step);
    cJSON_AddNumberToObject(result, "estimated_memory_bytes", info->memory_bytes);
    cJSON_AddNumberToObject(result, "estimated_cpu_memory_bytes", info->cpu_memory_bytes);
    cli_json_text(result, "auto_backend", info->auto_uses_cpu ? "cpu" : "ane");
    cJSON_AddBoolToObject(result, "ranges_unmeasured", info->ranges_unmeasured);
    cli_json_text(result, "chip", info->chip);
    cli_json_text(result, "advice", info->advice);
}

static void add_lists(cJSON *result, const ane_plan *plan) {
    cJSON *list = cJSON_AddArrayToObject(result, "programs");
    const ane_plan_program_info *program;
    for (size_t i = 0; (program = ane_plan_program(plan, i)); i++) {
        cJSON *item = cli_json_item(list);
        cJSON_AddNumberToObject(item, "inputs", program->inputs);
        cJSON_AddNumberToObject(item, "outputs", program->outputs);
        cJSON_AddNumberToObject(item, "operations", program->operations);
        cJSON_AddNumberToObject(item, "port_bytes", program->port_bytes);
        cJSON_AddNumberToObject(item, "baked_bytes", program->baked_bytes);
    }
    list = cJSON_AddArrayToObject(result, "host");
    const ane_plan_host_info *work;
    for (size_t i = 0; (work = ane_plan_host_work(plan, i)); i++) {
        cJSON *item = cli_json_item(list);
        cli_json_text(item, "op", work->op);
        cli_json_text(item, "reason", work->reason);
        cJSON_AddNumberToObject(item, "count", work->count);
        cJSON_AddNumberToObject(item, "bytes", work->bytes);
    }
    cli_json_estimates(result, plan, false, "estimated_us");
    cli_json_estimates(result, plan, true, "estimated_cpu_us");
    cJSON *batches = cJSON_AddObjectToObject(result, "winning_batch");
    const ane_plan_estimate_info *estimate;
    for (size_t i = 0; (estimate = ane_plan_estimate(plan, i)); i++) {
        int batch = estimate->winning_batch;
        cJSON_AddItemToObject(batches, estimate->chip,
                              batch ? cJSON_CreateNumber(batch) : cJSON_CreateNull());
    }
}

static void print_summary(const ane_plan_info *info) {
    cli_print("Model     %s, %s of them trained\n",
              cli_plural((int64_t)info->parameters, "parameter"),
              cli_count((int64_t)info->trainable_parameters));
    cli_print("Batch     %s, %s; weights %s, rung %s\n", cli_plural(info->batch, "sample"),
              cli_amount(info->operations, "FLOP"), cli_weights_name(info->weights), info->rung);
    cli_print("Programs  %s a batch, %s distinct; %s cross to or from the host\n",
              cli_count(info->programs_per_step), cli_count(info->distinct_programs),
              cli_amount((double)info->host_bytes_per_step, "B"));
    cli_print("Memory    about %s on the Neural Engine, and at least %s on the CPU\n",
              cli_amount(info->memory_bytes, "B"), cli_amount(info->cpu_memory_bytes, "B"));
}

static bool are_alike(const ane_plan_program_info *a, const ane_plan_program_info *b) {
    return a->inputs == b->inputs && a->outputs == b->outputs && a->operations == b->operations &&
           a->port_bytes == b->port_bytes && a->baked_bytes == b->baked_bytes;
}

// Counts the programs that are like the one at `index`. Gives 0 unless that is the first of them.
static int count_alike(const ane_plan *plan, size_t index) {
    int count = 0;
    for (size_t i = 0; ane_plan_program(plan, i); i++) {
        if (!are_alike(ane_plan_program(plan, i), ane_plan_program(plan, index))) continue;
        if (i < index) return 0;
        count++;
    }
    return count;
}

static void print_programs(const ane_plan *plan) {
    if (!ane_plan_program(plan, 0)) return;
    cli_table table = {.align = "lrrrrrr"};
    cli_table_head(&table, "program|times|inputs|outputs|work|in ports|baked");
    int kinds = 0, left_out = 0;
    const ane_plan_program_info *program;
    for (size_t i = 0; (program = ane_plan_program(plan, i)); i++) {
        int count = count_alike(plan, i);
        if (count && ++kinds > SHOWN_KINDS_OF_PROGRAM) left_out += count;
        if (!count || left_out) continue;
        cli_table_cell(&table, "%zu", i);
        cli_table_cell(&table, "%d", count);
        cli_table_cell(&table, "%d", program->inputs);
        cli_table_cell(&table, "%d", program->outputs);
        cli_table_cell(&table, "%s", cli_amount(program->operations, "FLOP"));
        cli_table_cell(&table, "%s", cli_amount(program->port_bytes, "B"));
        cli_table_cell(&table, "%s", cli_amount(program->baked_bytes, "B"));
    }
    cli_print("\nOn the Neural Engine\n");
    cli_table_print(&table);
    if (left_out) cli_print("and %s; --json lists them\n", cli_plural(left_out, "other program"));
}

static void print_host_work(const ane_plan *plan) {
    cli_print("\nOn the host, besides the optimizer\n");
    cli_table table = {.align = "lrrl"};
    cli_table_head(&table, "op|times|moves|why");
    const ane_plan_host_info *work;
    int left_out = 0;
    for (size_t i = 0; (work = ane_plan_host_work(plan, i)); i++) {
        if (work->bytes < LEAST_SHOWN_SHARE * ane_plan_host_work(plan, 0)->bytes) {
            left_out += work->count;
            continue;
        }
        cli_table_cell(&table, "%s", work->op);
        cli_table_cell(&table, "%d", work->count);
        cli_table_cell(&table, "%s", cli_amount(work->bytes, "B"));
        cli_table_cell(&table, "%s", work->reason);
    }
    cli_table_print(&table);
    if (left_out) cli_print("and %s; --json lists them\n", cli_plural(left_out, "small op"));
}

static void print_estimates(const ane_plan *plan) {
    cli_print("\nEstimated time of a step (a model, not a measurement)\n");
    cli_table table = {.align = "lrrrrr"};
    cli_table_head(&table, "chip|engine|host|whole step|CPU alone|wins from batch");
    const ane_plan_estimate_info *estimate;
    for (size_t i = 0; (estimate = ane_plan_estimate(plan, i)); i++) {
        cli_table_cell(&table, "%s", estimate->chip);
        cli_table_cell(&table, "%s", cli_duration(estimate->engine_seconds));
        cli_table_cell(&table, "%s",
                       cli_duration(estimate->host_seconds + estimate->compile_seconds));
        cli_table_cell(&table, "%s", cli_duration(estimate->seconds));
        cli_table_cell(&table, "%s", cli_duration(estimate->cpu_seconds));
        cli_table_cell(&table, "%s",
                       estimate->winning_batch ? cli_count(estimate->winning_batch) : "-");
    }
    cli_table_print(&table);
}

static cli_status run_plan(const cli_call *call) {
    cli_training training;
    ane_plan *plan = NULL;
    cli_status status = cli_training_open_data(&training, NULL);
    if (!status) status = cli_check(ane_plan_create(training.data, &cli_settings.config, &plan));
    cli_training_close(&training);
    CLI_TRY(status);
    const ane_plan_info *info = ane_plan_describe(plan);
    add_summary(call->result, info);
    add_lists(call->result, plan);
    print_summary(info);
    print_programs(plan);
    print_host_work(plan);
    if (info->ranges_unmeasured)
        cli_print(
            "The model is too large to try here, so ops whose values are too large for the "
            "Neural Engine are not listed.\n");
    print_estimates(plan);
    cli_print("\n%s\n", info->advice);
    ane_plan_free(plan);
    return CLI_DONE;
}

const cli_command cli_plan_command = {
    .name = "plan",
    .summary = "Show what a training step would run where, and estimate its time on each chip",
    .details =
        "Takes train's options, works on any machine, and trains nothing. "
        "The times come from a model that was fitted to others' measurements; "
        "`ane-train bench` measures them on a Mac.",
    .examples =
        "ane-train plan\n"
        "ane-train plan --model mlp:2048,2048 --batch 512\n"
        "ane-train plan --data book.txt --init distilbert/distilgpt2 --lora 8",
    .groups = {CLI_TRAINING_OPTIONS},
    .run = run_plan,
};
