// The simulator as a device, with no quirks on.
#include <pthread.h>

#include "tests/devices/sim/rig.h"

static void ports_bind_by_sorted_name(void **state) {
    (void)state;
    rig r = {0};
    rig_open(&r, NULL,
             PROGRAM(ROW " i2, " ROW " i10, " ROW " Z",
                     ROW " q = sub(x = i2, y = i10);" ROW " p = relu(x = Z);", "q, p"));
    assert_string_equal(r.program->inputs[0].name, "Z");
    assert_string_equal(r.program->inputs[1].name, "i10");
    assert_string_equal(r.program->outputs[0].name, "p");
    for (size_t i = 0; i < 3; i++) rig_write(&r, i, 0, VALUES((float)(1 + i * i)));
    assert_ok(rig_evaluate(&r));
    assert_true(rig_read(&r, 0, 0) == 1 && rig_read(&r, 1, 0) == 3);
    rig_close(&r);
}

#define NARROW                   \
    PROGRAM(T(2, 3, 2, 33) " x", \
            T(2, 3, 33, 2) " y = transpose(x = x, perm = " INTS(4, 0, 1, 3, 2) ");", "y")

static void rows_take_multiples_of_64_bytes(void **state) {
    (void)state;
    rig r = {0};
    rig_open(&r, NULL, NARROW);
    const ane_device_port *in = &r.program->inputs[0];
    assert_true(in->row_stride == 128 && in->plane_stride == 256 && in->batch_stride == 768);
    assert_true(in->bytes == 1536 && r.program->outputs[0].row_stride == 64);
    rig_write(&r, 0, 33, VALUES(5));  // Where a dense caller would put the second row.
    rig_write(&r, 0, 64, VALUES(7));
    assert_ok(rig_evaluate(&r));
    assert_true(rig_read(&r, 0, 1) == 7);
    rig_close(&r);
}

static void a_small_surface_fails_the_evaluation(void **state) {
    (void)state;
    rig r = {.bytes = {1535}};
    rig_open(&r, NULL, NARROW);
    assert_fails(rig_evaluate(&r), ANE_E_DEVICE, "0x1d");
    assert_contains(ane_last_error(), "x needs 1536 bytes");
    rig_close(&r);
}

static void surfaces_are_unlocked_and_apart(void **state) {
    (void)state;
    rig r = {0};
    rig_open(&r, NULL, RELU);
    const ane_device_ops *ops = r.device->ops;
    void *base;
    assert_ok(ops->lock(r.device, r.inputs[0], true, &base));
    assert_fails(rig_evaluate(&r), ANE_E_DEVICE, "locked");
    assert_fails(ops->unlock(r.device, r.inputs[0], false), ANE_E_DEVICE, "not locked for reading");
    assert_ok(ops->unlock(r.device, r.inputs[0], true));
    assert_ok(rig_evaluate(&r));

    ops->unbind(r.device, r.binding);
    assert_ok(ops->bind(r.device, r.program, r.inputs, r.inputs, &r.binding));
    assert_fails(rig_evaluate(&r), ANE_E_DEVICE, "shares its surface");
    rig_close(&r);
}

static void it_refuses_errors_and_what_it_cannot_run(void **state) {
    (void)state;
    assert_fails(try_compile(NULL, "program(", NULL, 0), ANE_E_DEVICE, "line 1, column 9");
    assert_fails(try_compile(NULL, ON_ROW(ROW " y = log(x = x);"), NULL, 0), ANE_E_DEVICE,
                 "epsilon");
    assert_fails(try_compile(NULL, ON_ROW(ROW " y = sin(x = x);"), NULL, 0), ANE_E_DEVICE, "sin");
    assert_fails(
        try_compile(NULL, ON_ROW(ROW " y = add(x = x, y = " ROW BLOB("w", 64) ");"), NULL, 0),
        ANE_E_DEVICE, "w is absent");
    assert_fails(try_compile(NULL,
                             PROGRAM(T(16384, 16384, 1, 1) " a, " T(16384, 16384) " b",
                                     T(16384, 16384, 16384, 16384) " y = add(x = a, y = b);", "y"),
                             NULL, 0),
                 ANE_E_DEVICE, "too large to simulate");
}

static void it_runs_what_is_reported_to_run_on_hardware(void **state) {
    (void)state;
    assert_true(first_result(NULL, ON_ROW(ROW " y = identity(x = x);"), VALUES(-3)) == -3);
    assert_true(first_result(NULL, ON_ROW("// Note.\n" ROW " y = abs(x = x);"), VALUES(-3)) == 3);
    assert_true(first_result(NULL, THROUGH(int8), VALUES(-2.75f)) == -2);
    assert_true(first_result(NULL, THROUGH(int8), VALUES(300)) == 127);
    assert_true(first_result(NULL,
                             PROGRAM(T(1, 32000, 1) " x", T(1, 32000, 1) " y = abs(x = x);", "y"),
                             VALUES(-3)) == 3);
}

// A row of 17 floats takes 68 bytes, which are padded to 128, or 32 floats.
static void fp32_ports_have_rows_of_floats(void **state) {
    (void)state;
    rig r = {0};
    rig_open(
        &r, NULL,
        PROGRAM(TYPED(fp32, 2, 17) " x",
                T(2, 17) " a = cast(x = x, dtype = string(\"fp16\"));" T(
                    2, 17) " b = add(x = a, y = a);" TYPED(fp32, 2, 17) " y = cast(x = b, dtype = "
                                                                        "string(\"fp32\"));",
                "y"));
    const ane_device_port *port = &r.program->inputs[0];
    assert_true(port->is_fp32 && port->row_stride == 128 && port->bytes == 256);
    void *base;
    assert_ok(r.device->ops->lock(r.device, r.inputs[0], true, &base));
    for (int i = 0; i < 64; i++) ((float *)base)[i] = (float)i + 1.0001f;  // fp16 drops the 0.0001.
    assert_ok(r.device->ops->unlock(r.device, r.inputs[0], true));
    assert_ok(rig_evaluate(&r));
    assert_ok(r.device->ops->lock(r.device, r.outputs[0], false, &base));
    for (int i = 0; i < 64; i++) assert_near(((float *)base)[i], i % 32 < 17 ? 2 * (i + 1) : 0, 0);
    assert_ok(r.device->ops->unlock(r.device, r.outputs[0], false));
    rig_close(&r);
}

static bool was_cached(ane_device *device, const char *text, bool purge) {
    ane_device_source source = source_of(text);
    ane_device_program *program;
    assert_ok(device->ops->load(device, &source, &program));
    bool cached = program->was_cached;
    assert_ok(device->ops->unload(device, program, purge));
    return cached;
}

static void a_compiled_program_is_kept_until_purged(void **state) {
    (void)state;
    ane_device *device;
    assert_ok(ane_sim_open(NULL, &device));
    assert_false(was_cached(device, RELU, false));
    assert_false(was_cached(device, OLD_RELU, false));
    assert_true(was_cached(device, RELU, true));
    assert_false(was_cached(device, RELU, false));
    device->ops->close(device);
}

enum { THREADS = 3, ROUNDS = 200 };

typedef struct {
    rig rig;
    float value;
    int wrong;
} worker;

static void *work(void *context) {
    worker *w = context;
    for (int i = 0; i < ROUNDS; i++)
        w->wrong += rig_evaluate(&w->rig) || rig_read(&w->rig, 0, 0) != w->value * w->value;
    return NULL;
}

static void threads_may_evaluate_one_program(void **state) {
    (void)state;
    rig shared = {0};
    rig_open(&shared, NULL,
             PROGRAM(T(64, 64) " x", T(64, 64) " y = matmul(x = x, y = x" UNFLIPPED ";", "y"));
    ane_device *device = shared.device;
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){shared, (float)(i + 2), 0};
        rig *r = &workers[i].rig;
        assert_ok(device->ops->create_surface(device, 8192, &r->inputs[0]));
        assert_ok(device->ops->create_surface(device, 8192, &r->outputs[0]));
        assert_ok(device->ops->bind(device, r->program, r->inputs, r->outputs, &r->binding));
        rig_write(r, 0, 0, &workers[i].value, 1);
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(workers[i].wrong, 0);
        device->ops->unbind(device, workers[i].rig.binding);
        device->ops->free_surface(device, workers[i].rig.inputs[0]);
        device->ops->free_surface(device, workers[i].rig.outputs[0]);
    }
    rig_close(&shared);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_bind_by_sorted_name),
        cmocka_unit_test(rows_take_multiples_of_64_bytes),
        cmocka_unit_test(a_small_surface_fails_the_evaluation),
        cmocka_unit_test(surfaces_are_unlocked_and_apart),
        cmocka_unit_test(it_refuses_errors_and_what_it_cannot_run),
        cmocka_unit_test(it_runs_what_is_reported_to_run_on_hardware),
        cmocka_unit_test(fp32_ports_have_rows_of_floats),
        cmocka_unit_test(a_compiled_program_is_kept_until_purged),
        cmocka_unit_test(threads_may_evaluate_one_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
