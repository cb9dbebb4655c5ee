// Running a probe in a child process. The child prints a line at each event, and its record at the
// end. It counts as hung if it stays silent for too long.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"

#ifndef _GNU_SOURCE
extern char **environ;
#endif

// Apple's libraries print too, so the record is marked, and so is each wait.
static const char MARK[] = "\nane-train record: ", WAIT_MARK[] = "ane-train wait: ";
enum { TICK_MS = 50, REAP_TICKS = 100, MAX_OUTPUT = 1 << 22, MAX_SILENCES = 30, MAX_QUOTED = 300 };
// The default must exceed the library's longest wait, which is 15 s after a failed compile.
static const float USUAL_TIMEOUT = 30, LONGEST_TIMEOUT = 86400;

static float timeout;

const cli_group cli_device_options = {
    "Device",
    (const cli_option[]){
        {"backend", CLI_CHOICE, &cli_settings.config.backend, CLI_BACKENDS,
         .help = "The device; auto is the Neural Engine where there is one"},
        {"route", CLI_CHOICE, &cli_settings.config.route, CLI_ROUTES,
         .help = "Try only this way to the Neural Engine"},
        {"quirk", CLI_LIST, &cli_settings.config.quirks, "NAME",
         .help = "Make the simulator differ as some Mac is reported to"},
        {0},
    },
};

const cli_group cli_timeout_options = {
    "Child processes",
    (const cli_option[]){
        {"timeout", CLI_FLOAT, &timeout, "SECONDS",
         .help = "Take a silence this long for a hang; default $ANE_TRAIN_TIMEOUT, or 30",
         .most = 86400},
        {0},
    },
};

static double timeout_seconds(void) {
    if (timeout > 0) return timeout;
    const char *text = getenv("ANE_TRAIN_TIMEOUT");
    if (!text || !*text) return USUAL_TIMEOUT;
    char *end;
    double seconds = strtod(text, &end);
    if (seconds > 0 && seconds <= LONGEST_TIMEOUT && !*end) return seconds;
    cli_warn("ignoring ANE_TRAIN_TIMEOUT=%s: not seconds", cli_safe(text));
    return timeout = USUAL_TIMEOUT;
}

const char *cli_record_text(const cJSON *record, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(record, key));
    return text ? text : "";
}

bool cli_record_is(const cJSON *record, const char *status) {
    return strcmp(cli_record_text(record, "status"), status) == 0;
}

int cli_record_count(const cJSON *record, const char *outcome) {
    const cJSON *checks = cJSON_GetObjectItem(cJSON_GetObjectItem(record, "details"), "checks");
    int count = 0;
    for (const cJSON *check = checks ? checks->child : NULL; check; check = check->next)
        count += !outcome || strcmp(cli_record_text(check, "outcome"), outcome) == 0;
    return count;
}

bool cli_record_is_fatal(const cJSON *record) {
    return cli_record_is(record, "crashed") || cli_record_is(record, "hung");
}

static cJSON *new_record(const char *probe, const char *status, const char *summary) {
    cJSON *record = cJSON_CreateObject();
    cJSON_AddStringToObject(record, "probe", probe);
    if (status) {
        cJSON_AddStringToObject(record, "status", status);
        cJSON_AddStringToObject(record, "summary", summary);
    }
    return record;
}

// The child

// Tells the parent that this child is making progress. The alarm ends a hung child whose parent has
// gone.
static void report_progress(void *context, ane_event event, const char *message) {
    (void)context;
    alarm((unsigned)(2 * timeout_seconds()) + 10);
    if (event == ANE_EVENT_FALLBACK && strstr(message, "waiting ") == message)
        dprintf(STDOUT_FILENO, "\n%s%.*s", WAIT_MARK, (int)strcspn(message, "\n"), message);
    dprintf(STDOUT_FILENO, "\n");
}

static ane_status run_probe(const ane_config *config, const char *probe, const char *dialect,
                            cJSON *record) {
    ane_machine *machine;
    const ane_probe_result *result;
    ane_status status = ane_machine_open(config, &machine);
    if (!status) status = ane_machine_probe(machine, probe, dialect, &result);
    if (!status) {
        cJSON_AddStringToObject(record, "status", result->passed ? "passed" : "failed");
        cJSON_AddStringToObject(record, "summary", result->summary);
        if (*result->quirks) cJSON_AddStringToObject(record, "quirks", result->quirks);
        cJSON_AddItemToObject(record, "details", cJSON_Parse(result->details));
    }
    ane_machine_free(machine);
    return status;
}

cli_status cli_probe_serve(const char *probe, const char *dialect) {
    ane_config config = cli_settings.config;
    config.on_event = report_progress;
    report_progress(NULL, ANE_EVENT_EVALUATE, "");
    bool baked = strcmp(probe, CLI_PROBE_TRAIN_BAKED) == 0;
    config.weights = baked ? ANE_WEIGHTS_BAKED : ANE_WEIGHTS_INPUTS;
    // Training starts from what the doctor has just found, and not from an earlier run's rung.
    config.rung = dialect && strcmp(dialect, "1.0") == 0 ? "dialect-1.0" : "whole";
    cJSON *record = new_record(probe, NULL, NULL);
    if (baked || strcmp(probe, CLI_PROBE_TRAIN) == 0 ? cli_doctor_train(&config, record)
                                                     : run_probe(&config, probe, dialect, record)) {
        cJSON_Delete(record);
        record = new_record(probe, "error", ane_last_error());
    }
    char *json = cli_json_print(record, false);
    int written = dprintf(STDOUT_FILENO, "%s%s\n", MARK, json);
    free(json);
    cJSON_Delete(record);
    return written > 0 ? CLI_DONE : CLI_FAILED;
}

// The parent

// Starts the child, and returns an errno value or 0. All that the child prints goes to `output`.
static int start(const ane_config *config, const char *probe, const char *dialect, int output,
                 pid_t *child) {
    const char *arguments[16] = {
        cli_executable(), "doctor",
        "--child",        probe,
        "--dialect",      dialect,
        "--backend",      cli_word(CLI_BACKENDS, (int)config->backend),
        "--route",        cli_word(CLI_ROUTES, (int)config->route),
        "--timeout",      cli_format("%g", timeout_seconds()),
    };
    if (config->quirks && *config->quirks) {
        arguments[12] = "--quirk";
        arguments[13] = config->quirks;
    }
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error) return error;
    error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!error)
        error = posix_spawnp(child, arguments[0], &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

// Shows the waits that the child has announced in whole lines from *shown on, and blanks those
// lines, so that they are not quoted as the cause of a crash.
static void show_waits(ane_text *output_text, size_t *shown) {
    for (char *end; !output_text->failed && (end = strchr(output_text->data + *shown, '\n'));) {
        char *line = output_text->data + *shown;
        *shown += (size_t)(end + 1 - line);
        if (strncmp(line, WAIT_MARK, strlen(WAIT_MARK)) != 0) continue;
        const char *message = line + strlen(WAIT_MARK);
        cli_note("%s",
                 cli_safe(cli_without_paths(cli_format("%.*s", (int)(end - message), message))));
        memset(line, '\n', (size_t)(end - line));
    }
}

// Reads the child's output to its end, and returns false if the child hangs. Time is counted in
// polls and not by the clock, so that a machine that sleeps meanwhile does not look hung.
static bool read_output(int input, ane_text *output_text) {
    double most_ticks = timeout_seconds() * 1000 / (double)TICK_MS, all_ticks = 0;
    size_t shown = 0;
    for (int silent = 0; silent < most_ticks && all_ticks < most_ticks * (double)MAX_SILENCES;) {
        int ready = poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, TICK_MS);
        if (ready <= 0) {
            silent++;
            all_ticks++;
            continue;
        }
        char chunk[4096];
        ssize_t got = read(input, chunk, sizeof chunk);
        if (got == 0 || (got < 0 && errno != EINTR)) return true;
        if (output_text->length > MAX_OUTPUT) return false;
        if (got > 0) ane_text_append(output_text, chunk, (size_t)got);
        show_waits(output_text, &shown);
        silent = 0;
    }
    return false;
}

// A process that is stuck in a driver may outlast even SIGKILL, so this gives up in the end.
static bool reap(pid_t child, int *ending) {
    for (int waited = 0, step = 1; waited < REAP_TICKS * TICK_MS; waited += step) {
        if (waitpid(child, ending, WNOHANG) != 0) return true;
        poll(NULL, 0, step);
        if (step < TICK_MS) step++;
    }
    return false;
}

static void remove_paths(cJSON *json) {
    if (cJSON_IsString(json)) cJSON_SetValuestring(json, cli_without_paths(json->valuestring));
    for (cJSON *each = json->child; each; each = each->next) remove_paths(each);
}

// Returns ": " and the line of the child's output that names an exception, or else its first line.
// Returns "" if it printed nothing but its record.
static const char *quote_output(const char *output_text) {
    const char *line = strstr(output_text, "uncaught exception");
    if (!line) line = output_text + strspn(output_text, "\n");
    if (!*line || strstr(output_text, MARK) == line - 1) return "";
    size_t length = strcspn(line, "\n");
    return cli_format(": %.*s", length < MAX_QUOTED ? (int)length : MAX_QUOTED, line);
}

static bool is_from_outside(int signal) {
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT ||
           signal == SIGKILL;
}

static cJSON *conclude(const char *probe, const char *output_text, int ending) {
    if (WIFSIGNALED(ending))
        return new_record(
            probe, is_from_outside(WTERMSIG(ending)) ? "error" : "crashed",
            cli_format("ended by signal %d%s", WTERMSIG(ending), quote_output(output_text)));
    const char *mark = strstr(output_text, MARK);
    cJSON *record = mark && !WEXITSTATUS(ending) ? cJSON_Parse(mark + strlen(MARK)) : NULL;
    if (record) return record;
    return new_record(
        probe, "error",
        cli_format("ended with status %d%s", WEXITSTATUS(ending), quote_output(output_text)));
}

static cJSON *watch(const char *probe, pid_t child, int input) {
    ane_text output_text = {0};
    ane_text_append(&output_text, "\n", 1);
    int ending = 0;
    cJSON *record;
    if (read_output(input, &output_text) && reap(child, &ending)) {
        record = conclude(probe, cli_string(&output_text), ending);
    } else {
        kill(child, SIGKILL);
        reap(child, &ending);
        record = new_record(probe, "hung", cli_format("no answer in %g s", timeout_seconds()));
    }
    ane_text_free(&output_text);
    return record;
}

cJSON *cli_probe_spawn(const ane_config *config, const char *probe, const char *dialect) {
    int ends[2];
    if (pipe(ends) != 0)
        return new_record(probe, "error", cli_format("cannot make a pipe: %s", strerror(errno)));
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    pid_t child = 0;
    int error = start(config, probe, dialect, ends[1], &child);
    close(ends[1]);
    cJSON *record =
        error ? new_record(probe, "error", cli_format("cannot start a child: %s", strerror(error)))
              : watch(probe, child, ends[0]);
    close(ends[0]);
    remove_paths(record);
    return record;
}
