// Reads the order and the strides of a loaded program's ports from its modelAttributes. Where those
// are silent, ports are taken to be sorted by name, with rows padded to a multiple of 64 bytes.
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/ane/bridge.h"
#include "ane_train/mil/hardware_limits.h"
#include "ane_train/mil/tree.h"

enum { ROW_MULTIPLE = 64 };
static const double MAX_BYTES = 0x1p40;

typedef struct {
    const char *symbols_key, *tensors_key;
} side_keys;

static const side_keys INPUT_KEYS = {"kANEFModelInputSymbolsArrayKey", "LiveInputList"};
static const side_keys OUTPUT_KEYS = {"kANEFModelOutputSymbolsArrayKey", "LiveOutputList"};

typedef struct {
    const mil_variable *variable;
    size_t index;
} declared_port;

typedef struct {
    const ane_objc *objc;
    ane_objc_id attributes;
    bool assumed;
} reader;

static bool is_symbol(const char *symbol, const char *name) {
    size_t length = strlen(name);
    return symbol && strncmp(symbol, name, length) == 0 &&
           (!symbol[length] || strcmp(symbol + length, "@output") == 0);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const declared_port *)a)->variable->name,
                  ((const declared_port *)b)->variable->name);
}

static int by_index(const void *a, const void *b) {
    size_t first = ((const declared_port *)a)->index, second = ((const declared_port *)b)->index;
    return (first > second) - (first < second);
}

// A name's position among the symbols is its index in a request.
static ane_status order_ports(reader *from, const side_keys *keys, declared_port *ports,
                              size_t count) {
    const ane_objc *objc = from->objc;
    ane_objc_id description = ane_ns_value(objc, from->attributes, "ANEFModelDescription");
    ane_objc_id symbols = ane_ns_value(objc, description, keys->symbols_key);
    size_t symbol_count = ane_ns_count(objc, symbols);
    if (!symbol_count) from->assumed = true;
    qsort(ports, count, sizeof *ports, by_name);
    for (size_t i = 0; i < count; i++) {
        const char *name = ports[i].variable->name;
        size_t at = 0;
        while (at < symbol_count &&
               !is_symbol(ane_ns_text(objc, ane_ns_item(objc, symbols, at)), name))
            at++;
        if (symbol_count && at == symbol_count)
            return ane_fail(ANE_E_DEVICE, "the loaded program has no port called %s", name);
        ports[i].index = symbol_count ? at : i;
    }
    qsort(ports, count, sizeof *ports, by_index);
    return ANE_OK;
}

// Finds a tensor's attributes by its name, because its position in these lists means nothing.
static ane_objc_id find_tensor(const reader *from, const side_keys *keys, const char *name) {
    const ane_objc *objc = from->objc;
    ane_objc_id networks = ane_ns_value(objc, from->attributes, "NetworkStatusList");
    for (size_t n = 0; n < ane_ns_count(objc, networks); n++) {
        ane_objc_id tensors = ane_ns_value(objc, ane_ns_item(objc, networks, n), keys->tensors_key);
        for (size_t i = 0, count = ane_ns_count(objc, tensors); i < count; i++) {
            ane_objc_id tensor = ane_ns_item(objc, tensors, i);
            if (is_symbol(ane_ns_text(objc, ane_ns_value(objc, tensor, "Symbol")), name) ||
                is_symbol(ane_ns_text(objc, ane_ns_value(objc, tensor, "Name")), name))
                return tensor;
        }
    }
    return NULL;
}

// Returns the reported number, or `otherwise`. It is a double so that products of absurd sizes
// cannot overflow.
static double reported(const reader *from, ane_objc_id tensor, const char *key, double otherwise) {
    long long value = ane_ns_integer(from->objc, ane_ns_value(from->objc, tensor, key), 0);
    return value > 0 ? (double)value : otherwise;
}

static ane_status check_type(const reader *from, ane_objc_id tensor, const mil_variable *variable) {
    const mil_type *type = variable->type;
    if (!mil_is(type, MIL_FLOAT) || type->shape.rank > 4 || !ane_mil_shape_is_static(&type->shape))
        return ane_fail(ANE_E_DEVICE, "the port %s is %s, not floats of a fixed shape up to rank 4",
                        variable->name, ane_mil_type_name(type).text);
    const char *found = ane_ns_text(from->objc, ane_ns_value(from->objc, tensor, "Type"));
    if (found && !strstr(found, type->element.bits == 16 ? "Float16" : "Float32"))
        return ane_fail(ANE_E_DEVICE, "the device made the port %s %s", variable->name, found);
    return ANE_OK;
}

static ane_status read_port(reader *from, const side_keys *keys, const mil_variable *variable,
                            ane_device_port *port) {
    ane_objc_id tensor = find_tensor(from, keys, variable->name);
    if (!tensor) from->assumed = true;
    ANE_TRY(check_type(from, tensor, variable));
    const mil_shape *shape = &variable->type->shape;
    size_t element = (size_t)variable->type->element.bits / 8;
    double batches = reported(from, tensor, "Batches", (double)mil_dim_from_end(shape, 4));
    double channels = reported(from, tensor, "Channels", (double)mil_dim_from_end(shape, 3));
    double height = reported(from, tensor, "Height", (double)mil_dim_from_end(shape, 2));
    double width = reported(from, tensor, "Width", (double)mil_dim_from_end(shape, 1));
    double count = batches * channels * height * width;
    if (count != ane_mil_shape_count(shape) || count < 1 || count > INT32_MAX)
        return ane_fail(
            ANE_E_DEVICE, "the device made the port %s [%.0f, %.0f, %.0f, %.0f], not %s",
            variable->name, batches, channels, height, width, ane_mil_shape_name(shape).text);

    size_t used = (size_t)width * element;
    double row = reported(from, tensor, "RowStride", (double)ane_round_up(used, ROW_MULTIPLE));
    double plane = reported(from, tensor, "PlaneStride", row * height);
    double batch = reported(from, tensor, "BatchStride", plane * channels);
    // Callers write by these strides, so the surface covers them whatever they are.
    double end = (batches - 1) * batch + (channels - 1) * plane + (height - 1) * row + (double)used;
    double bytes = ANE_MAX(batches * batch, end);
    if (bytes > MAX_BYTES || row < (double)used)
        return ane_fail(ANE_E_DEVICE, "the device gave the port %s strides of %.0f, %.0f and %.0f",
                        variable->name, batch, plane, row);
    *port = (ane_device_port){ane_strdup(variable->name),
                              (int)batches,
                              (int)channels,
                              (int)height,
                              (int)width,
                              (size_t)batch,
                              (size_t)plane,
                              (size_t)row,
                              (size_t)bytes,
                              element == sizeof(float)};
    return port->name ? ANE_OK : ANE_E_MEMORY;
}

static ane_status read_side(reader *from, const side_keys *keys, declared_port *declared,
                            size_t count, ane_bridge_port_list *out) {
    ANE_TRY(order_ports(from, keys, declared, count));
    out->ports = ane_alloc(count, sizeof *out->ports);
    out->indices = ane_alloc(count, sizeof *out->indices);
    if (!out->ports || !out->indices) return ANE_E_MEMORY;
    for (; out->count < count; out->count++) {
        out->indices[out->count] = declared[out->count].index;
        ANE_TRY(read_port(from, keys, declared[out->count].variable, &out->ports[out->count]));
    }
    return ANE_OK;
}

static const mil_variable *find_result(const mil_block *body, const char *name) {
    for (const mil_statement *statement = body->statements; statement; statement = statement->next)
        for (const mil_variable *each = statement->results; each; each = each->next)
            if (strcmp(each->name, name) == 0) return each;
    return NULL;
}

static ane_status read_function(reader *from, const mil_block *body, ane_bridge_program *program) {
    declared_port declared[ANE_MIL_MAX_PORTS];
    size_t count = 0;
    for (const mil_variable *each = body->inputs; each; each = each->next) {
        if (count == ANE_MIL_MAX_PORTS)
            return ane_fail(ANE_E_DEVICE, "the program has more than %d inputs", ANE_MIL_MAX_PORTS);
        declared[count++].variable = each;
    }
    ANE_TRY(read_side(from, &INPUT_KEYS, declared, count, &program->inputs));
    count = 0;
    for (const mil_operand *each = body->results; each; each = each->next) {
        if (count == ANE_MIL_MAX_PORTS)
            return ane_fail(ANE_E_DEVICE, "the program has more than %d outputs",
                            ANE_MIL_MAX_PORTS);
        declared[count].variable = find_result(body, each->name);
        if (!declared[count++].variable)
            return ane_fail(ANE_E_DEVICE, "no op computes the output %s", each->name);
    }
    return read_side(from, &OUTPUT_KEYS, declared, count, &program->outputs);
}

static size_t find_procedure(const reader *from, const char *name) {
    const ane_objc *objc = from->objc;
    ane_objc_id description = ane_ns_value(objc, from->attributes, "ANEFModelDescription");
    ane_objc_id procedures = ane_ns_value(objc, description, "kANEFModelProcedureNameToIDMapKey");
    return (size_t)reported(from, procedures, name, 0);
}

ane_status ane_bridge_read_layout(const ane_bridge *bridge, const ane_device_source *source,
                                  ane_bridge_program *program) {
    reader from = {&bridge->objc,
                   ane_bridge_get(bridge, program->model, program->route->attributes), false};
    mil_tree tree;
    mil_place where;
    ane_status status = ane_mil_parse(source->text, source->text_size, &tree, &where);
    if (!status) {
        const mil_function *function = ane_mil_main(&tree);
        program->procedure = find_procedure(&from, function->name);
        status = read_function(&from, &function->body, program);
    }
    ane_mil_tree_free(&tree);
    ane_device_program *loaded = &program->loaded;
    loaded->inputs = program->inputs.ports;
    loaded->input_count = program->inputs.count;
    loaded->outputs = program->outputs.ports;
    loaded->output_count = program->outputs.count;
    loaded->layout_assumed = from.assumed;
    return status;
}

void ane_bridge_port_list_free(ane_bridge_port_list *list) {
    for (size_t i = 0; i < list->count; i++) free((char *)list->ports[i].name);
    free(list->ports);
    free(list->indices);
}
