// Tries a route in a child process before this process relies on it. That happens once for a chip
// and a system build, and the library stores the result.
#include <string.h>

#include "cli/doctor/doctor.h"

// Whether the probe's outcome says something about the route. A failed load does not, since other
// processes may have filled the pool of loaded programs.
static bool is_conclusive(const cJSON *record) {
    return !cli_record_is(record, "error") &&
           !(cli_record_is(record, "failed") && cli_record_count(record, "not loaded"));
}

// A record that cannot be stored costs only another trial in the next run, so that is no error.
void cli_guard_remember(ane_machine *machine, ane_route route, const cJSON *record) {
    if (!is_conclusive(record)) return;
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
    if (cli_record_is(record, "failed") && is_conclusive(record)) {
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

typedef struct {
    enum { UNKNOWN, PASSED, FAILED, FATAL } kind;  // A fatal route crashes or hangs a process.
    const char *text;
} finding;

static finding finding_of(ane_route route, const char *status, const char *summary, bool fatal) {
    const char *name = cli_word(CLI_ROUTES, (int)route);
    finding found = {FAILED, cli_format("the %s route %s (%s)", name, status, cli_safe(summary))};
    if (strcmp(status, "passed") == 0) found.kind = PASSED;
    if (fatal) found.kind = FATAL;
    return found;
}

static finding recall(ane_machine *machine, ane_route route) {
    const ane_route_record *known;
    if (ane_machine_read_route(machine, route, &known) || !known || known->outdated)
        return (finding){UNKNOWN, NULL};
    return finding_of(route, known->status, known->summary, known->fatal);
}

static finding recall_or_try(ane_machine *machine, const ane_config *config, ane_route route) {
    finding found = recall(machine, route);
    if (found.kind != UNKNOWN) return found;
    cJSON *record = try_route(machine, *config, route);
    if (is_conclusive(record))
        found = finding_of(route, cli_record_text(record, "status"),
                           cli_record_text(record, "summary"), cli_record_is_fatal(record));
    cJSON_Delete(record);
    return found;
}

// With --backend ane, a route that merely failed is left for the library to try again.
static bool is_ruled_out(const ane_config *config, finding found) {
    return found.kind == FATAL || (found.kind == FAILED && config->backend == ANE_BACKEND_AUTO);
}

static const char ADVICE[] = "`ane-train doctor` tries again";

static cli_status give_up(ane_machine *machine, ane_config *config, const char *findings) {
    const char *cause = cli_format("%s on %s", findings, ane_machine_describe(machine)->name);
    if (config->backend == ANE_BACKEND_ANE) return cli_fail("%s; %s", cause, ADVICE);
    config->backend = ANE_BACKEND_CPU;
    cli_warn("%s, so using the CPU; %s", cause, ADVICE);
    cli_settings.fallback = cause;
    return CLI_DONE;
}

static void avoid_route(ane_machine *machine, ane_config *config, finding fatal, ane_route safe) {
    config->route = safe;
    cli_settings.fallback = cli_format("%s on %s", fatal.text, ane_machine_describe(machine)->name);
    cli_warn("%s, so using the %s route; %s", cli_settings.fallback,
             cli_word(CLI_ROUTES, (int)safe), ADVICE);
}

// A trial that fails takes a minute, so the second route is tried only if the first does not pass.
// While it is untried, the run keeps to the first.
static cli_status guard_both(ane_machine *machine, ane_config *config) {
    bool baked = config->weights == ANE_WEIGHTS_BAKED;
    ane_route usual = baked ? ANE_ROUTE_CLIENT : ANE_ROUTE_MEMORY;
    ane_route other = baked ? ANE_ROUTE_MEMORY : ANE_ROUTE_CLIENT;
    finding first = recall_or_try(machine, config, usual);
    finding second =
        first.kind == PASSED ? recall(machine, other) : recall_or_try(machine, config, other);
    if (is_ruled_out(config, first) && is_ruled_out(config, second))
        return give_up(machine, config, cli_format("%s and %s", first.text, second.text));
    if (first.kind == FATAL)
        avoid_route(machine, config, first, other);
    else if (second.kind == FATAL)
        avoid_route(machine, config, second, usual);
    else if (first.kind == PASSED && second.kind == UNKNOWN)
        config->route = usual;
    return CLI_DONE;
}

static cli_status guard(ane_machine *machine, ane_config *config) {
    if (config->route == ANE_ROUTE_AUTO) return guard_both(machine, config);
    finding found = recall_or_try(machine, config, config->route);
    return is_ruled_out(config, found) ? give_up(machine, config, found.text) : CLI_DONE;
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
