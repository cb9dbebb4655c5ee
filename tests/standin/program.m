// A loaded program: the attributes that it reports, and its evaluation.
#include <unistd.h>

#include "tests/standin/internal.h"

enum { MAX_PORTS = 255, GATHER_TRIES = 5000 };

static long in_flight, gathering;

static NSNumber *number(size_t value) { return [NSNumber numberWithUnsignedLong:value]; }

typedef struct {
    NSMutableArray *symbols, *indices, *tensors;
} port_report;

static port_report report_ports(const ane_device_port *ports, size_t count, NSString *suffix) {
    port_report report = {[NSMutableArray array], [NSMutableArray array], [NSMutableArray array]};
    for (size_t i = 0; i < count; i++) {
        const ane_device_port *port = &ports[i];
        NSString *symbol = [NSString stringWithFormat:@"%s%@", port->name, suffix];
        NSMutableDictionary *tensor = [NSMutableDictionary dictionary];
        [tensor setObject:symbol forKey:@"Name"];
        [tensor setObject:symbol forKey:@"Symbol"];
        [tensor setObject:@"Float16" forKey:@"Type"];
        [tensor setObject:number(port->batches) forKey:@"Batches"];
        [tensor setObject:number(port->channels) forKey:@"Channels"];
        [tensor setObject:number(1) forKey:@"Depth"];
        [tensor setObject:number(port->height) forKey:@"Height"];
        [tensor setObject:number(port->width) forKey:@"Width"];
        [tensor setObject:number(port->batch_stride) forKey:@"BatchStride"];
        [tensor setObject:number(port->batch_stride) forKey:@"DepthStride"];
        [tensor setObject:number(port->plane_stride) forKey:@"PlaneStride"];
        [tensor setObject:number(port->row_stride) forKey:@"RowStride"];
        [report.symbols addObject:symbol];
        [report.indices addObject:number(i)];
        // A tensor's place in this list is not its index.
        [report.tensors insertObject:tensor atIndex:0];
    }
    return report;
}

NSDictionary *daemon_attributes(const standin_program *program) {
    if (!program || ane_quirk_on(machine.quirks, ANE_QUIRK_NO_ATTRIBUTES))
        return [NSDictionary dictionary];
    const ane_device_program *loaded = program_on_engine(program);
    port_report in = report_ports(loaded->inputs, loaded->input_count, @"");
    port_report out = report_ports(loaded->outputs, loaded->output_count, @"@output");

    NSMutableDictionary *procedure = [NSMutableDictionary dictionary];
    [procedure setObject:number(0) forKey:@"ANEFModelProcedureID"];
    [procedure setObject:in.indices forKey:@"ANEFModelInputSymbolIndexArray"];
    [procedure setObject:out.indices forKey:@"ANEFModelOutputSymbolIndexArray"];
    NSMutableDictionary *description = [NSMutableDictionary dictionary];
    [description setObject:in.symbols forKey:@"kANEFModelInputSymbolsArrayKey"];
    [description setObject:out.symbols forKey:@"kANEFModelOutputSymbolsArrayKey"];
    [description setObject:[NSArray arrayWithObject:procedure] forKey:@"ANEFModelProcedures"];
    [description setObject:[NSDictionary dictionaryWithObject:number(0) forKey:@"main"]
                    forKey:@"kANEFModelProcedureNameToIDMapKey"];
    NSMutableDictionary *network = [NSMutableDictionary dictionary];
    [network setObject:@"main" forKey:@"Name"];
    [network setObject:in.tensors forKey:@"LiveInputList"];
    [network setObject:out.tensors forKey:@"LiveOutputList"];
    NSMutableDictionary *attributes = [NSMutableDictionary dictionary];
    [attributes setObject:description forKey:@"ANEFModelDescription"];
    [attributes setObject:[NSArray arrayWithObject:network] forKey:@"NetworkStatusList"];
    return attributes;
}

// Puts the surfaces in the order of their indices. False unless each port gets one, unlocked.
static bool arrange(NSArray *objects, NSArray *indices, size_t count, ane_device_surface **out) {
    if ([objects count] != count) return false;
    for (size_t i = 0; i < count; i++) {
        size_t index = [[indices objectAtIndex:i] unsignedLongValue];
        StandinSurface *surface = ((_ANEIOSurfaceObject *)[objects objectAtIndex:i])->surface;
        if (index >= count || out[index] || surface->readers || surface->writers) return false;
        out[index] = surface->memory;
    }
    return true;
}

static void mark_in_flight(_ANERequest *request, int change) {
    for (_ANEIOSurfaceObject *object in request->inputs) object->surface->evaluations += change;
    for (_ANEIOSurfaceObject *object in request->outputs) object->surface->evaluations += change;
    in_flight += change;
    if (in_flight > counts.most_in_flight) counts.most_in_flight = in_flight;
    if (in_flight >= gathering) gathering = 0;
}

void standin_gather(int evaluations) {
    machine_lock();
    gathering = evaluations;
    counts.most_in_flight = 0;
    machine_unlock();
}

// Called with the machine locked. It is unlocked meanwhile, so that the host can overlap it.
static ane_status run(_ANERequest *request, ane_device_binding *binding) {
    mark_in_flight(request, 1);
    for (int tries = 0; gathering && tries < GATHER_TRIES; tries++) {
        machine_unlock();
        usleep(1000);
        machine_lock();
    }
    machine_unlock();
    ane_status status = machine.simulator->ops->evaluate(machine.simulator, binding);
    machine_lock();
    mark_in_flight(request, -1);
    counts.evaluations++;
    return status;
}

bool daemon_evaluate(standin_program *program, id object, NSError **error) {
    require_class(object, [_ANERequest class], "the request");
    _ANERequest *request = object;
    if (!program) return refuse(error, ANE_DOMAIN, 23, @"the program is not loaded");
    if (is_injected("evaluate")) return refuse_injected(error);
    ane_device *simulator = machine.simulator;
    ane_device_program *loaded = program_on_engine(program);
    ane_device_surface *inputs[MAX_PORTS] = {0}, *outputs[MAX_PORTS] = {0};
    ane_device_binding *binding = NULL;
    ane_status status = ANE_OK;
    machine_lock();
    if ([request->procedure intValue] != 0 ||
        !arrange(request->inputs, request->inputIndices, loaded->input_count, inputs) ||
        !arrange(request->outputs, request->outputIndices, loaded->output_count, outputs))
        status = ane_fail(ANE_E_DEVICE, "a wrong index, or a surface that is missing or locked");
    if (!status) status = simulator->ops->bind(simulator, loaded, inputs, outputs, &binding);
    if (!status) status = run(request, binding);
    if (binding) simulator->ops->unbind(simulator, binding);
    machine_unlock();
    if (!status) return true;
    NSString *form = @"status=0x1d : statusType=0x9: Program Inference error (%s)";
    return refuse(error, ANE_DOMAIN, 8, [NSString stringWithFormat:form, ane_last_error()]);
}
