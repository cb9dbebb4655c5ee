// Links programs, so that one's output surface is a later one's input and the host copies nothing.
#pragma once

#include "ane_train/compiler/compiler.h"

// Whether the rung lets programs share surfaces.
bool ane_compiler_shares_surfaces(ane_rung rung);
// Whether a program that wants the value of `source` in this layout can take it from the surface
// that an earlier program wrote.
bool ane_compiler_can_link(const ane_compiler_graph *graph, const ane_compiler_node *source,
                           const ane_compiler_layout *wanted);
// Sets the result's `crossings`, and the `guard` of each program that needs one. Call it before the
// programs are emitted.
ane_status ane_compiler_find_crossings(ane_compiler_result *result);
// Sets each port's `buffer`, and the result's `buffers`. Call it after the programs are emitted.
ane_status ane_compiler_assign_buffers(ane_compiler_result *result);
