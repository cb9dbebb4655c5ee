// How much of a step each thread takes. Cores differ in speed, by kind or by what else runs beside
// them, and a step lasts as long as its slowest part. So the portions follow the measured speeds,
// slowly, which keeps a thread's weights in its cache. They change no result.
#pragma once

#include "ane_train/cpu/step.h"

typedef struct {
    _Alignas(128) double seconds;  // That the thread has worked in this run.
    _Alignas(128) ane_portion portion;
    _Alignas(128) double wanted;  // Its weight, where 1 is the average.
} ane_worker;

typedef struct {
    ane_worker *workers;  // The caller frees them.
    size_t count;
    bool timing;  // The next run is to be timed. Most short ones are not.
    double untimed_seconds;
} ane_balance;

// With equal portions.
ane_status ane_balance_create(size_t threads, ane_balance *out);
// After a run that took `seconds`. If it was timed, takes the workers' seconds and clears them.
void ane_balance_record(ane_balance *balance, double seconds);
