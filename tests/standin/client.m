// The client route: _ANEModel and _ANEClient.
#include "tests/standin/internal.h"

enum { LAST_QOS = 63 };

@interface _ANEModel : StandinObject {
   @public
    NSString *folder, *key;
    standin_program *program;
}
@end

@implementation _ANEModel
+ (id)modelAtURL:(NSURL *)url key:(NSString *)name {
    require_class(url, [NSURL class], "the model's URL");
    require_class(name, [NSString class], "the model's key");
    if (![url isFileURL] || ![[url absoluteString] hasSuffix:@"/"]) return nil;
    _ANEModel *model = [[self new] autorelease];
    model->folder = [[url path] retain];
    // The cache's key does not depend on the files' contents.
    NSString *place = [model->folder stringByAppendingString:name];
    model->key = [digest([place dataUsingEncoding:NSUTF8StringEncoding]) retain];
    return model;
}

- (id)modelAttributes {
    return daemon_attributes(program);
}

- (void)dealloc {
    [folder release];
    [key release];
    [super dealloc];
}
@end

static void check_call(id model, id options, unsigned qos) {
    require_class(model, [_ANEModel class], "the model");
    require_class(options, [NSDictionary class], "options");
    if (qos > LAST_QOS) [NSException raise:NSInvalidArgumentException format:@"QoS %u", qos];
}

@interface _ANEClient : NSObject
@end

@implementation _ANEClient
+ (id)sharedConnection {
    static _ANEClient *shared;
    machine_lock();
    if (!shared) shared = [self new];
    machine_unlock();
    return shared;
}

- (bool)compiledModelExistsFor:(_ANEModel *)model {
    require_class(model, [_ANEModel class], "the model");
    NSString *text = [model->folder stringByAppendingPathComponent:@"model.mil"];
    return [[NSFileManager defaultManager] fileExistsAtPath:text] && daemon_has(model->key);
}

- (bool)compileModel:(_ANEModel *)model
             options:(id)options
                 qos:(unsigned)qos
               error:(NSError **)error {
    check_call(model, options, qos);
    if (![[options objectForKey:@"kANEFModelType"] isEqual:@"kANEFModelMIL"] ||
        ![[options objectForKey:@"kANEFNetPlistFilenameKey"] isEqual:@"model.mil"])
        return refuse(error, COMPILER_DOMAIN, 1, @"Cannot load network model.espresso.net");
    return daemon_compile(model->folder, model->key, ANE_ROUTE_CLIENT, error);
}

- (bool)loadModel:(_ANEModel *)model options:(id)options qos:(unsigned)qos error:(NSError **)error {
    check_call(model, options, qos);
    if ([options count] || model->program)
        return refuse(error, ANE_DOMAIN, 6, @"an unknown option, or a model that is loaded");
    model->program = daemon_load(model->key, ANE_ROUTE_CLIENT, error);
    return model->program != NULL;
}

- (bool)evaluateWithModel:(_ANEModel *)model
                  options:(id)options
                  request:(id)request
                      qos:(unsigned)qos
                    error:(NSError **)error {
    check_call(model, options, qos);
    return daemon_evaluate(model->program, request, error);
}

- (bool)unloadModel:(_ANEModel *)model
            options:(id)options
                qos:(unsigned)qos
              error:(NSError **)error {
    check_call(model, options, qos);
    return daemon_unload(&model->program, error);
}

- (void)purgeCompiledModel:(_ANEModel *)model {
    require_class(model, [_ANEModel class], "the model");
    daemon_purge(model->key);
}
@end
