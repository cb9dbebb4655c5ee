// The public calls.
#include <locale.h>

#include "ane_train/base/fp16.h"
#include "ane_train/cost/chips.h"
#include "tests/mil/text.h"

// y = 0.5 (x w' + b), over rows that the device pads.
#define LAYER                                                              \
    PROGRAM(T(2, 3) " x",                                                  \
            CONST(T(2, 3), "w", BLOB("weights/weight.bin", 64))            \
                CONST(T(2), "b", BLOB("weights/weight.bin", 192))          \
                    T(2, 2) " a = linear(x = x, weight = w, bias = b);" T( \
                        2, 2) " y = mul(x = a, y = fp16(0.5));",           \
            "y")

static const float x[] = {1, 2, 3, 4, 5, 6}, w[] = {1, 0, 1, 0, 2, 0}, b[] = {1, -1};
static const float y[] = {2.5f, 1.5f, 5.5f, 4.5f};

static ane_config on_sim(const char *quirks) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_SIM;
    config.quirks = quirks;
    return config;
}

static ane_mil_program *compile_layer(ane_config config) {
    ane_mil *mil;
    ane_mil_program *program;
    assert_ok(ane_mil_create(LAYER, &mil));
    assert_ok(ane_mil_set_constant(mil, "b", b, 2));
    assert_ok(ane_mil_set_constant(mil, "w", w, 6));
    assert_ok(ane_mil_compile(mil, &config, &program));
    ane_mil_free(mil);
    return program;
}

static void expect_layer(ane_mil_program *program) {
    ane_mil_request *request;
    float result[4];
    assert_ok(ane_mil_request_create(program, &request));
    assert_ok(ane_mil_request_write(request, "x", x, 6));
    assert_ok(ane_mil_request_submit(request));
    assert_ok(ane_mil_request_wait(request));
    assert_ok(ane_mil_request_read(request, "y", result, 4));
    assert_memory_equal(result, y, sizeof y);
    ane_mil_request_free(request);
    ane_mil_program_free(program);
}

static void a_program_runs_whatever_the_layout(void **state) {
    (void)state;
    const char *const quirks[] = {NULL, "wide-rows,uniform-surfaces",
                                  "dense-rows,ordered-surfaces"};
    for (size_t i = 0; i < 3; i++) expect_layer(compile_layer(on_sim(quirks[i])));
}

static void ports_and_surfaces_are_described(void **state) {
    (void)state;
    ane_mil_program *program = compile_layer(on_sim(NULL));
    const ane_mil_program_info *info = ane_mil_program_describe(program);
    assert_string_equal(info->backend, "sim");
    assert_true(!info->fallback && !info->was_cached && info->compile_seconds > 0);
    const ane_mil_port_info *port = ane_mil_program_port(program, 0);
    assert_string_equal(port->name, "x");
    assert_true(!port->is_output && port->shape.rank == 2 && port->shape.dims[1] == 3);
    assert_true(port->count == 6 && port->row_stride == 64);
    assert_true(ane_mil_program_port(program, 1)->is_output);
    assert_null(ane_mil_program_port(program, 2));

    ane_mil_request *request;
    const ane_surface_info *surface;
    assert_ok(ane_mil_request_create(program, &request));
    assert_ok(ane_mil_request_write(request, "x", x, 6));
    assert_ok(ane_mil_request_surface(request, "x", &surface));
    assert_true(surface->rows == 2 && surface->columns == 3 && surface->row_stride == 64);
    assert_true(ane_half_to_float(((const ane_half *)surface->base)[32 + 1]) == 5);
    ane_mil_request_free(request);
    ane_mil_program_free(program);
}

static void several_requests_are_in_flight(void **state) {
    (void)state;
    enum { COUNT = 8 };
    ane_mil_program *program = compile_layer(on_sim(NULL));
    ane_mil_request *requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        assert_ok(ane_mil_request_create(program, &requests[i]));
        assert_ok(ane_mil_request_write(requests[i], "x", (const float[6]){(float)i}, 6));
        assert_ok(ane_mil_request_submit(requests[i]));
    }
    float result[4];
    assert_fails(ane_mil_request_read(requests[0], "y", result, 4), ANE_E_ARGUMENT, "in flight");
    assert_fails(ane_mil_request_submit(requests[0]), ANE_E_ARGUMENT, "in flight");
    for (int i = COUNT - 1; i > 0; i--) {
        assert_ok(ane_mil_request_wait(requests[i]));
        assert_ok(ane_mil_request_read(requests[i], "y", result, 4));
        assert_near(result[0], (i + 1) / 2.0, 0);
    }
    assert_fails(ane_mil_request_wait(requests[1]), ANE_E_ARGUMENT, "not in flight");
    for (int i = 0; i < COUNT; i++) ane_mil_request_free(requests[i]);
    ane_mil_program_free(program);
}

static void mistakes_are_named(void **state) {
    (void)state;
    ane_mil *mil;
    ane_mil_program *program;
    ane_config config = on_sim(NULL);
    assert_fails(ane_mil_open(temp_path("none.mil"), &mil), ANE_E_IO, "none.mil");
    assert_ok(ane_mil_create(LAYER, &mil));
    assert_fails(ane_mil_compile(mil, &config, &program), ANE_E_DEVICE, "weight.bin is absent");
    assert_null(program);
    config.backend = ANE_BACKEND_CPU;
    assert_fails(ane_mil_compile(mil, &config, &program), ANE_E_ARGUMENT, "runs no MIL");
    assert_fails(ane_mil_set_constant(mil, "a", w, 4), ANE_E_ARGUMENT, "no fp16 BLOBFILE");
    assert_fails(ane_mil_set_constant(mil, "w", w, 5), ANE_E_ARGUMENT, "6 values, not 5");
    assert_fails(ane_mil_set_file(mil, "../w", w, 1), ANE_E_ARGUMENT, "not a path");
    ane_mil_free(mil);
    assert_ok(ane_mil_create(ON_ROW(CONST(T(2), "b", BLOB("w", 128))), &mil));
    assert_fails(ane_mil_set_constant(mil, "b", b, 2), ANE_E_FORMAT, "is 128, but must be 64");
    ane_mil_free(mil);

    program = compile_layer(on_sim("wide-ports"));
    ane_mil_request *request;
    assert_ok(ane_mil_request_create(program, &request));
    assert_fails(ane_mil_request_write(request, "z", x, 6), ANE_E_ARGUMENT, "the program has x, y");
    assert_fails(ane_mil_request_write(request, "x", x, 5), ANE_E_ARGUMENT, "6 values, not 5");
    assert_fails(ane_mil_request_write(request, "y", x, 4), ANE_E_ARGUMENT, "is an output");
    assert_ok(ane_mil_request_submit(request));
    assert_fails(ane_mil_request_wait(request), ANE_E_DEVICE, "0x1d");
    ane_mil_request_free(request);
    ane_mil_program_free(program);
}

static void count_fallback(void *context, ane_event event, const char *message) {
    *(int *)context += event == ANE_EVENT_FALLBACK && strstr(message, "client route");
}

static void the_other_route_is_tried_aloud(void **state) {
    (void)state;
    int fallbacks = 0;
    ane_config config = on_sim("no-memory-route,stall-after-failure");
    config.on_event = count_fallback;
    config.context = &fallbacks;
    ane_mil_program *program = compile_layer(config);
    assert_int_equal(fallbacks, 1);
    assert_string_equal(ane_mil_program_describe(program)->route, "client");
    assert_contains(ane_mil_program_describe(program)->fallback, "nothing compiles on this route");
    expect_layer(program);
}

static void cost_follows_the_model(void **state) {
    (void)state;
    ane_mil *mil;
    const ane_mil_report *report;
    assert_ok(ane_mil_create(
        PROGRAM(T(1024, 1024) " x",
                T(1024, 1024) " a = matmul(x = x, y = x" UNFLIPPED
                              ";" T(1024, 1024) " b = relu(x = a);" T(
                                  2048, 512) " y = reshape(x = b, shape = " INTS(2, 2048, 512) ");",
                "y"),
        &mil));
    assert_null(ane_mil_estimate(mil, 0));
    assert_ok(ane_mil_check(mil, &report));
    assert_true(report->counted_all);
    assert_near(report->operations, 0x1p31 + 0x1p20, 0);
    assert_near(report->bytes, 4 * 0x1p21, 0);  // x is read, a is written and read, b is written.
    assert_string_equal(ane_mil_estimate(mil, 0)->chip, "M1");
    // The relu joins the matmul, so only the ports go through memory.
    ane_cost_counts counts = {2, report->operations, .port_bytes = 2 * 0x1p21};
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++)
        assert_near(ane_mil_estimate(mil, chip)->seconds,
                    ane_cost_evaluation_seconds(chip, &counts), 0);
    assert_null(ane_mil_estimate(mil, ANE_COST_CHIPS));
    ane_mil_free(mil);
}

static double operations_of(const char *text) {
    ane_mil *mil;
    const ane_mil_report *report;
    assert_ok(ane_mil_create(text, &mil));
    assert_ok(ane_mil_check(mil, &report));
    assert_true(report->counted_all);
    double operations = report->operations;
    ane_mil_free(mil);
    return operations;
}

// clang-format off
#define IMAGE T(1, 4, 8, 8) " x"
#define KERNEL CONST(T(4, 4, 2, 2), "w", BLOB("w.bin", 64))
#define STRIDE_2 WINDOW("valid", 0, 0, 0, 0) INTS(2, 2, 2)
#define STRIDED(op) \
    " y = " op "(x = x, weight = w" STRIDE_2 ", dilations = " INTS(2, 1, 1) ", groups = int32(1));"

static void cost_counts_the_taps_of_windows(void **state) {
    (void)state;
    const char *conv = PROGRAM(IMAGE, KERNEL T(1, 4, 4, 4) STRIDED("conv"), "y");
    const char *transposed = PROGRAM(IMAGE, KERNEL T(1, 4, 16, 16) STRIDED("conv_transpose"), "y");
    const char *pool = PROGRAM(IMAGE, T(1, 4, 4, 4) " y = max_pool(x = x, ceil_mode = bool(false), "
                               "kernel_sizes = " INTS(2, 2, 2) STRIDE_2 ");", "y");
    // Each of 64 results sums 4 channels of 4 taps. Each of 256 inputs meets 4 channels of 4 taps.
    assert_near(operations_of(conv), 2 * 64 * 16, 0);
    assert_near(operations_of(transposed), 2 * 256 * 16, 0);
    assert_near(operations_of(pool), 64 * 4, 0);
}
// clang-format on

static void numbers_ignore_a_decimal_comma(void **state) {
    (void)state;
    run_command("localedef -i de_DE -f UTF-8 '%s'", temp_path("de_DE.UTF-8"));
    setenv("LOCPATH", temp_path(""), 1);
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) skip();
    assert_string_equal(localeconv()->decimal_point, ",");
    expect_layer(compile_layer(on_sim(NULL)));
    ane_mil *mil;
    const char *text;
    assert_ok(ane_mil_create(LAYER, &mil));
    assert_ok(ane_mil_convert(mil, "1.0", &text));
    assert_contains(text, "tensor<fp16, []>(0.5)");
    ane_mil_free(mil);
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_runs_whatever_the_layout),
        cmocka_unit_test(ports_and_surfaces_are_described),
        cmocka_unit_test(several_requests_are_in_flight),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(the_other_route_is_tried_aloud),
        cmocka_unit_test(cost_follows_the_model),
        cmocka_unit_test(cost_counts_the_taps_of_windows),
        cmocka_unit_test(numbers_ignore_a_decimal_comma),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
