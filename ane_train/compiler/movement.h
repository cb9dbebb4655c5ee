// The rules for the ops that only move elements. They run on the device only if an operand is there
// already, as none is worth a transfer.
#pragma once

#include "ane_train/compiler/emit.h"
#include "ane_train/compiler/place.h"
#include "ane_train/compiler/rewrite.h"

// These are in movement_permute.c.
ane_compiler_rewrite_rule ane_compiler_rewrite_permute;
ane_compiler_layout_rule ane_compiler_place_permute;
ane_compiler_emit_rule ane_compiler_emit_permute;

// These are in movement_slice.c. The layout rule serves all three ops.
ane_compiler_rewrite_rule ane_compiler_decompose_slice;
ane_compiler_layout_rule ane_compiler_place_slice;
ane_compiler_emit_rule ane_compiler_emit_slice, ane_compiler_emit_unslice, ane_compiler_emit_concat;
