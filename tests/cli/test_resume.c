// Runs that are stopped, killed or short of disk, and resumed.
#include <signal.h>
#include <unistd.h>

#include "tests/cli/command.h"

// This run has everything that keeps a state: shuffling, dropout, moments, a schedule and the loss
// scale.
#define RUN                                                                                        \
    "train --data flowers.csv --model linear:16,relu,dropout:0.2,linear:3 --batch 16 --threads 1 " \
    "--schedule step --decay-every 30 --decay-factor 0.9 --loss-scale 1048576 --validation 0.1 "

static const char *const backends[] = {"cpu", "sim"};

static int write_tables(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    return 0;
}

static void a_run_extended_from_another_folder_matches_an_unbroken_one(void **state) {
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        const cJSON *whole =
            json_of(0, RUN "--backend %s --steps 100 --out whole --overwrite", backends[i]);
        json_of(0, RUN "--backend %s --steps 37 --out parts --overwrite", backends[i]);
        command_result resumed =
            shell("cd parts && ane_train train --out . --resume --steps 100 --json");
        assert_same_file("parts/model.safetensors", "whole/model.safetensors");
        assert_string_equal(text(parse(resumed.out), "backend"), backends[i]);
        assert_metrics("parts", 100);
        // A finished run is left as it is.
        const cJSON *again = json_of(0, "train --out parts --resume");
        assert_near(number(again, "train_loss"), number(whole, "train_loss"), 0);
        assert_int_equal(number(again, "skipped_steps"), number(whole, "skipped_steps"));
        assert_same_file("parts/model.safetensors", "whole/model.safetensors");
    }
}

static void a_run_moves_to_another_backend(void **state) {
    (void)state;
    json_of(0, RUN "--backend sim --quirk wide-accumulator --steps 10 --out moved");
    const cJSON *result = json_of(0, "train --out moved --resume --backend cpu --epochs 4");
    assert_string_equal(text(result, "backend"), "cpu");
    assert_metrics("moved", 24);
}

static void killed_runs_end_with_the_same_bits(void **state) {
    (void)state;
    float moments[10];
    fill_uniform(moments, 10, 7, 1);
    for (size_t i = 0; i < 2; i++) {
        shell("rm -rf killed");
        // The run never ends, so that every kill finds it at work.
        pid_t process = start(
            RUN "--backend %s --steps 1000000000 --checkpoint-every 7 --out killed", backends[i]);
        wait_for_file("killed/metrics.jsonl");
        for (size_t j = 0; j < 10; j++) {
            if (j) process = start("train --out killed --resume");
            usleep((useconds_t)(40000 * (1 + moments[j])));
            kill(process, SIGKILL);
            assert_int_equal(finish(process), 128 + SIGKILL);
        }
        int steps = 50 + (int)strtol(shell("wc -l < killed/metrics.jsonl").out, NULL, 10);
        json_of(0, "train --out killed --resume --steps %d", steps);
        json_of(0, RUN "--backend %s --steps %d --out whole --overwrite", backends[i], steps);
        assert_same_file("killed/model.safetensors", "whole/model.safetensors");
        assert_metrics("killed", steps);
    }
}

static void what_a_kill_leaves_behind_is_cleared(void **state) {
    (void)state;
    json_of(0, RUN "--steps 5 --out torn");
    shell(
        "cd torn; printf '{\"step\":6,\"loss\":1}\\n{\"step\":7,\"lo' >> metrics.jsonl; "
        "touch checkpoint.safetensors.4711-0.tmp config.json.4711.tmp notes.tmp");
    json_of(0, "train --out torn --resume --steps 8");
    assert_metrics("torn", 8);
    assert_string_equal(shell("ls torn | grep tmp").out, "notes.tmp\n");
}

static void a_signal_saves_a_checkpoint_and_a_second_run_is_kept_out(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < 2; i++) {
        shell("rm -rf stopped");
        pid_t process = start(RUN "--backend cpu --steps 1000000000 --out stopped --json");
        wait_for_file("stopped/metrics.jsonl");
        kill(process, SIGSTOP);
        assert_refused(1, "in use by another run", "train --out stopped --resume");
        assert_refused(1, "in use by another run", RUN "--out stopped --overwrite");
        kill(process, SIGCONT);
        kill(process, signals[i]);
        assert_int_equal(finish(process), 1);
        const cJSON *result = parse(contents("started.out"));
        int steps = (int)number(result, "steps");
        assert_true(cJSON_IsTrue(member(result, "interrupted")));
        assert_int_equal(number(result, "checkpoint_step"), steps);
        assert_contains(contents("started.err"), "ane-train train --out stopped --resume");
        json_of(0, "train --out stopped --resume --steps %d", steps + 9);
        json_of(0, RUN "--backend cpu --steps %d --out whole --overwrite", steps + 9);
        assert_same_file("stopped/model.safetensors", "whole/model.safetensors");
        assert_metrics("stopped", steps + 9);
    }
}

static void a_full_disk_loses_nothing(void **state) {
    (void)state;
    // The limit is 8 or 16 kB. The first run's checkpoint passes it, and the second's metrics.
    static const char *const cases[][2] = {{"--model mlp:512 --steps 20", "checkpoint.safetensors"},
                                           {"--steps 400", "metrics.jsonl"}};
    for (size_t i = 0; i < 2; i++) {
        int steps = (int)number(json_of(0, RUN "%s --out whole --overwrite", cases[i][0]), "steps");
        json_of(0, RUN "%s --steps 5 --out full --overwrite", cases[i][0]);
        shell("rm -rf before; cp -R full before");
        command_result result =
            shell("ulimit -f 16; ane_train train --out full --resume --quiet %s", cases[i][0]);
        assert_int_equal(result.status, 1);
        assert_contains(result.err, cases[i][1]);
        assert_same_file("full/checkpoint.safetensors", "before/checkpoint.safetensors");
        assert_same_file("full/model.safetensors", "before/model.safetensors");
        assert_string_equal(shell("ls full").out, shell("ls before").out);
        json_of(0, "train --out full --resume");
        assert_same_file("full/model.safetensors", "whole/model.safetensors");
        assert_metrics("full", steps);
    }
}

static void a_mistake_overwrites_nothing(void **state) {
    (void)state;
    json_of(0, RUN "--steps 5 --out kept");
    write_classes("other.csv", (const char *const[]){"poppy", "aster", "daisy"});
    shell("cp -R kept copy");
    assert_refused(1, "--resume", RUN "--out kept");
    assert_refused(1, "no run to resume at kpet", "train --out kpet --resume");
    assert_refused(2, "model", "train --out kept --resume --model mlp:9");
    assert_refused(2, "data", "train --out kept --resume --data other.csv");
    assert_refused(1, "missing.csv", "train --out kept --overwrite --data missing.csv");
    assert_int_equal(shell("diff -r kept copy").status, 0);
    assert_false(exists("kpet"));
    shell("head -c 100 copy/checkpoint.safetensors > kept/checkpoint.safetensors");
    assert_refused(1, "checkpoint.safetensors", "train --out kept --resume");
    shell("rm kept/checkpoint.safetensors");
    assert_refused(1, "has no checkpoint.safetensors", "train --out kept --resume");
    assert_same_file("kept/model.safetensors", "copy/model.safetensors");
    assert_same_file("kept/metrics.jsonl", "copy/metrics.jsonl");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_extended_from_another_folder_matches_an_unbroken_one),
        cmocka_unit_test(a_run_moves_to_another_backend),
        cmocka_unit_test(killed_runs_end_with_the_same_bits),
        cmocka_unit_test(what_a_kill_leaves_behind_is_cleared),
        cmocka_unit_test(a_signal_saves_a_checkpoint_and_a_second_run_is_kept_out),
        cmocka_unit_test(a_full_disk_loses_nothing),
        cmocka_unit_test(a_mistake_overwrites_nothing),
    };
    return cmocka_run_group_tests(tests, write_tables, NULL);
}
