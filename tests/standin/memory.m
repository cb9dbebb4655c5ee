// The memory route: _ANEInMemoryModelDescriptor and _ANEInMemoryModel.
#include "tests/standin/internal.h"

enum { LAST_QOS = 63 };

@interface _ANEInMemoryModelDescriptor : StandinObject {
   @public
    NSData *text;
    NSDictionary *weights;
}
@end

@implementation _ANEInMemoryModelDescriptor
+ (id)modelWithMILText:(NSData *)mil weights:(NSDictionary *)files optionsPlist:(id)options {
    if (!mil || !files || options) return nil;
    require_class(mil, [NSData class], "the MIL text");
    require_class(files, [NSDictionary class], "the weights");
    _ANEInMemoryModelDescriptor *descriptor = [[self new] autorelease];
    descriptor->text = [mil retain];
    descriptor->weights = [files retain];
    return descriptor;
}

- (void)dealloc {
    [text release];
    [weights release];
    [super dealloc];
}
@end

// Like the real framework, this treats the first entry that it enumerates as a file's name and
// contents.
static NSString *first_key(NSDictionary *entry) {
    require_class(entry, [NSDictionary class], "an entry of the weights");
    NSString *key = [[entry allKeys] objectAtIndex:0];
    require_class([entry objectForKey:key], [NSData class], "a weight's first value");
    return key;
}

static NSString *identify(const _ANEInMemoryModelDescriptor *descriptor) {
    NSMutableString *files = [NSMutableString string];
    NSDictionary *weights = descriptor->weights;
    for (NSString *path in [[weights allKeys] sortedArrayUsingSelector:@selector(compare:)]) {
        NSDictionary *entry = [weights objectForKey:path];
        if (![path hasPrefix:@"@model_path/"]) return nil;
        [files appendString:digest([entry objectForKey:first_key(entry)])];
    }
    return [NSString stringWithFormat:@"%@_%@_%@", digest(descriptor->text),
                                      digest([files dataUsingEncoding:NSUTF8StringEncoding]),
                                      digest([NSData data])];
}

static void check_call(unsigned qos, id options) {
    if (options) require_class(options, [NSDictionary class], "options");
    if (qos > LAST_QOS) [NSException raise:NSInvalidArgumentException format:@"QoS %u", qos];
}

@interface _ANEInMemoryModel : StandinObject {
    _ANEInMemoryModelDescriptor *descriptor;
    NSString *identifier;
    standin_program *program;
    bool compiled;
}
@end

@implementation _ANEInMemoryModel
+ (id)inMemoryModelWithDescriptor:(_ANEInMemoryModelDescriptor *)given {
    require_class(given, [_ANEInMemoryModelDescriptor class], "the descriptor");
    _ANEInMemoryModel *model = [[self new] autorelease];
    model->descriptor = [given retain];
    model->identifier = [identify(given) retain];
    return model->identifier ? model : nil;
}

- (NSString *)hexStringIdentifier {
    return [[identifier mutableCopy] autorelease];
}

- (NSString *)localModelPath {
    return [NSTemporaryDirectory() stringByAppendingPathComponent:identifier];
}

- (NSString *)pathOf:(NSString *)name {
    return [[self localModelPath] stringByAppendingPathComponent:name];
}

// The framework adds files of its own, but not those that the compiler reads.
- (void)saveModelFiles {
    [[NSFileManager defaultManager] createDirectoryAtPath:[self localModelPath] attributes:nil];
    [descriptor->text writeToFile:[self pathOf:@"net.plist"] atomically:NO];
    for (NSDictionary *entry in [descriptor->weights allValues])
        [[entry objectForKey:first_key(entry)] writeToFile:[self pathOf:first_key(entry)]
                                                atomically:NO];
}

- (bool)compiledModelExists {
    return daemon_has(identifier);
}

- (bool)compileWithQoS:(unsigned)qos options:(id)options error:(NSError **)error {
    check_call(qos, options);
    [self saveModelFiles];
    if (!options)
        return refuse(error, COMPILER_DOMAIN, 1, @"Cannot load network model.espresso.net");
    if (![[NSFileManager defaultManager] fileExistsAtPath:[self pathOf:@"weights"]] ||
        ![[NSData dataWithContentsOfFile:[self pathOf:@"model.mil"]] isEqual:descriptor->text])
        return refuse(error, COMPILER_DOMAIN, 1, @"ANECCompile() FAILED: the folder is not ready");
    compiled = daemon_compile([self localModelPath], identifier, ANE_ROUTE_MEMORY, error);
    return compiled;
}

- (bool)loadWithQoS:(unsigned)qos options:(id)options error:(NSError **)error {
    check_call(qos, options);
    if (!options || [options count] || program)
        return refuse(error, ANE_DOMAIN, 6, @"wrong options, or a model that is loaded");
    [self saveModelFiles];
    // If the cache lacks the program, this compiles it without saying so.
    if (!compiled && !daemon_has(identifier) &&
        ![self compileWithQoS:qos options:options error:error])
        return false;
    program = daemon_load(identifier, ANE_ROUTE_MEMORY, error);
    return program != NULL;
}

- (NSDictionary *)modelAttributes {
    return daemon_attributes(program);
}

- (bool)evaluateWithQoS:(unsigned)qos
                options:(id)options
                request:(id)request
                  error:(NSError **)error {
    check_call(qos, options);
    require_class(options, [NSDictionary class], "options");
    return daemon_evaluate(program, request, error);
}

- (bool)unloadWithQoS:(unsigned)qos error:(NSError **)error {
    check_call(qos, nil);
    if (!daemon_unload(&program, error)) return false;
    [[NSFileManager defaultManager] removeItemAtPath:[self localModelPath] error:NULL];
    return true;
}

- (void)purgeCompiledModel {
    compiled = false;
    daemon_purge(identifier);
}

- (void)dealloc {
    [descriptor release];
    [identifier release];
    [super dealloc];
}
@end
