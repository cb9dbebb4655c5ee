// The machine that the quirks describe, and _ANEDeviceInfo.
#include "ane_train/base/clock.h"
#include "ane_train/base/file.h"
#include "tests/standin/internal.h"

standin_machine machine;
static NSString *current_quirks, *build;

static bool take(NSMutableArray *quirks, NSString *name) {
    bool found = [quirks containsObject:name];
    [quirks removeObject:name];
    return found;
}

static void shut_down(standin_machine *old) {
    if (old->simulator) old->simulator->ops->close(old->simulator);
    [old->disk release];
}

static ane_status start_up(NSMutableArray *quirks, standin_machine *out) {
    out->no_cache = take(quirks, @"no-cache");
    out->is_virtual = take(quirks, @"virtual-machine");
    const char *rest = [[quirks componentsJoinedByString:@","] UTF8String];
    ANE_TRY(ane_quirks_parse(rest, &out->quirks));
    return ane_sim_open(rest, &out->simulator);
}

static ane_status configure(const char *list) {
    NSString *given = [NSString stringWithUTF8String:list ? list : ""];
    NSMutableArray *quirks = [[[given componentsSeparatedByString:@","] mutableCopy] autorelease];
    [quirks removeObject:@""];
    [quirks sortUsingSelector:@selector(compare:)];
    NSString *sorted = [quirks componentsJoinedByString:@","];
    NSString *name = [digest([sorted dataUsingEncoding:NSUTF8StringEncoding]) substringToIndex:8];
    char *path;
    ANE_TRY(ane_cache_path([[@"standin/" stringByAppendingString:name] UTF8String], &path));
    NSString *disk = [NSString stringWithUTF8String:path];
    free(path);
    if ([sorted isEqual:current_quirks] && [disk isEqual:machine.disk]) return ANE_OK;
    if (counts.surfaces || counts.loaded)
        return ane_fail(ANE_E_ARGUMENT, "the stand-in cannot become another machine while in use");

    standin_machine next = {.disk = [disk retain]};
    ane_status status = start_up(quirks, &next);
    shut_down(status ? &next : &machine);
    if (status) return status;
    machine = next;
    daemon_reset();
    standin_restart();
    ASSIGN(current_quirks, sorted);
    ASSIGN(build, name);
    return ANE_OK;
}

static void terminate(NSException *exception) {
    fprintf(stderr, "*** Terminating app due to uncaught exception '%s', reason: '%s'\n",
            [[exception name] UTF8String], [[exception reason] UTF8String]);
    abort();
}

const char *standin_configure(const char *quirks) {
    NSAutoreleasePool *pool = [NSAutoreleasePool new];
    NSSetUncaughtExceptionHandler(terminate);
    machine_lock();
    ane_status status = configure(quirks);
    machine_unlock();
    [pool release];
    return status ? ane_last_error() : NULL;
}

void standin_restart(void) { ane_sim_forget_compiles(); }

const char *standin_build(void) {
    static char text[16];
    [build getCString:text maxLength:sizeof text encoding:NSASCIIStringEncoding];
    return text;
}

void standin_pause(double seconds) {
    const char *share = getenv("ANE_TRAIN_STANDIN_SLEEP");
    double slept = share ? seconds * strtod(share, NULL) : 0;
    machine_lock();
    machine.paused += seconds;
    machine.skipped += seconds - slept;
    machine.simulator->ops->pause(machine.simulator, seconds - slept);
    machine_unlock();
    if (slept > 0) ane_sleep(slept);
}

double standin_seconds_paused(void) {
    machine_lock();
    double seconds = machine.paused;
    machine_unlock();
    return seconds;
}

@interface _ANEDeviceInfo : NSObject
@end

@implementation _ANEDeviceInfo
+ (bool)hasANE {
    return !is_injected("hasANE");
}

+ (bool)isVirtualMachine {
    return machine.is_virtual;
}

+ (unsigned)numANECores {
    return 16;
}

+ (NSString *)aneArchitectureType {
    return machine.is_virtual ? nil : @"standin";
}
@end
