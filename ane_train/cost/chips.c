#include "ane_train/cost/chips.h"

#include <string.h>

#include "ane_train/base/memory.h"

// bench/fit_cost.py fits these eight to published timings. Times are in seconds, rates in
// operations a second, and bandwidths in bytes a second. Rates and bandwidths are of one engine.
#define SLOW_DISPATCH 1.5e-04
#define FAST_DISPATCH 4.4e-05
#define PORT_SECONDS 1.8e-05
#define M1_RATE 5.8e+12
#define M2_RATE 9.3e+12
#define M5_RATE 2.4e+13
#define ENGINE_BANDWIDTH 5.7e+10
#define COPY_BANDWIDTH 9.9e+09

// These two are round figures from published work, and are not fitted.
#define CPU_BANDWIDTH 3e10
#define COMPILE_SECONDS 0.05

static const struct {
    const char *name;
    double dispatch_seconds, engine_rate;
    int engines;
    // This is Accelerate's published rate for one large fp32 matmul on the plain chip. The M2's and
    // the M3's are interpolated.
    double cpu_rate;
} chips[ANE_COST_CHIPS] = {
    {"M1", SLOW_DISPATCH, M1_RATE, 1, 1.0e12}, {"M2", FAST_DISPATCH, M2_RATE, 1, 1.2e12},
    {"M3", FAST_DISPATCH, M2_RATE, 1, 1.3e12}, {"M4", FAST_DISPATCH, M2_RATE, 1, 1.5e12},
    {"M5", FAST_DISPATCH, M5_RATE, 1, 2.0e12}, {"M6", SLOW_DISPATCH, M5_RATE, 2, 2.1e12},
};

const char *ane_cost_chip_name(size_t chip) {
    return chips[chip].name;
}

size_t ane_cost_chip_of(const char *machine) {
    // The system's build, which follows the comma, may look like a chip's name too.
    const char *end = machine + strcspn(machine, ",");
    for (size_t chip = 0; chip < ANE_COST_CHIPS; chip++) {
        const char *found = strstr(machine, chips[chip].name);
        if (found && found < end) return chip;
    }
    return ANE_COST_REFERENCE_CHIP;
}

double ane_cost_evaluation_seconds(size_t chip, const ane_cost_counts *counts) {
    double computing = counts->operations / chips[chip].engine_rate;
    double moving =
        (counts->port_bytes + counts->weight_bytes + counts->traffic_bytes) / ENGINE_BANDWIDTH;
    return chips[chip].dispatch_seconds + (double)counts->ports * PORT_SECONDS +
           ANE_MAX(computing, moving) / chips[chip].engines;
}

double ane_cost_copy_seconds(double surface_bytes) {
    return surface_bytes / COPY_BANDWIDTH;
}

double ane_cost_compile_seconds(void) {
    return COMPILE_SECONDS;
}

double ane_cost_cpu_seconds(size_t chip, ane_cost_cpu_work work) {
    return work.operations / chips[chip].cpu_rate + work.bytes / CPU_BANDWIDTH;
}
