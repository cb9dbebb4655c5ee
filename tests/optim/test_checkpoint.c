#include <signal.h>
#include <sys/resource.h>

#include "tests/support/sessions.h"

static const char *program;

// This run has everything that a checkpoint must carry: order, dropout, statistics, schedule and
// scale.
static ane_config busy_config(ane_backend backend) {
    ane_config config = config_on(backend);
    config.model = "linear:12,batchnorm,gelu,dropout:0.3,linear";
    config.seed = UINT64_MAX;
    config.batch = 8;
    config.steps = 100;
    config.lr = 0.01f;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.warmup_steps = 5;
    config.loss_scale = 0x1p20f;
    return config;
}

static ane_data *busy_data(void) {
    return toy_data(61, 5, 3);
}

static int finish_run(ane_backend backend, const char *path) {
    ane_data *data = busy_data();
    ane_config config = busy_config(backend);
    ane_trainer *trainer = new_trainer(data, &config);
    bool failed = ane_trainer_restore(trainer, path) ||
                  ane_trainer_fit(trainer, NULL, NULL, NULL) || ane_trainer_save(trainer, path);
    ane_trainer_free(trainer);
    ane_data_free(data);
    return failed;
}

static void a_run_resumed_in_a_new_process_has_the_same_bits(void **state) {
    ane_data *data = busy_data();
    ane_config config = busy_config(config_for(state).backend);
    ane_trainer *unbroken = new_trainer(data, &config), *resumed = new_trainer(data, &config);
    const char *path = temp_path("run.safetensors");
    take_steps(unbroken, 37);  // This is mid-epoch, so the position in the order matters.
    assert_ok(ane_trainer_save(unbroken, path));
    const ane_step *last = take_steps(unbroken, 63);
    assert_int_equal(last->skipped_steps > 0, config.backend == ANE_BACKEND_SIM);
    assert_int_equal(run_command("'%s' %d '%s'", program, config.backend, path).status, 0);
    assert_ok(ane_trainer_restore(resumed, path));
    assert_same_weights(session_of(unbroken), session_of(resumed));
    const ane_progress *progress = ane_trainer_progress(resumed);
    assert_true(progress->finished);
    assert_int_equal(progress->step->skipped_steps, last->skipped_steps);
    assert_true(progress->epoch_loss == ane_trainer_progress(unbroken)->epoch_loss);
    ane_trainer_free(unbroken);
    ane_trainer_free(resumed);
    ane_data_free(data);
}

static void restoring_into_a_used_trainer_refreshes_the_device(void **state) {
    ane_data *data = busy_data();
    ane_config config = busy_config(config_for(state).backend);
    for (config.weights = ANE_WEIGHTS_INPUTS; config.weights <= ANE_WEIGHTS_BAKED;
         config.weights++) {
        ane_trainer *unbroken = new_trainer(data, &config), *used = new_trainer(data, &config);
        take_steps(unbroken, 11);
        assert_ok(ane_trainer_save(unbroken, temp_path("early.safetensors")));
        take_steps(used, 20);
        assert_ok(ane_trainer_restore(used, temp_path("early.safetensors")));
        take_steps(unbroken, 5);
        take_steps(used, 5);
        assert_same_weights(session_of(unbroken), session_of(used));
        ane_trainer_free(unbroken);
        ane_trainer_free(used);
    }
    ane_data_free(data);
}

static void a_checkpoint_moves_between_backends(void **state) {
    ane_data *data = busy_data();
    ane_backend first = config_for(state).backend;
    ane_config config = busy_config(first);
    config.loss_scale = ANE_AUTO;
    ane_trainer *here = new_trainer(data, &config);
    config.backend = first == ANE_BACKEND_CPU ? ANE_BACKEND_SIM : ANE_BACKEND_CPU;
    ane_trainer *there = new_trainer(data, &config);
    take_steps(here, 20);
    assert_ok(ane_trainer_save(here, temp_path("moved.safetensors")));
    assert_ok(ane_trainer_restore(there, temp_path("moved.safetensors")));
    assert_same_weights(session_of(here), session_of(there));
    for (int i = 0; i < 10; i++)
        assert_near(take_steps(there, 1)->loss, take_steps(here, 1)->loss, 0.02);
    ane_trainer_free(here);
    ane_trainer_free(there);
    ane_data_free(data);
}

static bool stop_at_step_seven(void *context, const ane_progress *progress) {
    (void)context;
    return progress->step->step != 7;
}

static void early_stopping_resumes(void **state) {
    (void)state;
    ane_data *data = toy_data(24, 30, 3), *test = toy_data(100, 30, 3);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.batch = 12;
    config.lr = 0.05f;
    config.epochs = 100;
    config.patience = 6;
    ane_trainer *unbroken = new_trainer(data, &config), *resumed = new_trainer(data, &config);
    assert_ok(ane_trainer_fit(unbroken, test, stop_at_step_seven, NULL));
    take_steps(unbroken, 1);  // This ends an epoch, which is saved before its validation.
    assert_ok(ane_trainer_save(unbroken, temp_path("patient.safetensors")));
    assert_ok(ane_trainer_restore(resumed, temp_path("patient.safetensors")));
    assert_ok(ane_trainer_fit(unbroken, test, NULL, NULL));
    assert_ok(ane_trainer_fit(resumed, test, NULL, NULL));
    assert_between(ane_trainer_progress(resumed)->best_epoch, 1, 3);  // It was before the save.
    assert_int_equal(ane_trainer_progress(resumed)->step->step,
                     ane_trainer_progress(unbroken)->step->step);
    assert_same_weights(session_of(unbroken), session_of(resumed));

    // A shorter run that is extended goes on from its last weights, not from its best.
    config.epochs = 4;
    ane_trainer *shorter = new_trainer(data, &config);
    assert_ok(ane_trainer_fit(shorter, test, NULL, NULL));
    assert_ok(ane_trainer_save(shorter, temp_path("shorter.safetensors")));
    assert_ok(ane_trainer_restore(resumed, temp_path("shorter.safetensors")));
    assert_ok(ane_trainer_fit(resumed, test, NULL, NULL));
    assert_true(take_steps(resumed, 1)->loss == take_steps(unbroken, 1)->loss);
    ane_trainer_free(shorter);
    ane_trainer_free(unbroken);
    ane_trainer_free(resumed);
    ane_data_free(data);
    ane_data_free(test);
}

static void assert_not_restored(const ane_data *data, const ane_config *config, const char *name,
                                ane_status status, const char *message) {
    ane_trainer *trainer = new_trainer(data, config), *untouched = new_trainer(data, config);
    assert_fails(ane_trainer_restore(trainer, temp_path(name)), status, message);
    take_steps(trainer, 2);
    take_steps(untouched, 2);
    assert_same_weights(session_of(trainer), session_of(untouched));
    ane_trainer_free(trainer);
    ane_trainer_free(untouched);
}

static void a_wrong_checkpoint_changes_nothing(void **state) {
    (void)state;
    ane_data *data = busy_data(), *other_data = toy_data(62, 5, 3);
    const ane_config config = busy_config(ANE_BACKEND_CPU);
    ane_trainer *trainer = new_trainer(data, &config);
    take_steps(trainer, 3);
    assert_ok(ane_trainer_save(trainer, temp_path("right")));
    assert_ok(ane_model_save(ane_trainer_model(trainer), temp_path("model")));
    ane_trainer_free(trainer);

    size_t size;
    char *bytes = read_file(temp_path("right"), &size);
    write_file(temp_path("cut"), bytes, size - 1);
    memset(bytes + size - 4, 0xFF, 4);  // This is the last of the optimizer's values.
    write_file(temp_path("damaged"), bytes, size);
    *strstr(bytes + 8, "checksum") = 'x';  // Without a checksum, the values themselves are checked.
    write_file(temp_path("nan"), bytes, size);
    const char *version = "ane_train.version\":\"";
    strstr(bytes + 8, version)[strlen(version)] = '9';
    write_file(temp_path("newer"), bytes, size);
    free(bytes);

    assert_not_restored(data, &config, "mistyped", ANE_E_IO, "mistyped");
    assert_not_restored(data, &config, "cut", ANE_E_FORMAT, "is the file cut?");
    assert_not_restored(data, &config, "damaged", ANE_E_FORMAT, "is damaged");
    assert_not_restored(data, &config, "nan", ANE_E_FORMAT, "NaN");
    assert_not_restored(data, &config, "newer", ANE_E_FORMAT, "format 9");
    assert_not_restored(data, &config, "model", ANE_E_FORMAT, "not a checkpoint");
    assert_not_restored(other_data, &config, "right", ANE_E_ARGUMENT, "other data");
    ane_config other = config;
    other.model = "mlp:12";
    assert_not_restored(data, &other, "right", ANE_E_ARGUMENT, "not mlp:12");
    other = config;
    other.optimizer = ANE_SGD;
    assert_not_restored(data, &other, "right", ANE_E_ARGUMENT, "adam, not sgd");
    other = config;
    other.seed--;
    assert_not_restored(data, &other, "right", ANE_E_ARGUMENT, "seed 18446744073709551615, not");
    ane_data_free(data);
    ane_data_free(other_data);
}

static void a_full_disk_keeps_the_old_checkpoint(void **state) {
    (void)state;
    ane_data *data = busy_data();
    ane_config config = busy_config(ANE_BACKEND_CPU);
    ane_trainer *trainer = new_trainer(data, &config);
    const char *path = temp_path("full.safetensors");
    take_steps(trainer, 3);
    assert_ok(ane_trainer_save(trainer, path));
    take_steps(trainer, 3);

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    ane_status status = ane_trainer_save(trainer, path);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(status, ANE_E_IO, "full.safetensors");
    assert_int_not_equal(run_command("ls '%s'.*", path).status, 0);
    assert_ok(ane_trainer_restore(trainer, path));
    assert_int_equal(ane_trainer_progress(trainer)->step->step, 3);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void an_own_loop_resumes(void **state) {
    ane_graph *g = new_graph(1);
    ane_value *w = ane_parameter(g, "w", ANE_SHAPE(4, 4), ANE_INIT_NORMAL, 1);
    ane_graph_set_loss(g, ane_mse(g, ane_matmul(g, ane_dropout(g, w, 0.5f), w), w));
    ane_session *sessions[2];
    ane_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        sessions[i] = new_session(g, config_for(state).backend);
        assert_ok(ane_optimizer_create(sessions[i], NULL, &optimizers[i]));
    }
    for (int i = 0; i < 4; i++) assert_ok(ane_optimizer_step(optimizers[0], NULL));
    assert_ok(ane_optimizer_save(optimizers[0], temp_path("own")));
    const ane_step *step;
    assert_ok(ane_optimizer_restore(optimizers[1], temp_path("own"), &step));
    assert_int_equal(step->step, 4);
    for (int i = 0; i < 6; i++) assert_ok(ane_optimizer_step(optimizers[i % 2], NULL));
    assert_same_weights(sessions[0], sessions[1]);
    for (int i = 0; i < 2; i++) {
        ane_optimizer_free(optimizers[i]);
        ane_session_free(sessions[i]);
    }
    ane_graph_free(g);
}

static void a_restore_takes_the_moments_back_from_another_optimizer(void **state) {
    (void)state;
    ane_graph *graph = new_graph(1);
    ane_value *w = ane_parameter(graph, "w", ANE_SHAPE(4), ANE_INIT_NORMAL, 1);
    ane_graph_set_loss(graph, ane_sum(graph, ane_mul(graph, w, w)));
    ane_config config = ane_config_default();
    config.momentum = 0.5f;
    for (config.optimizer = 0; ane_optimizer_name(config.optimizer); config.optimizer++) {
        ane_session *shared = new_session(graph, ANE_BACKEND_CPU);
        ane_session *unbroken = new_session(graph, ANE_BACKEND_CPU);
        ane_optimizer *first, *second, *alone;
        assert_ok(ane_optimizer_create(shared, &config, &first));
        assert_ok(ane_optimizer_create(shared, NULL, &second));
        assert_ok(ane_optimizer_create(unbroken, &config, &alone));
        assert_ok(ane_optimizer_step(first, NULL));
        assert_ok(ane_optimizer_save(first, temp_path("first")));
        assert_ok(ane_optimizer_step(second, NULL));
        assert_fails(ane_optimizer_save(first, temp_path("first")), ANE_E_ARGUMENT, "another");
        assert_ok(ane_optimizer_restore(first, temp_path("first"), NULL));
        assert_ok(ane_optimizer_step(first, NULL));
        for (int i = 0; i < 2; i++) assert_ok(ane_optimizer_step(alone, NULL));
        assert_same_weights(shared, unbroken);
        ane_optimizer_free(first);
        ane_optimizer_free(second);
        ane_optimizer_free(alone);
        ane_session_free(shared);
        ane_session_free(unbroken);
    }
    ane_graph_free(graph);
}

int main(int argc, char **argv) {
    if (argc == 3) return finish_run((ane_backend)strtol(argv[1], NULL, 10), argv[2]);
    program = argv[0];
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(a_run_resumed_in_a_new_process_has_the_same_bits),
        ON_BOTH_BACKENDS(restoring_into_a_used_trainer_refreshes_the_device),
        ON_BOTH_BACKENDS(a_checkpoint_moves_between_backends),
        ON_BOTH_BACKENDS(an_own_loop_resumes),
        cmocka_unit_test(early_stopping_resumes),
        cmocka_unit_test(a_wrong_checkpoint_changes_nothing),
        cmocka_unit_test(a_restore_takes_the_moments_back_from_another_optimizer),
        cmocka_unit_test(a_full_disk_keeps_the_old_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
