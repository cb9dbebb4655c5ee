// How many programs are compiled, loaded and evaluated, and when.
#include <pthread.h>

#include "ane_train/devices/cache.h"
#include "tests/runtime/spy.h"

static void a_step_is_one_evaluation_of_one_program(void **state) {
    (void)state;
    enum { STEPS = 5000 };
    spy *device = spy_start(NULL);
    ane_data *data = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    config.model = "mlp:8";
    config.schedule = ANE_SCHEDULE_COSINE;
    ane_trainer *trainer = new_trainer(data, &config);
    for (int i = 0; i < STEPS; i++) {
        assert_ok(ane_session_set_loss_scale(session_of(trainer), (float)(64 << i % 4)));
        take_steps(trainer, 1);
    }
    const ane_session_info *info = info_of(trainer);
    assert_int_equal(info->compiles, 1);
    assert_int_equal(info->evaluations, STEPS);
    assert_int_equal(device->loads, 1);
    assert_string_equal(info->route, "memory");
    assert_true(info->host_seconds > 0 && info->device_seconds > 0 && info->compile_seconds > 0);
    ane_trainer_free(trainer);
    ane_data_free(data);
    spy_stop();
}

static void baked_updates_cost_one_compile_each(void **state) {
    (void)state;
    enum { UPDATES = 20 };
    for (int i = 0; i < 4; i++) {
        workload kind = i % 2 ? GPT : MLP;
        spy *device = spy_start(NULL);
        event_log log = {0};
        ane_data *data = workload_data(kind);
        ane_config config = workload_config(kind, ANE_WEIGHTS_BAKED, &log);
        config.accumulate = i < 2 ? 1 : 2;
        ane_trainer *trainer = new_trainer(data, &config);
        take_steps(trainer, UPDATES);
        const ane_session_info *info = info_of(trainer);
        assert_int_equal(info->compiles, UPDATES + 1);
        assert_int_equal(info->cache_hits, info->evaluations - info->compiles);
        assert_string_equal(info->route, "client");
        assert_int_equal(log.counts[ANE_EVENT_WEIGHTS], UPDATES);
        assert_int_equal(log.counts[ANE_EVENT_COMPILE], UPDATES + 1);
        assert_int_equal(log.counts[ANE_EVENT_UNLOAD], UPDATES - 1);
        assert_int_equal(log.counts[ANE_EVENT_EVALUATE], info->evaluations);
        int purges = device->purges;  // A probe may be among them.
        assert_between(purges, UPDATES - 1, UPDATES);

        ane_session *session = session_of(trainer);
        assert_int_equal(count_programs(session), 2);
        assert_contains(ane_session_program(session, 0)->text, " = conv(");
        assert_non_null(ane_session_program(session, 0)->blob);
        assert_null(strstr(ane_session_program(session, 1)->text, "BLOBFILE"));
        assert_null(ane_session_program(session, 1)->blob);
        ane_trainer_free(trainer);
        assert_int_equal(device->purges, purges + 1);
        ane_data_free(data);
        spy_stop();
    }
}

static void trainers_share_equal_programs(void **state) {
    (void)state;
    spy *device = spy_start(NULL);
    ane_data *data = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    for (int i = 0; i < 200; i++) {
        config.seed = i;
        ane_trainer *trainer = new_trainer(data, &config);
        take_steps(trainer, 1);
        assert_int_equal(info_of(trainer)->compiles, i == 0);
        ane_trainer_free(trainer);
    }
    assert_int_equal(device->loads, 1);
    ane_data_free(data);
    spy_stop();
}

// Each trainer has a program of its own, and all take turns.
static void take_turns(const ane_data *data, int count) {
    ane_trainer *trainers[2 * ANE_DEVICE_MAX_LOADED] = {0};
    ane_config config = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL);
    char model[32];
    config.model = model;
    for (int i = 0; i < count; i++) {
        snprintf(model, sizeof model, "mlp:%d", 64 + 32 * (i % 8));
        config.batch = 64 + 32 * (i / 8);
        trainers[i] = new_trainer(data, &config);
        take_steps(trainers[i], 1);
    }
    for (int i = 0; i < count; i++) take_steps(trainers[i], 1);
    ane_trainer *alone = new_trainer(data, &config);
    take_steps(alone, 2);
    assert_same_weights(session_of(alone), session_of(trainers[count - 1]));
    ane_trainer_free(alone);
    for (int i = 0; i < count; i++) {
        assert_null(info_of(trainers[i])->fallback);
        ane_trainer_free(trainers[i]);
    }
}

static void programs_are_evicted_below_the_limit(void **state) {
    (void)state;
    ane_data *data = workload_data(MLP);
    spy *device = spy_start(NULL);
    take_turns(data, ANE_DEVICE_MAX_LOADED + 8);
    assert_int_equal(device->most_loaded, ANE_DEVICE_MAX_LOADED);
    spy_stop();

    spy_start(NULL)->pool = 3;  // Other processes hold the rest.
    take_turns(data, 8);
    spy_stop();
    ane_data_free(data);
}

static void *train_twenty_steps(void *trainer) {
    for (int i = 0; i < 20; i++)
        if (ane_trainer_step(trainer, NULL)) return NULL;
    return trainer;
}

static void threads_can_share_the_cache(void **state) {
    (void)state;
    enum { THREADS = 3 };
    ane_data *data = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_BAKED, NULL);
    ane_trainer *trainers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        trainers[i] = new_trainer(data, &config);
        assert_int_equal(pthread_create(&threads[i], NULL, train_twenty_steps, trainers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
        assert_same_weights(session_of(trainers[i]), session_of(trainers[0]));
    }
    for (int i = 0; i < THREADS; i++) ane_trainer_free(trainers[i]);
    ane_data_free(data);
}

enum { ROWS = 4, PIXELS = 36, CLASSES = 3, BATCHES = 300 };

static ane_rows batch_rows(int batch, const void **pointers) {
    static float values[(BATCHES + 1) * ROWS * PIXELS];
    if (values[0] == 0) fill_uniform(values, sizeof values / sizeof *values, 9, 1);
    for (int i = 0; i < ROWS; i++) pointers[i] = values + (size_t)(batch * ROWS + i) * PIXELS;
    return (ane_rows){ANE_F32, batch % 5 == 4 ? ROWS - 1 : ROWS, pointers, PIXELS};
}

static void stream(const char *spec, const char *first_bias, ane_weights weights) {
    spy *device = spy_start(NULL);
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 1, 6, 6));
    ane_output(graph, "out", ane_layers(graph, spec, x, CLASSES));
    ane_config config = workload_config(MLP, weights, NULL);
    ane_session *sessions[2];
    for (int i = 0; i < 2; i++) assert_ok(ane_session_create(graph, &config, &sessions[i]));
    ane_session *plain = sessions[0], *streamed = sessions[1];
    const void *pointers[ROWS];
    for (int batch = 0; batch < BATCHES; batch++) {
        // Now and then no batch is promised, or other rows come, or other weights.
        bool misled = batch % 50 == 20;
        assert_ok(ane_session_feed(plain, "x", batch_rows(batch, pointers)));
        if (batch % 50 == 0 || batch % 50 == 21)
            assert_ok(ane_session_feed(streamed, "x", batch_rows(batch, pointers)));
        if (batch % 50 != 49)
            assert_ok(
                ane_session_feed_next(streamed, "x", batch_rows(misled ? 0 : batch + 1, pointers)));
        float outputs[2][(ROWS - 1) * CLASSES], bias[4] = {(float)batch, 1, 2, 3};
        for (int i = 0; i < 2; i++) {
            if (batch % 50 == 30) assert_ok(ane_session_write(sessions[i], first_bias, bias, 4));
            if (batch == 50 && sessions[i] == streamed) device->waits_for_two = true;
            assert_ok(ane_session_forward(sessions[i], NULL));
            assert_ok(
                ane_session_read(sessions[i], "out", outputs[i], (size_t)(ROWS - 1) * CLASSES));
        }
        assert_memory_equal(outputs[0], outputs[1], sizeof outputs[0]);
    }
    for (int i = 0; i < 2; i++) ane_session_free(sessions[i]);
    assert_true(device->saw_two);
    ane_graph_free(graph);
    spy_stop();
}

static void forward_passes_stream_with_two_in_flight(void **state) {
    (void)state;
    stream("flatten,linear:4,tanh,linear:3", "1.bias", ANE_WEIGHTS_INPUTS);
    stream("flatten,linear:4,tanh,linear:3", "1.bias", ANE_WEIGHTS_BAKED);
    stream("conv:4,relu,maxpool,flatten,linear:3", "0.bias", ANE_WEIGHTS_BAKED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_can_share_the_cache),
        cmocka_unit_test(a_step_is_one_evaluation_of_one_program),
        cmocka_unit_test(baked_updates_cost_one_compile_each),
        cmocka_unit_test(trainers_share_equal_programs),
        cmocka_unit_test(programs_are_evicted_below_the_limit),
        cmocka_unit_test(forward_passes_stream_with_two_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
