// A plan says what a trainer will do, without making one.
#include "tests/support/workloads.h"

static ane_plan *new_plan(const ane_data *data, const ane_config *config) {
    ane_plan *plan;
    assert_ok(ane_plan_create(data, config, &plan));
    return plan;
}

static void assert_agrees_with_training(const ane_data *data, const ane_config *config) {
    ane_plan *plan = new_plan(data, config);
    ane_trainer *trainer = new_trainer(data, config);
    take_steps(trainer, 2);
    const ane_plan_info *planned = ane_plan_describe(plan);
    const ane_session_info *ran = info_of(trainer);
    assert_string_equal(planned->rung, ran->rung);
    assert_int_equal(planned->programs_per_step, ran->programs_per_step);
    assert_int_equal(planned->host_bytes_per_step, ran->host_bytes_per_step);
    size_t programs = count_programs(session_of(trainer));
    assert_non_null(ane_plan_program(plan, programs - 1));
    assert_null(ane_plan_program(plan, programs));
    int64_t compiles = ran->compiles;
    take_steps(trainer, 1);
    assert_int_equal(planned->compiles_per_step, info_of(trainer)->compiles - compiles);
    ane_trainer_free(trainer);
    ane_plan_free(plan);
}

static void plans_agree_with_training(void **state) {
    (void)state;
    static const char *const frozen[WORKLOADS] = {"0", "0", "blocks.0"};
    for (workload kind = 0; kind < WORKLOADS; kind++) {
        ane_data *data = workload_data(kind);
        for (ane_weights weights = ANE_WEIGHTS_INPUTS; weights <= ANE_WEIGHTS_MIXED; weights++) {
            ane_config config = workload_config(kind, weights, NULL);
            if (weights == ANE_WEIGHTS_MIXED) config.freeze = frozen[kind];
            assert_agrees_with_training(data, &config);
        }
        ane_config config = workload_config(kind, ANE_WEIGHTS_INPUTS, NULL);
        config.rung = "one-product";
        assert_agrees_with_training(data, &config);
        ane_data_free(data);
    }
}

// A frozen backbone runs as native convolutions and pools, with masks and fills in its blobs.
static void plans_agree_with_fine_tuning(void **state) {
    (void)state;
    ane_data *data = workload_data(CNN);
    ane_config config = workload_config(CNN, ANE_WEIGHTS_MIXED, NULL);
    config.model = "resnet:1,1,width=8";
    config.freeze = "backbone";
    assert_agrees_with_training(data, &config);
    config.flip = true;  // Now no features are kept, and each step runs the backbone.
    assert_agrees_with_training(data, &config);
    ane_data_free(data);
    data = workload_data(GPT);
    config = workload_config(GPT, ANE_WEIGHTS_MIXED, NULL);
    config.model = "llama:layers=2,heads=2,width=64,context=32";
    config.lora_rank = 4;
    assert_agrees_with_training(data, &config);
    ane_data_free(data);
}

static bool keeps_on_host(const ane_plan *plan, const char *reason) {
    const ane_plan_host_info *work;
    for (size_t i = 0; (work = ane_plan_host_work(plan, i)); i++)
        if (strstr(work->reason, reason)) return true;
    return false;
}

// Saves the workload's model, with one of its tensors multiplied by `factor`.
static const char *save_scaled(const ane_data *data, const ane_config *config, const char *name,
                               float factor) {
    ane_model *model;
    assert_ok(ane_model_create(data, config, &model));
    ane_session *session = ane_model_session(model);
    size_t count = ane_shape_count(tensor_named(session, name)->shape);
    float *values = malloc(count * sizeof *values);
    assert_ok(ane_session_read(session, name, values, count));
    for (size_t i = 0; i < count; i++) values[i] *= factor;
    assert_ok(ane_session_write(session, name, values, count));
    const char *path = temp_path("scaled.safetensors");
    assert_ok(ane_model_save(model, path));
    free(values);
    ane_model_free(model);
    return path;
}

static void values_that_are_too_large_are_named(void **state) {
    (void)state;
    ane_data *data = workload_data(GPT);
    for (int is_large = 0; is_large < 2; is_large++) {
        ane_config config = workload_config(GPT, ANE_WEIGHTS_INPUTS, NULL);
        config.init = save_scaled(data, &config, "blocks.0.up.weight", is_large ? 3e5f : 1);
        ane_plan *plan = new_plan(data, &config);
        assert_false(ane_plan_describe(plan)->ranges_unmeasured);
        assert_int_equal(keeps_on_host(plan, "too large"), is_large);
        ane_plan_free(plan);
    }
    ane_data_free(data);
}

static ane_plan_estimate_info estimate_on_m4(const ane_data *data, const ane_config *config) {
    ane_plan *plan = new_plan(data, config);
    ane_plan_estimate_info estimate = *ane_plan_estimate(plan, 3);
    assert_string_equal(estimate.chip, "M4");
    ane_plan_free(plan);
    return estimate;
}

static void the_winning_batch_is_the_first_that_wins(void **state) {
    (void)state;
    ane_data *data = toy_data(4096, 64, 4);
    ane_config config = config_on(ANE_BACKEND_AUTO);
    config.model = "mlp:512,512";
    config.batch = 8;
    int winning = estimate_on_m4(data, &config).winning_batch;
    assert_true(winning > config.batch);
    for (config.batch = winning / 2; config.batch <= winning; config.batch *= 2) {
        ane_plan_estimate_info estimate = estimate_on_m4(data, &config);
        assert_int_equal(estimate.seconds < estimate.cpu_seconds, config.batch == winning);
    }
    ane_data_free(data);
}

static void a_step_has_all_its_passes_and_compiles(void **state) {
    (void)state;
    ane_data *data = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_BAKED, NULL);
    ane_plan_estimate_info one = estimate_on_m4(data, &config);
    assert_near(one.seconds, one.engine_seconds + one.host_seconds + one.compile_seconds, 1e-12);
    config.accumulate = 4;
    ane_plan_estimate_info four = estimate_on_m4(data, &config);
    assert_near(four.engine_seconds, 4 * one.engine_seconds, 1e-12);
    assert_near(four.compile_seconds, one.compile_seconds, 1e-12);
    assert_true(one.compile_seconds > 0);
    assert_true(four.host_seconds < 4 * one.host_seconds);  // There is still one update.
    ane_data_free(data);
}

// The weights alone would take 68 GB.
static void a_plan_allocates_no_weights(void **state) {
    (void)state;
    ane_data *data = toy_data(64, 16, 4);
    ane_config config = config_on(ANE_BACKEND_AUTO);
    config.model =
        "mlp:32768,32768,32768,32768,32768,32768,32768,32768,32768,32768,32768,32768,"
        "32768,32768,32768,32768,32768";
    config.batch = 64;
    ane_plan *plan = new_plan(data, &config);
    const ane_plan_info *info = ane_plan_describe(plan);
    assert_between((double)info->parameters, 0x1p34, 1.001 * 0x1p34);
    assert_true(info->cpu_memory_bytes >= 16 * (double)info->parameters);
    assert_true(info->memory_bytes >= 18 * (double)info->parameters);
    ane_plan_free(plan);
    ane_data_free(data);
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    ane_data *data = workload_data(MLP);
    ane_plan *plan;
    ane_config good = workload_config(MLP, ANE_WEIGHTS_INPUTS, NULL), config = good;
    assert_fails(ane_plan_create(NULL, &config, &plan), ANE_E_ARGUMENT, "NULL");
    config.accumulate = 0;
    assert_fails(ane_plan_create(data, &config, &plan), ANE_E_ARGUMENT, "accumulate");
    config = good;
    config.rung = "nothing";
    assert_fails(ane_plan_create(data, &config, &plan), ANE_E_ARGUMENT, "nothing");
    config = good;
    config.freeze = "0,2";
    assert_fails(ane_plan_create(data, &config, &plan), ANE_E_ARGUMENT, "no parameters to train");
    assert_null(plan);
    assert_null(ane_plan_estimate(NULL, 0));
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_agree_with_training),
        cmocka_unit_test(plans_agree_with_fine_tuning),
        cmocka_unit_test(values_that_are_too_large_are_named),
        cmocka_unit_test(the_winning_batch_is_the_first_that_wins),
        cmocka_unit_test(a_step_has_all_its_passes_and_compiles),
        cmocka_unit_test(a_plan_allocates_no_weights),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
