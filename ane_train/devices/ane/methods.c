#include "ane_train/devices/ane/methods.h"

#include <string.h>

#define NONE ANE_BRIDGE_NEEDED_BY_NONE
#define BOTH ANE_BRIDGE_NEEDED_BY_BOTH
#define MEMORY ANE_BRIDGE_NEEDED_BY_MEMORY
#define CLIENT ANE_BRIDGE_NEEDED_BY_CLIENT

static const ane_bridge_method_spec specs[ANE_BRIDGE_METHOD_COUNT] = {
    [ANE_BRIDGE_HAS_ANE] = {"_ANEDeviceInfo", '+', "hasANE", "B@:", false, NONE},
    [ANE_BRIDGE_IS_VIRTUAL] = {"_ANEDeviceInfo", '+', "isVirtualMachine", "B@:", false, NONE},
    [ANE_BRIDGE_CORE_COUNT] = {"_ANEDeviceInfo", '+', "numANECores", "I@:", false, NONE},
    [ANE_BRIDGE_ARCHITECTURE] = {"_ANEDeviceInfo", '+', "aneArchitectureType", "@@:", false, NONE},

    [ANE_BRIDGE_WRAP_SURFACE] = {"_ANEIOSurfaceObject", '+',
                                 "objectWithIOSurface:", "@@:^{__IOSurface=}", true, BOTH},
    [ANE_BRIDGE_MAKE_REQUEST] =
        {"_ANERequest", '+',
         "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:"
         "perfStats:procedureIndex:",
         "@@:@@@@@@@", false, BOTH},

    [ANE_BRIDGE_MEMORY_DESCRIBE] = {"_ANEInMemoryModelDescriptor", '+',
                                    "modelWithMILText:weights:optionsPlist:", "@@:@@@", false,
                                    MEMORY},
    [ANE_BRIDGE_MEMORY_MAKE] = {"_ANEInMemoryModel", '+', "inMemoryModelWithDescriptor:", "@@:@",
                                false, MEMORY},
    [ANE_BRIDGE_MEMORY_IDENTIFIER] = {"_ANEInMemoryModel", '-', "hexStringIdentifier", "@@:", false,
                                      MEMORY},
    [ANE_BRIDGE_MEMORY_PATH] = {"_ANEInMemoryModel", '-', "localModelPath", "@@:", false, NONE},
    [ANE_BRIDGE_MEMORY_EXISTS] = {"_ANEInMemoryModel", '-', "compiledModelExists", "B@:", false,
                                  NONE},
    [ANE_BRIDGE_MEMORY_COMPILE] = {"_ANEInMemoryModel", '-',
                                   "compileWithQoS:options:error:", "B@:I@^@", false, MEMORY},
    [ANE_BRIDGE_MEMORY_LOAD] = {"_ANEInMemoryModel", '-', "loadWithQoS:options:error:", "B@:I@^@",
                                false, MEMORY},
    [ANE_BRIDGE_MEMORY_ATTRIBUTES] = {"_ANEInMemoryModel", '-', "modelAttributes", "@@:", false,
                                      NONE},
    [ANE_BRIDGE_MEMORY_EVALUATE] = {"_ANEInMemoryModel", '-',
                                    "evaluateWithQoS:options:request:error:", "B@:I@@^@", false,
                                    MEMORY},
    [ANE_BRIDGE_MEMORY_UNLOAD] = {"_ANEInMemoryModel", '-', "unloadWithQoS:error:", "B@:I^@", false,
                                  MEMORY},
    [ANE_BRIDGE_MEMORY_PURGE] = {"_ANEInMemoryModel", '-', "purgeCompiledModel", "v@:", false,
                                 NONE},

    [ANE_BRIDGE_CLIENT_CONNECT] = {"_ANEClient", '+', "sharedConnection", "@@:", true, CLIENT},
    [ANE_BRIDGE_CLIENT_MAKE] = {"_ANEModel", '+', "modelAtURL:key:", "@@:@@", true, CLIENT},
    [ANE_BRIDGE_CLIENT_EXISTS] = {"_ANEClient", '-', "compiledModelExistsFor:", "B@:@", true, NONE},
    [ANE_BRIDGE_CLIENT_COMPILE] = {"_ANEClient", '-', "compileModel:options:qos:error:", "B@:@@I^@",
                                   true, CLIENT},
    [ANE_BRIDGE_CLIENT_LOAD] = {"_ANEClient", '-', "loadModel:options:qos:error:", "B@:@@I^@", true,
                                CLIENT},
    [ANE_BRIDGE_CLIENT_ATTRIBUTES] = {"_ANEModel", '-', "modelAttributes", "@@:", true, NONE},
    [ANE_BRIDGE_CLIENT_EVALUATE] = {"_ANEClient", '-',
                                    "evaluateWithModel:options:request:qos:error:", "B@:@@@I^@",
                                    true, CLIENT},
    [ANE_BRIDGE_CLIENT_UNLOAD] = {"_ANEClient", '-', "unloadModel:options:qos:error:", "B@:@@I^@",
                                  true, CLIENT},
    [ANE_BRIDGE_CLIENT_PURGE] = {"_ANEClient", '-', "purgeCompiledModel:", "v@:@", true, NONE},
};

static ane_bridge_method find(const ane_objc *objc, const ane_bridge_method_spec *spec) {
    ane_bridge_method found = {.spec = spec, .owner = objc->find_class(spec->owner)};
    if (!found.owner) return found;
    ane_objc_sel selector = objc->selector(spec->name);
    void *method = spec->kind == '+' ? objc->class_method(found.owner, selector)
                                     : objc->instance_method(found.owner, selector);
    const char *encoding = method ? objc->encoding(method) : NULL;
    if (!encoding) return found;
    for (size_t length = 0; *encoding && length + 1 < sizeof found.types; encoding++)
        if (*encoding < '0' || *encoding > '9') found.types[length++] = *encoding;
    if (!spec->types_proven || strcmp(found.types, spec->types) == 0) found.selector = selector;
    return found;
}

void ane_bridge_methods_find(const ane_objc *objc,
                             ane_bridge_method methods[ANE_BRIDGE_METHOD_COUNT]) {
    for (int i = 0; i < ANE_BRIDGE_METHOD_COUNT; i++) methods[i] = find(objc, &specs[i]);
}

ane_status ane_bridge_methods_check(const ane_bridge_method methods[ANE_BRIDGE_METHOD_COUNT],
                                    ane_bridge_method_need need) {
    for (int i = 0; i < ANE_BRIDGE_METHOD_COUNT; i++) {
        const ane_bridge_method_spec *spec = methods[i].spec;
        if (spec->need != need || methods[i].selector) continue;
        if (!methods[i].types[0])
            return ane_fail(ANE_E_DEVICE, "Apple's framework lacks %c[%s %s]", spec->kind,
                            spec->owner, spec->name);
        return ane_fail(ANE_E_DEVICE, "Apple's framework has changed %c[%s %s] from %s to %s",
                        spec->kind, spec->owner, spec->name, spec->types, methods[i].types);
    }
    return ANE_OK;
}
