// The compiler's table of ops. Each op has one row, which holds all that the compiler and the
// self-check know about it. An op that the device lacks runs on the host, through the CPU backend.
#pragma once

#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/formulas.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/rewrite.h"

// Says when an op just before the loss counts as part of the loss, which is reported in fp32.
// A sum or an activation may be the model's last op instead, and rewrite.c tells which it is.
typedef enum { ANE_IN_LOSS_NEVER, ANE_IN_LOSS_SOMETIMES, ANE_IN_LOSS_ALWAYS } ane_compiler_loss_use;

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

    const char *host_reason;          // This says why the op runs on the host, if it does.
    ane_compiler_target host_target;  // The op has this target if it is not on the device.
    unsigned depends;                 // An op without operands depends on this.
    ane_compiler_loss_use in_loss;
    ane_compiler_values values;
} ane_compiler_op;

const ane_compiler_op *ane_compiler_op_of(int op);
// Says why a node is on the host. Returns NULL if that is only because of its shape or neighbours.
const char *ane_compiler_host_reason(const ane_compiler_node *node);
ane_compiler_values ane_compiler_values_of(const ane_compiler_node *node);
