// The probe of Apple's selectors and encodings. It needs the framework, and no Neural Engine.
#include <stdio.h>
#include <string.h>

#include "ane_train/devices/ane/bridge.h"
#include "ane_train/diagnostics/probes/probe.h"

// Records a method's encoding, and returns whether it is the one that the bridge expects.
static bool record_method(ane_probe *probe, const ane_bridge_method *method) {
    const ane_bridge_method_spec *spec = method->spec;
    char name[192];
    snprintf(name, sizeof name, "%c[%s %s]", spec->kind, spec->owner, spec->name);
    cJSON *row = ane_probe_add_row(probe, "methods");
    ane_probe_set_text(probe, row, "method", name);
    ane_probe_set_text(probe, row, "found", method->types);
    if (strcmp(method->types, spec->types) == 0) return true;
    ane_probe_set_text(probe, row, "expected", spec->types);
    if (*method->types)
        ane_probe_summarize(probe, "%s is %s, not %s", name, method->types, spec->types);
    else
        ane_probe_summarize(probe, "%s is missing", name);
    if (spec->need != ANE_BRIDGE_NEEDED_BY_NONE) probe->passed = false;
    return false;
}

static void record_neural_engine(ane_probe *probe, const ane_bridge *bridge) {
    const ane_objc *objc = &bridge->objc;
    const ane_bridge_method *cores = &bridge->methods[ANE_BRIDGE_CORE_COUNT];
    void *pool = objc->push_pool();
    const char *architecture =
        ane_ns_text(objc, ane_bridge_get(bridge, cores->owner, ANE_BRIDGE_ARCHITECTURE));
    if (architecture) ane_probe_set_text(probe, probe->details, "architecture", architecture);
    if (cores->selector)
        ane_probe_set_number(probe, probe->details, "cores",
                             ANE_OBJC_SEND0(objc, unsigned)(cores->owner, cores->selector));
    objc->pop_pool(pool);
}

ane_status ane_probe_interface(ane_probe *probe) {
    if (probe->simulated) {
        ane_probe_summarize(probe, "the simulator needs no framework");
        return ANE_OK;
    }
    ane_bridge bridge = {0};
    ANE_TRY(ane_bridge_connect(probe->config->quirks, &bridge));
    int expected = 0;
    for (int i = 0; i < ANE_BRIDGE_METHOD_COUNT; i++)
        expected += record_method(probe, &bridge.methods[i]);
    ane_probe_summarize(probe, "%d of %d methods are as expected", expected,
                        ANE_BRIDGE_METHOD_COUNT);
    if (ane_bridge_check(&bridge))
        ane_probe_set_text(probe, probe->details, "unavailable", ane_last_error());
    else
        record_neural_engine(probe, &bridge);
    return ANE_OK;
}
