// How tensors enter and leave a program. A port's rows are at least 64 wide, whatever it holds.
#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/code.h"

enum { LAST = ANE_AXES - 1, MOST_PORTS = 255 };

static bool same_slot(const ane_slot *a, const ane_slot *b) {
    return a->kind == b->kind && a->node == b->node && a->scalar == b->scalar &&
           ane_form_equal(&a->form, &b->form);
}

static size_t padded_bytes(const ane_form *form) {
    const int *dims = form->padded;
    return (size_t)dims[0] * (size_t)dims[1] * (size_t)dims[2] * sizeof(ane_half);
}

// Gives the slot its port or its place in the blob, unless it has one.
static ane_slot enter(ane_code *code, ane_slot slot) {
    for (int i = 0; i < code->slot_count; i++)
        if (same_slot(&code->slots[i], &slot)) return code->slots[i];
    if (!code->status)
        code->status = ane_reserve(&code->slots, &code->slot_capacity, (size_t)code->slot_count + 1,
                                   sizeof slot);
    if (!code->status && slot.kind == ANE_SLOT_BAKED)
        code->status =
            ane_blob_add(&code->blob, ANE_BLOB_FP16, padded_bytes(&slot.form), &slot.record);
    if (code->status) return slot;
    if (slot.kind != ANE_SLOT_BAKED)
        slot.port = slot.kind == ANE_SLOT_OUTPUT ? code->output_count++ : code->input_count++;
    return code->slots[code->slot_count++] = slot;
}

// The host is fastest with rows that it need not transpose, so the device does that if it may.
static ane_form port_form(const ane_form *form, bool may_convert) {
    ane_form plain = ane_form_plain(*form);
    bool wide = plain.padded[ANE_COLUMNS] >= ANE_LEAST_WIDTH;
    return may_convert && wide && ane_form_converts(&plain, form) ? plain : *form;
}

static ane_term port_term(const ane_form *form) {
    ane_term term = ane_term_of(form);
    term.dims[LAST] = ANE_MAX(term.dims[LAST], ANE_LEAST_WIDTH);
    return term;
}

static ane_term shaped(int channels, int height, int width) {
    return (ane_term){.dims = {channels, height, width}};
}

static ane_term input(ane_code *code, int port, ane_term like) {
    return ane_code_emit(code, (ane_statement){.op = ANE_CODE_INPUT, .numbers = {port}}, like);
}

// Every slice starts at 0 on the last axis, where one that starts later may overflow.
static ane_term unpack(ane_code *code, const ane_slot *slot, ane_term like) {
    const int *dims = code->ports[0].dims;
    int height = dims[1], rows = like.dims[0] * like.dims[1], width = like.dims[LAST];
    int channels = (rows + height - 1) / height;
    ane_term x = input(code, 0, shaped(dims[0], height, dims[LAST]));
    x = ane_code_slice(code, x, slot->first_row / height, shaped(channels, height, width));
    if (channels * height > rows) {
        x = ane_code_reshape(code, x, shaped(channels * height, 1, width));
        x = ane_code_slice(code, x, 0, shaped(rows, 1, width));
    }
    return ane_code_reshape(code, x, like);
}

static ane_term fetch_baked(ane_code *code, ane_slot slot) {
    ane_statement constant = {.op = ANE_CODE_WEIGHT, .record = enter(code, slot).record};
    ane_term term = ane_term_of(&slot.form);
    if (!slot.form.channels)  // A convolution's weight.
        memcpy(constant.shape, (int[]){term.dims[1], term.dims[2], 1, 1}, sizeof constant.shape);
    return ane_code_emit(code, constant, term);
}

ane_term ane_code_fetch(ane_code *code, ane_slot slot, bool may_convert) {
    if (slot.kind == ANE_SLOT_BAKED) return fetch_baked(code, slot);
    ane_form wanted = slot.form;
    slot.form = port_form(&wanted, may_convert);
    slot = enter(code, slot);
    ane_term held = ane_term_of(&slot.form), x = port_term(&slot.form);
    x = code->packed ? unpack(code, &slot, x) : input(code, slot.port, x);
    // A thin tensor is the first column of its port, and the rest is zeros.
    x = held.dims[LAST] == 1 ? ane_code_sum(code, x, LAST) : ane_code_slice(code, x, 0, held);
    return ane_code_convert(code, x, &slot.form, &wanted);
}

static ane_term ones(ane_code *code, ane_form form) {
    ane_slot slot = {.kind = ANE_SLOT_FILL, .node = -1, .scalar = 1, .form = form};
    return ane_code_fetch(code, slot, true);
}

ane_term ane_code_mask(ane_code *code, ane_term x, int axis) {
    return ones(code, (ane_form){.size = {1, 1, x.valid[axis]},
                                 .padded = {1, 1, x.dims[axis]},
                                 .flipped = axis < LAST,
                                 .channels = axis == 0});
}

ane_term ane_code_clean(ane_code *code, ane_term x, int axis) {
    if (!x.dirty[axis] || x.valid[axis] == x.dims[axis]) return x;
    return ane_code_binary(code, ANE_CODE_MUL, x, ane_code_mask(code, x, axis));
}

static ane_term widen(ane_code *code, ane_term x) {
    if (x.dims[LAST] >= ANE_LEAST_WIDTH) return x;
    if (x.dims[LAST] > 1) return ane_code_concat(code, x, x, LAST);
    ane_form full = {.size = {x.dims[0], x.dims[1], 1},
                     .padded = {x.dims[0], x.dims[1], ANE_LEAST_WIDTH}};
    return ane_code_binary(code, ANE_CODE_MUL, ones(code, full), x);
}

// A port is named by the statement that makes it, and a program must compute something.
static bool can_be_port(const ane_code *code, ane_term x) {
    const ane_statement *statement = &code->statements[x.statement];
    if (statement->output || statement->op <= ANE_CODE_SCALAR) return false;
    for (int i = 0; i <= x.statement; i++)
        if (code->statements[i].op >= ANE_CODE_ADD) return true;
    return false;
}

void ane_code_return(ane_code *code, int node, ane_term x, const ane_form *form, bool may_convert) {
    ane_slot slot = {.kind = ANE_SLOT_OUTPUT, .node = node, .form = port_form(form, may_convert)};
    slot = enter(code, slot);
    x = widen(code, ane_code_convert(code, x, form, &slot.form));
    while (!code->status && !can_be_port(code, x))
        x = ane_code_binary(code, ANE_CODE_MUL, x, ane_code_scalar(code, 1));
    if (!code->status) code->statements[x.statement].output = slot.port + 1;
}

static bool is_in_input(const ane_slot *slot) {
    return slot->kind != ANE_SLOT_BAKED && slot->kind != ANE_SLOT_OUTPUT;
}

// Stacks the inputs' rows in one port, with `height` of them to a channel.
static bool stack_inputs(ane_code *code, int height) {
    int *dims = code->ports[0].dims;
    size_t channels = 0;
    for (int i = 0; i < code->slot_count; i++) {
        ane_slot *slot = &code->slots[i];
        if (!is_in_input(slot)) continue;
        ane_term term = port_term(&slot->form);
        slot->port = 0;
        slot->first_row = (int)channels * height;
        channels += (size_t)((term.dims[0] * term.dims[1] + height - 1) / height);
        if (channels > ANE_LONGEST_AXIS) return false;
        dims[LAST] = ANE_MAX(dims[LAST], term.dims[LAST]);
    }
    dims[0] = (int)channels;
    dims[1] = height;
    return true;
}

// Ports bind in the order of their names, so all have one length.
static void name_ports(ane_port_shape *ports, int count, char letter) {
    for (int i = 0; i < count; i++)
        snprintf(ports[i].name, sizeof ports[i].name, count > 100 ? "%c%03u" : "%c%02u", letter,
                 (unsigned)(uint8_t)i);
}

ane_status ane_code_lay_out_ports(ane_code *code, bool pack) {
    ANE_TRY(code->status);
    code->packed = pack && code->input_count > 1;
    if (code->packed) code->input_count = 1;
    if (code->input_count > MOST_PORTS || code->output_count > MOST_PORTS)
        return ane_fail(ANE_E_DEVICE, "a program would need more than %d ports", MOST_PORTS);
    code->ports =
        ane_alloc((size_t)code->input_count + (size_t)code->output_count, sizeof *code->ports);
    if (!code->ports) return ANE_E_MEMORY;
    ane_port_shape *outputs = code->ports + code->input_count;
    name_ports(code->ports, code->input_count, 'i');
    name_ports(outputs, code->output_count, 'o');
    for (int i = 0; i < code->slot_count; i++) {
        const ane_slot *slot = &code->slots[i];
        if (slot->kind == ANE_SLOT_BAKED || (code->packed && is_in_input(slot))) continue;
        ane_port_shape *port = (is_in_input(slot) ? code->ports : outputs) + slot->port;
        ane_term term = port_term(&slot->form);
        memcpy(port->dims, term.dims, sizeof port->dims);
    }
    if (code->packed && !stack_inputs(code, 1) && !stack_inputs(code, ANE_ALIGNMENT))
        return ane_fail(ANE_E_DEVICE, "a program's inputs are too large for one port");
    return ANE_OK;
}
