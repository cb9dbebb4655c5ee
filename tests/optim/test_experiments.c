// What a user can do to the step itself: several optimizers, averages, an optimizer of their own,
// copies between sessions, and the trial that finds the first loss scale.
#include "tests/support/sessions.h"

enum { ROWS = 8, FEATURES = 5 };

static float value_of(ane_session *session, const char *name) {
    float value;
    assert_ok(ane_session_read(session, name, &value, 1));
    return value;
}

static ane_optimizer *new_optimizer(ane_session *session, const ane_config *config) {
    ane_optimizer *optimizer;
    assert_ok(ane_optimizer_create(session, config, &optimizer));
    return optimizer;
}

// Has the numbers a = 1 and b = 2, and the losses "product" = a b and "sum" = a + 4 b.
static ane_graph *two_numbers(void) {
    ane_graph *g = new_graph(1);
    ane_value *a = ane_parameter(g, "a", ANE_SHAPE(1, 1), ANE_INIT_CONSTANT, 1);
    ane_value *b = ane_parameter(g, "b", ANE_SHAPE(1, 1), ANE_INIT_CONSTANT, 2);
    ane_graph_set_loss(g, ane_name(g, "product", ane_matmul(g, a, b)));
    ane_name(g, "sum", ane_add(g, a, ane_mul(g, b, ane_scalar(g, 4))));
    ane_name(g, "both", ane_concat(g, a, b, 1));
    return g;
}

static void two_optimizers_keep_their_own_parameters_losses_and_moments(void **state) {
    ane_graph *graph = two_numbers();
    ane_config config = config_for(state);
    ane_session *session = new_session(graph, config.backend);
    config.optimizer = ANE_SGD, config.lr = 0.125f, config.momentum = 0.5f;
    config.parameters = "a", config.minimize = "product";
    ane_optimizer *first = new_optimizer(session, &config);
    config.parameters = "b", config.minimize = "sum";
    ane_optimizer *second = new_optimizer(session, &config), *refused;
    int64_t compiles = 0;
    for (int i = 0; i < 2; i++) {
        compiles = ane_session_describe(session)->compiles;
        assert_ok(ane_optimizer_step(first, NULL));
        assert_ok(ane_optimizer_step(second, NULL));
    }
    assert_int_equal(ane_session_describe(session)->compiles, compiles);
    // The gradients of a are 2 and 1.5, so its momenta are 2 and 2.5. Those of b are 4 and 6.
    assert_near(value_of(session, "a"), 1 - 0.125 * 4.5, 1e-6);
    assert_near(value_of(session, "b"), 2 - 0.125 * 10, 1e-6);

    assert_ok(ane_session_backward(session, NULL));
    assert_fails(ane_optimizer_update(second, NULL), ANE_E_ARGUMENT, "not those of the loss");
    assert_fails(ane_optimizer_set_group(second, "a", 1, 0), ANE_E_ARGUMENT, "has none of");
    assert_fails(ane_optimizer_set_group(second, "b", -2, 0), ANE_E_ARGUMENT, "lr must be");
    config.minimize = "both";
    assert_fails(ane_optimizer_create(session, &config, &refused), ANE_E_ARGUMENT, "not [1, 2]");
    config.minimize = NULL, config.parameters = "b,c*";
    assert_fails(ane_optimizer_create(session, &config, &refused), ANE_E_ARGUMENT, "\"c*\"");
    ane_optimizer_free(first);
    ane_optimizer_free(second);
    ane_session_free(session);
    ane_graph_free(graph);
}

static void weights_are_copied_or_blended_between_sessions(void **state) {
    ane_graph *graph = two_numbers(), *other = new_graph(1);
    ane_parameter(other, "a", ANE_SHAPE(1, 1), ANE_INIT_CONSTANT, 5);
    ane_parameter(other, "b", ANE_SHAPE(3), ANE_INIT_CONSTANT, 5);
    ane_session *to = new_session(graph, config_for(state).backend);
    ane_session *from = new_session(other, ANE_BACKEND_CPU);
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(to, &pass));
    assert_fails(ane_session_copy_weights(to, from, NULL, 1), ANE_E_ARGUMENT, "[3]");
    assert_true(value_of(to, "a") == 1);
    assert_ok(ane_session_copy_weights(to, from, "a", 0.25f));
    assert_ok(ane_session_forward(to, &pass));
    assert_near(pass->loss, 2 * (0.75 * 1 + 0.25 * 5), 1e-6);  // The device has the new weight.
    ane_session_free(to);
    ane_session_free(from);
    ane_graph_free(graph);
    ane_graph_free(other);
}

// This is momentum that is divided by the norm of the whole tensor's gradient.
static ane_status normalized_momentum(void *context, const ane_tensor_update *update) {
    (void)context;
    size_t count = update->parameter->count;
    float *velocity, square = 1e-12f;
    ane_status status = ane_tensor_update_state(update, "velocity", count, &velocity);
    for (size_t i = 0; i < count; i++) square += update->gradient[i] * update->gradient[i];
    for (size_t i = 0; !status && i < count; i++) {
        velocity[i] = 0.5f * velocity[i] + update->gradient[i] / sqrtf(square);
        update->value[i] -= update->lr * velocity[i] / (float)update->step;
    }
    return status;
}

static void a_users_optimizer_gets_whole_tensors_and_keeps_state(void **state) {
    ane_graph *graph = two_numbers();
    ane_config config = config_for(state);
    config.update_tensor = normalized_momentum, config.lr = 0.125f;
    ane_session *session = new_session(graph, config.backend);
    ane_optimizer *optimizer = new_optimizer(session, &config);
    assert_ok(ane_optimizer_set_group(optimizer, "b", 0.5f, ANE_AUTO));
    for (int i = 0; i < 2; i++) assert_ok(ane_optimizer_step(optimizer, NULL));
    assert_near(value_of(session, "a"), 1 - 0.125 * (1 + 1.5 / 2), 1e-6);
    assert_near(value_of(session, "b"), 2 - 0.5 * (1 + 1.5 / 2), 1e-6);
    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_graph_free(graph);
}

static ane_trainer *grouped_trainer(const ane_data *data, const ane_config *config) {
    ane_trainer *trainer = new_trainer(data, config);
    assert_ok(ane_optimizer_set_group(ane_trainer_optimizer(trainer), "0,*.bias", 0.003f, 0.5f));
    return trainer;
}

static void assert_same_bytes(const char *a, const char *b) {
    size_t size_a, size_b;
    char *bytes_a = read_file(a, &size_a), *bytes_b = read_file(b, &size_b);
    assert_int_equal(size_a, size_b);
    assert_memory_equal(bytes_a, bytes_b, size_a);
    free(bytes_a);
    free(bytes_b);
}

// Compares the finished models and the optimizers' files. A trainer's own checkpoint also holds the
// seconds that it took.
static void assert_resumes_to_the_same_bytes(ane_config config) {
    ane_data *data = toy_data(61, FEATURES, 3);
    config.model = "linear:12,batchnorm,gelu,dropout:0.3,linear:7,linear";
    config.batch = ROWS, config.steps = 30, config.lr = 0.01f, config.average_decay = 0.9f;
    ane_trainer *trainers[] = {grouped_trainer(data, &config), grouped_trainer(data, &config)};
    const char *checkpoint = temp_path("checkpoint"), *models[] = {temp_path("a"), temp_path("b")};
    const char *optimizers[] = {temp_path("c"), temp_path("d")};
    take_steps(trainers[0], 13);
    assert_ok(ane_trainer_save(trainers[0], checkpoint));
    assert_ok(ane_trainer_restore(trainers[1], checkpoint));
    for (int i = 0; i < 2; i++) {
        assert_ok(ane_trainer_fit(trainers[i], data, NULL, NULL));
        assert_ok(ane_model_save(ane_trainer_model(trainers[i]), models[i]));
        assert_ok(ane_optimizer_save(ane_trainer_optimizer(trainers[i]), optimizers[i]));
    }
    assert_same_bytes(models[0], models[1]);
    assert_same_bytes(optimizers[0], optimizers[1]);
    // The finished model is the average, and the latest weights are still behind it.
    float average[3], latest[3];
    assert_ok(ane_session_read(session_of(trainers[0]), "5.bias", average, 3));
    assert_ok(ane_optimizer_use_average(ane_trainer_optimizer(trainers[0]), false));
    assert_ok(ane_session_read(session_of(trainers[0]), "5.bias", latest, 3));
    assert_memory_not_equal(average, latest, sizeof latest);
    for (int i = 0; i < 2; i++) ane_trainer_free(trainers[i]);
    ane_data_free(data);
}

static void runs_with_groups_and_an_average_resume_to_the_same_bytes(void **state) {
    ane_config config = config_for(state);
    for (config.optimizer = ANE_LION; config.optimizer <= ANE_MUON; config.optimizer++)
        assert_resumes_to_the_same_bytes(config);
    config.update_tensor = normalized_momentum;
    assert_resumes_to_the_same_bytes(config);
}

// Takes one step of SGD on a loss that is multiplied by `factor`, at a rate that undoes that.
// Returns the weights, which the caller frees.
static float *first_step(ane_backend backend, float factor, float *loss_scale, size_t *count) {
    float x[ROWS * FEATURES];
    fill_uniform(x, ROWS * FEATURES, 1, 1);
    ane_graph *g = new_graph(ROWS);
    ane_value *y = ane_layers(g, "linear:9,tanh,linear:2",
                              ane_input(g, "x", ANE_SHAPE(ANE_BATCH, FEATURES)), 0);
    ane_graph_set_loss(g, ane_mul(g, ane_mean(g, ane_pow(g, y, 2)), ane_scalar(g, factor)));
    ane_config config = config_on(backend);
    config.optimizer = ANE_SGD, config.lr = 10 / factor;
    ane_session *session = new_session(g, backend);
    ane_optimizer *optimizer = new_optimizer(session, &config);
    const ane_step *step;
    assert_ok(ane_session_write(session, "x", x, ROWS * FEATURES));
    assert_ok(ane_optimizer_step(optimizer, &step));
    assert_false(step->skipped);
    *loss_scale = step->loss_scale;
    float *weights = all_weights(session, count);
    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_graph_free(g);
    return weights;
}

// The guess from the batch size is 128. It would overflow on the large loss, and lose the gradients
// of the small one.
static void the_first_loss_scale_suits_the_loss_and_loses_no_step(void **state) {
    (void)state;
    const float factors[] = {1, 0x1p13f, 0x1p-13f};
    float scales[3], unused;
    size_t count;
    float *expected = first_step(ANE_BACKEND_CPU, 1, &unused, &count);
    for (int i = 0; i < 3; i++) {
        float *weights = first_step(ANE_BACKEND_SIM, factors[i], &scales[i], &count);
        assert_close(weights, expected, count, 3e-3);
        assert_between(scales[i] * factors[i], 128, 16384);
        free(weights);
    }
    free(expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(two_optimizers_keep_their_own_parameters_losses_and_moments),
        ON_BOTH_BACKENDS(weights_are_copied_or_blended_between_sessions),
        ON_BOTH_BACKENDS(a_users_optimizer_gets_whole_tensors_and_keeps_state),
        ON_BOTH_BACKENDS(runs_with_groups_and_an_average_resume_to_the_same_bytes),
        cmocka_unit_test(the_first_loss_scale_suits_the_loss_and_loses_no_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
