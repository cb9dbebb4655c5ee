// Tries each route in a child process before this one relies on it, once for a chip and a system
// build. A route that merely fails is left to the library's ladder, which can catch that.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/doctor/doctor.h"

enum { MOST_RECORD_BYTES = 1 << 16 };

static const char *record_path(const ane_machine_info *machine, ane_route route) {
    return cli_format("%s/route-%s.json", machine->records, cli_word(CLI_ROUTES, (int)route));
}

// Makes the folder and its parents, and says nothing of a failure.
static void try_to_make_folder(const char *path) {
    char *partial = cli_format("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0777);
        *slash = '/';
    }
}

// A record that is lost or torn costs only another trial, so nothing here is an error.
void cli_guard_remember(const ane_machine_info *machine, ane_route route, const cJSON *record) {
    if (!machine->records || cli_record_is(record, "error")) return;
    cJSON *stored = cJSON_CreateObject();
    cJSON_AddStringToObject(stored, "version", ane_version());
    cJSON_AddStringToObject(stored, "machine", machine->name);
    cJSON_AddStringToObject(stored, "status", cli_record_text(record, "status"));
    cJSON_AddStringToObject(stored, "summary", cli_record_text(record, "summary"));
    char *json = cli_json_print(stored, true);
    try_to_make_folder(machine->records);
    FILE *file = fopen(record_path(machine, route), "w");
    if (file) {
        fprintf(file, "%s\n", json);
        fclose(file);
    }
    free(json);
    cJSON_Delete(stored);
}

// Another release may do better, so it tries for itself.
static cJSON *recall(const ane_machine_info *machine, ane_route route) {
    FILE *file = machine->records ? fopen(record_path(machine, route), "r") : NULL;
    if (!file) return NULL;
    char *text = cli_alloc(MOST_RECORD_BYTES, 1);
    cJSON *record = cJSON_ParseWithLength(text, fread(text, 1, MOST_RECORD_BYTES, file));
    free(text);
    fclose(file);
    if (strcmp(cli_record_text(record, "version"), ane_version()) == 0) return record;
    cJSON_Delete(record);
    return NULL;
}

// A program that does not compile says nothing of the calls that would follow, hence both dialects.
static cJSON *try_route(const ane_machine_info *machine, ane_config config, ane_route route) {
    const char *name = cli_word(CLI_ROUTES, (int)route);
    cli_bar("First run here", 0, "trying the %s route", name);
    config.route = route;
    cJSON *record = cli_probe_spawn(&config, "product", "1.3");
    if (cli_record_is(record, "failed")) {
        cJSON_Delete(record);
        record = cli_probe_spawn(&config, "product", "1.0");
    }
    cli_bar_erase();
    if (!cli_record_is(record, "error"))
        cli_note("Tried the %s route in a child process: it %s", name,
                 cli_record_text(record, "status"));
    cli_guard_remember(machine, route, record);
    return record;
}

// Gives NULL, or how the route ends or hangs a process.
static const char *find_danger(const ane_machine_info *machine, const ane_config *config,
                               ane_route route) {
    const char *name = cli_word(CLI_ROUTES, (int)route), *danger = NULL;
    cJSON *record = recall(machine, route);
    if (!record) record = try_route(machine, *config, route);
    if (cli_record_is_fatal(record))
        danger = cli_format("the %s route %s (%s)", name, cli_record_text(record, "status"),
                            cli_safe(cli_record_text(record, "summary")));
    cJSON_Delete(record);
    return danger;
}

static cli_status guard(const ane_machine_info *machine, ane_config *config) {
    const char *memory = NULL, *client = NULL;
    if (config->route != ANE_ROUTE_CLIENT) memory = find_danger(machine, config, ANE_ROUTE_MEMORY);
    if (config->route != ANE_ROUTE_MEMORY) client = find_danger(machine, config, ANE_ROUTE_CLIENT);
    if (!memory && !client) return CLI_DONE;

    const char *both = memory && client ? cli_format("%s and %s", memory, client) : NULL;
    const char *cause =
        cli_format("%s on %s", both ? both : (memory ? memory : client), machine->name);
    const char *advice = "`ane-train doctor` tries again";
    if (config->route == ANE_ROUTE_AUTO && !both) {
        config->route = memory ? ANE_ROUTE_CLIENT : ANE_ROUTE_MEMORY;
        cli_warn("%s, so using the %s route; %s", cause, cli_word(CLI_ROUTES, (int)config->route),
                 advice);
    } else if (config->backend == ANE_BACKEND_ANE) {
        return cli_fail("%s; %s", cause, advice);
    } else {
        config->backend = ANE_BACKEND_CPU;
        cli_warn("%s, so using the CPU; %s", cause, advice);
    }
    cli_settings.fallback = cause;
    return CLI_DONE;
}

cli_status cli_guard_device(ane_config *config) {
    if (config->backend != ANE_BACKEND_AUTO && config->backend != ANE_BACKEND_ANE) return CLI_DONE;
    ane_machine *machine;
    ane_status status = ane_machine_open(config, &machine);
    if (status == ANE_E_UNAVAILABLE) return CLI_DONE;  // The session will say why.
    CLI_TRY(cli_check(status));
    cli_status guarded = guard(ane_machine_describe(machine), config);
    ane_machine_free(machine);
    return guarded;
}
