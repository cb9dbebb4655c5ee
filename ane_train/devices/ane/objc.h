// Objective-C, Foundation and IOSurface from plain C, all found at run time.
//
// A bad argument raises an exception, which C cannot catch. So the functions here that make an
// object return nil if any part is nil, and those that read one check its class. Objects are
// autoreleased.
#pragma once

#include "ane_train/devices/ane/host.h"

typedef struct ane_objc_object *ane_objc_id;
typedef const struct ane_objc_selector *ane_objc_sel;

typedef enum {
    ANE_NS_ARRAY,
    ANE_NS_DATA,
    ANE_NS_DICTIONARY,
    ANE_NS_MUTABLE_ARRAY,
    ANE_NS_NUMBER,
    ANE_NS_STRING,
    ANE_NS_URL,
    ANE_NS_CLASS_COUNT,
} ane_ns_class;

typedef struct {
    void (*send)(void);  // objc_msgSend: call it through ANE_OBJC_SEND.
    ane_objc_id (*find_class)(const char *name);
    ane_objc_sel (*selector)(const char *name);
    void *(*class_method)(ane_objc_id owner, ane_objc_sel selector);
    void *(*instance_method)(ane_objc_id owner, ane_objc_sel selector);
    const char *(*encoding)(void *method);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    ane_objc_id (*temporary_folder)(void);
    void (*cf_release)(const void *object);
    void *(*create_surface)(ane_objc_id properties);
    int (*lock_surface)(void *surface, uint32_t flags, uint32_t *seed);
    int (*unlock_surface)(void *surface, uint32_t flags, uint32_t *seed);
    void *(*surface_base)(void *surface);
    ane_objc_id classes[ANE_NS_CLASS_COUNT];
} ane_objc;

// Casts objc_msgSend to a function with this result and these arguments. On arm64 the types must be
// exact.
#define ANE_OBJC_SEND(objc, result, ...) \
    ((result(*)(ane_objc_id, ane_objc_sel, __VA_ARGS__))(objc)->send)
#define ANE_OBJC_SEND0(objc, result) ((result(*)(ane_objc_id, ane_objc_sel))(objc)->send)

// Opens the host's libraries. They are never closed, because Objective-C classes cannot be
// unloaded.
ane_status ane_objc_open(const ane_bridge_host *host, ane_objc *out);

// Both accept nil.
ane_objc_id ane_ns_retain(const ane_objc *objc, ane_objc_id object);
void ane_ns_release(const ane_objc *objc, ane_objc_id object);
bool ane_ns_is(const ane_objc *objc, ane_objc_id object, ane_objc_id kind);

ane_objc_id ane_ns_string(const ane_objc *objc, const char *text);
ane_objc_id ane_ns_data(const ane_objc *objc, const void *bytes, size_t size);
ane_objc_id ane_ns_number(const ane_objc *objc, size_t value);
ane_objc_id ane_ns_folder_url(const ane_objc *objc, const char *path);
ane_objc_id ane_ns_dictionary(const ane_objc *objc, const ane_objc_id *keys,
                              const ane_objc_id *values, size_t count);
ane_objc_id ane_ns_array(const ane_objc *objc, size_t capacity);
// Returns false, and adds nothing, if the array or the item is nil.
bool ane_ns_append(const ane_objc *objc, ane_objc_id array, ane_objc_id item);

// Each gives nil, NULL, 0 or `otherwise` for an object of another class.
const char *ane_ns_text(const ane_objc *objc, ane_objc_id string);
long long ane_ns_integer(const ane_objc *objc, ane_objc_id number, long long otherwise);
size_t ane_ns_count(const ane_objc *objc, ane_objc_id array);
ane_objc_id ane_ns_item(const ane_objc *objc, ane_objc_id array, size_t index);
ane_objc_id ane_ns_value(const ane_objc *objc, ane_objc_id dictionary, const char *key);
const char *ane_ns_first_key(const ane_objc *objc, ane_objc_id dictionary);
// Writes any object's `description` as one line, cut to fit. For nil it writes an empty string.
void ane_ns_describe(const ane_objc *objc, ane_objc_id object, char *line, size_t capacity);
