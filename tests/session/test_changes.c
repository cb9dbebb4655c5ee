// Checks that a call which comes late, or meets a changed session, takes effect or fails.
#include "tests/support/sessions.h"

typedef struct {
    ane_graph *graph;
    ane_session *session;
    ane_value *doubled_loss;
} fixture;

// The loss is sum(a x) + sum(b x) for x = [1, 2], so the gradient of a and of b is x.
static fixture two_vectors(void **state) {
    ane_graph *g = new_graph(1);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 2));
    ane_value *a = ane_parameter(g, "a", ANE_SHAPE(2, 1), ANE_INIT_CONSTANT, 1);
    ane_value *b = ane_parameter(g, "b", ANE_SHAPE(2, 1), ANE_INIT_CONSTANT, 1);
    ane_value *ax = ane_name(g, "second name", ane_name(g, "first name", ane_matmul(g, x, a)));
    ane_value *loss = ane_sum(g, ane_add(g, ax, ane_matmul(g, x, b)));
    ane_graph_set_loss(g, loss);
    fixture f = {g, NULL, ane_add(g, loss, loss)};
    f.session = new_session(g, config_for(state).backend);
    assert_ok(ane_session_write(f.session, "x", (float[]){1, 2}, 2));
    return f;
}

static void free_fixture(fixture f) {
    ane_session_free(f.session);
    ane_graph_free(f.graph);
}

static float first_element(ane_session *session, const char *name) {
    float values[2];
    assert_ok(ane_session_read(session, name, values, 2));
    return values[0];
}

static float forward_loss(ane_session *session) {
    const ane_pass_info *pass;
    assert_ok(ane_session_forward(session, &pass));
    return pass->loss;
}

static ane_optimizer *new_optimizer(ane_session *session, ane_optimizer_kind kind, float lr) {
    ane_config config = ane_config_default();
    config.optimizer = kind;
    config.lr = lr;
    ane_optimizer *optimizer;
    assert_ok(ane_optimizer_create(session, &config, &optimizer));
    return optimizer;
}

static void a_freeze_takes_effect_in_a_session_that_has_run(void **state) {
    fixture f = two_vectors(state);
    ane_optimizer *sgd = new_optimizer(f.session, ANE_SGD, 0.25f);
    assert_ok(ane_optimizer_step(sgd, NULL));
    ane_graph_freeze(f.graph, "a");
    assert_false(tensor_named(f.session, "a")->trainable);
    assert_ok(ane_optimizer_step(sgd, NULL));
    assert_near(first_element(f.session, "a"), 0.75, 1e-3);
    assert_near(first_element(f.session, "b"), 0.5, 1e-3);

    assert_ok(ane_session_backward(f.session, NULL));
    ane_graph_freeze(f.graph, "b");
    assert_ok(ane_optimizer_update(sgd, NULL));
    assert_near(first_element(f.session, "b"), 0.5, 1e-3);
    ane_optimizer_free(sgd);
    free_fixture(f);
}

static void a_new_loss_takes_effect_and_a_failed_change_is_reported(void **state) {
    fixture f = two_vectors(state);
    assert_near(forward_loss(f.session), 6, 1e-2);
    ane_graph_set_loss(f.graph, f.doubled_loss);
    assert_near(forward_loss(f.session), 12, 1e-2);
    ane_graph_freeze(f.graph, "typo");
    assert_fails(ane_session_forward(f.session, NULL), ANE_E_ARGUMENT, "typo");
    assert_fails(ane_session_backward(f.session, NULL), ANE_E_ARGUMENT, "typo");
    free_fixture(f);
}

static void the_later_write_to_an_activation_with_two_names_counts(void **state) {
    fixture f = two_vectors(state);
    assert_ok(ane_session_write(f.session, "first name", (float[]){10}, 1));
    assert_ok(ane_session_write(f.session, "second name", (float[]){20}, 1));
    assert_near(forward_loss(f.session), 23, 2e-2);
    free_fixture(f);
}

static void a_new_optimizer_starts_afresh(void **state) {
    fixture f = two_vectors(state);
    ane_optimizer *first = new_optimizer(f.session, ANE_ADAM, 0.001f);
    ane_optimizer *second = new_optimizer(f.session, ANE_ADAM, 0.001f);
    for (int i = 0; i < 30; i++) assert_ok(ane_optimizer_step(first, NULL));
    // Adam's first step moves each weight by exactly the rate, against its gradient.
    assert_ok(ane_session_write(f.session, "x", (float[]){-1, -2}, 2));
    float before = first_element(f.session, "a");
    assert_ok(ane_optimizer_step(second, NULL));
    assert_near(first_element(f.session, "a") - before, 0.001, 1e-6);
    assert_fails(ane_optimizer_step(first, NULL), ANE_E_ARGUMENT, "another optimizer");

    // Plain SGD has no moments, so it can take turns with any optimizer.
    ane_optimizer *sgd = new_optimizer(f.session, ANE_SGD, 0.001f);
    assert_ok(ane_optimizer_step(sgd, NULL));
    assert_ok(ane_optimizer_step(second, NULL));
    ane_optimizer_free(sgd);
    ane_optimizer_free(first);
    ane_optimizer_free(second);
    free_fixture(f);
}

static void keep_message(void *context, ane_event event, const char *message) {
    if (event == ANE_EVENT_FALLBACK) snprintf(context, 256, "%s", message);
}

static void a_setting_without_effect_is_reported(void **state) {
    fixture f = two_vectors(state);
    char message[256] = "";
    ane_config config = config_for(state);
    config.on_event = keep_message;
    config.context = message;
    ane_session *session;
    ane_optimizer *optimizer;
    config.freeze = "a";
    assert_ok(ane_session_create(f.graph, &config, &session));
    assert_contains(message, "ane_graph_freeze");
    config.final_lr = 1e-5f;
    assert_ok(ane_optimizer_create(session, &config, &optimizer));
    assert_contains(message, "final_lr has no effect");
    ane_optimizer_free(optimizer);
    ane_session_free(session);
    free_fixture(f);
}

static ane_trainer *batch_norm_trainer(void **state, const ane_data *data, const char *freeze) {
    ane_config config = config_for(state);
    config.model = "linear:8,batchnorm,relu,linear";
    config.batch = 16;
    config.lr = 1e-30f;
    config.freeze = freeze;
    return new_trainer(data, &config);
}

static void a_frozen_batch_norm_trains_as_it_evaluates(void **state) {
    ane_data *data = toy_data(16, 4, 2);
    ane_trainer *trainer = batch_norm_trainer(state, data, "1");
    assert_ok(ane_session_write(session_of(trainer), "1.running_mean",
                                (float[]){-2, -2, -2, -2, 1, 1, 1, 1}, 8));
    const ane_score *score;
    assert_ok(ane_model_evaluate(ane_trainer_model(trainer), data, &score));
    assert_near(take_steps(trainer, 1)->loss, score->loss, 2e-3);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void batch_norm_needs_more_than_one_value_for_each_channel(void **state) {
    ane_data *data = toy_data(17, 4, 2);
    ane_trainer *trainer = batch_norm_trainer(state, data, NULL);
    float before[8], after[8];
    take_steps(trainer, 1);
    assert_ok(ane_session_read(session_of(trainer), "1.running_var", before, 8));
    assert_int_equal(take_steps(trainer, 1)->samples, 1);
    assert_ok(ane_session_read(session_of(trainer), "1.running_var", after, 8));
    assert_memory_equal(before, after, sizeof before);
    ane_trainer_free(trainer);

    ane_config config = config_for(state);
    config.model = "linear:8,batchnorm,relu,linear";
    config.batch = 1;
    assert_fails(ane_trainer_create(data, &config, &trainer), ANE_E_ARGUMENT,
                 "batch norm cannot train with a batch size of 1");
    config.freeze = "1";
    trainer = new_trainer(data, &config);
    take_steps(trainer, 1);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static ane_value *with_its_own_loss(void *context, ane_graph *graph, ane_value *x) {
    (void)context;
    ane_value *logits = ane_linear(graph, "0", x, 2, true);
    ane_value *loss = ane_cross_entropy(graph, logits, ane_graph_find(graph, "y"), 0);
    ane_graph_set_loss(graph, ane_add(graph, loss, ane_scalar(graph, 10)));
    return logits;
}

static void a_build_function_can_set_the_loss(void **state) {
    ane_data *data = toy_data(16, 4, 2);
    ane_config config = config_for(state);
    config.build = with_its_own_loss;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_near(take_steps(trainer, 1)->loss, 10.7, 0.4);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

static void weights_written_after_an_early_stop_are_kept(void **state) {
    ane_data *data = toy_data(16, 4, 2);
    ane_config config = config_for(state);
    config.model = "linear";
    config.patience = 1;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_ok(ane_trainer_fit(trainer, data, NULL, NULL));
    assert_ok(ane_session_write(session_of(trainer), "0.bias", (float[]){5, 5}, 2));
    assert_ok(ane_trainer_save(trainer, temp_path("checkpoint")));
    assert_true(first_element(session_of(trainer), "0.bias") == 5);
    take_steps(trainer, 1);
    assert_near(first_element(session_of(trainer), "0.bias"), 5, 0.01);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(a_freeze_takes_effect_in_a_session_that_has_run),
        ON_BOTH_BACKENDS(a_new_loss_takes_effect_and_a_failed_change_is_reported),
        ON_BOTH_BACKENDS(the_later_write_to_an_activation_with_two_names_counts),
        ON_BOTH_BACKENDS(a_new_optimizer_starts_afresh),
        ON_BOTH_BACKENDS(a_setting_without_effect_is_reported),
        ON_BOTH_BACKENDS(a_frozen_batch_norm_trains_as_it_evaluates),
        ON_BOTH_BACKENDS(batch_norm_needs_more_than_one_value_for_each_channel),
        ON_BOTH_BACKENDS(a_build_function_can_set_the_loss),
        ON_BOTH_BACKENDS(weights_written_after_an_early_stop_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
