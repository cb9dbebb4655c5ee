// What `train` does and says.
#include "tests/cli/command.h"

#define FLOWERS "train --data flowers.csv --model mlp:8 --batch 16 "

static int write_tables(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    return 0;
}

static void the_built_in_digits_are_learnt(void **state) {
    (void)state;
    const cJSON *result = json_of(
        0, "train --data Sample --backend cpu --model mlp:32 --lr 0.005 --epochs 2 --out digits");
    assert_string_equal(text(result, "backend"), "cpu");
    assert_true(number(result, "test_accuracy") > 0.85);
    assert_true(number(result, "train_loss") < 0.5 && number(result, "test_loss") < 0.5);
    int steps = (int)number(result, "steps");
    assert_int_equal(steps, 2 * (int)ceil(number(result, "samples") / 128));
    assert_near(number(result, "us_per_step"), 1e6 * number(result, "train_seconds") / steps, 0.01);
    assert_int_equal(number(result, "skipped_steps") + number(result, "compiles") +
                         number(result, "cache_hits") + number(result, "evaluations") +
                         number(result, "programs_per_step") +
                         number(result, "host_bytes_per_step"),
                     0);
    const cJSON *lines = assert_metrics("digits", steps);
    assert_near(number(lines->child, "loss"), log(10), 0.1);
    assert_near(number(cJSON_GetArrayItem(lines, steps - 1), "epoch_loss"),
                number(result, "train_loss"), 1e-6);
    assert_string_equal(
        shell("ls -A digits").out,
        "checkpoint.safetensors\nconfig.json\nmetrics.jsonl\nmodel.safetensors\nreport.html\n");
}

static void progress_is_plain_lines_off_a_terminal(void **state) {
    (void)state;
    command_result result = shell("ane_train " FLOWERS "--epochs 2");
    assert_contains(result.err, "epoch 2   loss ");
    assert_null(strpbrk(result.err, "\r\033"));
    assert_contains(result.out, "Trained 12 steps");
    assert_string_equal(shell("ane_train " FLOWERS "--epochs 1 --backend cpu --quiet --json").err,
                        "");
}

static void the_backend_that_ran_is_the_one_named(void **state) {
    (void)state;
    command_result result =
        shell("ane_train " FLOWERS "--steps 9 --backend sim --out simulated --json");
    const cJSON *simulated = parse(result.out);
    assert_string_equal(text(simulated, "backend"), "sim");
    assert_int_equal(number(simulated, "compiles"), 1);
    assert_int_equal(number(simulated, "evaluations"), 9);
    assert_true(number(simulated, "host_us_per_step") > 0);
    assert_int_equal(number(simulated, "programs_per_step"), 1);
    // The 16 x 2 inputs and the 51 weights go in as fp16, and the weights' gradients come out.
    assert_true(number(simulated, "host_bytes_per_step") >= 2 * (16 * 2 + 2 * 51));
    assert_contains(result.err, "A step runs 1 program, and moves ");
    assert_contains(contents("simulated/report.html"), "programs_per_step</th><td>1<");
    assert_true(cJSON_IsNull(member(simulated, "device_us_per_step")));
    assert_contains(result.err, "not an ANE's");
    assert_contains(contents("simulated/report.html"), "not an ANE's");
#ifndef __APPLE__
    result = shell("ane_train " FLOWERS "--steps 1 --quiet --json");
    assert_string_equal(text(parse(result.out), "backend"), "cpu");
    assert_contains(result.err, text(parse(result.out), "fallback"));
    assert_string_equal(strchr(result.err, '\n'), "\n");
    assert_refused(1, "Neural Engine", FLOWERS "--backend ane");
#endif
}

static void a_scale_that_is_too_large_is_lowered(void **state) {
    (void)state;
    const cJSON *result =
        json_of(0, FLOWERS "--backend sim --loss-scale 16777216 --lr 0.03 --steps 60 --out scaled");
    assert_true(number(result, "skipped_steps") > 0 && number(result, "loss_scale") < 16777216);
    assert_true(number(result, "train_accuracy") > 0.9);
    assert_true(cJSON_IsTrue(member(assert_metrics("scaled", 60)->child, "skipped")));
}

static void a_diverging_run_fails_and_keeps_a_good_checkpoint(void **state) {
    (void)state;
    write_prices("prices.csv");
    static const char *const backends[] = {"cpu", "sim"};
    for (size_t i = 0; i < 2; i++) {
        const cJSON *result =
            json_of(1,
                    "train --data prices.csv --model mlp:8 --optimizer sgd --lr 1000 --steps 500 "
                    "--backend %s --checkpoint-every 100 --out wild --overwrite",
                    backends[i]);
        assert_contains(text(result, "error"), "diverge");
        assert_int_equal(number(result, "checkpoint_step"), 0);
        assert_false(exists("wild/model.safetensors"));
        result = json_of(0, "train --out wild --resume --lr 0.05 --steps 100");
        assert_true(number(result, "train_loss") < 0.1);
        assert_metrics("wild", 100);
    }
}

static void a_run_that_learns_nothing_says_so(void **state) {
    (void)state;
    assert_contains(shell("ane_train train --model mlp:8 --lr 10 --epochs 2").err, "did not fall");
    assert_null(strstr(shell("ane_train train --model mlp:8 --epochs 2").err, "did not fall"));
}

static void patience_stops_a_run_that_gets_worse(void **state) {
    (void)state;
    write_classes("swapped.csv", (const char *const[]){"poppy", "aster", "daisy"});
    const cJSON *result = json_of(
        0, FLOWERS "--lr 0.02 --epochs 50 --validation swapped.csv --patience 2 --out patient");
    int best = (int)number(result, "best_epoch");
    assert_int_equal(number(result, "epochs"), best + 2);
    const cJSON *lines = assert_metrics("patient", 6 * (best + 2));
    assert_near(number(cJSON_GetArrayItem(lines, 6 * best - 1), "validation_loss"),
                number(result, "validation_loss"), 1e-5);
    assert_int_equal(number(json_of(0, FLOWERS "--steps 1 --validation 20%%"), "samples"), 72);
}

static void init_takes_a_runs_model_and_weights(void **state) {
    (void)state;
    json_of(0, FLOWERS "--lr 0.03 --epochs 20 --out first");
    const cJSON *result =
        json_of(0, "train --data flowers.csv --init first --steps 1 --out second");
    assert_string_equal(text(result, "model"), "mlp:8");
    assert_true(number(result, "train_loss") < 0.1);
    assert_int_equal(shell("rm -r first").status, 0);
    json_of(0, "train --out second --resume --steps 2");
    assert_refused(1, "first", FLOWERS "--init first");
    assert_refused(1, "flowers.csv", FLOWERS "--init flowers.csv");
}

static void a_model_that_cannot_fit_is_refused_at_once(void **state) {
    (void)state;
    // These layers have 89 billion parameters.
    command_result result = shell(
        "ane_train train --backend cpu --model \"$(for i in $(seq 100); do printf "
        "linear:30000,tanh,; done)linear\"");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "memory");
    assert_contains(result.err, "GB");
}

static void damaged_idx_files_are_named(void **state) {
    (void)state;
    const char *mnist = shared_path("mnist");
    shell(
        "mkdir cut swapped; cp '%s'/t10k-labels* cut/train-labels-idx1-ubyte.gz; "
        "gzip -dc '%s'/t10k-images* | head -c 9999 > cut/train-images-idx3-ubyte; "
        "cp cut/train-labels* swapped/train-images-idx3-ubyte.gz; "
        "cp '%s'/t10k-images* swapped/train-labels-idx1-ubyte.gz",
        mnist, mnist, mnist);
    assert_refused(1, "train-images-idx3-ubyte", "train --data cut --out unused");
    assert_refused(1, "swapped/train-", "train --data swapped --out unused");
    assert_false(exists("unused"));
}

static void a_compile_limit_is_outlived(void **state) {
    (void)state;
#define BAKED FLOWERS "--backend sim --weights baked --steps 130 --validation 0.2 "
    const cJSON *unlimited = json_of(0, BAKED "--out unlimited");
    assert_int_equal(number(unlimited, "restarts"), 0);
    const cJSON *capped = json_of(0, BAKED "--quirk compile-cap --out capped");
    assert_true(number(capped, "restarts") >= 1 && number(capped, "compiles") > 130);
    assert_same_file("capped/model.safetensors", "unlimited/model.safetensors");
    assert_metrics("capped", 130);
    command_result result =
        shell("mkdir tmp; export TMPDIR=$PWD/tmp; ane_train " BAKED "--quirk compile-cap --json");
    assert_int_equal(result.status, 0);
    assert_near(number(parse(result.out), "validation_loss"), number(unlimited, "validation_loss"),
                0);
    assert_true(cJSON_IsNull(member(parse(result.out), "out")));
    assert_string_equal(shell("ls -A tmp").out, "");
    assert_contains(result.err, "an estimated");
    assert_contains(result.err, "--accumulate 8");
}

// This tries epochs of several lengths, so that in one of them the compile limit falls between a
// step and its validation.
static void a_validation_that_meets_the_limit_is_still_logged(void **state) {
    (void)state;
    for (int steps = 1; steps <= 4; steps++) {
        const cJSON *result =
            json_of(0,
                    FLOWERS
                    "--backend sim --weights baked --batch %d --steps 240 --validation 0.2 --quirk "
                    "compile-cap --out validated --overwrite",
                    72 / steps);
        assert_true(number(result, "restarts") >= 2);
        for (const cJSON *line = assert_metrics("validated", 240)->child; line; line = line->next)
            if ((int)number(line, "step") % steps == 0)
                assert_true(number(line, "validation_loss") > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_digits_are_learnt),
        cmocka_unit_test(progress_is_plain_lines_off_a_terminal),
        cmocka_unit_test(the_backend_that_ran_is_the_one_named),
        cmocka_unit_test(a_scale_that_is_too_large_is_lowered),
        cmocka_unit_test(a_diverging_run_fails_and_keeps_a_good_checkpoint),
        cmocka_unit_test(a_run_that_learns_nothing_says_so),
        cmocka_unit_test(patience_stops_a_run_that_gets_worse),
        cmocka_unit_test(init_takes_a_runs_model_and_weights),
        cmocka_unit_test(a_model_that_cannot_fit_is_refused_at_once),
        cmocka_unit_test(damaged_idx_files_are_named),
        cmocka_unit_test(a_compile_limit_is_outlived),
        cmocka_unit_test(a_validation_that_meets_the_limit_is_still_logged),
    };
    return cmocka_run_group_tests(tests, write_tables, NULL);
}
