// Trains and saves models, and checks the predictions and the text that they give.
#include "tests/support/sessions.h"

// Trains, saves, and loads the result.
static ane_model *trained(const ane_data *data, const ane_config *config) {
    ane_trainer *trainer = new_trainer(data, config);
    ane_model *model;
    assert_ok(ane_trainer_fit(trainer, NULL, NULL, NULL));
    assert_ok(ane_model_save(ane_trainer_model(trainer), temp_path("model")));
    assert_ok(ane_model_load(temp_path("model"), config, &model));
    assert_same_weights(ane_model_session(model), session_of(trainer));
    ane_trainer_free(trainer);
    return model;
}

static ane_config quick(void **state, const char *spec) {
    ane_config config = config_for(state);
    config.model = spec;
    config.batch = 32;
    config.lr = 0.03f;
    config.steps = 80;
    return config;
}

static void every_loss_gives_probabilities_that_agree_with_the_score(void **state) {
    enum { ROWS = 100 };
    const struct {
        ane_loss loss;
        const char *spec;
        int classes;
    } cases[] = {{ANE_LOSS_AUTO, "mlp:12", 3},
                 {ANE_LOSS_MSE, "mlp:12", 3},
                 {ANE_LOSS_BCE, "mlp:12", 3},
                 {ANE_LOSS_BCE, "linear:1", 2}};
    for (int i = 0; i < 4; i++) {
        int classes = cases[i].classes, right = 0;
        ane_data *data = toy_data(ROWS, 4, classes);
        ane_config config = quick(state, cases[i].spec);
        config.loss = cases[i].loss;
        ane_model *model = trained(data, &config);
        float predictions[ROWS * 3], label;
        assert_fails(ane_model_predict(model, data, predictions, 10), ANE_E_ARGUMENT, "do not fit");
        assert_ok(ane_model_predict(model, data, predictions, ROWS * 3));
        for (int row = 0; row < ROWS; row++) {
            const float *p = predictions + row * classes;
            float sum = 0, largest = 0;
            for (int c = 0; c < classes; c++) sum += p[c], largest = fmaxf(largest, p[c]);
            assert_near(sum, 1, 1e-5);
            assert_ok(ane_data_read(data, row, NULL, &label));
            right += p[(int)label] == largest;
        }
        const ane_score *score;
        assert_ok(ane_model_evaluate(model, data, &score));
        assert_near(score->accuracy, right / (double)ROWS, 1e-9);
        assert_between(right, 90, ROWS);
        ane_model_free(model);
        ane_data_free(data);
    }
}

typedef struct {
    float values[100 * 3];
    size_t samples;
} collected;

// Keeps the predictions, and stops once it has three batches.
static ane_status collect(void *context, size_t first, size_t samples, const float *predictions) {
    collected *all = context;
    assert_int_equal(first, all->samples);
    memcpy(all->values + first * 3, predictions, samples * 3 * sizeof(float));
    all->samples += samples;
    return all->samples < 96 ? ANE_OK : ANE_E_IO;
}

static void predictions_come_batch_by_batch_until_the_visitor_stops(void **state) {
    ane_data *data = toy_data(100, 4, 3);
    ane_config config = quick(state, "mlp:4");
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    collected all = {0};
    float whole[100 * 3];
    assert_int_equal(ane_model_predict_batches(model, data, collect, &all), ANE_E_IO);
    assert_int_equal(all.samples, 96);
    assert_ok(ane_model_predict(model, data, whole, 100 * 3));
    assert_memory_equal(all.values, whole, sizeof(float) * 96 * 3);
    ane_model_free(model);
    ane_data_free(data);
}

static void numbers_come_back_in_the_units_of_the_file(void **state) {
    FILE *file = fopen(temp_path("prices.csv"), "w");
    fputs("area,price\n", file);
    for (int area = 20; area < 120; area++) fprintf(file, "%d,%d.5\n", area, 50000 + 1000 * area);
    fclose(file);
    ane_data *data;
    assert_ok(ane_data_open(temp_path("prices.csv"), ANE_SPLIT_TRAIN, &data));
    ane_config config = quick(state, "linear");
    config.optimizer = ANE_SGD;
    config.lr = 0.1f;
    ane_model *model = trained(data, &config);
    float prices[100];
    assert_ok(ane_model_predict(model, data, prices, 100));
    double squares = 0;
    for (int i = 0; i < 100; i++) squares += pow(prices[i] - (70000.5 + 1000 * i), 2);
    const ane_score *score;
    assert_ok(ane_model_evaluate(model, data, &score));
    assert_true(score->rmse < 50);
    assert_near(score->rmse, sqrt(squares / 100), 0.05);
    ane_model_free(model);

    config.loss = ANE_LOSS_CROSS_ENTROPY;
    assert_fails(ane_model_create(data, &config, &model), ANE_E_ARGUMENT, "needs classes");
    config.loss = ANE_LOSS_BCE;
    assert_fails(ane_model_create(data, &config, &model), ANE_E_ARGUMENT, "standardised");
    ane_data_free(data);
}

static void a_gpt_carries_on_the_text_that_it_learnt(void **state) {
    FILE *file = fopen(temp_path("verse.txt"), "w");
    for (int i = 0; i < 60; i++) fputs("un café\n", file);
    fclose(file);
    ane_data *data;
    assert_ok(ane_data_open(temp_path("verse.txt"), ANE_SPLIT_TRAIN, &data));
    ane_config config = quick(state, "gpt:layers=1,heads=2,width=16,context=5");
    config.batch = 8;
    config.lr = 0.01f;
    ane_model *model = trained(data, &config);
    assert_int_equal(ane_model_describe(model)->window, 5);
    const char *text;
    assert_ok(ane_model_sample(model, "café\nun c", 11, 0, 0, &text));
    assert_string_equal(text, "afé\nun café");
    assert_ok(ane_model_sample(model, NULL, 2, 0, 0, &text));
    assert_string_equal(text, "un");

    char hot[2][128];
    for (int seed = 0; seed < 3; seed++) {
        assert_ok(ane_model_sample(model, "", 30, 20, seed % 2, &text));
        if (seed < 2) snprintf(hot[seed], sizeof hot[seed], "%s", text);
    }
    assert_string_equal(text, hot[0]);
    assert_string_not_equal(text, hot[1]);
    assert_fails(ane_model_sample(model, "un \xC3", 1, 0, 0, &text), ANE_E_ARGUMENT, "UTF-8");
    assert_fails(ane_model_sample(model, "thé", 1, 0, 0, &text), ANE_E_ARGUMENT, "the prompt has");
    ane_model_free(model);
    ane_data_free(data);
}

static ane_value *gated(void *context, ane_graph *g, ane_value *x) {
    ane_value *gate = ane_sigmoid(g, ane_linear(g, "gate", x, *(int *)context, true));
    return ane_linear(g, "out", ane_mul(g, gate, ane_linear(g, "in", x, *(int *)context, true)), 3,
                      true);
}

static void a_model_built_in_code_loads_with_its_function(void **state) {
    ane_data *data = toy_data(100, 4, 3), *other = toy_data(10, 5, 3);
    ane_config config = quick(state, NULL);
    config.build = gated;
    config.context = &(int){8};
    ane_model *model = trained(data, &config);
    const ane_score *score;
    assert_ok(ane_model_evaluate(model, data, &score));
    assert_true(score->accuracy > 0.9);
    assert_int_equal(ane_model_describe(model)->parameters, 2 * 40 + 27);
    assert_int_not_equal(ane_model_evaluate(model, other, &score), ANE_OK);
    ane_model_free(model);
    ane_data_free(data);
    ane_data_free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(every_loss_gives_probabilities_that_agree_with_the_score),
        ON_BOTH_BACKENDS(predictions_come_batch_by_batch_until_the_visitor_stops),
        ON_BOTH_BACKENDS(numbers_come_back_in_the_units_of_the_file),
        ON_BOTH_BACKENDS(a_gpt_carries_on_the_text_that_it_learnt),
        ON_BOTH_BACKENDS(a_model_built_in_code_loads_with_its_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
