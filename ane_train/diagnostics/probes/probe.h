// A probe tries one thing on a device. It runs trials, each of which loads a small program,
// evaluates it and compares the outputs with the expected values. This header has what all probes
// share.
#pragma once

#include <cjson/cJSON.h>

#include "ane_train/devices/rules.h"
#include "ane_train/diagnostics/probes/builder.h"

typedef struct {
    ane_device *device;
    const ane_config *config;
    ane_route route;
    bool old_dialect;
    bool simulated;  // The device is `sim`.
    bool passed;
    ane_status status;  // The first failure that is not the device's, such as of an allocation.
    ane_text summary, quirks;
    cJSON *details;
} ane_probe;

// Recording

// Adds a phrase to the summary.
void ane_probe_summarize(ane_probe *probe, const char *format, ...) ANE_PRINTF(2, 3);
void ane_probe_name_quirk(ane_probe *probe, const char *quirk);
// Adds an object to the array `list` of the details. It returns NULL if memory runs out, which the
// next two functions accept.
cJSON *ane_probe_add_row(ane_probe *probe, const char *list);
void ane_probe_set_text(ane_probe *probe, cJSON *object, const char *key, const char *text);
void ane_probe_set_number(ane_probe *probe, cJSON *object, const char *key, double number);

// Trials

typedef enum {
    ANE_PROBE_RIGHT,
    ANE_PROBE_NEARLY_RIGHT,  // Every value is in its place, but they are off by up to 15%.
    ANE_PROBE_WRONG,
    ANE_PROBE_NOT_EVALUATED,
    ANE_PROBE_NOT_LOADED,
    ANE_PROBE_NOT_COMPILED,
} ane_probe_outcome;

static inline bool ane_probe_outcome_ran(ane_probe_outcome outcome) {
    return outcome <= ANE_PROBE_NEARLY_RIGHT;
}

typedef enum {
    ANE_PROBE_SIZE_UNIFORM,  // All have one size, a multiple of 64 KiB, as every report allows.
    ANE_PROBE_SIZE_EXACT,
    ANE_PROBE_SIZE_DOUBLE,
    ANE_PROBE_SIZE_HALF,  // Too small for its tensor, which is then left unwritten.
} ane_probe_sizing;

typedef struct ane_probe_trial ane_probe_trial;
// Returns element `index` of a port. Ports are numbered in the order in which they were written.
typedef float (*ane_probe_trial_values)(const ane_probe_trial *trial, size_t port, size_t index);

// The caller fills in the first group of fields and the builder. The rest starts as zero.
struct ane_probe_trial {
    ane_probe_trial_values expect;
    ane_probe_trial_values give;  // If this is NULL, input n holds test tensor n.
    size_t numbers[3];            // These are parameters for `expect` and `give`.
    ane_probe_sizing sizing;
    bool keep_compiled;  // Unloading leaves the program in the system's cache.
    bool exact;          // The outputs must equal the expected values exactly.
    bool fp32_ports;     // The ports are fp32.
    // These two override the layout, to find it out on a device that reports none.
    bool written_order;
    size_t row_multiple;

    ane_probe_builder builder;
    ane_device_program *program;
    ane_device_surface *inputs[ANE_PROBE_MAX_PORTS], *outputs[ANE_PROBE_MAX_PORTS];
    ane_device_binding *binding;
};

// Starts an empty trial in the probe's dialect.
ane_probe_trial ane_probe_trial_start(const ane_probe *probe, ane_probe_trial_values expect);
// o00 = i00 + i00.
ane_probe_trial ane_probe_trial_doubling(const ane_probe *probe, ane_shape shape);
// o00 = i00 + a constant. Each `serial` up to 1,024 gives another program.
ane_probe_trial ane_probe_trial_numbered(const ane_probe *probe, size_t serial);
// o00 = a 1x1 convolution of i00, [1, channels, 1, width], by test tensor `tensor` from a blob.
ane_probe_trial ane_probe_trial_conv(const ane_probe *probe, int channels, int width,
                                     size_t tensor);

// Each stage gives ANE_PROBE_RIGHT, or else leaves the cause in ane_last_error(). After a failed
// compile ane_probe_trial_load() waits for the compiler to recover, and
// ane_probe_trial_load_at_once() does not.
ane_probe_outcome ane_probe_trial_load_at_once(ane_probe *probe, ane_probe_trial *trial);
ane_probe_outcome ane_probe_trial_load(ane_probe *probe, ane_probe_trial *trial);
// Makes the surfaces that are not set yet, writes the inputs among those, and binds.
ane_probe_outcome ane_probe_trial_bind(ane_probe *probe, ane_probe_trial *trial);
ane_probe_outcome ane_probe_trial_compare(ane_probe *probe, const ane_probe_trial *trial);
// Loads and binds the trial if that is still to do, evaluates it, and compares the outputs.
ane_probe_outcome ane_probe_trial_run(ane_probe *probe, ane_probe_trial *trial);
// Unbinds and unloads, and keeps the builder, so that the trial can run again.
void ane_probe_trial_unload(ane_probe *probe, ane_probe_trial *trial);
void ane_probe_trial_free(ane_probe *probe, ane_probe_trial *trial);

typedef enum { ANE_PROBE_REQUIRED, ANE_PROBE_OPTIONAL } ane_probe_need;

// Returns ANE_PROBE_RIGHT for ANE_OK, and `failure` otherwise. Running out of memory is not the
// device's fault, so it also makes the whole probe end in an error.
ane_probe_outcome ane_probe_outcome_of(ane_probe *probe, ane_status status,
                                       ane_probe_outcome failure);
// Judges an output by |found - expected| / |expected|, which must be 0 if `exact` is set.
ane_probe_outcome ane_probe_outcome_of_error(double error, bool exact);
// Puts the outcome in the summary and the details, and gives it back.
ane_probe_outcome ane_probe_record(ane_probe *probe, const char *label, ane_probe_outcome outcome,
                                   ane_probe_need need);
// Runs the trial, records it and frees it.
ane_probe_outcome ane_probe_check(ane_probe *probe, const char *label, ane_probe_trial *trial,
                                  ane_probe_need need);

ane_probe_outcome ane_probe_check_softmax(ane_probe *probe);

// The probes

ane_status ane_probe_interface(ane_probe *probe);  // Opens no device.
void ane_probe_product(ane_probe *probe);
void ane_probe_weights(ane_probe *probe);
void ane_probe_ops(ane_probe *probe);
void ane_probe_functions(ane_probe *probe);
void ane_probe_movements(ane_probe *probe);
void ane_probe_convolutions(ane_probe *probe);
void ane_probe_disputes(ane_probe *probe);
void ane_probe_arithmetic(ane_probe *probe);
void ane_probe_extras(ane_probe *probe);
void ane_probe_order(ane_probe *probe);
void ane_probe_sizes(ane_probe *probe);
void ane_probe_strides(ane_probe *probe);
void ane_probe_sharing(ane_probe *probe);
void ane_probe_ports(ane_probe *probe);
void ane_probe_threads(ane_probe *probe);
void ane_probe_cache_fill(ane_probe *probe);
void ane_probe_cache(ane_probe *probe);
void ane_probe_updates(ane_probe *probe);
void ane_probe_cycles(ane_probe *probe);
void ane_probe_recovery(ane_probe *probe);
void ane_probe_pool(ane_probe *probe);
void ane_probe_floor(ane_probe *probe);
void ane_probe_compile_time(ane_probe *probe);
void ane_probe_throughput(ane_probe *probe);
void ane_probe_depth(ane_probe *probe);
