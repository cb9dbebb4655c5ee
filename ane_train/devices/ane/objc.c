#include "ane_train/devices/ane/objc.h"

#include <dlfcn.h>
#include <string.h>

#include "ane_train/base/memory.h"

static const struct {
    ane_bridge_library library;
    const char *name;
    size_t field;
} functions[] = {
    {ANE_BRIDGE_LIBRARY_OBJC, "objc_msgSend", offsetof(ane_objc, send)},
    {ANE_BRIDGE_LIBRARY_OBJC, "objc_getClass", offsetof(ane_objc, find_class)},
    {ANE_BRIDGE_LIBRARY_OBJC, "sel_registerName", offsetof(ane_objc, selector)},
    {ANE_BRIDGE_LIBRARY_OBJC, "class_getClassMethod", offsetof(ane_objc, class_method)},
    {ANE_BRIDGE_LIBRARY_OBJC, "class_getInstanceMethod", offsetof(ane_objc, instance_method)},
    {ANE_BRIDGE_LIBRARY_OBJC, "method_getTypeEncoding", offsetof(ane_objc, encoding)},
    {ANE_BRIDGE_LIBRARY_OBJC, "objc_autoreleasePoolPush", offsetof(ane_objc, push_pool)},
    {ANE_BRIDGE_LIBRARY_OBJC, "objc_autoreleasePoolPop", offsetof(ane_objc, pop_pool)},
    {ANE_BRIDGE_LIBRARY_FOUNDATION, "NSTemporaryDirectory", offsetof(ane_objc, temporary_folder)},
    {ANE_BRIDGE_LIBRARY_CORE_FOUNDATION, "CFRelease", offsetof(ane_objc, cf_release)},
    {ANE_BRIDGE_LIBRARY_IO_SURFACE, "IOSurfaceCreate", offsetof(ane_objc, create_surface)},
    {ANE_BRIDGE_LIBRARY_IO_SURFACE, "IOSurfaceLock", offsetof(ane_objc, lock_surface)},
    {ANE_BRIDGE_LIBRARY_IO_SURFACE, "IOSurfaceUnlock", offsetof(ane_objc, unlock_surface)},
    {ANE_BRIDGE_LIBRARY_IO_SURFACE, "IOSurfaceGetBaseAddress", offsetof(ane_objc, surface_base)},
};

static const char *const class_names[ANE_NS_CLASS_COUNT] = {
    [ANE_NS_ARRAY] = "NSArray",
    [ANE_NS_DATA] = "NSData",
    [ANE_NS_DICTIONARY] = "NSDictionary",
    [ANE_NS_MUTABLE_ARRAY] = "NSMutableArray",
    [ANE_NS_NUMBER] = "NSNumber",
    [ANE_NS_STRING] = "NSString",
    [ANE_NS_URL] = "NSURL",
};

static ane_status fail_missing(const char *name) {
    return ane_fail(ANE_E_UNAVAILABLE, "no Neural Engine: this system lacks %s", name);
}

ane_status ane_objc_open(const ane_bridge_host *host, ane_objc *out) {
    void *handles[ANE_BRIDGE_LIBRARY_COUNT];
    for (int i = 0; i < ANE_BRIDGE_LIBRARY_COUNT; i++) {
        handles[i] = dlopen(host->libraries[i], RTLD_NOW);
        if (!handles[i]) return ane_fail(ANE_E_UNAVAILABLE, "no Neural Engine: %s", dlerror());
    }
    for (size_t i = 0; i < ANE_LENGTH(functions); i++) {
        void *address = dlsym(handles[functions[i].library], functions[i].name);
        if (!address) return fail_missing(functions[i].name);
        memcpy((char *)out + functions[i].field, &address, sizeof address);
    }
    for (int i = 0; i < ANE_NS_CLASS_COUNT; i++) {
        out->classes[i] = out->find_class(class_names[i]);
        if (!out->classes[i]) return fail_missing(class_names[i]);
    }
    return ANE_OK;
}

static ane_objc_id get(const ane_objc *objc, ane_objc_id object, const char *selector) {
    return ANE_OBJC_SEND0(objc, ane_objc_id)(object, objc->selector(selector));
}

ane_objc_id ane_ns_retain(const ane_objc *objc, ane_objc_id object) {
    return object ? get(objc, object, "retain") : NULL;
}

void ane_ns_release(const ane_objc *objc, ane_objc_id object) {
    if (object) ANE_OBJC_SEND0(objc, void)(object, objc->selector("release"));
}

bool ane_ns_is(const ane_objc *objc, ane_objc_id object, ane_objc_id kind) {
    return object &&
           ANE_OBJC_SEND(objc, bool, ane_objc_id)(object, objc->selector("isKindOfClass:"), kind);
}

static bool is(const ane_objc *objc, ane_objc_id object, ane_ns_class kind) {
    return ane_ns_is(objc, object, objc->classes[kind]);
}

ane_objc_id ane_ns_string(const ane_objc *objc, const char *text) {
    ane_objc_sel make = objc->selector("stringWithUTF8String:");
    return ANE_OBJC_SEND(objc, ane_objc_id, const char *)(objc->classes[ANE_NS_STRING], make, text);
}

ane_objc_id ane_ns_data(const ane_objc *objc, const void *bytes, size_t size) {
    ane_objc_id kind = objc->classes[ANE_NS_DATA];
    ane_objc_sel make = objc->selector("dataWithBytes:length:");
    return ANE_OBJC_SEND(objc, ane_objc_id, const void *, unsigned long)(kind, make, bytes, size);
}

ane_objc_id ane_ns_number(const ane_objc *objc, size_t value) {
    ane_objc_sel make = objc->selector("numberWithUnsignedLong:");
    return ANE_OBJC_SEND(objc, ane_objc_id, unsigned long)(objc->classes[ANE_NS_NUMBER], make,
                                                           value);
}

ane_objc_id ane_ns_folder_url(const ane_objc *objc, const char *path) {
    ane_objc_id string = ane_ns_string(objc, path);
    if (!string) return NULL;
    ane_objc_sel make = objc->selector("fileURLWithPath:isDirectory:");
    return ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id, bool)(objc->classes[ANE_NS_URL], make,
                                                               string, true);
}

ane_objc_id ane_ns_dictionary(const ane_objc *objc, const ane_objc_id *keys,
                              const ane_objc_id *values, size_t count) {
    ane_objc_id kind = objc->classes[ANE_NS_DICTIONARY];
    if (!count) return get(objc, kind, "dictionary");
    for (size_t i = 0; i < count; i++)
        if (!keys[i] || !values[i]) return NULL;
    ane_objc_sel make = objc->selector("dictionaryWithObjects:forKeys:count:");
    return ANE_OBJC_SEND(objc, ane_objc_id, const ane_objc_id *, const ane_objc_id *,
                         unsigned long)(kind, make, values, keys, count);
}

ane_objc_id ane_ns_array(const ane_objc *objc, size_t capacity) {
    ane_objc_id kind = objc->classes[ANE_NS_MUTABLE_ARRAY];
    ane_objc_sel make = objc->selector("arrayWithCapacity:");
    return ANE_OBJC_SEND(objc, ane_objc_id, unsigned long)(kind, make, capacity);
}

bool ane_ns_append(const ane_objc *objc, ane_objc_id array, ane_objc_id item) {
    if (!array || !item) return false;
    ANE_OBJC_SEND(objc, void, ane_objc_id)(array, objc->selector("addObject:"), item);
    return true;
}

const char *ane_ns_text(const ane_objc *objc, ane_objc_id string) {
    if (!is(objc, string, ANE_NS_STRING)) return NULL;
    return ANE_OBJC_SEND0(objc, const char *)(string, objc->selector("UTF8String"));
}

long long ane_ns_integer(const ane_objc *objc, ane_objc_id number, long long otherwise) {
    if (!is(objc, number, ANE_NS_NUMBER)) return otherwise;
    return ANE_OBJC_SEND0(objc, long long)(number, objc->selector("longLongValue"));
}

size_t ane_ns_count(const ane_objc *objc, ane_objc_id array) {
    if (!is(objc, array, ANE_NS_ARRAY)) return 0;
    return ANE_OBJC_SEND0(objc, unsigned long)(array, objc->selector("count"));
}

ane_objc_id ane_ns_item(const ane_objc *objc, ane_objc_id array, size_t index) {
    if (index >= ane_ns_count(objc, array)) return NULL;
    return ANE_OBJC_SEND(objc, ane_objc_id, unsigned long)(array, objc->selector("objectAtIndex:"),
                                                           index);
}

ane_objc_id ane_ns_value(const ane_objc *objc, ane_objc_id dictionary, const char *key) {
    ane_objc_id name = is(objc, dictionary, ANE_NS_DICTIONARY) ? ane_ns_string(objc, key) : NULL;
    if (!name) return NULL;
    return ANE_OBJC_SEND(objc, ane_objc_id, ane_objc_id)(dictionary,
                                                         objc->selector("objectForKey:"), name);
}

const char *ane_ns_first_key(const ane_objc *objc, ane_objc_id dictionary) {
    if (!is(objc, dictionary, ANE_NS_DICTIONARY)) return NULL;
    return ane_ns_text(objc, ane_ns_item(objc, get(objc, dictionary, "allKeys"), 0));
}

// Apple's errors span lines and repeat a path of three SHA-256 digests, which would push the cause
// out of a message. So runs of spaces become one, and digests keep their last digits.
void ane_ns_describe(const ane_objc *objc, ane_objc_id object, char *line, size_t capacity) {
    enum { DIGEST = 64, DIGITS_KEPT = 8 };
    const char *text = object ? ane_ns_text(objc, get(objc, object, "description")) : NULL;
    size_t length = 0;
    while (text && *text && length + 1 < capacity) {
        size_t spaces = strspn(text, " \t\r\n");
        if (strspn(text, "0123456789ABCDEFabcdef") >= DIGEST) text += DIGEST - DIGITS_KEPT;
        line[length++] = spaces ? (char)' ' : *text;
        text += ANE_MAX(spaces, 1);
    }
    line[length] = '\0';
}
