#include "ane_train/diagnostics/cost.h"

#include "ane_train/base/memory.h"

typedef struct {
    const char *name;
    double dispatch_seconds, operations_per_second, bytes_per_second;
    // This is Accelerate's published rate for one large fp32 matmul, rounded.
    double cpu_operations_per_second;
} cost_chip;

static const cost_chip chips[ANE_COST_CHIPS] = {
    {"M1", 200e-6, 4e12, 25e9, 1.0e12},
    {"M2", 200e-6, 4e12, 25e9, 1.2e12},
    {"M4", 100e-6, 10e12, 60e9, 1.5e12},
    {"M5", 100e-6, 10e12, 60e9, 2.0e12},
};

static const double copy_bytes_per_second = 10e9, cpu_bytes_per_second = 30e9;

const char *ane_cost_chip_name(size_t chip) {
    return chips[chip].name;
}

double ane_cost_evaluation_seconds(size_t chip, const ane_cost_counts *counts) {
    double bytes = counts->port_bytes + counts->weight_bytes + counts->traffic_bytes;
    double computing = counts->operations / chips[chip].operations_per_second;
    double moving = bytes / chips[chip].bytes_per_second;
    return chips[chip].dispatch_seconds + ANE_MAX(computing, moving);
}

double ane_cost_copy_seconds(double surface_bytes) {
    return surface_bytes / copy_bytes_per_second;
}

double ane_cost_cpu_seconds(size_t chip, double matmul_operations, double bytes) {
    return matmul_operations / chips[chip].cpu_operations_per_second + bytes / cpu_bytes_per_second;
}
