// ane-train bench: times the device, and a training step on it beside the CPU.
#include <string.h>

#include "cli/commands/bench.h"
#include "cli/doctor/doctor.h"

typedef struct {
    const char *key, *head;
    int decimals;
    bool is_time;  // The column is left out on the simulator.
} column;

typedef struct {
    const char *probe, *key, *title;
    column columns[8];
} section;

static const section device_sections[] = {
    {"floor",
     "dispatch",
     "Dispatch floor",
     {{"in_flight", "in flight", 0, false},
      {"evaluations", "evaluations", 0, false},
      {"us_per_evaluation", "us each", 1, true}}},
    {"compile",
     "compile",
     "Compile and load",
     {{"kind", "cache", 0, false},
      {"programs", "programs", 0, false},
      {"ms_per_program", "ms each", 1, true}}},
    {"throughput",
     "products",
     "Square weights times 256 columns: matmul takes them as an input, conv as constants",
     {{"kind", "op", 0, false},
      {"depth", "side", 0, false},
      {"weight_bytes", "bytes of weights", 0, false},
      {"flop", "FLOP", 0, false},
      {"us_per_evaluation", "us", 1, true},
      {"tflops", "TFLOPS", 3, true},
      {"gb_per_second", "GB/s", 1, true}}},
};

static const char *cell(const cJSON *row, const column *of) {
    const cJSON *value = cJSON_GetObjectItem(row, of->key);
    if (cJSON_IsString(value)) return value->valuestring;
    if (!cJSON_IsNumber(value)) return "-";
    if (!of->decimals) return cli_count((int64_t)(value->valuedouble + 0.5));
    return cli_format("%.*f", of->decimals, value->valuedouble);
}

static void print_section(const section *part, const cJSON *rows, bool timed) {
    size_t count = 0;
    while (part->columns[count].key && (timed || !part->columns[count].is_time)) count++;
    cli_table table = {.align = cli_format("%.*s", (int)count, "lrrrrrrr")};
    for (size_t i = 0; i < count; i++) cli_table_cell(&table, "%s", part->columns[i].head);
    for (const cJSON *row = rows->child; row; row = row->next)
        for (size_t i = 0; i < count; i++)
            cli_table_cell(&table, "%s", cell(row, &part->columns[i]));
    cli_print("\n%s\n", part->title);
    cli_table_print(&table);
}

// Opens the machine on the first route and dialect that give right values.
static cli_status open_working_route(ane_config config, ane_machine **machine, const char **dialect,
                                     cJSON *result) {
    ane_route asked = config.route;
    const ane_probe_result *found = NULL;
    for (int attempt = 0; attempt < 4; attempt++) {
        config.route = attempt < 2 ? ANE_ROUTE_MEMORY : ANE_ROUTE_CLIENT;
        if (asked != ANE_ROUTE_AUTO && asked != config.route) continue;
        *dialect = attempt % 2 ? "1.0" : "1.3";
        ane_machine_free(*machine);
        CLI_TRY(cli_check(ane_machine_open(&config, machine)));
        CLI_TRY(cli_check(ane_machine_probe(*machine, "product", *dialect, &found)));
        if (!found->passed) continue;
        cJSON_AddStringToObject(result, "route", cli_word(CLI_ROUTES, (int)config.route));
        return CLI_DONE;
    }
    return cli_fail("there is nothing to time (%s); run `ane-train doctor`",
                    found ? found->summary : "no route");
}

static cli_status time_device(const ane_config *config, cJSON *result) {
    ane_machine *machine = NULL;
    const char *dialect = NULL;
    cli_status status = open_working_route(*config, &machine, &dialect, result);
    for (size_t i = 0; !status && i < ANE_LENGTH(device_sections); i++) {
        const section *part = &device_sections[i];
        const ane_probe_result *found;
        status = cli_check(ane_machine_probe(machine, part->probe, dialect, &found));
        if (status) break;
        cJSON *details = cJSON_Parse(found->details);
        cJSON *rows = cJSON_DetachItemFromObject(details, "rows");
        cJSON_Delete(details);
        if (!rows) rows = cJSON_CreateArray();
        cJSON_AddItemToObject(result, part->key, rows);
        print_section(part, rows, config->backend != ANE_BACKEND_SIM);
        if (!found->passed) cli_warn("not all of it ran: %s", found->summary);
    }
    ane_machine_free(machine);
    return status;
}

// Returns why the framework offers no Neural Engine here, such as a virtual machine, or else NULL.
static const char *why_unavailable(const ane_probe_result *interface) {
    cJSON *details = cJSON_Parse(interface->details);
    const char *why = cli_format("%s", cli_record_text(details, "unavailable"));
    cJSON_Delete(details);
    return *why ? why : NULL;
}

// Prints which device is about to be timed. If there is none, *why says why. Otherwise it is NULL.
static cli_status introduce(const ane_config *config, const char **why, cJSON *result) {
    *why = cli_settings.fallback ? cli_settings.fallback : "the backend cpu has no device";
    if (config->backend == ANE_BACKEND_CPU) return CLI_DONE;
    ane_machine *machine;
    const ane_probe_result *found;
    ane_status status = ane_machine_open(config, &machine);
    if (!status) status = ane_machine_probe(machine, "interface", NULL, &found);
    *why = status ? cli_format("%s", ane_last_error()) : why_unavailable(found);
    if (!*why) {
        const ane_machine_info *info = ane_machine_describe(machine);
        cJSON_AddStringToObject(result, "backend", info->backend);
        cli_json_text(result, "machine", info->name);
        if (strcmp(info->backend, "ane") == 0)
            cli_print("The Neural Engine of %s\n", info->name);
        else
            cli_print("The backend %s runs on the CPU: nothing here is a Neural Engine's time.\n",
                      info->backend);
    }
    ane_machine_free(machine);
    if (status != ANE_E_UNAVAILABLE) CLI_TRY(cli_check(status));
    return *why && config->backend != ANE_BACKEND_AUTO ? cli_fail("%s", *why) : CLI_DONE;
}

static cli_status bench(cli_training *training, cJSON *result) {
    ane_config config = cli_settings.config;
    CLI_TRY(cli_guard_device(&config));
    const char *why;
    CLI_TRY(introduce(&config, &why, result));
    if (why) {
        cli_print("Timing the CPU alone: %s\n", why);
        cJSON_AddStringToObject(result, "backend", "cpu");
        cJSON_AddStringToObject(result, "unavailable", why);
        return cli_bench_steps(training, NULL, result);
    }
    if (config.backend == ANE_BACKEND_AUTO) config.backend = ANE_BACKEND_ANE;
    CLI_TRY(time_device(&config, result));
    return cli_bench_steps(training, &config, result);
}

static cli_status run_bench(const cli_call *call) {
    cli_training training;
    cli_status status = cli_training_open_data(&training, NULL);
    if (!status) status = bench(&training, call->result);
    cli_training_close(&training);
    return status ? status : cli_bench_blas(call->result);
}

const cli_command cli_bench_command = {
    .name = "bench",
    .summary = "Time the Neural Engine, and a training step beside the CPU's",
    .details =
        "Times a dispatch with 1, 2 and 8 requests in flight, a cold and a cached compile, and "
        "matmul against 1x1 convolution over sizes. Then it times the step that train's options "
        "describe, beside the estimate of `ane-train plan`. On the simulator it prints counts and "
        "no device times. Last, it times our CPU kernels against the system's BLAS.",
    .examples =
        "ane-train bench\n"
        "ane-train bench --model mlp:2048,2048 --batch 512\n"
        "ane-train bench --route client --json",
    .groups = {CLI_TRAINING_OPTIONS, &cli_timeout_options},
    .run = run_bench,
};
