// The compiler's table of ops. Each op has at most one row, which holds all that the compiler and
// the self-check know about it. An op without a row runs on the host, through the CPU backend.
#pragma once

#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/formulas.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/rewrite.h"

// About the most that a working device gets wrong in one op: it may give
// x (1 ± relative) ± absolute + offset for x. The offset stands for a lookup table's error, which
// is alike in neighbouring values, so that sums do not average it away.
typedef struct {
    float relative, absolute, offset;
} ane_compiler_fp16_error;

// Says when an op just before the loss counts as part of the loss, which is reported in fp32.
typedef enum { ANE_IN_LOSS_NEVER, ANE_IN_LOSS_IF_SCALAR, ANE_IN_LOSS_ALWAYS } ane_compiler_loss_use;

// Every field may be left out.
typedef struct {
    // An op runs on the device if it has these two and `choose_layout` agrees.
    ane_compiler_layout_rule *choose_layout;
    ane_compiler_emit_rule *emit;
    ane_compiler_fp16_error (*fp16_error)(
        const ane_compiler_node *node);  // NULL means that it is exact.
    ane_compiler_mil_op mil_op;          // ane_compiler_emit_binary() writes this op.

    ane_compiler_rewrite_rule *rewrite;    // This always replaces the op.
    ane_compiler_rewrite_rule *decompose;  // This replaces it unless it must stay on the host.

    ane_compiler_target host_target;  // The op has this target if it is not on the device.
    unsigned depends;                 // An op without operands depends on this.
    ane_compiler_loss_use in_loss;
    ane_compiler_values values;
} ane_compiler_op;

// Returns the op's row, which is all zeros if the table does not list it.
const ane_compiler_op *ane_compiler_op_of(int op);
ane_compiler_values ane_compiler_values_of(const ane_compiler_node *node);
