#include "ane_train/cpu/sharing.h"

enum {
    TRIAL_RUNS = ANE_CPU_TIMED_RUNS + 3,  // The first few wake the threads and refill the caches.
    FIRST_STRETCH = 64,
    MOST_WINS_SHARED = 3,
    MOST_WINS_ALONE = 1,  // Trying the threads costs little, and the load that beat them may pass.
};

// A longer pass always gains from its threads, and a trial without them would be costly.
static const double LONGEST_TRIED_SECONDS = 1e-3;

static double median_seconds(const ane_cpu_sharing *sharing) {
    double sorted[ANE_CPU_TIMED_RUNS];
    for (int i = 0; i < ANE_CPU_TIMED_RUNS; i++) {
        int at = i;
        for (; at > 0 && sorted[at - 1] > sharing->seconds[i]; at--) sorted[at] = sorted[at - 1];
        sorted[at] = sharing->seconds[i];
    }
    return sorted[ANE_CPU_TIMED_RUNS / 2];
}

void ane_cpu_sharing_record(ane_cpu_sharing *sharing, double seconds) {
    sharing->seconds[sharing->runs++ % ANE_CPU_TIMED_RUNS] = seconds;
    size_t stretch = sharing->trying ? TRIAL_RUNS : (size_t)FIRST_STRETCH << 2 * sharing->wins;
    if (sharing->runs < stretch) return;
    sharing->runs = 0;
    double typical = median_seconds(sharing);
    if (!sharing->trying) {
        if (!sharing->alone && typical > LONGEST_TRIED_SECONDS) return;
        sharing->to_beat = typical;
        sharing->alone = !sharing->alone;
    } else if (typical < sharing->to_beat) {
        sharing->wins = 0;
    } else {
        sharing->alone = !sharing->alone;
        sharing->wins += sharing->wins < (sharing->alone ? MOST_WINS_ALONE : MOST_WINS_SHARED);
    }
    sharing->trying = !sharing->trying;
}
