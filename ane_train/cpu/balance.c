#include "ane_train/cpu/balance.h"

#include <math.h>

// The size of an average portion, in the units that portions are cut in.
enum { AVERAGE = 256 };

// Shorter runs keep equal portions. Their weights fit in the cores' own caches, and an uneven cut
// would make two cores pass a panel of them back and forth, which can double the time.
static const double SHORTEST_BALANCED_RUN = 1e-3;
// A portion changes no faster than this, so that an interrupted run counts for little.
static const double MOVE_A_SECOND = 20, LARGEST_MOVE = 0.06;
static const double LIGHTEST = 0.4;
// Smaller changes than these are not made. Moving a boundary moves weights between caches, and an
// uneven cut makes two threads share a panel.
static const double LEAST_CHANGE = 0.03, LEAST_UNEVENNESS = 0.06;

static double weight_in_use(const ane_cpu_worker *worker) {
    return (double)(worker->portion.end - worker->portion.begin) / AVERAGE;
}

static void cut_portions(ane_cpu_balance *balance, bool evenly) {
    size_t whole = 0;
    for (size_t i = 0; i < balance->count; i++) {
        ane_cpu_worker *worker = &balance->workers[i];
        worker->portion.begin = whole;
        worker->portion.end = whole += evenly ? AVERAGE : (size_t)lround(worker->wanted * AVERAGE);
    }
    for (size_t i = 0; i < balance->count; i++) balance->workers[i].portion.whole = whole;
}

ane_status ane_cpu_balance_create(size_t threads, ane_cpu_balance *out) {
    *out = (ane_cpu_balance){.workers = ane_alloc_aligned(threads, sizeof *out->workers),
                             .count = threads};
    if (!out->workers) return ANE_E_MEMORY;
    for (size_t i = 0; i < threads; i++) out->workers[i].wanted = 1;
    cut_portions(out, true);
    return ANE_OK;
}

static void follow_speeds(ane_cpu_balance *balance) {
    double mean_speed = 0, shortest = INFINITY;
    for (size_t i = 0; i < balance->count; i++) {
        const ane_cpu_worker *worker = &balance->workers[i];
        if (worker->seconds <= 0) return;
        mean_speed += weight_in_use(worker) / worker->seconds / (double)balance->count;
        shortest = ANE_MIN(shortest, worker->seconds);
    }
    double most = ANE_MIN(MOVE_A_SECOND * ANE_MAX(shortest, SHORTEST_BALANCED_RUN), LARGEST_MOVE);
    for (size_t i = 0; i < balance->count; i++) {
        ane_cpu_worker *worker = &balance->workers[i];
        double fair = ANE_MAX(weight_in_use(worker) / worker->seconds / mean_speed, LIGHTEST);
        worker->wanted += ANE_MAX(ANE_MIN(fair - worker->wanted, most), -most);
    }
}

static void adjust_portions(ane_cpu_balance *balance) {
    bool even = true, is_even = true, moved = false;
    for (size_t i = 0; i < balance->count; i++) {
        ane_cpu_worker *worker = &balance->workers[i];
        worker->seconds = 0;
        even &= fabs(worker->wanted - 1) < LEAST_UNEVENNESS;
        is_even &= worker->portion.end - worker->portion.begin == AVERAGE;
        moved |= fabs(worker->wanted - weight_in_use(worker)) > LEAST_CHANGE;
    }
    if (even ? !is_even : moved) cut_portions(balance, even);
}

void ane_cpu_balance_record(ane_cpu_balance *balance, double seconds) {
    bool is_long = seconds >= SHORTEST_BALANCED_RUN;
    if (!balance->timing && !is_long) return;
    if (balance->timing && is_long) follow_speeds(balance);
    for (size_t i = 0; !is_long && i < balance->count; i++) balance->workers[i].wanted = 1;
    adjust_portions(balance);
    balance->timing = is_long;
}
