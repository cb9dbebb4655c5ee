#include "ane_train/compiler/code.h"

#include <string.h>

void ane_code_free(ane_code *code) {
    free(code->statements);
    free(code->slots);
    free(code->ports);
    ane_blob_free(&code->blob);
}

ane_term ane_term_of(const ane_form *form) {
    ane_term term = {0};
    for (int axis = 0; axis < ANE_AXES; axis++) {
        term.dims[ane_form_place(form, axis)] = form->padded[axis];
        term.valid[ane_form_place(form, axis)] = form->size[axis];
    }
    return term;
}

static bool same_statement(const ane_statement *a, const ane_statement *b) {
    return a->op == b->op && a->scalar == b->scalar && a->record == b->record &&
           !memcmp(a->arguments, b->arguments, sizeof a->arguments) &&
           !memcmp(a->shape, b->shape, sizeof a->shape) &&
           !memcmp(a->numbers, b->numbers, sizeof a->numbers);
}

ane_term ane_code_emit(ane_code *code, ane_statement statement, ane_term result) {
    if (!code->status)
        code->status = ane_reserve(&code->statements, &code->statement_capacity,
                                   (size_t)code->statement_count + 1, sizeof statement);
    if (code->status) return result;
    if (!statement.shape[0]) {
        statement.shape[0] = 1;
        memcpy(statement.shape + 1, result.dims, sizeof result.dims);
    }
    int at = ANE_MAX(statement.arguments[0], statement.arguments[1]);
    while (at < code->statement_count && !same_statement(&code->statements[at], &statement)) at++;
    if (at == code->statement_count) code->statements[code->statement_count++] = statement;
    result.statement = at;
    return result;
}

static ane_statement applied(ane_code_op op, ane_term x) {
    return (ane_statement){.op = op, .argument_count = 1, .arguments = {x.statement}};
}

static ane_statement combined(ane_code_op op, ane_term a, ane_term b) {
    return (ane_statement){.op = op, .argument_count = 2, .arguments = {a.statement, b.statement}};
}

static bool is_made_by(const ane_code *code, ane_term x, ane_code_op op) {
    return !code->status && code->statements[x.statement].op == op;
}

ane_term ane_code_scalar(ane_code *code, float value) {
    ane_term scalar = {.dims = {1, 1, 1}, .valid = {1, 1, 1}};
    return ane_code_emit(code, (ane_statement){.op = ANE_CODE_SCALAR, .scalar = value}, scalar);
}

// Only relu is known to give exactly 0 for 0: the other functions are tables.
ane_term ane_code_unary(ane_code *code, ane_code_op op, ane_term x) {
    if (op == ANE_CODE_RELU && is_made_by(code, x, op)) return x;
    ane_term result = x;
    for (int axis = 0; axis < ANE_AXES; axis++) result.dirty[axis] |= op != ANE_CODE_RELU;
    return ane_code_emit(code, applied(op, x), result);
}

ane_term ane_code_binary(ane_code *code, ane_code_op op, ane_term a, ane_term b) {
    ane_term result = {0};
    for (int axis = 0; axis < ANE_AXES; axis++) {
        int length = ANE_MAX(a.dims[axis], b.dims[axis]);
        bool a_dirty = a.dirty[axis] || a.dims[axis] < length;
        bool b_dirty = b.dirty[axis] || b.dims[axis] < length;
        result.dims[axis] = length;
        result.valid[axis] = ANE_MAX(a.valid[axis], b.valid[axis]);
        result.dirty[axis] = op == ANE_CODE_MUL ? a_dirty && b_dirty : a_dirty || b_dirty;
        result.dirty[axis] |= op == ANE_CODE_POW;
    }
    return ane_code_emit(code, combined(op, a, b), result);
}

ane_term ane_code_reshape(ane_code *code, ane_term x, ane_term like) {
    if (is_made_by(code, x, ANE_CODE_RESHAPE))
        x.statement = code->statements[x.statement].arguments[0];
    like.statement = x.statement;
    if (code->status) return like;
    const int *shape = code->statements[x.statement].shape;
    if (!memcmp(shape + 1, like.dims, sizeof like.dims)) return like;
    return ane_code_emit(code, applied(ANE_CODE_RESHAPE, x), like);
}

ane_term ane_code_slice(ane_code *code, ane_term x, int first_channel, ane_term like) {
    like.statement = x.statement;
    if (!memcmp(x.dims, like.dims, sizeof x.dims)) return like;
    ane_statement statement = applied(ANE_CODE_SLICE, x);
    statement.numbers[0] = first_channel;
    return ane_code_emit(code, statement, like);
}

ane_term ane_code_concat(ane_code *code, ane_term a, ane_term b, int axis) {
    ane_term result = a;
    result.dims[axis] += b.dims[axis];
    result.valid[axis] = a.dims[axis] + b.valid[axis];
    for (int i = 0; i < ANE_AXES; i++) result.dirty[i] |= b.dirty[i];
    ane_statement statement = combined(ANE_CODE_CONCAT, a, b);
    statement.numbers[0] = axis + 1;
    return ane_code_emit(code, statement, result);
}

ane_term ane_code_swap(ane_code *code, ane_term x, int axis) {
    ane_term result = x;
    for (int i = 0; i < 2; i++) {
        result.dims[axis + i] = x.dims[axis + !i];
        result.valid[axis + i] = x.valid[axis + !i];
        result.dirty[axis + i] = x.dirty[axis + !i];
    }
    if (axis == 0) return ane_code_reshape(code, x, result);
    if (!is_made_by(code, x, ANE_CODE_TRANSPOSE))
        return ane_code_emit(code, applied(ANE_CODE_TRANSPOSE, x), result);
    result.statement = code->statements[x.statement].arguments[0];
    return result;
}

// Sums are reported over the channels and over the last axis, so the middle one moves to either.
ane_term ane_code_sum(ane_code *code, ane_term x, int axis) {
    if (x.dims[axis] == 1) return x;
    if (axis == 1) {
        int swapped = x.dims[0] == 1 ? 0 : 1;
        ane_term sum = ane_code_sum(code, ane_code_swap(code, x, swapped), 2 * swapped);
        return ane_code_swap(code, sum, swapped);
    }
    ane_term result = x;
    result.dims[axis] = result.valid[axis] = 1;
    ane_statement statement = applied(ANE_CODE_SUM, x);
    statement.numbers[0] = axis + 1;
    return ane_code_emit(code, statement, result);
}

ane_term ane_code_convert(ane_code *code, ane_term x, const ane_form *from, const ane_form *to) {
    if (ane_form_equal(from, to)) return x;
    bool flipped = from->flipped;
    if (from->channels) x = ane_code_swap(code, x, 0);
    if (from->size[ANE_GROUPS] != to->size[ANE_GROUPS]) {
        if (flipped) x = ane_code_swap(code, x, 1);
        flipped = false;
        ane_form plain = ane_form_plain(*to);
        ane_term like = ane_term_of(&plain);
        like.dirty[ANE_COLUMNS] = x.dirty[ANE_COLUMNS];
        x = ane_code_reshape(code, x, like);
    }
    if (flipped != to->flipped) x = ane_code_swap(code, x, 1);
    return to->channels ? ane_code_swap(code, x, 0) : x;
}
