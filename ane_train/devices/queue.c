#include "ane_train/devices/queue.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/memory.h"

enum {
    // Each worker makes one blocking call. Reports find no gain from more than two at once, so
    // requests beyond this number wait in the queue.
    MAX_WORKERS = 8,
    WORKER_STACK = 8 << 20,  // This matches the main thread. The default on macOS is 512 KiB.
};

typedef enum { UNUSED, PENDING, RUNNING, DONE } request_state;

typedef struct {
    request_state state;
    ane_device_binding *binding;
    uint64_t ticket;  // Requests start in the order that they were submitted.
    ane_status status;
} request;

struct ane_device_queue {
    ane_device *device;
    pthread_mutex_t mutex;
    pthread_cond_t submitted, finished;
    pthread_t workers[MAX_WORKERS];
    int worker_count;
    int in_flight;
    uint64_t next_ticket;
    bool closing;
    request requests[ANE_DEVICE_QUEUE_DEPTH];
    char messages[ANE_DEVICE_QUEUE_DEPTH][ANE_ERROR_CAPACITY];
};

static request *find_request(ane_device_queue *queue, const ane_device_binding *binding) {
    for (int i = 0; i < ANE_DEVICE_QUEUE_DEPTH; i++)
        if (queue->requests[i].binding == binding) return &queue->requests[i];
    return NULL;
}

static request *oldest_pending(ane_device_queue *queue) {
    request *oldest = NULL;
    for (int i = 0; i < ANE_DEVICE_QUEUE_DEPTH; i++) {
        request *next = &queue->requests[i];
        if (next->state == PENDING && (!oldest || next->ticket < oldest->ticket)) oldest = next;
    }
    return oldest;
}

// The caller holds the mutex. It is released during the evaluation.
static void run(ane_device_queue *queue, request *job) {
    job->state = RUNNING;
    pthread_mutex_unlock(&queue->mutex);
    ane_status status = queue->device->ops->evaluate(queue->device, job->binding);
    if (status)
        snprintf(queue->messages[job - queue->requests], ANE_ERROR_CAPACITY, "%s",
                 ane_last_error());
    pthread_mutex_lock(&queue->mutex);
    job->status = status;
    job->state = DONE;
    pthread_cond_broadcast(&queue->finished);
}

static void *work(void *context) {
    ane_device_queue *queue = context;
    pthread_mutex_lock(&queue->mutex);
    for (;;) {
        request *job = oldest_pending(queue);
        if (job)
            run(queue, job);
        else if (queue->closing)
            break;
        else
            pthread_cond_wait(&queue->submitted, &queue->mutex);
    }
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

// Returns an errno value, or 0. The worker blocks all signals, which belong to the host program's
// threads.
static int start_worker(ane_device_queue *queue) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
#ifdef __APPLE__
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
#endif
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(&queue->workers[queue->worker_count], &attributes, work, queue);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (!error) queue->worker_count++;
    return error;
}

ane_status ane_device_queue_create(ane_device *device, ane_device_queue **out) {
    *out = NULL;
    ane_device_queue *queue = ane_alloc(1, sizeof *queue);
    if (!queue) return ANE_E_MEMORY;
    queue->device = device;
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->submitted, NULL);
    pthread_cond_init(&queue->finished, NULL);
    int error = start_worker(queue);
    if (error) {
        ane_device_queue_free(queue);
        return ane_fail(ANE_E_MEMORY, "cannot start a thread for the device: %s", strerror(error));
    }
    *out = queue;
    return ANE_OK;
}

void ane_device_queue_free(ane_device_queue *queue) {
    if (!queue) return;
    pthread_mutex_lock(&queue->mutex);
    queue->closing = true;
    pthread_cond_broadcast(&queue->submitted);
    pthread_mutex_unlock(&queue->mutex);
    for (int i = 0; i < queue->worker_count; i++) pthread_join(queue->workers[i], NULL);
    pthread_cond_destroy(&queue->finished);
    pthread_cond_destroy(&queue->submitted);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

static ane_status enqueue(ane_device_queue *queue, ane_device_binding *binding) {
    if (find_request(queue, binding))
        return ane_fail(ANE_E_ARGUMENT, "this request is in flight already");
    request *slot = find_request(queue, NULL);
    if (!slot)
        return ane_fail(ANE_E_ARGUMENT, "%d requests are in flight already",
                        ANE_DEVICE_QUEUE_DEPTH);
    *slot = (request){.state = PENDING, .binding = binding, .ticket = queue->next_ticket++};
    queue->in_flight++;
    // If no more threads can be started, an existing worker takes the request later.
    if (queue->worker_count < ANE_MIN(queue->in_flight, MAX_WORKERS)) start_worker(queue);
    return ANE_OK;
}

ane_status ane_device_queue_submit(ane_device_queue *queue, ane_device_binding *binding) {
    ANE_REQUIRE(binding);
    pthread_mutex_lock(&queue->mutex);
    ane_status status = enqueue(queue, binding);
    pthread_mutex_unlock(&queue->mutex);
    if (!status) pthread_cond_signal(&queue->submitted);
    return status;
}

static ane_status collect(ane_device_queue *queue, const ane_device_binding *binding) {
    request *job = find_request(queue, binding);
    if (!job) return ane_fail(ANE_E_ARGUMENT, "this request is not in flight");
    // Running it here saves two wake-ups, which cost about as much as a small evaluation.
    if (job->state == PENDING) run(queue, job);
    while (job->state != DONE) pthread_cond_wait(&queue->finished, &queue->mutex);
    ane_status status = job->status;
    if (status) ane_set_error("%s", queue->messages[job - queue->requests]);
    *job = (request){.state = UNUSED};
    queue->in_flight--;
    return status;
}

ane_status ane_device_queue_wait(ane_device_queue *queue, ane_device_binding *binding) {
    ANE_REQUIRE(binding);
    pthread_mutex_lock(&queue->mutex);
    ane_status status = collect(queue, binding);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}
