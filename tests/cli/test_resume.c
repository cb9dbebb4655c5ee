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

static void an_overwrite_that_cannot_be_saved_leaves_the_old_run(void **state) {
    (void)state;
    json_of(0, RUN "--model mlp:512 --steps 5 --out precious");
    shell("cp -R precious original");
    command_result result = shell(
        "ulimit -f 16; ane_train train --data flowers.csv --steps 5 --init precious --out precious "
        "--overwrite");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "precious is as it was");
    assert_int_equal(shell("diff -r precious original").status, 0);
}

static void replaced_runs_are_kept_until_a_run_finishes(void **state) {
    (void)state;
    json_of(0, RUN "--steps 5 --out replaced");
    shell("cp -R replaced finished; echo mine > replaced/notes.txt");
    for (int i = 0; i < 2; i++)
        assert_contains(
            shell("ulimit -f 16; ane_train " RUN "--steps 400 --out replaced --overwrite").err,
            "is kept in replaced/replaced-");
    assert_int_equal(shell("diff -r replaced/replaced-1 finished").status, 0);
    json_of(0, "train --out replaced --resume --steps 9");
    assert_false(exists("replaced/replaced-1") || exists("replaced/replaced-2"));
    assert_true(exists("replaced/notes.txt"));
}

static void a_killed_resume_is_scored_by_its_newest_weights(void **state) {
    (void)state;
    json_of(0, RUN "--backend cpu --steps 2 --out stale");
    shell("cp stale/checkpoint.safetensors first-checkpoint");
    pid_t process = start("train --out stale --resume --steps 1000000000 --checkpoint-every 200");
    wait_for_file("stale/unfinished.txt");
    while (shell("cmp -s stale/checkpoint.safetensors first-checkpoint").status == 0) usleep(2000);
    kill(process, SIGKILL);
    finish(process);
    command_result result = shell("ane_train eval stale --data flowers.csv --json");
    assert_contains(result.err, "using its latest checkpoint");
    assert_true(number(parse(result.out), "loss") <
                number(json_of(0, "eval stale/model.safetensors --data flowers.csv"), "loss") -
                    0.1);
}

static void an_edited_log_keeps_all_its_steps(void **state) {
    (void)state;
    static const char *const edits[] = {
        "awk '{ print } NR == 3 { print \"\" }'",  // This adds an empty line.
        "awk '{ printf \"%s\\r\\n\", $0 }'",       // This changes the line endings.
        "(printf '\\357\\273\\277'; cat)",         // This adds a byte-order mark.
        "printf %s \"$(cat)\"",                    // This drops the last newline.
    };
    json_of(0, RUN "--steps 50 --out unedited");
    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        shell(
            "rm -rf edited; cp -R unedited edited; cat unedited/metrics.jsonl | %s > "
            "edited/metrics.jsonl",
            edits[i]);
        json_of(0, "train --out edited --resume --steps 60");
        assert_metrics("edited", 60);
    }
    shell(
        "(echo '# my note'; cat unedited/metrics.jsonl) > edited/metrics.jsonl; cp "
        "unedited/checkpoint.safetensors edited");
    json_of(0, "train --out edited --resume");
    assert_string_equal(
        shell("head -1 edited/metrics.jsonl; grep -c step edited/metrics.jsonl").out,
        "# my note\n60\n");
}

static void damaged_weights_are_an_error(void **state) {
    (void)state;
    json_of(0, RUN "--model mlp:512 --steps 1 --out damaged");
    shell("dd if=/dev/zero of=damaged/model.safetensors bs=1 seek=6000 count=100 conv=notrunc");
    assert_refused(1, "damaged/model.safetensors", "eval damaged --data flowers.csv");
    assert_refused(1, "checksum", RUN "--model mlp:512 --init damaged");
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
        cmocka_unit_test(an_overwrite_that_cannot_be_saved_leaves_the_old_run),
        cmocka_unit_test(replaced_runs_are_kept_until_a_run_finishes),
        cmocka_unit_test(a_killed_resume_is_scored_by_its_newest_weights),
        cmocka_unit_test(an_edited_log_keeps_all_its_steps),
        cmocka_unit_test(damaged_weights_are_an_error),
        cmocka_unit_test(a_mistake_overwrites_nothing),
    };
    return cmocka_run_group_tests(tests, write_tables, NULL);
}
