// A program written against the header of any release still builds and runs. One that was built
// against it still finds every function, field and constant where it was.
#include "tests/support/support.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define HAS_TYPE(value, ...) _Generic(value, __VA_ARGS__ : 1, default : 0)
#define FUNCTION(name, ...) _Static_assert(HAS_TYPE(&name, __VA_ARGS__), #name " has changed");
#define CALLBACK(name, ...) _Static_assert(HAS_TYPE((name)0, __VA_ARGS__), #name " has changed");
#define CONSTANT(name, value) _Static_assert((name) == (value), #name " has changed");
#define FIELD(owner, name, offset, ...)                                                  \
    _Static_assert(                                                                      \
        offsetof(owner, name) == (offset) && HAS_TYPE(&((owner *)0)->name, __VA_ARGS__), \
        #owner "." #name " has changed");
// NOLINTEND(bugprone-macro-parentheses)
#include "tests/released/1.0/interface.inc"
#include "tests/released/1.1/interface.inc"

// As the header of 1.0 makes one, whatever the struct's size is today.
static ane_config released_config(void) {
    ane_config config;
    memset(&config, 0x55, sizeof config);
    ane_config_init(&config, offsetof(ane_config, steps) + sizeof config.steps);
    return config;
}

static void the_defaults_are_as_released(void **state) {
    (void)state;
    ane_config config = released_config();
    assert_string_equal(config.model, "mlp:256");
    assert_true(config.backend == ANE_BACKEND_AUTO && config.weights == ANE_WEIGHTS_INPUTS);
    assert_true(config.optimizer == ANE_ADAM && config.lr == 1e-3f && config.momentum == -1);
    assert_true(config.batch == 128 && config.epochs == 5 && config.shuffle && !config.drop_last);
}

static void a_training_loop_gives_the_released_losses(void **state) {
    (void)state;
    ane_config config = released_config();
    config.backend = ANE_BACKEND_CPU;
    config.model = "linear:32,tanh,dropout:0.1,linear:10";
    config.seed = 7;
    ane_data *data;
    ane_trainer *trainer;
    const ane_step *step;
    assert_ok(ane_data_open("sample", ANE_SPLIT_TRAIN, &data));
    assert_ok(ane_trainer_create(data, &config, &trainer));
    for (int i = 0; i < 40; i++) assert_ok(ane_trainer_step(trainer, &step));
    assert_near(step->loss, 1.26127, 1e-4);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_are_as_released),
        cmocka_unit_test(a_training_loop_gives_the_released_losses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
