// Turns the nodes of a device part into statements.
#include "ane_train/compiler/code.h"

typedef struct {
    const ane_work *work;
    int part;
    ane_code *code;
    ane_term *terms;  // Of the part's nodes so far, by node.
    bool may_convert;
} lowering;

static ane_term operand(const lowering *l, const ane_node *node, int index) {
    int id = node->operands[index].node;
    const ane_node *source = &l->work->nodes[id];
    const ane_form *wants = &node->wants[index];
    if (ane_is_immediate(l->work, node, index))
        return ane_code_scalar(l->code, source->attributes.scalar);
    if (source->part == l->part)
        return ane_code_convert(l->code, l->terms[id], &source->form, wants);
    ane_slot slot = {
        .kind = node->baked[index] ? ANE_SLOT_BAKED : ANE_SLOT_INPUT, .node = id, .form = *wants};
    if (source->op == ANE_OP_CONSTANT)
        slot = (ane_slot){
            .kind = ANE_SLOT_FILL, .node = -1, .scalar = source->attributes.scalar, .form = *wants};
    return ane_code_fetch(l->code, slot, l->may_convert);
}

// A weight's padding is zeros, so that of the data does no harm.
static ane_term convolution(ane_code *code, ane_term x, ane_term weight) {
    ane_term result = x;
    result.dims[0] = weight.dims[1];
    result.valid[0] = weight.valid[1];
    result.dirty[0] = false;
    ane_statement conv = {
        .op = ANE_CODE_CONV, .argument_count = 2, .arguments = {x.statement, weight.statement}};
    return ane_code_emit(code, conv, result);
}

static ane_term matmul(ane_code *code, ane_term a, bool transpose_a, ane_term b, bool transpose_b) {
    int inner_a = transpose_a ? 1 : 2, inner_b = transpose_b ? 2 : 1;
    if (b.dirty[inner_b]) a = ane_code_clean(code, a, inner_a);
    ane_term result = a;
    const ane_term *sides[] = {&a, &b};
    const int outer[] = {3 - inner_a, 3 - inner_b};
    for (int i = 0; i < 2; i++) {
        result.dims[1 + i] = sides[i]->dims[outer[i]];
        result.valid[1 + i] = sides[i]->valid[outer[i]];
        result.dirty[1 + i] = sides[i]->dirty[outer[i]];
    }
    ane_statement statement = {.op = ANE_CODE_MATMUL,
                               .argument_count = 2,
                               .arguments = {a.statement, b.statement},
                               .numbers = {transpose_a, transpose_b}};
    return ane_code_emit(code, statement, result);
}

static ane_term product(ane_code *code, const ane_node *node, ane_term a, ane_term b) {
    if (node->baked[0]) return convolution(code, b, a);
    if (node->baked[1]) return convolution(code, a, b);
    if (node->form.flipped) return matmul(code, b, false, a, false);
    return matmul(code, a, node->attributes.transpose_a != node->wants[0].flipped, b,
                  node->attributes.transpose_b != node->wants[1].flipped);
}

static bool is_larger(ane_term a, ane_term b) {
    return a.dims[0] > b.dims[0] || a.dims[1] > b.dims[1] || a.dims[2] > b.dims[2];
}

// What broadcasts goes second, as it does in the programs that are known to run.
static ane_term arithmetic(ane_code *code, ane_code_op op, ane_term a, ane_term b) {
    if (!is_larger(b, a)) return ane_code_binary(code, op, a, b);
    if (op != ANE_CODE_SUB) return ane_code_binary(code, op, b, a);
    ane_term negated = ane_code_binary(code, ANE_CODE_MUL, b, ane_code_scalar(code, -1));
    return ane_code_binary(code, ANE_CODE_ADD, negated, a);
}

static ane_term broadcast(ane_code *code, const ane_node *node, ane_term x) {
    ane_slot ones = {.kind = ANE_SLOT_FILL, .node = -1, .scalar = 1, .form = node->form};
    return ane_code_binary(code, ANE_CODE_MUL, ane_code_fetch(code, ones, true), x);
}

static ane_term sum(ane_code *code, const ane_node *node, ane_term x) {
    ane_term result = ane_term_of(&node->form);
    for (int axis = ANE_AXES - 1; axis >= 0; axis--)
        if (result.dims[axis] < x.dims[axis]) x = ane_code_total(code, x, axis);
    return x;
}

// The result of an op that keeps the last axis and leaves no padding on the others that it changes.
static ane_term rearranged(const ane_node *node, ane_term x) {
    ane_term like = ane_term_of(&node->form);
    like.dirty[1] = x.dirty[1];
    like.dirty[2] = x.dirty[2];
    return like;
}

static ane_term lower_node(const lowering *l, const ane_node *node) {
    ane_code *code = l->code;
    const ane_attributes *how = &node->attributes;
    ane_term a = operand(l, node, 0), b = node->operand_count > 1 ? operand(l, node, 1) : a;
    int along = ane_form_place(&node->form, ANE_COLUMNS);
    switch (node->op) {
        case ANE_OP_MATMUL: return product(code, node, a, b);
        case ANE_OP_ADD: return arithmetic(code, ANE_CODE_ADD, a, b);
        case ANE_OP_SUB: return arithmetic(code, ANE_CODE_SUB, a, b);
        case ANE_OP_MUL: return arithmetic(code, ANE_CODE_MUL, a, b);
        case ANE_OP_UNARY: return ane_code_activation(code, how->function, a);
        case ANE_OP_UNARY_GRAD: return ane_code_activation_gradient(code, how->function, a, b);
        case ANE_OP_RSQRT: return ane_code_rsqrt(code, a, how->scalar);
        case ANE_OP_SOFTMAX: return ane_code_softmax(code, a, how->causal);
        case ANE_OP_SOFTMAX_GRAD: return ane_code_softmax_gradient(code, a, b, along);
        case ANE_OP_NORMALIZE: return ane_code_normalize(code, how, a, along);
        case ANE_OP_NORMALIZE_GRAD: return ane_code_normalize_gradient(code, how, a, b, along);
        case ANE_OP_BROADCAST: return broadcast(code, node, a);
        case ANE_OP_SUM_TO: return sum(code, node, a);
        case ANE_OP_SLICE: return ane_code_slice(code, a, how->start, rearranged(node, a));
        case ANE_OP_CONCAT: return ane_code_concat(code, a, b, 0);
        default: return ane_code_reshape(code, a, rearranged(node, a));  // A permutation.
    }
}

static bool is_result(const ane_work *work, int id) {
    for (size_t i = 0; i < work->result_count; i++)
        if (work->results[i] == id) return true;
    return false;
}

static void lower_nodes(const lowering *l) {
    const ane_work *work = l->work;
    for (int id = 0; id < work->count; id++)
        if (work->nodes[id].part == l->part) l->terms[id] = lower_node(l, &work->nodes[id]);
    for (int id = 0; id < work->count; id++) {
        const ane_node *node = &work->nodes[id];
        if (node->part == l->part && (node->crosses || is_result(work, id)))
            ane_code_return(l->code, id, l->terms[id], &node->form, l->may_convert);
    }
}

ane_status ane_code_lower(const ane_work *work, int part, ane_code *code) {
    *code = (ane_code){0};
    lowering l = {work, part, code, ane_alloc((size_t)work->count, sizeof *l.terms),
                  !(work->rung & ANE_RUNG_PRODUCTS_ONLY)};
    if (!l.terms) return ANE_E_MEMORY;
    lower_nodes(&l);
    ane_status status = ane_code_lay_out_ports(code, work->rung & ANE_RUNG_PACKED);
    if (!status && code->packed) {
        code->statement_count = 0;
        lower_nodes(&l);
        status = code->status;
    }
    free(l.terms);
    return status;
}
