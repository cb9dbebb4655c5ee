// For each quirk, a program or a caller fails when the quirk is on, and works when it is off.
#include "ane_train/mil/blob.h"
#include "tests/devices/sim/rig.h"

static ane_quirks tested;

static const char *note(const char *quirk) {
    ane_quirks set;
    assert_ok(ane_quirks_parse(quirk, &set));
    tested |= set;
    return quirk;
}

static void names_are_checked(void **state) {
    (void)state;
    ane_device *device;
    assert_fails(ane_sim_open("wide-rows,wide", &device), ANE_E_ARGUMENT, "unknown quirk \"wide\"");
    assert_contains(ane_last_error(), "hangs");
    assert_null(device);
    assert_fails(ane_sim_open("only-dialect-1.3,throws,only-dialect-1.0", &device), ANE_E_ARGUMENT,
                 "only-dialect-1.3 and only-dialect-1.0 contradict");
    assert_ok(try_compile(note("throws, no-attributes,throws"), RELU, NULL, 0));
    assert_ok(try_compile(note("hangs"), RELU, NULL, 0));
}

#define SQUARE T(32, 32)
#define PRODUCT(result, x) SQUARE " " result " = matmul(x = " x ", y = x" UNFLIPPED ";"
#define ONE CONST("fp16", "k", "(1)")

static void some_programs_do_not_compile(void **state) {
    (void)state;
    // clang-format off
    static const struct {
        const char *quirk, *refused, *taken;
    } cases[] = {
        {"only-dialect-1.0", RELU, OLD_RELU},
        {"only-dialect-1.3", OLD_RELU, RELU},
        {"tier-0-only", ON_ROW(ROW " y = softmax(x = x, axis = int32(-1));"), RELU},
        {"tier-0-only", PROGRAM(ROW " x, " T(64) " b", ROW " y = add(x = x, y = b);", "y"),
         ON_ROW(ONE ROW " y = add(x = x, y = k);")},
        {"no-large-programs",
         PROGRAM(SQUARE " x", PRODUCT("a", "x") PRODUCT("b", "a") PRODUCT("y", "b"), "y"),
         PROGRAM(SQUARE " x", PRODUCT("a", "x") PRODUCT("y", "a"), "y")},
        {"no-conv-bias",
         ON_ROW(T(1, 1, 1, 64) " y = conv(x = x, bias = " T(1) "([1]), weight = " T(1, 2, 1, 1)
                "([[[[1]], [[2]]]])" PLAIN_CONV ";"),
         ON_ROW(T(1, 1, 1, 64) " y = conv(x = x, weight = " T(1, 2, 1, 1) "([[[[1]], [[2]]]])"
                PLAIN_CONV ";")},
        {"no-constant-matmul",
         ON_ROW(ROW " y = matmul(x = " T(1, 1) "([[2]]), y = x" UNFLIPPED ";"),
         PROGRAM(SQUARE " x", PRODUCT("y", "x"), "y")},
        {"no-inline-operands", ON_ROW(ROW " y = add(x = x, y = fp16(1));"),
         ON_ROW(ONE ROW " y = add(x = x, y = k);")},
        {"no-sqrt", ON_ROW(ROW " y = sqrt(x = x);"), ON_ROW(ROW " y = pow(x = x, y = fp16(0.5));")},
        {"whole-rows",
         ON_ROW(T(8, 16) " a = reshape(x = x, shape = " INTS(2, 8, 16) ");" T(8, 16) " y = relu(x = a);"),
         ON_ROW(T(4, 32) " a = reshape(x = x, shape = " INTS(2, 4, 32) ");" T(4, 32) " y = relu(x = a);")},
        {"softmax-power-of-two",
         PROGRAM(T(1, 96, 1, 64) " x", T(1, 96, 1, 64) " y = softmax(x = x, axis = int32(1));", "y"),
         ON_ROW(ROW " y = softmax(x = x, axis = int32(1));")},
        {"fragile-fusion", ON_ROW(ROW " a = square(x = x);" ROW " y = tanh(x = a);"),
         ON_ROW(ROW " a = mul(x = x, y = x);" ROW " y = tanh(x = a);")},
    };
    // clang-format on
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        assert_ok(try_compile(NULL, cases[i].refused, NULL, 0));
        assert_fails(try_compile(note(cases[i].quirk), cases[i].refused, NULL, 0), ANE_E_DEVICE,
                     "ANECCompile() FAILED");
        assert_ok(try_compile(cases[i].quirk, cases[i].taken, NULL, 0));
    }
}

static ane_mil_blob blob_of(int tensors) {
    ane_mil_blob blob = {0};
    size_t record;
    while (tensors--) assert_ok(ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP16, 128, &record));
    return blob;
}

#define TWO_WEIGHTS(second)                                                                     \
    ON_ROW(ROW " a = add(x = x, y = " T(64) BLOB("a", 64) ");" ROW " y = mul(x = a, y = " T(64) \
               second ");")

static void some_weight_files_do_not_compile(void **state) {
    (void)state;
    ane_mil_blob one = blob_of(1), two = blob_of(2);
    const ane_mil_weight_file apart[] = {{"a", one.data, one.size}, {"b", one.data, one.size}};
    const ane_mil_weight_file together = {"a", two.data, two.size};
    const char *in_two = TWO_WEIGHTS(BLOB("b", 64)), *in_one = TWO_WEIGHTS(BLOB("a", 256));
    assert_int_equal(try_compile(note("one-blob-file"), in_two, apart, 2), ANE_E_DEVICE);
    assert_ok(try_compile("one-blob-file", in_one, &together, 1));
    assert_int_equal(try_compile(note("one-tensor-per-file"), in_one, &together, 1), ANE_E_DEVICE);
    assert_ok(try_compile("one-tensor-per-file", in_two, apart, 2));
    ane_mil_blob_free(&one);
    ane_mil_blob_free(&two);
}

static ane_device *open_with(const char *quirk) {
    ane_device *device;
    assert_ok(ane_sim_open(note(quirk), &device));
    return device;
}

// This compiles again on every call.
static ane_status cycle(ane_device *device, ane_device_source source) {
    ane_device_program *program;
    ANE_TRY(device->ops->load(device, &source, &program));
    return device->ops->unload(device, program, true);
}

static void the_fortieth_weights_spoil_their_program(void **state) {
    (void)state;
    ane_device *device = open_with("value-dependent-compile");
    ane_mil_blob blob = blob_of(2);
    const ane_mil_weight_file file = {"a", blob.data, blob.size};
    ane_device_source first = source_of(TWO_WEIGHTS(BLOB("a", 256))), second;
    first.files = &file;
    first.file_count = 1;
    second = first;
    second.text = TWO_WEIGHTS(BLOB("a", 64));
    second.text_size = strlen(second.text);
    for (int i = 1; i <= 42; i++) {
        assert_ok(cycle(device, source_of(RELU)));
        assert_int_equal(cycle(device, first), i < 40 ? ANE_OK : ANE_E_DEVICE);
    }
    assert_ok(cycle(device, second));
    ane_mil_blob_free(&blob);
    device->ops->close(device);
}

static void compiles_are_capped_across_devices(void **state) {
    (void)state;
    for (int i = 0; i < 119; i++) assert_ok(try_compile(note("compile-cap"), RELU, NULL, 0));
    assert_fails(try_compile("compile-cap", RELU, NULL, 0), ANE_E_DEVICE, "no more");
    assert_ok(try_compile(NULL, RELU, NULL, 0));

    ane_device *device = open_with("compile-cap");
    ane_device_source source = source_of(RELU);
    ane_device_program *program;
    assert_ok(ane_sim_load_compiled(device, &source, &program));
    assert_ok(device->ops->unload(device, program, false));
    ane_sim_forget_compiles();
    assert_ok(ane_sim_compile(device, &source));
    device->ops->close(device);
}

static void a_failure_stalls_the_compiler(void **state) {
    (void)state;
    ane_device *device = open_with("stall-after-failure");
    assert_int_equal(cycle(device, source_of("?")), ANE_E_DEVICE);
    device->ops->pause(device, 5);
    assert_fails(cycle(device, source_of(RELU)), ANE_E_DEVICE, "compiler service");
    device->ops->pause(device, 15);
    assert_ok(cycle(device, source_of(RELU)));
    device->ops->close(device);
}

static void a_route_may_not_work(void **state) {
    (void)state;
    for (ane_route broken = ANE_ROUTE_CLIENT; broken <= ANE_ROUTE_MEMORY; broken++) {
        ane_device *device =
            open_with(broken == ANE_ROUTE_CLIENT ? "no-client-route" : "no-memory-route");
        ane_device_source source = source_of(RELU);
        for (source.route = ANE_ROUTE_CLIENT; source.route <= ANE_ROUTE_MEMORY; source.route++)
            assert_int_equal(cycle(device, source), source.route == broken ? ANE_E_DEVICE : ANE_OK);
        device->ops->close(device);
    }
}

// Fills the pool and unloads one program. Gives the status of the next load.
static ane_status load_after_full(const char *quirk, size_t places, double pause) {
    ane_device *device = open_with(quirk);
    ane_device_source source = source_of(RELU);
    ane_device_program *programs[ANE_SIM_POOL], *extra;
    for (size_t i = 0; i < places; i++) assert_ok(device->ops->load(device, &source, &programs[i]));
    assert_fails(device->ops->load(device, &source, &extra), ANE_E_UNAVAILABLE, "0x50004");
    assert_ok(device->ops->unload(device, programs[0], false));
    device->ops->pause(device, pause);
    ane_status status = cycle(device, source);
    for (size_t i = 1; i < places; i++) assert_ok(device->ops->unload(device, programs[i], false));
    device->ops->close(device);
    return status;
}

static void the_pool_of_programs_is_limited(void **state) {
    (void)state;
    assert_ok(load_after_full(NULL, 112, 0));
    assert_ok(load_after_full("small-pool", 55, 0));
    // Turning the clock back leaves room for a slow machine.
    assert_int_equal(load_after_full("slow-release", 112, -60), ANE_E_UNAVAILABLE);
    assert_ok(load_after_full("slow-release", 112, 2));
}

#define SUBTRACT PROGRAM(ROW " b, " ROW " a", ROW " y = sub(x = a, y = b);", "y")

static ane_status try_evaluate(const char *quirk, const char *text, rig r) {
    rig_open(&r, note(quirk), text);
    ane_status status = rig_evaluate(&r);
    rig_close(&r);
    return status;
}

static void some_requests_fail(void **state) {
    (void)state;
    const rig exact = {0}, uniform = {.bytes = {49152, 49152, 65536}};
    const rig mixed = {.bytes = {49152, 65536, 65536}};
    const char *narrow = PROGRAM(T(32) " x", T(32) " y = relu(x = x);", "y");
    assert_ok(try_evaluate(NULL, SUBTRACT, mixed));
    assert_ok(try_evaluate(NULL, narrow, exact));
    assert_fails(try_evaluate("single-input", SUBTRACT, exact), ANE_E_DEVICE, "0x1d");
    assert_ok(try_evaluate("single-input", RELU, exact));
    assert_fails(try_evaluate("uniform-surfaces", SUBTRACT, exact), ANE_E_DEVICE, "0x1d");
    assert_fails(try_evaluate("uniform-surfaces", SUBTRACT, mixed), ANE_E_DEVICE, "0x1d");
    assert_ok(try_evaluate("uniform-surfaces", SUBTRACT, uniform));
    assert_fails(try_evaluate("wide-ports", narrow, exact), ANE_E_DEVICE, "0x1d");
    assert_ok(try_evaluate("wide-ports", RELU, exact));
}

static void tile_poisons_later_evaluations(void **state) {
    (void)state;
    const char *text =
        ON_ROW(ROW " a = relu(x = x);" ROW " y = tile(x = a, reps = " INTS(4, 1, 1, 1, 1) ");");
    assert_ok(try_evaluate(NULL, text, (rig){0}));
    rig r = {0};
    rig_open(&r, note("tile-poisons"), RELU);
    assert_ok(rig_evaluate(&r));
    const ane_device_ops *ops = r.device->ops;
    ane_device_source source = source_of(text);
    ane_device_program *program;
    ane_device_binding *binding;
    assert_ok(ops->load(r.device, &source, &program));
    assert_ok(ops->bind(r.device, program, r.inputs, r.outputs, &binding));
    assert_fails(ops->evaluate(r.device, binding), ANE_E_DEVICE, "0x1d");
    assert_fails(rig_evaluate(&r), ANE_E_DEVICE, "0x1d");
    ops->unbind(r.device, binding);
    assert_ok(ops->unload(r.device, program, false));
    rig_close(&r);
}

// Writes 5 at an element of the first input, and reads an element of the first output.
static float echo(const char *quirk, const char *text, rig r, size_t from, size_t to) {
    rig_open(&r, note(quirk), text);
    rig_write(&r, 0, from, VALUES(5));
    assert_ok(rig_evaluate(&r));
    float result = rig_read(&r, 0, to);
    rig_close(&r);
    return result;
}

static void some_layouts_give_wrong_values(void **state) {
    (void)state;
    const rig exact = {0}, falling = {.bytes = {1024, 512}}, rising = {.bytes = {512, 1024}};
    assert_true(echo(NULL, SUBTRACT, falling, 0, 0) == 5);
    assert_true(echo("declared-port-order", SUBTRACT, exact, 0, 0) == -5);
    assert_true(echo("ordered-surfaces", SUBTRACT, falling, 0, 0) == 0);
    assert_true(echo("ordered-surfaces", SUBTRACT, rising, 0, 0) == 5);

    const char *second_row = PROGRAM(
        T(3, 16) " x",
        T(1, 16) " y = slice_by_size(x = x, begin = " INTS(2, 1, 0) ", size = " INTS(2, 1, 16) ");",
        "y");
    assert_true(echo(NULL, second_row, exact, 32, 0) == 5);
    assert_true(echo("wide-rows", second_row, exact, 32, 0) == 0);
    assert_true(echo("wide-rows", second_row, exact, 64, 0) == 5);
    assert_true(echo("dense-rows", second_row, exact, 32, 0) == 0);
    assert_true(echo("dense-rows", second_row, exact, 16, 0) == 5);
}

#define SLICE(begin)                                                                            \
    PROGRAM(                                                                                    \
        T(64) " x",                                                                             \
        T(32) " y = slice_by_size(x = x, begin = " INTS(1, begin) ", size = " INTS(1, 32) ");", \
        "y")
#define DOT(size) PROGRAM(T(size) " x", T() " y = matmul(x = x, y = x" UNFLIPPED ";", "y")

static void some_arithmetic_differs(void **state) {
    (void)state;
    assert_true(first_result(NULL, SLICE(1), VALUES(0, 4096)) == 4096);
    assert_true(first_result(note("slice-overflow"), SLICE(1), VALUES(0, -4096)) == -INFINITY);
    assert_true(first_result("slice-overflow", SLICE(1), VALUES(0, 4094)) == 4094);
    assert_true(first_result("slice-overflow", SLICE(0), VALUES(4096)) == 4096);

    assert_true(first_result(NULL, DOT(32), VALUES(0x1p-8f)) == 0x1p-16f);
    assert_true(first_result(note("wide-accumulator"), DOT(32), VALUES(0x1p-8f)) == 0);

    const char *add_one = ON_ROW(ROW " y = add(x = x, y = fp16(1));");
    assert_true(first_result(NULL, add_one, VALUES(2048)) == 2050);
    assert_true(first_result("round-away", add_one, VALUES(2048)) == 2050);
    assert_true(first_result(note("round-even"), add_one, VALUES(2048)) == 2048);
    assert_fails(ane_quirks_parse("round-even,round-away", &(ane_quirks){0}), ANE_E_ARGUMENT,
                 "contradict");

    assert_true(first_result(NULL, DOT(48), VALUES(3)) == 9);
    assert_true(first_result(note("aligned-matmul"), DOT(48), VALUES(3)) == 0);
    assert_true(first_result("aligned-matmul", DOT(64), VALUES(3)) == 9);

    assert_near(first_result(note("wrong-values"), RELU, VALUES(10)), 11, 0.01);
}

static void every_quirk_was_tested(void **state) {
    (void)state;
    for (ane_quirk quirk = 0; quirk < ANE_QUIRK_COUNT; quirk++)
        if (!ane_quirk_on(tested, quirk)) fail_msg("%s has no test", ane_quirk_name(quirk));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_checked),
        cmocka_unit_test(some_programs_do_not_compile),
        cmocka_unit_test(some_weight_files_do_not_compile),
        cmocka_unit_test(the_fortieth_weights_spoil_their_program),
        cmocka_unit_test(compiles_are_capped_across_devices),
        cmocka_unit_test(a_failure_stalls_the_compiler),
        cmocka_unit_test(a_route_may_not_work),
        cmocka_unit_test(the_pool_of_programs_is_limited),
        cmocka_unit_test(some_requests_fail),
        cmocka_unit_test(tile_poisons_later_evaluations),
        cmocka_unit_test(some_layouts_give_wrong_values),
        cmocka_unit_test(some_arithmetic_differs),
        cmocka_unit_test(every_quirk_was_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
