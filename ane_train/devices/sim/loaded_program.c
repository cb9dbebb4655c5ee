#include "ane_train/devices/sim/loaded_program.h"

#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/devices/sim/translate.h"

typedef struct {
    const mil_variable *variables[2 * ANE_MIL_MAX_PORTS];
    size_t inputs, count;
} port_order;

static int by_name(const void *left, const void *right) {
    const mil_variable *const *a = left, *const *b = right;
    return strcmp((*a)->name, (*b)->name);
}

static void order_ports(const mil_block *body, ane_quirks quirks, port_order *order) {
    for (const mil_variable *input = body->inputs; input; input = input->next)
        order->variables[order->count++] = input;
    order->inputs = order->count;
    for (const mil_operand *output = body->results; output; output = output->next)
        order->variables[order->count++] = output->variable;
    if (ane_quirk_on(quirks, ANE_QUIRK_DECLARED_PORT_ORDER)) return;
    qsort(order->variables, order->inputs, sizeof *order->variables, by_name);
    qsort(order->variables + order->inputs, order->count - order->inputs, sizeof *order->variables,
          by_name);
}

static size_t row_bytes(const mil_type *type, ane_quirks quirks) {
    size_t bytes = (size_t)mil_dim_from_end(&type->shape, 1) * (size_t)type->element.bits / 8;
    if (ane_quirk_on(quirks, ANE_QUIRK_DENSE_ROWS)) return bytes;
    return ane_round_up(bytes, ane_quirk_on(quirks, ANE_QUIRK_WIDE_ROWS) ? 128 : 64);
}

// Gives a port's four dimensions and its strides. At rank 5, the first two axes together are the
// batches.
static ane_device_port layout_of(const mil_type *type, ane_quirks quirks) {
    const mil_shape *shape = &type->shape;
    ane_device_port port = {
        .batches = (int)(mil_dim_from_end(shape, 5) * mil_dim_from_end(shape, 4)),
        .channels = (int)mil_dim_from_end(shape, 3),
        .height = (int)mil_dim_from_end(shape, 2),
        .width = (int)mil_dim_from_end(shape, 1),
        .row_stride = row_bytes(type, quirks),
        .is_fp32 = mil_is_fp32(type)};
    port.plane_stride = (size_t)port.height * port.row_stride;
    port.batch_stride = (size_t)port.channels * port.plane_stride;
    port.bytes = (size_t)port.batches * port.batch_stride;
    return port;
}

// Gives a view of a port in its surface, whose rows may be padded. Strides count fp16 elements, so
// an fp32 port has a stride of 2 along its rows.
static sim_view surface_view(const sim_program *program, size_t index, const mil_shape *shape) {
    mil_shape padded = *shape;
    if (padded.rank)
        padded.dims[padded.rank - 1] =
            (int64_t)(program->ports[index].row_stride / sizeof(ane_half));
    sim_view view = ane_sim_dense_view(&padded);
    if (view.rank) view.dims[view.rank - 1] = (ptrdiff_t)shape->dims[view.rank - 1];
    if (view.rank && program->ports[index].is_fp32) view.strides[view.rank - 1] = 2;
    view.buffer = index;
    return view;
}

static ane_status add_ports(sim_program *program, const port_order *order, ane_quirks quirks) {
    program->ports = ane_alloc(order->count, sizeof *program->ports);
    if (!program->ports) return ANE_E_MEMORY;
    for (size_t i = 0; i < order->count; i++) {
        const mil_variable *variable = order->variables[i];
        ane_sim_tensor(&program->plan, SIM_SURFACE, &variable->type->shape);
        ANE_TRY(program->plan.status);
        ane_device_port *port = &program->ports[i];
        *port = layout_of(variable->type, quirks);
        port->name = ane_mil_arena_strndup(&program->names, variable->name, strlen(variable->name));
        if (!port->name) return ANE_E_MEMORY;
    }
    program->loaded.inputs = program->ports;
    program->loaded.input_count = order->inputs;
    program->loaded.outputs = program->ports + order->inputs;
    program->loaded.output_count = order->count - order->inputs;
    return ANE_OK;
}

static void define(sim_translator *t, const mil_variable *variable, sim_view view) {
    t->variables[variable->index].view = view;
    t->variables[variable->index].has_view = true;
}

static void note_reads(sim_translator *t, const mil_operand *operands, const mil_call *reader) {
    for (; operands; operands = operands->next) {
        t->variables[operands->variable->index].reads++;
        t->variables[operands->variable->index].last_reader = reader;
    }
}

static void find_readers(sim_translator *t, const mil_block *body) {
    for (const mil_statement *each = body->statements; each; each = each->next)
        for (const mil_argument *given = each->arguments; given; given = given->next)
            note_reads(t, given->operands, each->call);
    note_reads(t, body->results, NULL);
}

static ane_status add_steps(sim_program *program, sim_translator *t, const port_order *order) {
    sim_plan *plan = &program->plan;
    for (size_t i = 0; i < order->inputs; i++) {
        const mil_shape *shape = &order->variables[i]->type->shape;
        sim_view view = ane_sim_tensor(plan, SIM_TEMPORARY, shape);
        sim_step_kind read = program->ports[i].is_fp32 ? SIM_READ_FP32 : SIM_READ_FP16;
        ane_sim_move(plan, read, surface_view(program, i, shape), view);
        define(t, order->variables[i], view);
    }
    const mil_block *body = &ane_mil_main(&t->checked->tree)->body;
    find_readers(t, body);
    for (const mil_statement *each = body->statements; each; each = each->next) {
        if (!each->call) continue;
        if (ane_mil_shape_count(&each->call->shape) > SIM_MAX_ELEMENTS)
            return ane_fail(ANE_E_DEVICE, "line %d: %s is too large to simulate", each->place.line,
                            each->results->name);
        program->has_tile |= each->call->code == MIL_TILE;
        define(t, each->results, ane_sim_translate(t, each));
        ANE_TRY(plan->status);
    }
    for (size_t i = order->inputs; i < order->count; i++) {
        const mil_variable *variable = order->variables[i];
        sim_view view = ane_sim_view_of(t, variable);
        if (i == order->inputs && ane_quirk_on(t->quirks, ANE_QUIRK_WRONG_VALUES))
            view = ane_sim_combine(plan, MIL_MUL, view, ane_sim_scalar(plan, 1.1f));
        sim_step_kind write = program->ports[i].is_fp32 ? SIM_WRITE_FP32 : SIM_COPY;
        ane_sim_move(plan, write, view, surface_view(program, i, &variable->type->shape));
    }
    return ane_sim_plan_allocate(plan);
}

static ane_status build(sim_program *program, const mil_checked *checked, ane_quirks quirks) {
    port_order order = {0};
    order_ports(&ane_mil_main(&checked->tree)->body, quirks, &order);
    program->plan.wide = ane_quirk_on(quirks, ANE_QUIRK_WIDE_ACCUMULATOR);
    program->plan.away = !ane_quirk_on(quirks, ANE_QUIRK_ROUND_EVEN);
    ANE_TRY(add_ports(program, &order, quirks));
    sim_translator t = {checked, quirks, &program->plan,
                        ane_alloc(checked->tree.variable_count, sizeof *t.variables)};
    ane_status status = t.variables ? add_steps(program, &t, &order) : ANE_E_MEMORY;
    free(t.variables);
    return status;
}

ane_status ane_sim_program_create(const mil_checked *checked, ane_quirks quirks,
                                  sim_program **out) {
    *out = NULL;
    sim_program *program = ane_alloc(1, sizeof *program);
    if (!program) return ANE_E_MEMORY;
    program->running = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ane_status status = build(program, checked, quirks);
    if (status)
        ane_sim_program_free(program);
    else
        *out = program;
    return status;
}

void ane_sim_program_free(sim_program *program) {
    if (!program) return;
    pthread_mutex_destroy(&program->running);
    ane_sim_plan_free(&program->plan);
    ane_mil_arena_free(&program->names);
    free(program->ports);
    free(program);
}
