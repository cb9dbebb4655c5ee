// The public calls of <ane_train/device.h>.
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/memory.h"
#include "ane_train/devices/route_record.h"
#include "ane_train/diagnostics/probes/probe.h"

static const struct {
    ane_probe_info info;
    void (*run)(ane_probe *probe);  // NULL for the one that opens no device.
} probes[] = {
    {{"interface", "Apple's selectors and their encodings", false}, NULL},
    {{"product", "one matrix product, and one convolution with a blob", false}, ane_probe_product},
    {{"weights", "several tensors in a weight file, and several files", false}, ane_probe_weights},
    {{"order", "the order in which ports bind", false}, ane_probe_order},
    {{"sizes", "surfaces of exact, mixed and too small sizes", false}, ane_probe_sizes},
    {{"strides", "rows of awkward widths, and lower ranks", false}, ane_probe_strides},
    {{"sharing", "one surface in several roles", false}, ane_probe_sharing},
    {{"ports", "up to 128 inputs and outputs", false}, ane_probe_ports},
    {{"threads", "evaluation from two threads", false}, ane_probe_threads},
    {{"ops", "the ops and the size of program that training prefers", false}, ane_probe_ops},
    {{"functions", "exp, log, roots, maxima and division", false}, ane_probe_functions},
    {{"movements", "slices, joins and permutations of any size", false}, ane_probe_movements},
    {{"convolutions", "kernels, strides, padding, pools and batches", false},
     ane_probe_convolutions},
    {{"disputes", "spellings and shapes that fail for some people", false}, ane_probe_disputes},
    {{"arithmetic", "tiny products, ties, and large values in a slice", false},
     ane_probe_arithmetic},
    {{"cache-fill", "leaves a compiled program for the next probe", false}, ane_probe_cache_fill},
    {{"cache", "loading without a compile, in another process", false}, ane_probe_cache},
    {{"updates", "one program with ever new weights", false}, ane_probe_updates},
    {{"cycles", "300 compiles in one process", false}, ane_probe_cycles},
    {{"floor", "the time of a dispatch, with 1, 2 and 8 in flight", false}, ane_probe_floor},
    {{"compile", "the time of a cold and of a cached compile", false}, ane_probe_compile_time},
    {{"throughput", "matmul against 1x1 convolution over sizes", false}, ane_probe_throughput},
    {{"depth", "rate and bandwidth against the inner size", false}, ane_probe_depth},
    {{"extras", "fp32 ports, two procedures and tile", false}, ane_probe_extras},
    {{"recovery", "a compile straight after a failed one", false}, ane_probe_recovery},
    {{"pool", "programs loaded at once, until no more load", true}, ane_probe_pool},
};

struct ane_machine {
    ane_config config;  // The machine owns the string `quirks`.
    ane_device_identity device;
    ane_machine_info info;
    char *records;
    ane_device_record route_record;
    ane_probe probe;  // The latest probe. It and `details` own the strings of `result`.
    char *details;
    ane_probe_result result;
};

const ane_probe_info *ane_probe_list(size_t index) {
    return index < ANE_LENGTH(probes) ? &probes[index].info : NULL;
}

static ane_status identify(ane_machine *machine) {
    ANE_TRY(ane_device_identify(machine->config.backend, machine->config.quirks, &machine->device));
    const char *name = *machine->device.machine ? machine->device.machine : NULL;
    if (name && ane_device_records_folder(name, &machine->records) == ANE_E_MEMORY)
        return ANE_E_MEMORY;
    machine->info = (ane_machine_info){machine->device.backend, name, machine->records};
    return ANE_OK;
}

ane_status ane_machine_open(const ane_config *config, ane_machine **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ane_config full;
    ANE_TRY(ane_config_read(config, &full));
    if ((unsigned)full.route > ANE_ROUTE_MEMORY)
        return ane_fail(ANE_E_ARGUMENT, "there is no route %d", (int)full.route);
    ane_machine *machine = ane_alloc(1, sizeof *machine);
    if (!machine) return ANE_E_MEMORY;
    machine->config = full;
    machine->config.quirks = ane_strdup(full.quirks ? full.quirks : "");
    ane_status status = machine->config.quirks ? identify(machine) : ANE_E_MEMORY;
    if (status)
        ane_machine_free(machine);
    else
        *out = machine;
    return status;
}

static void forget_result(ane_machine *machine) {
    ane_text_free(&machine->probe.summary);
    ane_text_free(&machine->probe.quirks);
    cJSON_Delete(machine->probe.details);
    cJSON_free(machine->details);
    machine->probe = (ane_probe){0};
    machine->details = NULL;
}

void ane_machine_free(ane_machine *machine) {
    if (!machine) return;
    forget_result(machine);
    free((char *)machine->config.quirks);
    free(machine->records);
    free(machine);
}

const ane_machine_info *ane_machine_describe(const ane_machine *machine) {
    return machine ? &machine->info : NULL;
}

static ane_status require_one_route(ane_route route) {
    if (route == ANE_ROUTE_CLIENT || route == ANE_ROUTE_MEMORY) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "the route must be client or memory, not %d", (int)route);
}

ane_status ane_machine_read_route(ane_machine *machine, ane_route route,
                                  const ane_route_record **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(machine);
    ANE_TRY(require_one_route(route));
    if (!machine->records) return ANE_OK;
    ANE_TRY(ane_device_record_read(machine->info.name, route, &machine->route_record));
    if (machine->route_record.info.status) *out = &machine->route_record.info;
    return ANE_OK;
}

ane_status ane_machine_write_route(ane_machine *machine, ane_route route, const char *status,
                                   const char *summary) {
    ANE_REQUIRE(machine);
    ANE_REQUIRE(status);
    ANE_REQUIRE(summary);
    ANE_TRY(require_one_route(route));
    if (!machine->info.name) return ANE_OK;
    return ane_device_record_write(machine->info.name, route, status, summary);
}

static ane_status run_on_device(ane_probe *probe, void (*run)(ane_probe *)) {
    ANE_TRY(ane_device_open(probe->config->backend, probe->config->quirks, &probe->device));
    run(probe);
    probe->device->ops->close(probe->device);
    return ANE_OK;
}

static ane_status publish(ane_machine *machine) {
    const ane_probe *probe = &machine->probe;
    locale_t previous = ane_c_locale_enter();
    machine->details = cJSON_PrintUnformatted(probe->details);
    ane_c_locale_leave(previous);
    if (probe->status || !machine->details || probe->summary.failed || probe->quirks.failed)
        return ane_fail_memory();
    machine->result = (ane_probe_result){
        .passed = probe->passed,
        .summary = probe->summary.data ? probe->summary.data : "",
        .quirks = probe->quirks.data ? probe->quirks.data : "",
        .details = machine->details,
    };
    return ANE_OK;
}

ane_status ane_machine_probe(ane_machine *machine, const char *name, const char *dialect,
                             const ane_probe_result **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(machine);
    ANE_REQUIRE(name);
    size_t index = 0;
    while (index < ANE_LENGTH(probes) && strcmp(probes[index].info.name, name) != 0) index++;
    if (index == ANE_LENGTH(probes)) return ane_fail(ANE_E_ARGUMENT, "no probe is called %s", name);
    bool old_dialect = dialect && strcmp(dialect, "1.0") == 0;
    if (dialect && !old_dialect && strcmp(dialect, "1.3") != 0)
        return ane_fail(ANE_E_ARGUMENT, "the dialect must be 1.3 or 1.0, not %s", dialect);

    forget_result(machine);
    ane_probe *probe = &machine->probe;
    *probe = (ane_probe){
        .config = &machine->config,
        .route = machine->config.route ? machine->config.route : ANE_ROUTE_MEMORY,
        .old_dialect = old_dialect,
        .simulated = machine->config.backend == ANE_BACKEND_SIM,
        .passed = true,
        .details = cJSON_CreateObject(),
    };
    if (!probe->details) return ane_fail_memory();
    ANE_TRY(probes[index].run ? run_on_device(probe, probes[index].run)
                              : ane_probe_interface(probe));
    ANE_TRY(publish(machine));
    *out = &machine->result;
    return ANE_OK;
}
