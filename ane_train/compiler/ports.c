#include "ane_train/compiler/ports.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/compiler/image.h"
#include "ane_train/compiler/program_links.h"
#include "ane_train/mil/blob.h"

enum { LAST = ANE_AXES - 1 };

// Gives a tensor its port or its offset in the blob, unless an equal tensor has one already.
static ane_compiler_port_tensor enter(ane_compiler_mil_builder *mil,
                                      ane_compiler_port_tensor tensor) {
    for (int i = 0; i < mil->program->tensor_count; i++)
        if (mil->program->tensors[i].kind == tensor.kind &&
            mil->program->tensors[i].resident == tensor.resident &&
            ane_compiler_same_contents(&mil->program->tensors[i], &tensor))
            return mil->program->tensors[i];
    if (!mil->status)
        mil->status = ane_reserve(&mil->program->tensors, &mil->tensor_capacity,
                                  (size_t)mil->program->tensor_count + 1, sizeof tensor);
    if (mil->status) return tensor;
    if (tensor.kind == ANE_PORT_TENSOR_BAKED) {
        tensor.record = mil->next_record;
        mil->next_record =
            ane_mil_blob_next_record(tensor.record, ane_compiler_baked_bytes(&tensor));
    } else {
        tensor.port = tensor.kind == ANE_PORT_TENSOR_OUTPUT ? mil->program->output_count++
                                                            : mil->program->input_count++;
    }
    return mil->program->tensors[mil->program->tensor_count++] = tensor;
}

// Chooses the layout that a port holds. The host copies plain rows fastest, so the device does any
// transposing, if it may. Stacked images have padding in their rows only while they are in a port.
static ane_compiler_layout port_layout(const ane_compiler_layout *layout, bool may_convert) {
    ane_compiler_layout plain = ane_compiler_layout_plain(*layout);
    if (layout->images) {
        plain.padded[ANE_COLUMNS] = ane_compiler_pad_wide(layout->size[ANE_COLUMNS]);
        return plain;
    }
    bool wide = plain.padded[ANE_COLUMNS] >= ANE_MIN_PORT_WIDTH;
    return may_convert && wide && ane_compiler_layout_converts(&plain, layout) ? plain : *layout;
}

static ane_compiler_padded port_value(const ane_compiler_layout *layout) {
    ane_compiler_padded padded = ane_compiler_padded_of(layout);
    padded.dims[LAST] = ANE_MAX(padded.dims[LAST], ANE_MIN_PORT_WIDTH);
    return padded;
}

static ane_compiler_padded shaped(int channels, int height, int width) {
    return (ane_compiler_padded){.dims = {channels, height, width}};
}

// Returns the shape of the port that holds x. The channel-ports rung gives each row a channel, if a
// port can have that many.
static ane_compiler_padded port_shape(const ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    int rows = x.dims[0] * x.dims[1];
    bool flat = mil->program->graph->rung & ANE_RUNG_CHANNEL_PORTS && rows <= ANE_MIL_MAX_CHANNELS;
    return flat ? shaped(rows, 1, x.dims[LAST]) : x;
}

static ane_compiler_padded input(ane_compiler_mil_builder *mil, int port,
                                 ane_compiler_padded like) {
    return ane_compiler_mil_append(
        mil, (ane_compiler_instruction){.kind = ANE_INSTRUCTION_INPUT, .index = (size_t)port},
        like);
}

// Slices one tensor out of the packed input. Every slice starts at 0 on the last axis, because one
// that starts later is reported to overflow.
static ane_compiler_padded unpack(ane_compiler_mil_builder *mil,
                                  const ane_compiler_port_tensor *tensor,
                                  ane_compiler_padded like) {
    const int *dims = mil->program->ports[0].dims;
    int height = dims[1], rows = like.dims[0] * like.dims[1], width = like.dims[LAST];
    int channels = (rows + height - 1) / height;
    ane_compiler_padded x = input(mil, 0, shaped(dims[0], height, dims[LAST]));
    x = ane_compiler_mil_slice(mil, x, tensor->first_row / height, shaped(channels, height, width));
    if (channels * height > rows) {
        x = ane_compiler_mil_reshape(mil, x, shaped(channels * height, 1, width));
        x = ane_compiler_mil_slice(mil, x, 0, shaped(rows, 1, width));
    }
    return ane_compiler_mil_reshape(mil, x, like);
}

static ane_compiler_padded fetch_baked(ane_compiler_mil_builder *mil,
                                       ane_compiler_port_tensor tensor) {
    ane_compiler_instruction constant = {.kind = ANE_INSTRUCTION_WEIGHT,
                                         .index = enter(mil, tensor).record};
    ane_compiler_padded padded = ane_compiler_padded_of(&tensor.layout);
    // A conv's weight is [out, in, 1, 1]. A bias or a gain is in channels, and keeps its shape.
    if (!tensor.layout.channels) constant.shape = ANE_SHAPE(padded.dims[1], padded.dims[2], 1, 1);
    return ane_compiler_mil_append(mil, constant, padded);
}

// Gives a tensor a port, and returns the port's contents in the tensor's layout.
static ane_compiler_padded read_port(ane_compiler_mil_builder *mil,
                                     ane_compiler_port_tensor tensor) {
    tensor = enter(mil, tensor);
    ane_compiler_padded held = ane_compiler_padded_of(&tensor.layout);
    memcpy(held.dirty, tensor.dirty, sizeof held.dirty);
    ane_compiler_padded x = held;
    x.dims[LAST] = port_value(&tensor.layout).dims[LAST];
    x = mil->program->packed
            ? unpack(mil, &tensor, x)
            : ane_compiler_mil_reshape(mil, input(mil, tensor.port, port_shape(mil, x)), x);
    // A tensor of width 1 is the first column of its port. The rest is zeros, so a sum extracts it.
    return held.dims[LAST] == 1 ? ane_compiler_mil_sum(mil, x, LAST)
                                : ane_compiler_mil_slice(mil, x, 0, held);
}

// Returns the output of an earlier program from which `tensor` can be read, or NULL.
static const ane_compiler_port_tensor *linked_output(const ane_compiler_program *program,
                                                     const ane_compiler_port_tensor *tensor) {
    bool links = program->crossings && tensor->kind == ANE_PORT_TENSOR_INPUT &&
                 ane_compiler_can_link(program->graph, &program->graph->nodes[tensor->node],
                                       &tensor->layout);
    return links ? program->crossings[tensor->node].output : NULL;
}

ane_compiler_padded ane_compiler_mil_input(ane_compiler_mil_builder *mil,
                                           ane_compiler_port_tensor tensor, bool may_convert) {
    if (tensor.kind == ANE_PORT_TENSOR_BAKED) return fetch_baked(mil, tensor);
    ane_compiler_layout wanted = tensor.layout;
    const ane_compiler_port_tensor *output = linked_output(mil->program, &tensor);
    if (!output) {
        tensor.layout = port_layout(&wanted, may_convert);
        return ane_compiler_mil_convert(mil, read_port(mil, tensor), &tensor.layout, &wanted);
    }
    const ane_compiler_layout *made = &mil->program->graph->nodes[tensor.node].layout;
    tensor.layout = output->layout;
    tensor.resident = true;
    memcpy(tensor.dirty, output->dirty, sizeof tensor.dirty);
    ane_compiler_padded x =
        ane_compiler_mil_convert(mil, read_port(mil, tensor), &tensor.layout, made);
    return ane_compiler_mil_convert(mil, x, made, &wanted);
}

static ane_compiler_padded ones(ane_compiler_mil_builder *mil, ane_compiler_layout layout) {
    ane_compiler_port_tensor tensor = {
        .kind = ANE_PORT_TENSOR_FILL, .node = -1, .scalar = 1, .layout = layout};
    return ane_compiler_mil_input(mil, tensor, true);
}

ane_compiler_padded ane_compiler_mil_mask(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis) {
    if (x.images && axis == ANE_ROWS) return ane_compiler_mil_image_mask(mil, x);
    return ones(mil, (ane_compiler_layout){.size = {1, 1, x.valid[axis]},
                                           .padded = {1, 1, x.dims[axis]},
                                           .transposed = axis < LAST,
                                           .channels = axis == 0});
}

ane_compiler_padded ane_compiler_mil_clean(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int axis) {
    if (!x.dirty[axis] || x.valid[axis] == x.dims[axis]) return x;
    return ane_compiler_mil_mul(mil, x, ane_compiler_mil_mask(mil, x, axis));
}

// Makes an output's rows 64 long: rows of 32 are doubled, and rows of 1 are padded with zeros.
static ane_compiler_padded widen(ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    if (x.dims[LAST] >= ANE_MIN_PORT_WIDTH) return x;
    if (x.dims[LAST] > 1) return ane_compiler_mil_concat(mil, x, x, LAST);
    ane_compiler_layout full = {.size = {x.dims[0], x.dims[1], 1},
                                .padded = {x.dims[0], x.dims[1], ANE_MIN_PORT_WIDTH}};
    return ane_compiler_mil_mul(mil, ones(mil, full), x);
}

// Whether x can be an output as it is. An output takes the name of the op that makes it, so it must
// be an op's result and not another output. A program must also do some arithmetic.
static bool can_be_port(const ane_compiler_mil_builder *mil, ane_compiler_padded x) {
    const ane_compiler_instruction *instruction = &mil->instructions[x.instruction];
    if (instruction->output || !instruction->op) return false;
    for (int i = 0; i <= x.instruction; i++)
        if (mil->instructions[i].kind == ANE_INSTRUCTION_COMPUTE) return true;
    return false;
}

void ane_compiler_mil_output(ane_compiler_mil_builder *mil, int node, ane_compiler_padded x,
                             const ane_compiler_layout *layout, bool may_convert) {
    bool resident = mil->program->crossings[node].resident;
    ane_compiler_port_tensor tensor = {.kind = ANE_PORT_TENSOR_OUTPUT,
                                       .node = node,
                                       .layout = port_layout(layout, may_convert && !resident),
                                       .resident = resident};
    x = ane_compiler_mil_convert(mil, x, layout, &tensor.layout);
    // An axis without padding counts as clean, so that equal blocks read their inputs alike.
    for (int axis = 0; axis < ANE_AXES; axis++)
        tensor.dirty[axis] = x.dirty[axis] && x.valid[axis] < x.dims[axis];
    tensor.instruction = x.instruction;
    tensor = enter(mil, tensor);
    x = widen(mil, x);
    x = ane_compiler_mil_reshape(mil, x, port_shape(mil, x));
    while (!mil->status && !can_be_port(mil, x))
        x = ane_compiler_mil_mul(mil, x, ane_compiler_mil_scalar(mil, 1));
    if (!mil->status) mil->instructions[x.instruction].output = tensor.port + 1;
}

// Computes sum(relu((x / limit)² - 0.999)) for an output x. That is 0 unless some element of x has
// reached the limit, and its terms cannot cancel.
static ane_compiler_padded excess(ane_compiler_mil_builder *mil, ane_compiler_port_tensor output) {
    ane_compiler_padded x = ane_compiler_padded_of(&output.layout);
    x.instruction = output.instruction;
    memcpy(x.dirty, output.dirty, sizeof x.dirty);
    float limit = ane_compiler_overflow_limit(mil->program->graph);
    // The factor is applied in two halves, since it may be too small for a normal fp16 number.
    for (int half = 0; half < 2; half++)
        x = ane_compiler_mil_mul(mil, x,
                                 ane_compiler_mil_scalar(mil, half ? 128 / limit : 0x1p-7f));
    x = ane_compiler_mil_add(mil, ane_compiler_mil_mul(mil, x, x),
                             ane_compiler_mil_scalar(mil, 0x1p-10f - 1));
    x = ane_compiler_mil_unary(mil, (ane_compiler_mil_op){"relu", ANE_ZERO_IF_ALL_ZERO}, x);
    memcpy(x.dirty, output.dirty, sizeof x.dirty);
    for (int axis = 0; axis < ANE_AXES; axis++)
        x = ane_compiler_mil_sum(mil, ane_compiler_mil_clean(mil, x, axis), axis);
    return x;
}

static void output_guard(ane_compiler_mil_builder *mil) {
    const ane_compiler_program *program = mil->program;
    ane_compiler_padded total = {0};
    bool any = false;
    for (int i = 0; i < program->tensor_count; i++) {
        ane_compiler_port_tensor tensor = program->tensors[i];
        if (tensor.kind != ANE_PORT_TENSOR_OUTPUT || !program->crossings[tensor.node].guarded)
            continue;
        ane_compiler_padded term = excess(mil, tensor);
        total = any ? ane_compiler_mil_add(mil, total, term) : term;
        any = true;
    }
    ane_compiler_mil_output(mil, program->guard, total,
                            &program->graph->nodes[program->guard].layout, false);
}

static bool is_in_input(const ane_compiler_port_tensor *tensor) {
    return tensor->kind != ANE_PORT_TENSOR_BAKED && tensor->kind != ANE_PORT_TENSOR_OUTPUT;
}

// Stacks the inputs' rows in one port, with `height` rows to a channel. Returns false if that takes
// too many channels.
static bool stack_inputs(ane_compiler_program *program, int height) {
    int *dims = program->ports[0].dims;
    size_t channels = 0;
    for (int i = 0; i < program->tensor_count; i++) {
        ane_compiler_port_tensor *tensor = &program->tensors[i];
        if (!is_in_input(tensor)) continue;
        ane_compiler_padded padded = port_value(&tensor->layout);
        tensor->port = 0;
        tensor->first_row = (int)channels * height;
        channels += (size_t)((padded.dims[0] * padded.dims[1] + height - 1) / height);
        if (channels > ANE_MIL_MAX_AXIS) return false;
        dims[LAST] = ANE_MAX(dims[LAST], padded.dims[LAST]);
    }
    dims[0] = (int)channels;
    dims[1] = height;
    return true;
}

// A device binds ports in the alphabetical order of their names, so the numbers have one length.
static void name_ports(ane_compiler_port *ports, int count, char letter) {
    for (int i = 0; i < count; i++)
        snprintf(ports[i].name, sizeof ports[i].name, count > 100 ? "%c%03u" : "%c%02u", letter,
                 (unsigned)(uint8_t)i);
}

ane_status ane_compiler_mil_lay_out_ports(ane_compiler_mil_builder *mil, bool pack) {
    if (mil->program->guard) output_guard(mil);
    ANE_TRY(mil->status);
    ane_compiler_program *program = mil->program;
    program->packed = pack && program->input_count > 1;
    if (program->packed) program->input_count = 1;
    if (program->input_count > ANE_MIL_MAX_PORTS || program->output_count > ANE_MIL_MAX_PORTS)
        return ane_fail(ANE_E_DEVICE, "a program would need more than %d ports", ANE_MIL_MAX_PORTS);
    program->ports = ane_alloc((size_t)program->input_count + (size_t)program->output_count,
                               sizeof *program->ports);
    if (!program->ports) return ANE_E_MEMORY;
    ane_compiler_port *outputs = program->ports + program->input_count;
    name_ports(program->ports, program->input_count, 'i');
    name_ports(outputs, program->output_count, 'o');
    for (int i = 0; i < program->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->tensors[i];
        if (tensor->kind == ANE_PORT_TENSOR_BAKED || (program->packed && is_in_input(tensor)))
            continue;
        ane_compiler_port *port = &program->ports[ane_compiler_port_index(program, tensor)];
        ane_compiler_padded padded = port_shape(mil, port_value(&tensor->layout));
        memcpy(port->dims, padded.dims, sizeof port->dims);
    }
    if (program->packed && !stack_inputs(program, 1) && !stack_inputs(program, ANE_ALIGNMENT))
        return ane_fail(ANE_E_DEVICE, "a program's inputs are too large for one port");
    return ANE_OK;
}
