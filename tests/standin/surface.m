// IOSurface's C functions, and the objects that carry surfaces to the device.
#include "tests/standin/internal.h"

enum { READ_ONLY = 1, MAX_PORTS = 255, LAST_PROCEDURE = 128 };
static const int BAD_ARGUMENT = (int)0xe00002c2, BUSY = (int)0xe00002d5,
                 NOT_LOCKED = (int)0xe00002cd;

@implementation StandinSurface
- (void)dealloc {
    machine_lock();
    machine.simulator->ops->free_surface(machine.simulator, memory);
    counts.surfaces--;
    machine_unlock();
    [super dealloc];
}
@end

static long property(NSDictionary *properties, NSString *key) {
    id value = [properties objectForKey:key];
    return [value isKindOfClass:[NSNumber class]] ? [value longValue] : -1;
}

// Returns the surface's size. Returns 0 unless all six properties are present and agree.
static size_t surface_size(NSDictionary *properties) {
    long width = property(properties, @"IOSurfaceWidth");
    long height = property(properties, @"IOSurfaceHeight");
    long element = property(properties, @"IOSurfaceBytesPerElement");
    long row = property(properties, @"IOSurfaceBytesPerRow");
    long size = property(properties, @"IOSurfaceAllocSize");
    bool valid = width > 0 && height > 0 && element > 0 && row >= width * element &&
                 size >= row * height && property(properties, @"IOSurfacePixelFormat") >= 0;
    return valid ? (size_t)size : 0;
}

IOSurfaceRef IOSurfaceCreate(NSDictionary *properties) {
    require_class(properties, [NSDictionary class], "IOSurfaceCreate's argument");
    size_t size = surface_size(properties);
    if (!size || is_injected("IOSurfaceCreate")) return NULL;
    ane_device *simulator = machine.simulator;
    ane_device_surface *memory = NULL;
    StandinSurface *surface = nil;
    machine_lock();
    if (simulator->ops->create_surface(simulator, size, &memory) == ANE_OK) {
        counts.surfaces++;
        surface = [StandinSurface new];
        surface->memory = memory;
        // Nothing promises that new memory is zero.
        simulator->ops->lock(simulator, memory, true, &surface->base);
        memset(surface->base, 0x7b, size);
        simulator->ops->unlock(simulator, memory, true);
    }
    machine_unlock();
    return (IOSurfaceRef)surface;
}

void CFRelease(const void *object) {
    require_class((id)object, [StandinSurface class], "CFRelease's argument");
    [(id)object release];
}

int IOSurfaceLock(IOSurfaceRef reference, uint32_t flags, uint32_t *seed) {
    StandinSurface *surface = (StandinSurface *)reference;
    if (!surface || flags > READ_ONLY || is_injected("IOSurfaceLock")) return BAD_ARGUMENT;
    if (seed) *seed = 0;
    machine_lock();
    bool busy = surface->evaluations > 0;
    if (!busy) ++*(flags ? &surface->readers : &surface->writers);
    machine_unlock();
    return busy ? BUSY : 0;
}

int IOSurfaceUnlock(IOSurfaceRef reference, uint32_t flags, uint32_t *seed) {
    StandinSurface *surface = (StandinSurface *)reference;
    if (!surface || flags > READ_ONLY) return BAD_ARGUMENT;
    if (seed) *seed = 0;
    machine_lock();
    int *holders = flags ? &surface->readers : &surface->writers;
    bool held = *holders > 0;
    *holders -= held;
    machine_unlock();
    if (!held) return NOT_LOCKED;
    return is_injected("IOSurfaceUnlock") ? BAD_ARGUMENT : 0;
}

void *IOSurfaceGetBaseAddress(IOSurfaceRef reference) {
    StandinSurface *surface = (StandinSurface *)reference;
    return !surface || is_injected("IOSurfaceGetBaseAddress") ? NULL : surface->base;
}

size_t IOSurfaceGetAllocSize(IOSurfaceRef reference) {
    return ((StandinSurface *)reference)->memory->bytes;
}

@implementation _ANEIOSurfaceObject
+ (id)objectWithIOSurface:(IOSurfaceRef)reference {
    require_class((id)reference, [StandinSurface class], "the IOSurface");
    _ANEIOSurfaceObject *object = [[self new] autorelease];
    object->surface = [(id)reference retain];
    return object;
}

- (void)dealloc {
    [surface release];
    [super dealloc];
}
@end

static bool is_valid_half(NSArray *surfaces, NSArray *indices) {
    require_class(surfaces, [NSArray class], "a request's surfaces");
    require_class(indices, [NSArray class], "a request's indices");
    for (id surface in surfaces) require_class(surface, [_ANEIOSurfaceObject class], "a surface");
    for (id index in indices) require_class(index, [NSNumber class], "an index");
    return [surfaces count] == [indices count] && [surfaces count] >= 1 &&
           [surfaces count] <= MAX_PORTS;
}

@implementation _ANERequest
+ (id)requestWithInputs:(NSArray *)inputSurfaces
           inputIndices:(NSArray *)inputSymbols
                outputs:(NSArray *)outputSurfaces
          outputIndices:(NSArray *)outputSymbols
          weightsBuffer:(id)weights
              perfStats:(id)statistics
         procedureIndex:(NSNumber *)procedureIndex {
    require_class(procedureIndex, [NSNumber class], "procedureIndex");
    if (weights) require_class(weights, [_ANEIOSurfaceObject class], "weightsBuffer");
    if (!is_valid_half(inputSurfaces, inputSymbols) ||
        !is_valid_half(outputSurfaces, outputSymbols) || statistics ||
        [procedureIndex unsignedLongValue] > LAST_PROCEDURE)
        return nil;
    // The arrays are kept, not copied.
    _ANERequest *request = [[self new] autorelease];
    request->inputs = [inputSurfaces retain];
    request->inputIndices = [inputSymbols retain];
    request->outputs = [outputSurfaces retain];
    request->outputIndices = [outputSymbols retain];
    request->procedure = [procedureIndex retain];
    return request;
}

- (void)dealloc {
    [inputs release];
    [inputIndices release];
    [outputs release];
    [outputIndices release];
    [procedure release];
    [super dealloc];
}
@end
