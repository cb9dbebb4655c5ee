// ane-train doctor: finds out what this machine's device does, one child process at a time.
#include "cli/doctor/doctor.h"

#include <string.h>
#include <sys/utsname.h>

static const char *chosen, *child, *child_dialect;

typedef struct {
    ane_machine *handle;
    const ane_machine_info *machine;  // NULL if there is no device.
    const char *unavailable;          // This says why there is no device.
    ane_config config;                // If only one route works, this names it.
    ane_route route;                  // The first route on which a program compiled.
    const char *dialect;              // The dialect of that program, or NULL if none compiled.
    cJSON *probes, *quirks;
    const cJSON *training;
    const char *first_failure;  // The first probe that was asked for and did not pass.
} doctor_state;

static bool in_list(const char *list, const char *name) {
    return strstr(cli_format(",%s,", list), cli_format(",%s,", name)) != NULL;
}

static bool wanted(const char *name) {
    return !chosen || in_list(chosen, name);
}

// Takes the next name off a comma-separated list. Returns NULL at the end of the list.
static const char *next_name(const char **list) {
    *list += strspn(*list, ",");
    int length = (int)strcspn(*list, ",");
    *list += length;
    return length ? cli_format("%.*s", length, *list - length) : NULL;
}

static cli_status check_chosen(void) {
    const char *known = CLI_PROBE_TRAIN "," CLI_PROBE_TRAIN_BAKED, *rest = chosen ? chosen : "";
    for (size_t i = 0; ane_probe_list(i); i++)
        known = cli_format("%s,%s", known, ane_probe_list(i)->name);
    for (const char *name; (name = next_name(&rest));)
        if (!in_list(known, name))
            return cli_usage("no probe is called \"%s\"; the probes are %s", cli_safe(name), known);
    return CLI_DONE;
}

static void name_quirk(doctor_state *doctor, const char *name) {
    for (const cJSON *each = doctor->quirks->child; each; each = each->next)
        if (strcmp(each->valuestring, name) == 0) return;
    cJSON_AddItemToArray(doctor->quirks, cJSON_CreateString(name));
}

// Runs a probe and prints its row at once, as the next may take a while. `doctor` owns the record.
static cJSON *run(doctor_state *doctor, const ane_config *config, const char *probe,
                  const char *dialect, const char *label, const char *purpose) {
    cJSON *record = cli_probe_spawn(config, probe, dialect);
    cJSON_AddItemToArray(doctor->probes, record);
    const char *quirks = cli_record_text(record, "quirks");
    for (const char *name; (name = next_name(&quirks));) name_quirk(doctor, name);
    bool passed = cli_record_is(record, "passed");
    if (!passed && !doctor->first_failure && wanted(probe)) doctor->first_failure = label;

    const char *summary = cli_record_text(record, "summary");
    cli_print("%-20s", label);
    cli_style(passed ? CLI_GREEN : cli_record_is(record, "failed") ? CLI_YELLOW : CLI_RED);
    cli_print("%-9s", cli_record_text(record, "status"));
    cli_style(CLI_PLAIN);
    cli_print("%s\n", cli_safe(*summary ? summary : purpose));
    return record;
}

// Returns whether any of the probe's programs compiled.
static bool compiled(const cJSON *record) {
    return cli_record_count(record, "not compiled") < cli_record_count(record, NULL);
}

typedef struct {
    bool compiles[2];  // In dialect 1.3 and in dialect 1.0.
    bool refused;      // It compiled nothing in either dialect.
    bool fatal;        // It crashed or hung before anything compiled in dialect 1.3.
} route_findings;

static route_findings try_route(doctor_state *doctor, ane_route route) {
    static const char *const dialects[] = {"1.3", "1.0"};
    const char *name = cli_word(CLI_ROUTES, (int)route);
    ane_config config = doctor->config;
    config.route = route;
    route_findings found = {.refused = true};
    const cJSON *decisive = NULL;  // This is the first dialect's record, unless it merely failed.
    for (int i = 0; i < 2 && !found.fatal; i++) {
        cJSON *record = run(doctor, &config, "product", dialects[i],
                            cli_format("product %s %s", name, dialects[i]), "the values are right");
        cJSON_AddStringToObject(record, "route", name);
        cJSON_AddStringToObject(record, "dialect", dialects[i]);
        if (!decisive || cli_record_is(decisive, "failed")) decisive = record;
        found.compiles[i] = compiled(record);
        found.refused = found.refused && cli_record_is(record, "failed") && !found.compiles[i];
        found.fatal = cli_record_is_fatal(record) && !found.compiles[0];
        if (cli_record_is(record, "hung")) name_quirk(doctor, "hangs");
        if (strstr(cli_record_text(record, "summary"), "uncaught exception"))
            name_quirk(doctor, "throws");
        if (found.compiles[i] && !doctor->dialect) {
            doctor->route = route;
            doctor->dialect = dialects[i];
        }
    }
    cli_guard_remember(doctor->handle, route, decisive);
    return found;
}

// Tries the routes, and returns whether any is safe to train on. A route that compiled no probe
// still counts, because training may find a rung that works on it.
static bool find_safe_route(doctor_state *doctor) {
    route_findings memory = {0}, client = {0};
    ane_route asked = doctor->config.route;
    if (asked != ANE_ROUTE_CLIENT) memory = try_route(doctor, ANE_ROUTE_MEMORY);
    if (asked != ANE_ROUTE_MEMORY) client = try_route(doctor, ANE_ROUTE_CLIENT);
    if (asked == ANE_ROUTE_AUTO && memory.fatal != client.fatal)
        doctor->config.route = memory.fatal ? ANE_ROUTE_CLIENT : ANE_ROUTE_MEMORY;
    else if (memory.fatal || client.fatal)
        return false;
    if (!doctor->dialect) return true;
    if (memory.refused || client.refused) doctor->config.route = doctor->route;
    if (memory.refused) name_quirk(doctor, "no-memory-route");
    if (client.refused) name_quirk(doctor, "no-client-route");
    if (!memory.compiles[0] && !client.compiles[0]) name_quirk(doctor, "only-dialect-1.0");
    if (!memory.compiles[1] && !client.compiles[1]) name_quirk(doctor, "only-dialect-1.3");
    return true;
}

static void run_probes(doctor_state *doctor) {
    ane_config config = doctor->config;
    config.route = doctor->route;
    for (size_t i = 0; ane_probe_list(i); i++) {
        const ane_probe_info *probe = ane_probe_list(i);
        if (in_list("interface,product", probe->name)) continue;
        bool prepares = strcmp(probe->name, "cache-fill") == 0 && wanted("cache");
        bool harmless = !probe->disturbs || strcmp(doctor->machine->backend, "ane") != 0;
        if (chosen ? wanted(probe->name) || prepares : harmless)
            run(doctor, &config, probe->name, doctor->dialect, probe->name, probe->purpose);
    }
}

static void run_training(doctor_state *doctor, const char *probe) {
    if (!wanted(probe)) return;
    const char *dialect = doctor->dialect ? doctor->dialect : "1.3";
    const cJSON *record = run(doctor, &doctor->config, probe, dialect, probe, "");
    if (!doctor->training) doctor->training = record;
}

static void check_device(doctor_state *doctor) {
    const cJSON *interface = run(doctor, &doctor->config, "interface", "1.3", "interface", "");
    const char *why = cli_record_text(cJSON_GetObjectItem(interface, "details"), "unavailable");
    if (cli_record_is(interface, "error")) why = cli_record_text(interface, "summary");
    if (*why) doctor->unavailable = why;
    if (*why || (chosen && strcmp(chosen, "interface") == 0)) return;
    if (!find_safe_route(doctor)) return;
    if (doctor->dialect) run_probes(doctor);
    run_training(doctor, CLI_PROBE_TRAIN);
    run_training(doctor, CLI_PROBE_TRAIN_BAKED);
}

static const char *system_name(void) {
    struct utsname system;
    if (uname(&system) != 0) return "an unknown system";
    return cli_format("%s, %s", system.machine, system.sysname);
}

static void report(const doctor_state *doctor, const char *name, cJSON *result) {
    const cJSON *trained = cJSON_GetObjectItem(doctor->training, "details");
    cJSON *bundles = cli_doctor_bundles();
    cJSON_AddStringToObject(result, "version", ane_version());
    cJSON_AddStringToObject(result, "machine", name);
    bool has_device = doctor->machine && !doctor->unavailable;
    cJSON_AddStringToObject(result, "backend", has_device ? doctor->machine->backend : "cpu");
    cli_json_text(result, "unavailable", doctor->unavailable);
    cJSON_AddBoolToObject(result, "trains", cli_record_is(doctor->training, "passed"));
    cli_json_text(result, "route", cJSON_GetStringValue(cJSON_GetObjectItem(trained, "route")));
    cli_json_text(result, "rung", cJSON_GetStringValue(cJSON_GetObjectItem(trained, "rung")));
    cJSON_AddItemToObject(result, "quirks", doctor->quirks);
    cJSON_AddItemToObject(result, "probes", doctor->probes);
    cJSON_AddItemToObject(result, "bundles", bundles);

    if (doctor->unavailable)
        cli_print("\n%s\n`ane-train doctor --backend sim` runs the probes on the simulator.\n",
                  cli_safe(doctor->unavailable));
    if (!has_device || cJSON_GetArraySize(doctor->probes) == 1) return;
    cli_print("\nQuirks:%s", doctor->quirks->child ? "" : " none");
    for (const cJSON *each = doctor->quirks->child; each; each = each->next)
        cli_print(" %s", each->valuestring);
    cli_print("\nReadable compiled bundles:%s\n", bundles->child ? "" : " none");
    for (const cJSON *each = bundles->child; each; each = each->next)
        cli_print("  %s\n", cli_safe(each->valuestring));
}

static cli_status conclude(const doctor_state *doctor, const char *name) {
    bool interface_only = chosen && strcmp(chosen, "interface") == 0 && doctor->machine;
    bool needs_device = chosen || cli_settings.config.backend == ANE_BACKEND_ANE;
    if (doctor->unavailable && needs_device && !interface_only)
        return cli_fail("%s", cli_safe(doctor->unavailable));
    if (chosen)
        return doctor->first_failure ? cli_fail("%s did not pass", doctor->first_failure)
                                     : CLI_DONE;
    if (!cli_record_is(doctor->training, "passed"))
        return cli_fail("training does not work on %s; please report `ane-train doctor --json`",
                        name);
    const cJSON *trained = cJSON_GetObjectItem(doctor->training, "details");
    cli_print("Training works, on the backend %s.\n", cli_record_text(trained, "backend"));
    return CLI_DONE;
}

static cli_status run_doctor(const cli_call *call) {
    if (child) return cli_probe_serve(child, child_dialect);
    CLI_TRY(check_chosen());
    doctor_state doctor = {.config = cli_settings.config};
    ane_machine *machine = NULL;
    ane_status status = ane_machine_open(&doctor.config, &machine);
    if (status == ANE_E_UNAVAILABLE)
        doctor.unavailable = cli_format("%s", ane_last_error());
    else if (doctor.config.backend == ANE_BACKEND_CPU)
        doctor.unavailable = "the backend cpu has no device";
    else
        CLI_TRY(cli_check(status));
    doctor.handle = machine;
    doctor.machine = ane_machine_describe(machine);
    doctor.probes = cJSON_CreateArray();
    doctor.quirks = cJSON_CreateArray();
    const char *name = machine && doctor.machine->name ? doctor.machine->name : system_name();
    cli_print("ane-train %s on %s%s\n\n", ane_version(), name,
              doctor.config.backend == ANE_BACKEND_SIM ? ", probing the simulator" : "");

    if (machine) check_device(&doctor);
    if (doctor.unavailable && !chosen) {
        doctor.config.backend = ANE_BACKEND_CPU;
        run_training(&doctor, CLI_PROBE_TRAIN);
    }
    if (chosen && !doctor.dialect && !doctor.first_failure && strcmp(chosen, "interface") != 0)
        doctor.first_failure = "product";
    report(&doctor, name, call->result);
    cli_status outcome = conclude(&doctor, name);
    ane_machine_free(machine);
    return outcome;
}

static const cli_group doctor_options = {
    "Probes",
    (const cli_option[]){
        {"probe", CLI_LIST, &chosen, "NAME",
         .help =
             "Run only this probe, and fail unless it passes; interface needs no Neural Engine"},
        {"child", CLI_TEXT, &child, "NAME", .help = "Be the child of a probe", .hidden = true},
        {"dialect", CLI_TEXT, &child_dialect, "1.3|1.0", .help = "The child's MIL", .hidden = true},
        {0},
    },
};

const cli_command cli_doctor_command = {
    .name = "doctor",
    .summary = "Check what this machine's Neural Engine can do",
    .details =
        "Runs each probe in a child process with a time limit, and then a short training run. A "
        "probe may fail on a machine that trains well, since training works round the known "
        "quirks. With --json it prints one record, with no personal data, for a bug report.",
    .examples =
        "ane-train doctor\n"
        "ane-train doctor --json > doctor.json\n"
        "ane-train doctor --probe interface\n"
        "ane-train doctor --backend sim --quirk wide-rows",
    .groups = {&doctor_options, &cli_device_options, &cli_timeout_options},
    .run = run_doctor,
};
