// The MIL builder collects the instructions of one program. It reuses equal instructions, and
// tracks which padding is still zero, so that a sum needs a mask only where it may not be.
#pragma once

#include "ane_train/compiler/program.h"
#include "ane_train/mil/writer.h"

typedef enum {
    ANE_INSTRUCTION_COMPUTE,  // A MIL op that does arithmetic.
    ANE_INSTRUCTION_MOVE,     // A MIL op that only moves elements.
    ANE_INSTRUCTION_INPUT,    // The input whose number is `index`.
    ANE_INSTRUCTION_WEIGHT,   // The constant at offset `index` in the blob.
    ANE_INSTRUCTION_SCALAR,   // The constant `scalar`.
} ane_compiler_instruction_kind;

enum { ANE_COMPILER_MAX_ATTRIBUTES = 6 };

typedef struct {
    ane_compiler_instruction_kind kind;
    const char *op;  // This is MIL's name for the op.
    int operand_count;
    int operands[2];      // These are earlier instructions.
    const char *keys[2];  // MIL names the operands so. Two equal keys make a tuple.
    ane_mil_arg attributes[ANE_COMPILER_MAX_ATTRIBUTES];  // Those in use have a key.
    ane_shape shape;
    float scalar;
    size_t index;
    int output;  // This is 1 + the number of the output that it is, or 0.
} ane_compiler_instruction;

// A padded tensor is an instruction's result, of shape [1, dims...]. Along each axis, the elements
// from `valid` on are padding.
typedef struct {
    int instruction;
    int dims[ANE_AXES], valid[ANE_AXES];
    bool dirty[ANE_AXES];  // The padding of this axis may hold something other than zeros.
    int images;  // As in a layout, this many images share the middle axis and its padding.
} ane_compiler_padded;

// The builder remembers a failed allocation in `status`, so a run of calls needs one check.
typedef struct {
    ane_status status;
    ane_compiler_instruction *instructions;
    int instruction_count;
    ane_compiler_program *program;  // The builder fills in its tensors and ports.
    size_t instruction_capacity, tensor_capacity;
    size_t next_record;  // The next baked tensor gets this offset in the blob.
} ane_compiler_mil_builder;

// Says when an elementwise op gives exactly zero, and so leaves padding clean.
typedef enum {
    ANE_ZERO_UNKNOWN,
    ANE_ZERO_IF_ALL_ZERO,
    ANE_ZERO_IF_ANY_ZERO
} ane_compiler_zero_rule;

// An elementwise op of MIL.
typedef struct {
    const char *name;
    ane_compiler_zero_rule zero;
} ane_compiler_mil_op;

// Returns a padded tensor with this layout and clean padding, and as yet no instruction.
ane_compiler_padded ane_compiler_padded_of(const ane_compiler_layout *layout);
ane_shape ane_compiler_padded_shape(ane_compiler_padded x);
// These two return an instruction that computes `op` of x, or of x and y, and has no attributes.
ane_compiler_instruction ane_compiler_call1(const char *op, ane_compiler_padded x);
ane_compiler_instruction ane_compiler_call2(const char *op, ane_compiler_padded x,
                                            ane_compiler_padded y);
// Appends `instruction` and returns `result` as its value. An instruction without a shape gets the
// result's.
ane_compiler_padded ane_compiler_mil_append(ane_compiler_mil_builder *mil,
                                            ane_compiler_instruction instruction,
                                            ane_compiler_padded result);
// Whether x is the result of the MIL op named `op`.
bool ane_compiler_mil_is_made_by(const ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                 const char *op);
bool ane_compiler_mil_is_scalar(const ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                float value);

ane_compiler_padded ane_compiler_mil_scalar(ane_compiler_mil_builder *mil, float value);
ane_compiler_padded ane_compiler_mil_unary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                           ane_compiler_padded x);
ane_compiler_padded ane_compiler_mil_binary(ane_compiler_mil_builder *mil, ane_compiler_mil_op op,
                                            ane_compiler_padded a, ane_compiler_padded b);
ane_compiler_padded ane_compiler_mil_add(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b);
ane_compiler_padded ane_compiler_mil_mul(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b);
ane_compiler_padded ane_compiler_mil_sub(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                         ane_compiler_padded b);
// Applies the MIL reduction named `op` over `axis`, padding included.
ane_compiler_padded ane_compiler_mil_reduce(ane_compiler_mil_builder *mil, const char *op,
                                            ane_compiler_padded x, int axis);
ane_compiler_padded ane_compiler_mil_sum(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis);

// The functions from here to ane_compiler_mil_convert() are in mil_moves.c.

// These two take the result's shape and padding from `like`.
ane_compiler_padded ane_compiler_mil_reshape(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             ane_compiler_padded like);
ane_compiler_padded ane_compiler_mil_slice(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int first_channel, ane_compiler_padded like);
ane_compiler_padded ane_compiler_mil_concat(ane_compiler_mil_builder *mil, ane_compiler_padded a,
                                            ane_compiler_padded b, int axis);
// Swaps `axis` with the next one. If `axis` is 0, one of the two must have length 1.
ane_compiler_padded ane_compiler_mil_swap(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis);
// Takes `length` elements of `axis` from `start` on. On the last axis `start` must be 0, because a
// slice that starts later is reported to overflow.
ane_compiler_padded ane_compiler_mil_cut(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                         int axis, int start, int length);
// Returns zeros that have x's shape, but `length` elements along `axis`.
ane_compiler_padded ane_compiler_mil_zeros(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int axis, int length);
// Adds or drops padding, so that `axis` has that length.
ane_compiler_padded ane_compiler_mil_resize(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                            int axis, int length);
// Drops all the padding of `axis`.
ane_compiler_padded ane_compiler_mil_trim(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis);
// Divides x's rows, without their padding, into that many groups.
ane_compiler_padded ane_compiler_mil_regroup(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             int groups);
// Gives x's elements, without their padding, the three lengths in `size`. Padding is kept on the
// axes that do not change.
ane_compiler_padded ane_compiler_mil_reshape_elements(ane_compiler_mil_builder *mil,
                                                      ane_compiler_padded x, const int *size);
// Changes x's layout. ane_compiler_converts() must accept the two layouts, unless they are the same
// images with and without a port's padding.
ane_compiler_padded ane_compiler_mil_convert(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                             const ane_compiler_layout *from,
                                             const ane_compiler_layout *to);

// Writes the instructions that the outputs need as the program's text.
ane_status ane_compiler_mil_print(const ane_compiler_mil_builder *mil, bool old_dialect);
