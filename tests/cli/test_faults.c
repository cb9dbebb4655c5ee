// Whichever write fails, and at whichever rename the command is killed, a whole run is left.
#include <signal.h>

#include "tests/cli/command.h"

#define TRAIN "train --data flowers.csv --backend cpu --threads 1 --batch 16 "
#define OLD_RUN TRAIN "--model mlp:4 "
#define NEW_RUN TRAIN "--model mlp:5 --steps 6 --checkpoint-every 4 "
#define EVAL "--data flowers.csv --backend cpu"

typedef struct {
    const char *call;
    bool kills;
} fault;

// The first two are always tried, and the rest under ANE_TRAIN_THOROUGH.
static const fault faults[] = {{"write", false},  {"rename", true}, {"write", true},
                               {"rename", false}, {"unlink", true}, {"unlink", false},
                               {"mkdir", true},   {"mkdir", false}};

static int train_references(void **state) {
    (void)state;
    write_flowers("flowers.csv");
    json_of(0, OLD_RUN "--steps 3 --out old");
    json_of(0, OLD_RUN "--steps 12 --out extended");
    json_of(0, NEW_RUN "--out new");
    return 0;
}

// Runs the command on a fresh copy of the old run, with the fault at its `at`th call. Returns
// false if the command makes fewer such calls.
static bool run_with_fault(fault kind, int at, const char *arguments) {
    command_result result =
        shell("rm -rf run; cp -R old run; %s FAULT_CALL=%s FAULT_AT=%d '" FAULTY_COMMAND "' %s",
              kind.kills ? "FAULT_KILL=1" : "", kind.call, at, arguments);
    if (!strstr(result.err, "injected")) {
        assert_int_equal(result.status, 0);
        return false;
    }
    if (kind.kills) {
        assert_int_equal(result.status, 128 + SIGKILL);
    } else if (strcmp(kind.call, "write") == 0) {
        assert_int_equal(result.status, 1);
        assert_contains(result.err, "No space left");
    }
    return true;
}

static void try_each_fault(const char *arguments, void (*check)(void)) {
    size_t kinds = getenv("ANE_TRAIN_THOROUGH") ? sizeof faults / sizeof *faults : 2;
    for (size_t i = 0; i < kinds; i++) {
        int at = 1;
        for (; run_with_fault(faults[i], at, arguments); at++) check();
        // The settings, two checkpoints, the model and the report are each written and renamed.
        assert_true(at > (i < 2 ? 5 : 1));
    }
}

static bool same_file(const char *a, const char *b) {
    return shell("cmp -s %s %s", a, b).status == 0;
}

static void assert_only_a_run_is_left(void) {
    assert_string_equal(
        shell("ls -A run").out,
        "checkpoint.safetensors\nconfig.json\nmetrics.jsonl\nmodel.safetensors\nreport.html\n");
}

static void check_overwritten_run(void) {
    // The old weights are somewhere in the folder until the new ones are finished.
    command_result old_copies =
        shell("find run -name model.safetensors -exec cmp -s old/model.safetensors {} ';' -print");
    assert_true(*old_copies.out || same_file("run/model.safetensors", "new/model.safetensors"));
    json_of(0, "eval run " EVAL);
    bool is_new = strcmp(text(json_of(0, "train --out run --resume"), "model"), "mlp:5") == 0;
    assert_same_file("run/model.safetensors",
                     is_new ? "new/model.safetensors" : "old/model.safetensors");
    assert_metrics("run", is_new ? 6 : 3);
    assert_only_a_run_is_left();
}

static void an_overwrite_leaves_the_old_run_or_the_new(void **state) {
    (void)state;
    try_each_fault(NEW_RUN "--out run --overwrite", check_overwritten_run);
}

static void check_resumed_run(void) {
    assert_near(number(json_of(0, "eval run " EVAL), "loss"),
                number(json_of(0, "eval run/checkpoint.safetensors " EVAL), "loss"), 0);
    json_of(0, "train --out run --resume --steps 12");
    assert_same_file("run/model.safetensors", "extended/model.safetensors");
    assert_metrics("run", 12);
    assert_only_a_run_is_left();
}

static void a_resume_leaves_the_newest_weights_and_can_be_repeated(void **state) {
    (void)state;
    try_each_fault("train --out run --resume --steps 12 --checkpoint-every 8", check_resumed_run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overwrite_leaves_the_old_run_or_the_new),
        cmocka_unit_test(a_resume_leaves_the_newest_weights_and_can_be_repeated),
    };
    return cmocka_run_group_tests(tests, train_references, NULL);
}
