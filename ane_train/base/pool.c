// Each worker has a mailbox. The caller posts a task to it, runs its own share, and then takes back
// any share that has not been started: a worker that is asleep or has lost its core delays nobody.
#include "ane_train/base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/memory.h"

enum { MOST_THREADS = 1024, SPINS_BETWEEN_YIELDS = 512 };

// A waiting thread spins for this long before it sleeps. Waking a thread is slow, so the time
// should span the gap between two training steps.
static const double SPIN_SECONDS = 300e-6;

// The states of a mailbox. Each is a bit, so that a thread can wait for any of several.
enum { EMPTY = 1, POSTED = 2, TAKEN = 4, CLOSED = 8 };

typedef struct {
    _Alignas(128) atomic_int state;
    atomic_int sleepers;
    ane_task_fn task;
    void *context;
    int number, threads;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} mailbox;

struct ane_pool {
    int workers;
    mailbox *mailboxes;
    unsigned forks;  // The value of `forks` when the workers were started.
};

// Counts the forks that led to this process. A child of fork() has none of its parent's workers,
// and may have inherited their locks held. Counting spares each task a call to getpid().
static unsigned forks;

static void count_fork(void) {
    forks++;
}

static void start_counting_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

static bool has_workers(const ane_pool *pool) {
    return pool->forks == forks;
}

// Tasks run in a floating-point mode that rounds to nearest, never traps and flushes denormals.
#if defined(__x86_64__)
#include <immintrin.h>
enum { TASK_FLOAT_MODE = 0x9FC0 };

static uint64_t swap_float_mode(uint64_t mode) {
    uint64_t previous = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return previous;
}

static void relax(void) {
    _mm_pause();
}
#elif defined(__aarch64__)
enum { TASK_FLOAT_MODE = 1 << 24 };

static uint64_t swap_float_mode(uint64_t mode) {
    uint64_t previous;
    __asm__ volatile("mrs %0, fpcr" : "=r"(previous));
    if (mode != previous) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
    return previous;
}

static void relax(void) {
    __asm__ volatile("isb");
}
#else
enum { TASK_FLOAT_MODE };

static uint64_t swap_float_mode(uint64_t mode) {
    return mode;
}

static void relax(void) {}
#endif

static bool spin_for(mailbox *box, int states) {
    double deadline = 0;
    for (;;) {
        for (int i = 0; i < SPINS_BETWEEN_YIELDS; i++) {
            if (atomic_load_explicit(&box->state, memory_order_acquire) & states) return true;
            relax();
        }
        double now = ane_seconds();
        if (deadline == 0) deadline = now + SPIN_SECONDS;
        if (now > deadline) return false;
#ifndef __APPLE__
        // The thread that we wait for may need this core. macOS would give a thread that yields the
        // lowest priority until it runs again, which can stall a step on a busy machine.
        sched_yield();
#endif
    }
}

static void wait_for(mailbox *box, int states) {
    if (spin_for(box, states)) return;
    pthread_mutex_lock(&box->lock);
    atomic_fetch_add(&box->sleepers, 1);
    if (!(atomic_load(&box->state) & states)) pthread_cond_wait(&box->changed, &box->lock);
    atomic_fetch_sub(&box->sleepers, 1);
    pthread_mutex_unlock(&box->lock);
}

static void set_state(mailbox *box, int state) {
    atomic_store(&box->state, state);
    if (!atomic_load(&box->sleepers)) return;
    pthread_mutex_lock(&box->lock);
    pthread_mutex_unlock(&box->lock);
    pthread_cond_broadcast(&box->changed);
}

static bool take(mailbox *box, int next_state) {
    int posted = POSTED;
    return atomic_compare_exchange_strong(&box->state, &posted, next_state);
}

static void *work(void *argument) {
    mailbox *box = argument;
    swap_float_mode(TASK_FLOAT_MODE);
    while (atomic_load(&box->state) != CLOSED) {
        wait_for(box, POSTED | CLOSED);
        if (!take(box, TAKEN)) continue;
        box->task(box->context, box->number, box->threads);
        set_state(box, EMPTY);
    }
    return NULL;
}

void ane_pool_run_on(ane_pool *pool, int threads, ane_task_fn task, void *context) {
    int workers = ANE_MAX(ANE_MIN(threads - 1, pool->workers), 0);
    if (!has_workers(pool)) {
        // The work is divided as it would be among the workers, so the result has the same bits.
        uint64_t mode = swap_float_mode(TASK_FLOAT_MODE);
        for (int i = 0; i <= workers; i++) task(context, i, workers + 1);
        swap_float_mode(mode);
        return;
    }
    for (int i = 0; i < workers; i++) {
        mailbox *box = &pool->mailboxes[i];
        box->task = task;
        box->context = context;
        box->threads = workers + 1;
        set_state(box, POSTED);
    }
    uint64_t mode = swap_float_mode(TASK_FLOAT_MODE);
    task(context, 0, workers + 1);
    for (int i = 0; i < workers; i++)
        if (take(&pool->mailboxes[i], EMPTY)) task(context, i + 1, workers + 1);
    for (int i = 0; i < workers; i++)
        while (atomic_load(&pool->mailboxes[i].state) != EMPTY)
            wait_for(&pool->mailboxes[i], EMPTY);
    swap_float_mode(mode);
}

void ane_pool_run(ane_pool *pool, ane_task_fn task, void *context) {
    ane_pool_run_on(pool, pool->workers + 1, task, context);
}

int ane_pool_threads(const ane_pool *pool) {
    return pool->workers + 1;
}

// Returns 0 or an error number.
static int start_worker(mailbox *box, int number) {
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
#ifdef __APPLE__
    // macOS would run a thread of a lower class on the efficiency cores.
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
#endif
    atomic_init(&box->state, EMPTY);
    atomic_init(&box->sleepers, 0);
    box->number = number;
    box->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    box->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    // The worker blocks all signals, so that they reach the host program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    error = pthread_create(&box->thread, &attributes, work, box);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

ane_status ane_pool_create(int threads, ane_pool **out) {
    *out = NULL;
    if (threads < 0 || threads > MOST_THREADS)
        return ane_fail(ANE_E_ARGUMENT, "threads must be from 0 to %d, not %d", MOST_THREADS,
                        threads);
    if (threads == 0) threads = ane_usable_cores();
    ane_pool *pool = ane_alloc(1, sizeof *pool);
    if (!pool) return ANE_E_MEMORY;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_counting_forks);
    pool->forks = forks;
    pool->mailboxes = ane_alloc_aligned((size_t)threads - 1, sizeof *pool->mailboxes);
    if (!pool->mailboxes) {
        free(pool);
        return ANE_E_MEMORY;
    }
    for (; pool->workers < threads - 1; pool->workers++) {
        int error = start_worker(&pool->mailboxes[pool->workers], pool->workers + 1);
        if (!error) continue;
        ane_pool_free(pool);
        return ane_fail(ANE_E_MEMORY, "out of memory or threads: cannot start %d threads: %s",
                        threads, strerror(error));
    }
    *out = pool;
    return ANE_OK;
}

void ane_pool_free(ane_pool *pool) {
    if (!pool) return;
    int workers = has_workers(pool) ? pool->workers : 0;
    for (int i = 0; i < workers; i++) set_state(&pool->mailboxes[i], CLOSED);
    for (int i = 0; i < workers; i++) {
        mailbox *box = &pool->mailboxes[i];
        pthread_join(box->thread, NULL);
        pthread_cond_destroy(&box->changed);
        pthread_mutex_destroy(&box->lock);
    }
    free(pool->mailboxes);
    free(pool);
}
