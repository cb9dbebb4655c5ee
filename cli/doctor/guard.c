// Tries each route in a child process before this process relies on it. That happens once for a
// chip and a system build, and the library stores the result. Only a route that crashed or hung is
// avoided here, since the library can catch an ordinary failure by itself.
#include "cli/doctor/doctor.h"

// A record that cannot be stored costs only another trial in the next run, so that is no error.
void cli_guard_remember(ane_machine *machine, ane_route route, const cJSON *record) {
    if (cli_record_is(record, "error")) return;
    (void)ane_machine_write_route(machine, route, cli_record_text(record, "status"),
                                  cli_record_text(record, "summary"));
}

// If the probe fails in dialect 1.3, it is tried in 1.0 too, because a program that does not
// compile shows nothing about the calls that would follow.
static cJSON *try_route(ane_machine *machine, ane_config config, ane_route route) {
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

static const char *describe_danger(ane_route route, const char *status, const char *summary) {
    return cli_format("the %s route %s (%s)", cli_word(CLI_ROUTES, (int)route), status,
                      cli_safe(summary));
}

// Says how the route crashes or hangs a process. Returns NULL if it does neither.
static const char *find_danger(ane_machine *machine, const ane_config *config, ane_route route) {
    const ane_route_record *known;
    if (ane_machine_read_route(machine, route, &known) == ANE_OK && known && !known->outdated)
        return known->fatal ? describe_danger(route, known->status, known->summary) : NULL;
    cJSON *record = try_route(machine, *config, route);
    const char *danger = NULL;
    if (cli_record_is_fatal(record))
        danger = describe_danger(route, cli_record_text(record, "status"),
                                 cli_record_text(record, "summary"));
    cJSON_Delete(record);
    return danger;
}

static cli_status guard(ane_machine *machine, ane_config *config) {
    const char *memory = NULL, *client = NULL;
    if (config->route != ANE_ROUTE_CLIENT) memory = find_danger(machine, config, ANE_ROUTE_MEMORY);
    if (config->route != ANE_ROUTE_MEMORY) client = find_danger(machine, config, ANE_ROUTE_CLIENT);
    if (!memory && !client) return CLI_DONE;

    const char *both = memory && client ? cli_format("%s and %s", memory, client) : NULL;
    const char *cause = cli_format("%s on %s", both ? both : (memory ? memory : client),
                                   ane_machine_describe(machine)->name);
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
    cli_status guarded = guard(machine, config);
    ane_machine_free(machine);
    return guarded;
}
