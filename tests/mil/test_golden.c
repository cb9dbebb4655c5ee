// Checks against a model folder that none of our code wrote, so that a mistake which our writer and
// our reader share cannot cancel. coremltools wrote the weight file (golden/make_weights.py).
// model.mil is written out in the spelling and layout of Apple's compiler.
#include "ane_train/mil/blob.h"
#include "tests/support/support.h"

#define GOLDEN SOURCE_DIR "/tests/mil/golden"

static const uint16_t weight[] = {0x3C00, 0x4000, 0x4200, 0xC400, 0x3800, 0x4600};
static const float bias[] = {0.25f, -8};
static int8_t ramp[64];
static const uint8_t bytes[] = {1, 128, 255};
static const int32_t integers[] = {-1, 70000};

// The records' offsets are those that coremltools' writer returned.
static const struct {
    size_t record;
    ane_mil_blob_type type;
    const void *data;
    size_t bytes;
} tensors[] = {
    {64, ANE_MIL_BLOB_FP16, weight, sizeof weight},
    {192, ANE_MIL_BLOB_FP32, bias, sizeof bias},
    {320, ANE_MIL_BLOB_INT8, ramp, sizeof ramp},
    {448, ANE_MIL_BLOB_UINT8, bytes, sizeof bytes},
    {576, ANE_MIL_BLOB_INT32, integers, sizeof integers},
};

static int fill_ramp(void **state) {
    (void)state;
    for (int i = 0; i < 64; i++) ramp[i] = (int8_t)(i - 32);
    return 0;
}

static void our_writer_gives_the_bytes_that_coremltools_wrote(void **state) {
    (void)state;
    size_t size, record;
    char *expected = read_file(GOLDEN "/weights/weight.bin", &size);
    ane_mil_blob blob = {0};
    for (size_t i = 0; i < ANE_LENGTH(tensors); i++) {
        assert_ok(ane_mil_blob_add(&blob, tensors[i].type, tensors[i].bytes, &record));
        assert_int_equal(record, tensors[i].record);
        if (i + 1 < ANE_LENGTH(tensors))
            assert_int_equal(ane_mil_blob_next_record(record, tensors[i].bytes),
                             tensors[i + 1].record);
        memcpy(ane_mil_blob_data(&blob, record), tensors[i].data, tensors[i].bytes);
    }
    assert_int_equal(blob.size, size);
    assert_memory_equal(blob.data, expected, size);
    ane_mil_blob_free(&blob);
    free(expected);
}

static void our_reader_finds_the_tensors_that_coremltools_wrote(void **state) {
    (void)state;
    size_t size, count;
    char *file = read_file(GOLDEN "/weights/weight.bin", &size);
    assert_ok(ane_mil_blob_count(file, size, &count));
    assert_int_equal(count, ANE_LENGTH(tensors));
    ane_mil_blob_tensor tensor = {.next = ANE_MIL_BLOB_FIRST_RECORD};
    for (size_t i = 0; i < ANE_LENGTH(tensors); i++) {
        assert_int_equal(tensor.next, tensors[i].record);
        assert_ok(ane_mil_blob_read(file, size, tensors[i].record, &tensor));
        assert_int_equal(tensor.type, tensors[i].type);
        assert_int_equal(tensor.bytes, tensors[i].bytes);
        assert_memory_equal(tensor.data, tensors[i].data, tensor.bytes);
    }
    free(file);
}

static void the_text_has_no_findings_and_prints_back_to_its_bytes(void **state) {
    (void)state;
    ane_mil *mil;
    const ane_mil_report *report;
    const char *printed;
    assert_ok(ane_mil_open(GOLDEN, &mil));
    assert_ok(ane_mil_check(mil, &report));
    if (ane_mil_finding(mil, 0)) fail_msg("%s", ane_mil_finding(mil, 0)->message);
    char *text = read_file(GOLDEN "/model.mil", NULL);
    assert_ok(ane_mil_convert(mil, "1.0", &printed));
    assert_string_equal(printed, text);
    free(text);
    ane_mil_free(mil);
}

// The model is y = 0.75 (W x + b), with W = [[1, 2, 3], [-4, 0.5, 6]] and b = [0.25, -8].
static void the_simulator_computes_with_those_weights(void **state) {
    (void)state;
    ane_mil *mil;
    ane_mil_program *program;
    ane_mil_request *request;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_SIM;
    float x[3 * 64] = {[0] = 1, [64] = 10, [128] = 100}, y[2 * 64];
    assert_ok(ane_mil_open(GOLDEN, &mil));
    assert_ok(ane_mil_compile(mil, &config, &program));
    assert_ok(ane_mil_request_create(program, &request));
    assert_ok(ane_mil_request_write(request, "x", x, ANE_LENGTH(x)));
    assert_ok(ane_mil_request_submit(request));
    assert_ok(ane_mil_request_wait(request));
    assert_ok(ane_mil_request_read(request, "y", y, ANE_LENGTH(y)));
    assert_near(y[0], 0.75 * 321.25, 0.0625);  // The tolerance is half of fp16's spacing here.
    assert_near(y[64], 0.75 * 593, 0);
    assert_near(y[1], 0.75 * 0.25, 0);
    ane_mil_request_free(request);
    ane_mil_program_free(program);
    ane_mil_free(mil);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(our_writer_gives_the_bytes_that_coremltools_wrote),
        cmocka_unit_test(our_reader_finds_the_tensors_that_coremltools_wrote),
        cmocka_unit_test(the_text_has_no_findings_and_prints_back_to_its_bytes),
        cmocka_unit_test(the_simulator_computes_with_those_weights),
    };
    return cmocka_run_group_tests(tests, fill_ramp, NULL);
}
