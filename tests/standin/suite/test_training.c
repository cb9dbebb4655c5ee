// Training through the bridge, on both routes and in both weight modes.
#include <dlfcn.h>

#include "ane_train/base/fp16.h"
#include "ane_train/devices/sim/sim.h"
#include "tests/standin/suite/helpers.h"

static float loss_on(ane_backend backend, ane_config config, int steps) {
    config.backend = backend;
    ane_trainer *trainer = new_trainer(&config);
    float loss = take_steps(trainer, steps);
    ane_trainer_free(trainer);
    return loss;
}

static void gives_the_bits_of_the_simulator_and_names_what_ran(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        ane_config config = small_config(i / 2, both_routes[i % 2]);
        config.backend = ANE_BACKEND_AUTO;
        ane_trainer *trainer = new_trainer(&config);
        float loss = take_steps(trainer, 12);
        const ane_session_info *info = ane_session_describe(session_of(trainer));
        assert_string_equal(info->backend, "standin");
        assert_string_equal(info->route, i % 2 ? "client" : "memory");
        assert_null(info->fallback);
        ane_trainer_free(trainer);
        assert_near(loss, loss_on(ANE_BACKEND_SIM, config, 12), 0);
        assert_nothing_left();
    }
}

static void baked_weights_prefer_the_client(void **state) {
    (void)state;
    for (int baked = 0; baked < 2; baked++) {
        ane_config config = small_config(baked, ANE_ROUTE_AUTO);
        ane_trainer *trainer = new_trainer(&config);
        take_steps(trainer, 1);
        assert_string_equal(ane_session_describe(session_of(trainer))->route,
                            baked ? "client" : "memory");
        ane_trainer_free(trainer);
    }
}

static void awkward_sizes_follow_the_cpu(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    config.model = "mlp:100";
    config.batch = 50;
    assert_near(loss_on(ANE_BACKEND_ANE, config, 10), loss_on(ANE_BACKEND_CPU, config, 10), 0.01);
    config.batch = (int)(ane_data_describe(digits())->samples - 96) / 2;  // Leaves 96 or 97.
    assert_near(loss_on(ANE_BACKEND_ANE, config, 3), loss_on(ANE_BACKEND_CPU, config, 3), 0.01);
}

static void more_baked_updates_than_the_pool_holds_leave_nothing(void **state) {
    (void)state;
    int updates = full_size ? 1000 : ANE_SIM_POOL + 20;
    for (int r = 0; r < 2; r++) {
        ane_config config = small_config(ANE_WEIGHTS_BAKED, both_routes[r]);
        if (full_size) config.model = "mlp:256";
        ane_trainer *trainer = new_trainer(&config);
        take_steps(trainer, updates);
        const ane_session_info *info = ane_session_describe(session_of(trainer));
        assert_null(info->fallback);
        assert_between(info->compiles, updates, updates + 1);
        assert_between(standin_count().loaded, 1, 4);
        ane_trainer_free(trainer);
        assert_between(count_cached("standin/*/compiled/*"), 1, 2 * (r + 1));
        assert_nothing_left();
    }
}

static void a_changing_rate_and_many_trainers_compile_once(void **state) {
    (void)state;
    for (int r = 0; r < 2; r++) {
        ane_config config = small_config(ANE_WEIGHTS_INPUTS, both_routes[r]);
        config.schedule = ANE_SCHEDULE_COSINE;
        long compiles = standin_count().compiles;
        loss_on(ANE_BACKEND_ANE, config, full_size ? 5000 : 200);
        for (int i = 0; i < (full_size ? 200 : 20); i++) loss_on(ANE_BACKEND_ANE, config, 1);
        assert_int_equal(standin_count().compiles, compiles + 1);
        assert_nothing_left();
    }
}

static void waits_for_a_place_in_the_pool(void **state) {
    (void)state;
    ane_config config = small_config(ANE_WEIGHTS_BAKED, ANE_ROUTE_CLIENT);
    ane_trainer *trainer = new_trainer(&config);
    standin_occupy(ANE_SIM_POOL - 3);
    take_steps(trainer, 10);
    standin_occupy(0);
    assert_null(ane_session_describe(session_of(trainer))->fallback);
    ane_trainer_free(trainer);
    assert_nothing_left();
}

static void a_tensor_can_be_shared_as_an_io_surface(void **state) {
    (void)state;
    enum { ROWS = 32, COLUMNS = 784 };
    static float weights[ROWS * COLUMNS], shared[ROWS * COLUMNS];
    ane_config config = small_config(ANE_WEIGHTS_INPUTS, ANE_ROUTE_AUTO);
    ane_trainer *trainer = new_trainer(&config);
    take_steps(trainer, 2);
    ane_session *session = session_of(trainer);
    assert_ok(ane_session_backward(session, NULL));
    assert_ok(ane_session_read(session, "0.weight", weights, ROWS * COLUMNS));
    const ane_surface_info *info;
    assert_ok(ane_session_surface(session, "0.weight", &info));
    assert_true(info->rows == ROWS && info->columns == COLUMNS);

    // Read the surface as another framework would, with nothing but the IOSurfaceRef.
    void *(*base_of)(void *) = (void *(*)(void *))dlsym(RTLD_DEFAULT, "IOSurfaceGetBaseAddress");
    size_t (*size_of)(void *) = (size_t(*)(void *))dlsym(RTLD_DEFAULT, "IOSurfaceGetAllocSize");
    const char *base = base_of(info->io_surface);
    assert_ptr_equal(base, info->base);
    assert_int_equal(size_of(info->io_surface), info->bytes);
    assert_int_equal(info->bytes % (16 << 10), 0);  // Metal wraps whole pages only.
    for (size_t i = 0; i < ROWS * COLUMNS; i++) {
        size_t at =
            info->offset + i / COLUMNS * info->row_stride + i % COLUMNS * info->column_stride;
        shared[i] = ane_half_to_float(*(const ane_half *)(base + at));
    }
    assert_close(shared, weights, ROWS * COLUMNS, 1e-3);
    ane_trainer_free(trainer);
    assert_nothing_left();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(gives_the_bits_of_the_simulator_and_names_what_ran),
        machine_test(baked_weights_prefer_the_client),
        machine_test(awkward_sizes_follow_the_cpu),
        machine_test(more_baked_updates_than_the_pool_holds_leave_nothing),
        machine_test(a_changing_rate_and_many_trainers_compile_once),
        machine_test(waits_for_a_place_in_the_pool),
        machine_test(a_tensor_can_be_shared_as_an_io_surface),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
