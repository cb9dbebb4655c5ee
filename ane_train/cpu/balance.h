// Decides how much of a step each thread takes. Cores differ in speed, by their kind or their other
// load, and a step lasts as long as its slowest part. So each thread's portion follows its measured
// speed. It changes slowly, which keeps a thread's weights in its cache. Portions change no result.
#pragma once

#include "ane_train/cpu/step.h"

typedef struct {
    _Alignas(128) double seconds;  // How long the thread has worked in this run.
    _Alignas(128) ane_cpu_portion portion;
    _Alignas(128) double wanted;  // The size that its portion should have, where 1 is average.
} ane_cpu_worker;

typedef struct {
    ane_cpu_worker *workers;  // The caller frees them.
    size_t count;
    bool timing;  // The next run is to be timed. Short ones are not.
} ane_cpu_balance;

// Starts with equal portions.
ane_status ane_cpu_balance_create(size_t threads, ane_cpu_balance *out);
// Records a run that took `seconds`. If the run was timed, this adjusts the portions from the
// workers' times, and clears those. After a short run the portions are equal.
void ane_cpu_balance_record(ane_cpu_balance *balance, double seconds);
