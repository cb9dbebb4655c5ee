// Writes the instructions by which tensors enter and leave a program. A port's rows are at least 64
// elements long, whatever it holds.
#pragma once

#include "ane_train/compiler/mil_builder.h"

// Brings `tensor` into the program, and returns it in its layout. If `may_convert`, the port may
// hold it in another layout that is faster for the host to write.
ane_compiler_padded ane_compiler_mil_input(ane_compiler_mil_builder *mil,
                                           ane_compiler_port_tensor tensor, bool may_convert);
// Makes x, which is the value of `node` in `layout`, an output of the program.
void ane_compiler_mil_output(ane_compiler_mil_builder *mil, int node, ane_compiler_padded x,
                             const ane_compiler_layout *layout, bool may_convert);
// Names and shapes the ports, once all port tensors are known. If this sets the program's `packed`,
// the caller must build the instructions again, so that they slice the one input.
ane_status ane_compiler_mil_lay_out_ports(ane_compiler_mil_builder *mil, bool pack);
// Returns a vector along `axis` that is 1 where x has elements and 0 where it has padding.
ane_compiler_padded ane_compiler_mil_mask(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                          int axis);
// Returns x with zeros in its padding along `axis`.
ane_compiler_padded ane_compiler_mil_clean(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                           int axis);
