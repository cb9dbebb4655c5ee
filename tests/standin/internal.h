// What the stand-in's files share.
#pragma once

#import <Foundation/Foundation.h>

#include "ane_train/devices/sim/sim.h"
#include "tests/standin/standin.h"

// The machine. Its mutex guards the counts and all else that threads share.

typedef struct {
    ane_device *simulator;  // The simulator, with all of the quirks.
    NSString *disk;
    double paused;   // The part of `skipped` that callers asked to wait.
    double skipped;  // Seconds by which its clock is ahead.
    ane_quirks quirks;
    bool no_cache, is_virtual;  // The quirks that the simulator does not know.
} standin_machine;

extern standin_machine machine;
extern standin_counts counts;
void machine_lock(void);
void machine_unlock(void);
void count_add(long *count, long change);

// Returns whether the injected fault makes this call fail.
bool is_injected(const char *call);
bool is_failing_for_good(void);
// Sets *error, which may be NULL, and gives false.
bool refuse(NSError **error, NSString *domain, int code, NSString *text);
// Fails as some real calls do, every other time without setting the error.
bool refuse_injected(NSError **error);
// Raises the exception that a message to an object of the wrong class would.
void require_class(id object, Class kind, const char *what);

extern NSString *const ANE_DOMAIN, *const COMPILER_DOMAIN;

// Counts its live instances.
@interface StandinObject : NSObject
@end

typedef struct __IOSurface *IOSurfaceRef;

@interface StandinSurface : NSObject {
   @public
    ane_device_surface *memory;
    void *base;
    int readers, writers, evaluations;
}
@end

@interface _ANEIOSurfaceObject : StandinObject {
   @public
    StandinSurface *surface;
}
@end

@interface _ANERequest : StandinObject {
   @public
    NSArray *inputs, *inputIndices, *outputs, *outputIndices;
    NSNumber *procedure;
}
@end

// The daemon: the compiler, its cache on disk, and the pool of loaded programs. `key` names a
// program in the cache.

typedef struct standin_program standin_program;

NSString *digest(NSData *data);
bool daemon_has(NSString *key);
bool daemon_compile(NSString *folder, NSString *key, ane_route route, NSError **error);
void daemon_purge(NSString *key);
standin_program *daemon_load(NSString *key, ane_route route, NSError **error);
// Clears *program, unless it fails and leaves it loaded.
bool daemon_unload(standin_program **program, NSError **error);
NSDictionary *daemon_attributes(const standin_program *program);
bool daemon_evaluate(standin_program *program, id request, NSError **error);
void daemon_reset(void);

ane_device_program *program_on_engine(const standin_program *program);
