// The system's daemon: it compiles a folder into a cache on disk, and loads from that cache alone.
#include <unistd.h>

#include "ane_train/base/clock.h"
#include "tests/standin/internal.h"

// A place in the pool comes free some time after its program is unloaded, by the machine's clock.
static const double COMPILE_SECONDS = 0.05, LOAD_SECONDS = 0.005, RELEASE_LAG = 1;
enum { MAX_FILES = 64 };

struct standin_program {
    ane_device_program *loaded;
    NSString *key;
};

static NSCountedSet *holders;  // It counts the loads of each key. Equal programs share a place.
static NSMutableDictionary *releasing;  // When each place that was given up comes free.
static int occupied;

void daemon_reset(void) {
    ASSIGN(holders, [NSCountedSet set]);
    ASSIGN(releasing, [NSMutableDictionary dictionary]);
    occupied = 0;
}

static double now(void) { return ane_seconds() + machine.skipped; }

void standin_occupy(int places) { occupied = places; }

// The result is as long as a SHA-256 digest.
NSString *digest(NSData *data) {
    ane_hash first = ane_hash_bytes((ane_hash){0}, [data bytes], [data length]);
    ane_hash second = ane_hash_bytes(first, "", 1);
    return [NSString stringWithFormat:@"%016lX%016lX%016lX%016lX", first.high, first.low,
                                      second.high, second.low];
}

static NSString *inside(NSString *folder, NSString *name) {
    return [folder stringByAppendingPathComponent:name];
}

static NSString *cached(NSString *key) { return inside(inside(machine.disk, @"compiled"), key); }

static void write_file(NSData *data, NSString *path) {
    [[NSFileManager defaultManager] createDirectoryAtPath:[path stringByDeletingLastPathComponent]
                              withIntermediateDirectories:YES
                                               attributes:nil
                                                    error:NULL];
    [data writeToFile:path atomically:NO];
}

static NSData *read_file(NSString *path) {
    NSDictionary *about = [[NSFileManager defaultManager] fileAttributesAtPath:path
                                                                  traverseLink:NO];
    bool regular = [[about fileType] isEqual:NSFileTypeRegular];
    return regular ? [NSData dataWithContentsOfFile:path] : nil;
}

// Returns the program's text and each file that it names, keyed by their paths in the folder.
// Returns nil if one is missing.
static NSDictionary *read_program(NSString *folder) {
    NSData *text = read_file(inside(folder, @"model.mil"));
    if (!text) return nil;
    NSMutableDictionary *files = [NSMutableDictionary dictionaryWithObject:text
                                                                    forKey:@"model.mil"];
    const char *mark = "\"@model_path/", *at = [text bytes], *end = at + [text length];
    while ((at = memmem(at, (size_t)(end - at), mark, strlen(mark)))) {
        at += strlen(mark);
        const char *quote = memchr(at, '"', (size_t)(end - at));
        NSString *name = [NSString stringWithFormat:@"%.*s", quote ? (int)(quote - at) : 0, at];
        if ([files objectForKey:name]) continue;
        NSData *data = read_file(inside(folder, name));
        if (!data || [files count] == MAX_FILES) return nil;
        [files setObject:data forKey:name];
    }
    return files;
}

// Compiles the program. If `out` is not NULL, loads it instead.
static ane_status simulate(NSDictionary *files, ane_route route, ane_device_program **out) {
    NSData *text = [files objectForKey:@"model.mil"];
    ane_mil_weight_file weights[MAX_FILES];
    ane_device_source source = {[text bytes], [text length], weights, 0, {0 }, route};
    for (NSString *name in [[files allKeys] sortedArrayUsingSelector:@selector(compare:)]) {
        NSData *data = [files objectForKey:name];
        source.key = ane_hash_bytes(source.key, [data bytes], [data length]);
        if (data != text)
            weights[source.file_count++] =
                (ane_mil_weight_file){[name UTF8String], [data bytes], [data length]};
    }
    return out ? ane_sim_load_compiled(machine.simulator, &source, out)
               : ane_sim_compile(machine.simulator, &source);
}

// The first route that any process tries on this machine is the one that goes wrong.
static void misbehave_on_first_route(ane_route route) {
    bool throws = ane_quirk_on(machine.quirks, ANE_QUIRK_THROWS);
    if (!throws && !ane_quirk_on(machine.quirks, ANE_QUIRK_HANGS)) return;
    NSString *path = inside(machine.disk, @"first-route");
    NSData *mine = [NSData dataWithBytes:&route length:sizeof route];
    if (!read_file(path)) write_file(mine, path);
    if (![read_file(path) isEqual:mine]) return;
    if (throws) [NSException raise:NSInvalidArgumentException format:@"unrecognized selector"];
    for (;;) pause();
}

bool daemon_has(NSString *key) {
    if (machine.no_cache || is_injected("compiledModelExists")) return false;
    return [[NSFileManager defaultManager] fileExistsAtPath:cached(key)];
}

void daemon_purge(NSString *key) {
    count_add(&counts.purges, 1);
    [[NSFileManager defaultManager] removeItemAtPath:cached(key) error:NULL];
}

// The file is written under another name and renamed, as another process may be reading it.
static void store(NSDictionary *files, NSString *key) {
    NSString *partial = [cached(key) stringByAppendingFormat:@".%d", getpid()];
    for (NSString *name in files) write_file([files objectForKey:name], inside(partial, name));
    [[NSFileManager defaultManager] removeItemAtPath:cached(key) error:NULL];
    rename([partial UTF8String], [cached(key) UTF8String]);
}

bool daemon_compile(NSString *folder, NSString *key, ane_route route, NSError **error) {
    misbehave_on_first_route(route);
    if (is_injected("compileModel")) return refuse_injected(error);
    NSDictionary *files = read_program(folder);
    if (!files) return refuse(error, COMPILER_DOMAIN, 10, @"verifyBundleAtPath: invalid model");
    machine_lock();
    counts.compiles++;
    machine.skipped += COMPILE_SECONDS;
    ane_status status = simulate(files, route, NULL);
    machine_unlock();
    if (status) {
        NSString *form = @"_ANECompiler : ANECCompile(%@) FAILED: err=(\n    %s\n)";
        return refuse(error, COMPILER_DOMAIN, 1,
                      [NSString stringWithFormat:form, folder, ane_last_error()]);
    }
    store(files, key);
    return true;
}

static bool has_place_for(NSString *key) {
    for (NSString *old in [releasing allKeys])
        if ([[releasing objectForKey:old] doubleValue] <= now() || [old isEqual:key])
            [releasing removeObjectForKey:old];
    int taken = (int)([holders count] + [releasing count]) + occupied;
    return [holders countForObject:key] || taken < ANE_SIM_POOL;
}

standin_program *daemon_load(NSString *key, ane_route route, NSError **error) {
    misbehave_on_first_route(route);
    if (is_injected("load")) return refuse_injected(error), NULL;
    NSDictionary *files = read_program(cached(key));
    if (!files) return refuse(error, ANE_DOMAIN, 16, @"no compiled program"), NULL;
    standin_program *program = NULL;
    ane_device_program *loaded;
    machine_lock();
    machine.skipped += LOAD_SECONDS;
    if (has_place_for(key) && simulate(files, route, &loaded) == ANE_OK) {
        program = malloc(sizeof *program);
        *program = (standin_program){loaded, [key retain]};
        [holders addObject:key];
        counts.loads++;
        counts.loaded++;
    }
    machine_unlock();
    if (!program) refuse(error, ANE_DOMAIN, 6, @"Program load failure (0x50004)");
    return program;
}

bool daemon_unload(standin_program **slot, NSError **error) {
    standin_program *program = *slot;
    if (!program) return refuse(error, ANE_DOMAIN, 23, @"the program is not loaded");
    // A failed unload leaves the program loaded, unless no later attempt could succeed.
    bool fails = is_injected("unload");
    if (fails && !is_failing_for_good()) return refuse_injected(error);
    machine_lock();
    machine.simulator->ops->unload(machine.simulator, program->loaded, true);
    [holders removeObject:program->key];
    if (![holders countForObject:program->key])
        [releasing setObject:[NSNumber numberWithDouble:now() + RELEASE_LAG] forKey:program->key];
    counts.loaded--;
    machine_unlock();
    [program->key release];
    free(program);
    *slot = NULL;
    return fails ? refuse_injected(error) : true;
}

ane_device_program *program_on_engine(const standin_program *program) { return program->loaded; }
