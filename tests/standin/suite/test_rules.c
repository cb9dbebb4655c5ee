// The rules for using a device: waits, the limit on loaded programs, what is remembered of a
// failure, and routes that are known to be fatal.
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ane_train/base/file.h"
#include "ane_train/devices/rules.h"
#include "tests/standin/suite/helpers.h"

enum { WIDTH = 64, COUNT = 32 * WIDTH };

typedef struct {
    int waits;
    double announced_seconds;
    char fallback[ANE_ERROR_CAPACITY];  // The latest fallback event that was not a wait.
    char wait[ANE_ERROR_CAPACITY];      // The latest wait.
    void (*end_obstacle)(void);         // If this is set, it is called at wait number `last_wait`.
    int last_wait;
} event_log;

// Each wait must be announced before it starts, so at each announcement the clock shows exactly the
// waits that were announced earlier.
static void log_event(void *context, ane_event event, const char *message) {
    event_log *log = context;
    if (event != ANE_EVENT_FALLBACK) return;
    if (strncmp(message, "waiting ", 8) != 0) {
        snprintf(log->fallback, sizeof log->fallback, "%s", message);
        return;
    }
    assert_near(standin_seconds_paused(), log->announced_seconds, 1e-9);
    log->announced_seconds += strtod(message + 8, NULL);
    snprintf(log->wait, sizeof log->wait, "%s", message);
    if (++log->waits == log->last_wait) log->end_obstacle();
}

static ane_config logging_config(event_log *log) {
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    config.on_event = log_event;
    config.context = log;
    return config;
}

// Compiles y = x + number.
static ane_status compile_adder(int number, const ane_config *config, ane_mil_program **out) {
    char text[1024];
    snprintf(text, sizeof text,
             "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-version\", "
             "\"3505.4.1\"}})]\n{\n"
             "func main<ios18>(tensor<fp16, [1, 32, 1, 64]> x) {\n"
             "fp16 k = const()[name = string(\"k\"), val = fp16(%d.0)];\n"
             "tensor<fp16, [1, 32, 1, 64]> y = add(x = x, y = k)[name = string(\"y\")];\n"
             "} -> (y);\n}\n",
             number);
    ane_mil *mil;
    assert_ok(ane_mil_create(text, &mil));
    ane_status status = ane_mil_compile(mil, config, out);
    ane_mil_free(mil);
    return status;
}

static void assert_adds(ane_mil_program *program, int number) {
    float values[COUNT] = {1};
    ane_mil_request *request;
    assert_ok(ane_mil_request_create(program, &request));
    assert_ok(ane_mil_request_write(request, "x", values, COUNT));
    assert_ok(ane_mil_request_submit(request));
    assert_ok(ane_mil_request_wait(request));
    assert_ok(ane_mil_request_read(request, "y", values, COUNT));
    assert_near(values[0], 1 + number, 0);
    ane_mil_request_free(request);
}

static void the_wait_after_a_failed_compile_is_announced(void **state) {
    (void)state;
    event_log log = {0};
    ane_config config = logging_config(&log);
    config.quirks = "no-memory-route,stall-after-failure";
    ane_mil_program *program;
    assert_ok(compile_adder(1, &config, &program));
    assert_string_equal(ane_mil_program_describe(program)->route, "client");
    assert_int_equal(log.waits, 1);
    assert_near(standin_seconds_paused(), 15, 0);
    assert_contains(log.wait, "FAILED");
    ane_mil_program_free(program);
    assert_nothing_left();
}

static void each_wait_for_a_full_pool_is_announced(void **state) {
    (void)state;
    event_log log = {0};
    ane_config config = logging_config(&log);
    assert_null(standin_configure(NULL));
    standin_occupy(1000);
    ane_mil_program *program;
    assert_fails(compile_adder(1, &config, &program), ANE_E_UNAVAILABLE, "load");
    standin_occupy(0);
    assert_int_equal(log.waits, 6);
    assert_near(standin_seconds_paused(), 6.3, 1e-9);
    assert_nothing_left();
}

static int held_folder;

static void release_folder(void) {
    close(held_folder);
}

// The client route keeps the folder of a program without weights, so the test can lock it as
// another process's compile would.
static void each_wait_for_another_compile_is_announced(void **state) {
    (void)state;
    event_log log = {.end_obstacle = release_folder, .last_wait = 2};
    ane_config config = logging_config(&log);
    config.route = ANE_ROUTE_CLIENT;
    ane_mil_program *program;
    assert_ok(compile_adder(1, &config, &program));
    ane_mil_program_free(program);
    char *pattern;
    glob_t folders;
    assert_ok(ane_cache_path("programs/*", &pattern));
    assert_int_equal(glob(pattern, 0, NULL, &folders), 0);
    held_folder = open(folders.gl_pathv[0], O_RDONLY);
    globfree(&folders);
    free(pattern);
    assert_int_equal(flock(held_folder, LOCK_EX), 0);

    assert_ok(compile_adder(1, &config, &program));
    assert_int_equal(log.waits, 2);
    assert_contains(log.wait, "another process");
    assert_adds(program, 1);
    ane_mil_program_free(program);
    assert_nothing_left();
}

// Trains for a step, and returns the rung, which lives until the next call.
static const char *rung_after_a_step(const ane_config *config) {
    static char rung[256];
    ane_trainer *trainer = new_trainer(config);
    take_steps(trainer, 1);
    snprintf(rung, sizeof rung, "%s", ane_session_describe(session_of(trainer))->rung);
    ane_trainer_free(trainer);
    return rung;
}

static void empty_pool(void) {
    standin_occupy(0);
}

// One try at a load makes six waits, and a pass is tried twice before the probe.
static void a_pool_that_is_full_for_a_while_costs_no_rung(void **state) {
    (void)state;
    event_log log = {.end_obstacle = empty_pool, .last_wait = 2 * 6 + 3};
    ane_config config = logging_config(&log);
    assert_null(standin_configure(NULL));
    standin_occupy(1000);
    assert_string_equal(rung_after_a_step(&config), "whole");
    assert_int_equal(log.waits, log.last_wait);
    assert_int_equal(count_cached("machines/*/rung-*"), 0);
}

static void one_models_fallback_leaves_another_on_the_top_rung(void **state) {
    (void)state;
    event_log log = {0};
    ane_config large = logging_config(&log), small = large;
    large.quirks = small.quirks = "no-large-programs";
    large.model = "mlp:64,64";
    small.model = "linear";
    assert_contains(rung_after_a_step(&large), "one-product");
    int waits = log.waits;
    assert_string_equal(rung_after_a_step(&small), "whole");
    assert_contains(rung_after_a_step(&large), "one-product");
    assert_contains(log.fallback, "this model needed");
    assert_int_equal(log.waits, waits);
    assert_near(standin_seconds_paused(), log.announced_seconds, 1e-9);
}

static void more_programs_than_the_pool_holds_take_turns(void **state) {
    (void)state;
    enum { PROGRAMS = 60 };
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    config.quirks = "small-pool";
    ane_mil_program *programs[PROGRAMS];
    for (int i = 0; i < PROGRAMS; i++) assert_ok(compile_adder(i, &config, &programs[i]));
    for (int i = 0; i < PROGRAMS; i++) assert_adds(programs[i], i);
    assert_int_equal(standin_count().loaded, ANE_DEVICE_MAX_LOADED);
    for (int i = 0; i < PROGRAMS; i++) ane_mil_program_free(programs[i]);
    assert_nothing_left();
}

// Stores a record with the fields of format version 1.
static void store_first_format_crash(const char *route) {
    ane_machine *machine;
    assert_ok(ane_machine_open(NULL, &machine));
    const ane_machine_info *info = ane_machine_describe(machine);
    char path[2048], text[512];
    snprintf(path, sizeof path, "%s/route-%s.json", info->records, route);
    snprintf(text, sizeof text,
             "{\n\t\"version\":\t\"0.1.0\",\n\t\"machine\":\t\"%s\",\n\t\"status\":\t\"crashed\",\n"
             "\t\"summary\":\t\"ended by signal 6\"\n}\n",
             info->name);
    assert_ok(ane_folder_create(info->records));
    write_text(path, text);
    ane_machine_free(machine);
}

static void a_route_that_crashed_is_avoided(void **state) {
    (void)state;
    event_log log = {0};
    ane_config config = logging_config(&log);
    store_first_format_crash("memory");
    ane_mil_program *program;
    assert_ok(compile_adder(1, &config, &program));
    assert_string_equal(ane_mil_program_describe(program)->route, "client");
    assert_contains(log.fallback, "the memory route crashed (ended by signal 6)");
    assert_string_equal(ane_mil_program_describe(program)->fallback, log.fallback);
    ane_mil_program_free(program);

    config.route = ANE_ROUTE_MEMORY;
    assert_fails(compile_adder(1, &config, &program), ANE_E_UNAVAILABLE, "memory route crashed");
    config.route = ANE_ROUTE_AUTO;
    store_first_format_crash("client");
    assert_fails(compile_adder(1, &config, &program), ANE_E_UNAVAILABLE, "and the client route");
    assert_nothing_left();
}

static void a_forked_child_frees_a_program_and_leaves_the_parents_alone(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    ane_mil_program *program;
    ane_mil_request *request;
    assert_ok(compile_adder(2, &config, &program));
    assert_ok(ane_mil_request_create(program, &request));
    int folders = count_temporary(), ending;
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        bool refused = ane_mil_request_submit(request) == ANE_E_UNAVAILABLE;
        ane_mil_request_free(request);
        ane_mil_program_free(program);
        _exit(refused ? 0 : 1);
    }
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
    assert_int_equal(count_temporary(), folders);
    assert_adds(program, 2);
    ane_mil_request_free(request);
    ane_mil_program_free(program);
    assert_nothing_left();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(the_wait_after_a_failed_compile_is_announced),
        machine_test(each_wait_for_a_full_pool_is_announced),
        machine_test(each_wait_for_another_compile_is_announced),
        machine_test(a_pool_that_is_full_for_a_while_costs_no_rung),
        machine_test(one_models_fallback_leaves_another_on_the_top_rung),
        machine_test(more_programs_than_the_pool_holds_take_turns),
        machine_test(a_route_that_crashed_is_avoided),
        machine_test(a_forked_child_frees_a_program_and_leaves_the_parents_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
