// What Apple's Objective-C runtime has and GCC's lacks. Every message from the bridge passes
// through here, which is where ownership is counted and failures are injected.
#include <objc/message.h>
#include <objc/runtime.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/standin/internal.h"

NSString *const ANE_DOMAIN = @"com.apple.appleneuralengine";
NSString *const COMPILER_DOMAIN = @"com.apple.appleneuralengine.compiler";

standin_counts counts;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static standin_fault fault;
static long calls;
static __thread int open_pools;

void machine_lock(void) { pthread_mutex_lock(&mutex); }

void machine_unlock(void) { pthread_mutex_unlock(&mutex); }

void count_add(long *count, long change) {
    machine_lock();
    *count += change;
    machine_unlock();
}

standin_counts standin_count(void) {
    machine_lock();
    standin_counts now = counts;
    machine_unlock();
    return now;
}

bool standin_inject(standin_fault next) {
    machine_lock();
    bool reached = fault.call && calls >= fault.call;
    fault = next;
    calls = 0;
    machine_unlock();
    return reached;
}

bool is_injected(const char *call) {
    machine_lock();
    bool counted =
        fault.call && (!fault.only || strncmp(call, fault.only, strlen(fault.only)) == 0);
    calls += counted;
    bool fails = counted && (calls == fault.call || (fault.from_then_on && calls > fault.call));
    machine_unlock();
    return fails;
}

bool is_failing_for_good(void) { return fault.from_then_on; }

bool refuse(NSError **error, NSString *domain, int code, NSString *text) {
    NSDictionary *details = [NSDictionary dictionaryWithObject:text
                                                        forKey:NSLocalizedDescriptionKey];
    if (error) *error = [NSError errorWithDomain:domain code:code userInfo:details];
    return false;
}

bool refuse_injected(NSError **error) {
    return fault.call % 2 ? refuse(error, ANE_DOMAIN, 3, @"an injected failure") : false;
}

void require_class(id object, Class kind, const char *what) {
    if (![object isKindOfClass:kind])
        [NSException raise:NSInvalidArgumentException
                    format:@"%s is %@, not %@", what, [object class], kind];
}

@implementation StandinObject
+ (id)allocWithZone:(NSZone *)zone {
    count_add(&counts.objects, 1);
    return [super allocWithZone:zone];
}

- (void)dealloc {
    count_add(&counts.objects, -1);
    [super dealloc];
}
@end

// This formats an error as Apple does. GNUstep gives only the message.
@interface NSError (Standin)
- (NSString *)description;
@end

@implementation NSError (Standin)
- (NSString *)description {
    NSString *text = [self localizedDescription];
    return [NSString stringWithFormat:@"Error Domain=%@ Code=%ld \"%@\"", [self domain],
                                      (long)[self code], text];
}
@end

// The path ends in a slash, as Apple's does.
NSString *NSTemporaryDirectory(void) {
    const char *folder = getenv("TMPDIR");
    return [NSString stringWithFormat:@"%s/", folder && *folder ? folder : "/tmp"];
}

void *objc_autoreleasePoolPush(void) {
    open_pools++;
    count_add(&counts.pools, 1);
    return [NSAutoreleasePool new];
}

void objc_autoreleasePoolPop(void *pool) {
    [(NSAutoreleasePool *)pool release];
    count_add(&counts.pools, -1);
    open_pools--;
}

static bool gives_nil(id receiver, Method method, const char *name) {
    bool is_private = strncmp(object_getClassName(receiver), "_ANE", 4) == 0;
    bool gives_pointer = *method_getTypeEncoding(method) == '@' || strcmp(name, "UTF8String") == 0;
    return gives_pointer && (is_private || fault.foundation) && is_injected(name);
}

// No method here takes a float or more than seven arguments, so on x86-64 and arm64 Linux passing
// on seven words serves for all.
typedef void *(*any_method)(id, SEL, void *, void *, void *, void *, void *, void *, void *);

void *objc_msgSend(id receiver, SEL selector, void *a, void *b, void *c, void *d, void *e, void *f,
                   void *g) {
    if (!receiver) return NULL;
    const char *name = sel_getName(selector);
    Method method = class_getInstanceMethod(object_getClass(receiver), selector);
    if (!method || !open_pools) {
        fprintf(stderr, "stand-in: %s was sent to %s %s\n", name, object_getClassName(receiver),
                method ? "outside an autorelease pool" : "which lacks it");
        abort();
    }
    if (strcmp(name, "retain") == 0)
        count_add(&counts.retains, 1);
    else if (strcmp(name, "release") == 0)
        count_add(&counts.retains, -1);
    else if (gives_nil(receiver, method, name))
        return NULL;
    any_method call = (any_method)(void (*)(void))objc_msg_lookup(receiver, selector);
    return call(receiver, selector, a, b, c, d, e, f, g);
}

__attribute__((destructor)) static void check_nothing_is_held(void) {
    if (!counts.objects && !counts.surfaces && !counts.retains && !counts.pools && !counts.loaded)
        return;
    fprintf(stderr,
            "stand-in: left %ld objects, %ld surfaces, %ld retains, %ld pools, %ld loaded models\n",
            counts.objects, counts.surfaces, counts.retains, counts.pools, counts.loaded);
    fflush(NULL);
    _exit(86);
}
