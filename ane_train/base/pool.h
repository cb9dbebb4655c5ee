// The thread pool. A session has one, which its backend and its updates share.
#pragma once

#include "ane_train/base/error.h"

typedef struct ane_pool ane_pool;

// A task is called once with each value of `thread` from 0 to `threads` - 1.
typedef void (*ane_task_fn)(void *context, int thread, int threads);

// Counts the performance cores that this process may use, within its affinity and its CPU quota.
int ane_usable_cores(void);
// `threads` includes the caller; 0 means ane_usable_cores().
ane_status ane_pool_create(int threads, ane_pool **out);
void ane_pool_free(ane_pool *pool);
int ane_pool_threads(const ane_pool *pool);
// Runs the task on every thread, and returns when all have finished. Tasks run with denormals
// flushed to zero, and the caller's floating-point mode is then restored. This allocates nothing.
// Only one thread at a time may call it, and a task may not. In a child of fork(), the caller makes
// every call of the task itself.
void ane_pool_run(ane_pool *pool, ane_task_fn task, void *context);
// Like ane_pool_run(), but on at most `threads` threads, for work too small to be worth them all.
void ane_pool_run_on(ane_pool *pool, int threads, ane_task_fn task, void *context);
