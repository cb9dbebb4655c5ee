// One MIL program while it is written: its statements, and the tensors that enter and leave it.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/compiler/work.h"
#include "ane_train/mil/blob.h"

#define ANE_BLOB_PATH "weights/weight.bin"

typedef enum {
    ANE_CODE_INPUT,   // Port number `numbers[0]`.
    ANE_CODE_WEIGHT,  // In the blob, at `record`.
    ANE_CODE_SCALAR,
    ANE_CODE_RESHAPE,
    ANE_CODE_TRANSPOSE,  // Of the last two axes.
    ANE_CODE_SLICE,      // From channel `numbers[0]`, and from the start of the other axes.
    ANE_CODE_CONCAT,     // On axis `numbers[0]`.
    // The rest compute.
    ANE_CODE_ADD,
    ANE_CODE_SUB,
    ANE_CODE_MUL,
    ANE_CODE_POW,
    ANE_CODE_RELU,
    ANE_CODE_TANH,
    ANE_CODE_SIGMOID,
    ANE_CODE_SOFTMAX,  // Over the last axis.
    ANE_CODE_SUM,      // Over axis `numbers[0]`.
    ANE_CODE_MATMUL,   // `numbers` say which operands are transposed.
    ANE_CODE_CONV,     // (x, weight), 1x1.
    ANE_CODE_OPS
} ane_code_op;

typedef struct {
    ane_code_op op;
    int argument_count, arguments[2];
    int shape[4];
    int numbers[2];
    float scalar;
    size_t record;
    int output;  // One more than the number of the port that it is, or 0.
} ane_statement;

// A statement's result [1, dims...]. The cells from `valid` on, along each axis, are padding.
typedef struct {
    int statement;
    int dims[ANE_AXES], valid[ANE_AXES];
    bool dirty[ANE_AXES];  // That padding may hold something other than zeros.
} ane_term;

typedef enum {
    ANE_SLOT_INPUT,     // A node's value.
    ANE_SLOT_FILL,      // `scalar` in every cell.
    ANE_SLOT_TRIANGLE,  // Ones up to the diagonal.
    ANE_SLOT_BAKED,     // A node's value, in the blob.
    ANE_SLOT_OUTPUT,
} ane_slot_kind;

// A tensor in a port or in the blob. If its form has more groups than its node, each is a copy.
typedef struct {
    ane_slot_kind kind;
    int node;  // Or -1.
    float scalar;
    ane_form form;
    int port, first_row;  // A packed port holds its tensors one below the other.
    size_t record;
} ane_slot;

typedef struct {
    char name[8];
    int dims[ANE_AXES];
} ane_port_shape;

// A failed allocation sticks in `status`, so a run of calls needs one check.
typedef struct {
    ane_status status;
    ane_statement *statements;
    ane_slot *slots;
    ane_port_shape *ports;  // The inputs, then the outputs.
    int statement_count, slot_count, input_count, output_count;
    size_t statement_capacity, slot_capacity;
    bool packed;  // Several tensors share the one input.
    ane_blob blob;
} ane_code;

// Writes device part number `part`. Free `code` whether or not this succeeds. ANE_E_DEVICE if the
// rung cannot hold the part.
ane_status ane_code_lower(const ane_work *work, int part, ane_code *code);
ane_status ane_code_print(const ane_code *code, bool old_dialect, ane_text *text);
void ane_code_free(ane_code *code);

// A term with this form's shape and clean padding, and as yet no statement.
ane_term ane_term_of(const ane_form *form);

// Statements (code.c). Each reuses an equal one, and works out which padding stays zero.

// Completes `result` with a statement whose shape is the result's unless it has its own.
ane_term ane_code_emit(ane_code *code, ane_statement statement, ane_term result);
ane_term ane_code_scalar(ane_code *code, float value);
ane_term ane_code_unary(ane_code *code, ane_code_op op, ane_term x);
ane_term ane_code_binary(ane_code *code, ane_code_op op, ane_term a, ane_term b);
// These two take the result's shape, and its validity, from `like`.
ane_term ane_code_reshape(ane_code *code, ane_term x, ane_term like);
ane_term ane_code_slice(ane_code *code, ane_term x, int first_channel, ane_term like);
ane_term ane_code_concat(ane_code *code, ane_term a, ane_term b, int axis);
// Swaps `axis` with the next one. Of the first two axes, one must have length 1.
ane_term ane_code_swap(ane_code *code, ane_term x, int axis);
// Counts the padding too.
ane_term ane_code_sum(ane_code *code, ane_term x, int axis);
// The forms must be ones that ane_form_converts() accepts.
ane_term ane_code_convert(ane_code *code, ane_term x, const ane_form *from, const ane_form *to);

// Ports (ports.c)

// The tensor that `slot` describes, in the slot's form. The port may hold it in another.
ane_term ane_code_fetch(ane_code *code, ane_slot slot, bool may_convert);
void ane_code_return(ane_code *code, int node, ane_term x, const ane_form *form, bool may_convert);
// Numbers and shapes the ports, once all slots are known. Code that this packs is written again.
ane_status ane_code_lay_out_ports(ane_code *code, bool pack);
// Ones, and zeros where `x` has padding on `axis`. The other axes are thin.
ane_term ane_code_mask(ane_code *code, ane_term x, int axis);
ane_term ane_code_clean(ane_code *code, ane_term x, int axis);

// Formulas (formulas.c): ops that MIL's safe subset lacks, made of those that it has. `axis` is the
// one that the op runs over.

ane_term ane_code_activation(ane_code *code, ane_unary function, ane_term x);
ane_term ane_code_activation_gradient(ane_code *code, ane_unary function, ane_term saved,
                                      ane_term g);
ane_term ane_code_rsqrt(ane_code *code, ane_term x, float epsilon);
ane_term ane_code_total(ane_code *code, ane_term x, int axis);  // Leaves the padding out.
ane_term ane_code_softmax(ane_code *code, ane_term x, bool causal);
ane_term ane_code_softmax_gradient(ane_code *code, ane_term y, ane_term g, int axis);
ane_term ane_code_normalize(ane_code *code, const ane_attributes *how, ane_term x, int axis);
ane_term ane_code_normalize_gradient(ane_code *code, const ane_attributes *how, ane_term x,
                                     ane_term g, int axis);
