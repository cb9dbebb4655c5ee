// The queue, over a device whose evaluations wait until the test lets them go.
#include <pthread.h>

#include "ane_train/devices/queue.h"
#include "tests/support/support.h"

typedef struct {
    ane_device_binding binding;
    int number, runs;
    bool fails;
} job;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool held;
static int running;

static ane_status evaluate(ane_device *device, ane_device_binding *binding) {
    (void)device;
    job *work = (job *)binding;
    pthread_mutex_lock(&mutex);
    running++;
    pthread_cond_broadcast(&changed);
    while (held) pthread_cond_wait(&changed, &mutex);
    running--;
    work->runs++;
    pthread_mutex_unlock(&mutex);
    return work->fails ? ane_fail(ANE_E_DEVICE, "job %d failed", work->number) : ANE_OK;
}

static void hold(bool hold_them) {
    pthread_mutex_lock(&mutex);
    held = hold_them;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&mutex);
}

static void await_running(int count) {
    pthread_mutex_lock(&mutex);
    while (running < count) pthread_cond_wait(&changed, &mutex);
    pthread_mutex_unlock(&mutex);
}

static ane_device_queue *new_queue(void) {
    static const ane_device_ops ops = {.evaluate = evaluate};
    static ane_device device = {.ops = &ops, .backend = "test"};
    ane_device_queue *queue;
    assert_ok(ane_device_queue_create(&device, &queue));
    return queue;
}

static void takes_127_requests_and_gives_each_its_own_status(void **state) {
    (void)state;
    static job jobs[ANE_DEVICE_QUEUE_DEPTH + 1];
    ane_device_queue *queue = new_queue();
    hold(true);
    for (int i = 0; i < ANE_DEVICE_QUEUE_DEPTH; i++) {
        jobs[i] = (job){.number = i, .fails = i % 3 == 0};
        assert_ok(ane_device_queue_submit(queue, &jobs[i].binding));
    }
    await_running(8);
    assert_fails(ane_device_queue_submit(queue, &jobs[ANE_DEVICE_QUEUE_DEPTH].binding),
                 ANE_E_ARGUMENT, "127");
    hold(false);
    for (int i = ANE_DEVICE_QUEUE_DEPTH - 1; i >= 0; i--) {
        char message[32];
        snprintf(message, sizeof message, "job %d failed", i);
        assert_int_equal(ane_device_queue_wait(queue, &jobs[i].binding),
                         i % 3 ? ANE_OK : ANE_E_DEVICE);
        if (i % 3 == 0) assert_string_equal(ane_last_error(), message);
        assert_int_equal(jobs[i].runs, 1);
    }
    ane_device_queue_free(queue);
}

static void refuses_a_second_submit_and_a_second_wait(void **state) {
    (void)state;
    job work = {0};
    ane_device_queue *queue = new_queue();
    for (int i = 0; i < 1000; i++) {
        assert_ok(ane_device_queue_submit(queue, &work.binding));
        assert_fails(ane_device_queue_submit(queue, &work.binding), ANE_E_ARGUMENT, "already");
        assert_ok(ane_device_queue_wait(queue, &work.binding));
        assert_fails(ane_device_queue_wait(queue, &work.binding), ANE_E_ARGUMENT, "not in flight");
    }
    assert_int_equal(work.runs, 1000);
    ane_device_queue_free(queue);
}

static void freeing_finishes_what_is_in_flight(void **state) {
    (void)state;
    job jobs[20] = {0};
    ane_device_queue *queue = new_queue();
    for (int i = 0; i < 20; i++) assert_ok(ane_device_queue_submit(queue, &jobs[i].binding));
    ane_device_queue_free(queue);
    for (int i = 0; i < 20; i++) assert_int_equal(jobs[i].runs, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_127_requests_and_gives_each_its_own_status),
        cmocka_unit_test(refuses_a_second_submit_and_a_second_wait),
        cmocka_unit_test(freeing_finishes_what_is_in_flight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
