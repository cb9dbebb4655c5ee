// Programs and blobs that Apple's own compiler wrote.
#include <glob.h>

#include "ane_train/mil/source.h"
#include "tests/support/support.h"

static glob_t find_all(const char *pattern, size_t count) {
    char full[4096];
    snprintf(full, sizeof full, "%s/*/%s", shared_path("ane/corpus"), pattern);
    glob_t found;
    assert_int_equal(glob(full, 0, NULL, &found), 0);
    assert_true(found.gl_pathc >= count);
    return found;
}

static void every_program_prints_back_to_its_bytes(void **state) {
    (void)state;
    glob_t found = find_all("model.mil", 15);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        size_t size;
        char *text = read_file(found.gl_pathv[i], &size);
        ane_mil *mil;
        const char *printed;
        assert_ok(ane_mil_create(text, &mil));
        assert_ok(ane_mil_convert(mil, strstr(text, "program(1.0)") ? "1.0" : "1.3", &printed));
        if (strncmp(printed, text, size) != 0) fail_msg("%s changes", found.gl_pathv[i]);
        ane_mil_free(mil);
        free(text);
    }
    globfree(&found);
}

// Apple's programs are all valid MIL, though few are fit for the ANE.
static void no_program_is_called_invalid(void **state) {
    (void)state;
    static const mil_rule validity[] = {MIL_RULE_SYNTAX,    MIL_RULE_NAME, MIL_RULE_RESERVED_NAME,
                                        MIL_RULE_CONSTANT,  MIL_RULE_TYPE, MIL_RULE_BLOB,
                                        MIL_RULE_BUILD_INFO};
    glob_t found = find_all("model.mil", 15);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        ane_mil *mil;
        const ane_mil_report *report;
        assert_ok(ane_mil_open(found.gl_pathv[i], &mil));
        assert_ok(ane_mil_check(mil, &report));
        for (size_t r = 0; r < ANE_LENGTH(validity); r++) {
            const mil_finding *finding = ane_mil_first_of(&mil->findings, validity[r]);
            if (finding) fail_msg("%s: %s", found.gl_pathv[i], finding->info.message);
        }
        assert_int_equal(mil->file_count, strstr(found.gl_pathv[i], "/silero") != NULL);
        ane_mil_free(mil);
    }
    globfree(&found);
}

static void findings_are_those_that_a_reader_sees(void **state) {
    (void)state;
    static const struct {
        const char *folder;
        mil_rule rule;
        size_t count;
    } known[] = {
        {"ane/corpus/add", MIL_RULE_PORT_WIDTH, 3},         // Three ports of width 10.
        {"ane/corpus/argmax", MIL_RULE_PORT_TYPE, 1},       // The index is an int32.
        {"ane/corpus/silero", MIL_RULE_RANK, 6},            // Six convolutions over one axis.
        {"ane/corpus/silero", MIL_RULE_UNAVAILABLE_OP, 1},  // An lstm.
        {"ane/corpus/deepfilternet", MIL_RULE_CONTROL_FLOW, 5},
        {"ane/corpus/transpose", MIL_RULE_STATIC_SHAPE, 3},
    };
    for (size_t i = 0; i < ANE_LENGTH(known); i++) {
        ane_mil *mil;
        const ane_mil_report *report;
        assert_ok(ane_mil_open(shared_path(known[i].folder), &mil));
        assert_ok(ane_mil_check(mil, &report));
        assert_int_equal(mil->findings.by_rule[known[i].rule], known[i].count);
        ane_mil_free(mil);
    }
}

static void copy_blob(const char *file, size_t size) {
    size_t count;
    assert_ok(ane_mil_blob_count(file, size, &count));
    ane_mil_blob copy = {0};
    ane_mil_blob_tensor tensor = {.next = ANE_MIL_BLOB_FIRST_RECORD}, again;
    for (size_t i = 0, record; i < count; i++) {
        uint64_t at = tensor.next;
        assert_ok(ane_mil_blob_read(file, size, at, &tensor));
        assert_ok(ane_mil_blob_add(&copy, tensor.type, tensor.bytes, &record));
        assert_int_equal(record, at);
        memcpy(ane_mil_blob_data(&copy, record), tensor.data, tensor.bytes);
        assert_ok(ane_mil_blob_read(copy.data, copy.size, record, &again));
        assert_true(again.type == tensor.type && again.bytes == tensor.bytes);
        assert_memory_equal(again.data, tensor.data, tensor.bytes);
    }
    assert_int_equal(copy.size, size);
    ane_mil_blob_free(&copy);
}

static void every_blob_writes_back_to_the_same_tensors(void **state) {
    (void)state;
    glob_t found = find_all("weights/weight.bin", 6);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        size_t size;
        char *file = read_file(found.gl_pathv[i], &size);
        copy_blob(file, size);
        free(file);
    }
    globfree(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_program_prints_back_to_its_bytes),
        cmocka_unit_test(no_program_is_called_invalid),
        cmocka_unit_test(findings_are_those_that_a_reader_sees),
        cmocka_unit_test(every_blob_writes_back_to_the_same_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
