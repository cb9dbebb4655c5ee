// The stand-in proves something only if it refuses a careless caller, so these tests call it
// carelessly.
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ane_train/devices/ane/bridge.h"
#include "ane_train/diagnostics/probes/probe.h"
#include "tests/standin/suite/helpers.h"

static ane_bridge bridge;
static const ane_objc *const objc = &bridge.objc;
static const char TEXT[] = "program";

static void connect(void) {
    assert_ok(ane_bridge_connect(NULL, &bridge));
}

static ane_objc_id empty(void) {
    return ane_ns_dictionary(objc, NULL, NULL, 0);
}

static ane_objc_id describe(ane_objc_id text, ane_objc_id weights) {
    const ane_bridge_method *method = &bridge.methods[ANE_BRIDGE_MEMORY_DESCRIBE];
    return ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id, ane_objc_id, ane_objc_id)(
        method->owner, method->selector, text, weights, NULL);
}

static ane_objc_id make_model(ane_objc_id descriptor) {
    const ane_bridge_method *method = &bridge.methods[ANE_BRIDGE_MEMORY_MAKE];
    return ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id)(method->owner, method->selector,
                                                         descriptor);
}

static void assert_compile_says(ane_objc_id model, ane_objc_id options, const char *part) {
    ane_objc_id error = NULL;
    ane_objc_sel compile = bridge.methods[ANE_BRIDGE_MEMORY_COMPILE].selector;
    assert_false(ANE_OBJC_SEND(objc, bool, unsigned, ane_objc_id, ane_objc_id *)(model, compile, 21,
                                                                                 options, &error));
    char line[512];
    ane_ns_describe(objc, error, line, sizeof line);
    assert_contains(line, part);
}

static void refuses_nil_weights_nil_options_and_a_missing_folder(void **state) {
    (void)state;
    connect();
    void *pool = objc->push_pool();
    ane_objc_id text = ane_ns_data(objc, TEXT, strlen(TEXT));
    assert_null(describe(text, NULL));
    ane_objc_id model = make_model(describe(text, empty()));
    assert_compile_says(model, NULL, "model.espresso.net");
    assert_compile_says(model, empty(), "the folder is not ready");
    objc->pop_pool(pool);
}

static void refuses_a_locked_surface_and_an_unlock_with_other_flags(void **state) {
    (void)state;
    ane_probe probe = {.config = &(ane_config){0}, .route = ANE_ROUTE_CLIENT};
    assert_ok(ane_bridge_open(NULL, &probe.device));
    const ane_device_ops *ops = probe.device->ops;
    ane_probe_trial trial = ane_probe_trial_numbered(&probe, 0);
    assert_int_equal(ane_probe_trial_run(&probe, &trial), ANE_PROBE_RIGHT);
    void *base;
    assert_ok(ops->lock(probe.device, trial.inputs[0], true, &base));
    assert_fails(ops->evaluate(probe.device, trial.binding), ANE_E_DEVICE, "locked");
    assert_fails(ops->unlock(probe.device, trial.inputs[0], false), ANE_E_DEVICE,
                 "IOSurfaceUnlock");
    assert_ok(ops->unlock(probe.device, trial.inputs[0], true));
    ane_probe_trial_free(&probe, &trial);
    ops->close(probe.device);
    assert_nothing_left();
}

static void text_as_a_string(void) {
    describe(ane_ns_string(objc, TEXT), empty());
}

static void a_number_first_in_the_weights(void) {
    ane_objc_id offset = ane_ns_string(objc, "offset"), zero = ane_ns_number(objc, 0);
    ane_objc_id path = ane_ns_string(objc, "@model_path/w");
    ane_objc_id entry = ane_ns_dictionary(objc, &offset, &zero, 1);
    make_model(describe(ane_ns_data(objc, TEXT, 1), ane_ns_dictionary(objc, &path, &entry, 1)));
}

static void an_unknown_selector(void) {
    ANE_OBJC_SEND0(objc, void)(empty(), objc->selector("compile"));
}

static void a_retain_without_a_release(void) {
    ane_ns_retain(objc, empty());
}

static void nothing_wrong(void) {
    describe(ane_ns_data(objc, TEXT, 1), empty());
}

// Returns the exit status, or 128 plus the signal.
static int ending_of(void (*mistake)(void)) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (!freopen("/dev/null", "w", stderr)) _exit(1);
        void *pool = objc->push_pool();
        mistake();
        objc->pop_pool(pool);
        exit(0);
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    return WIFEXITED(ending) ? WEXITSTATUS(ending) : 128 + WTERMSIG(ending);
}

static void ends_a_process_that_misuses_it(void **state) {
    (void)state;
    connect();
    assert_int_equal(ending_of(nothing_wrong), 0);
    assert_int_equal(ending_of(text_as_a_string), 128 + SIGABRT);
    assert_int_equal(ending_of(a_number_first_in_the_weights), 128 + SIGABRT);
    assert_int_equal(ending_of(an_unknown_selector), 128 + SIGABRT);
    assert_int_equal(ending_of(a_retain_without_a_release), 86);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(refuses_nil_weights_nil_options_and_a_missing_folder),
        machine_test(refuses_a_locked_surface_and_an_unlock_with_other_flags),
        machine_test(ends_a_process_that_misuses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
