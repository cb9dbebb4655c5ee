// Tells users which of their tensors each port holds.
#pragma once

#include "ane_train/compiler/compiler.h"

typedef struct {
    const char *name;  // This is NULL for a tensor that the user has not named.
    const char *role;  // docs/lowering.md lists the roles.
} ane_compiler_label;

// Returns the user's entry for an INPUT or a PARAMETER node, or NULL if there is none.
const ane_graph_name *ane_compiler_find_leaf(const ane_graph *user_graph,
                                             const ane_compiler_node *node);
ane_compiler_label ane_compiler_label_of(const ane_compiler_result *result,
                                         const ane_compiler_port_tensor *tensor);
// Sets the program's `ports_json`.
ane_status ane_compiler_describe_ports(const ane_compiler_result *result,
                                       ane_compiler_program *program);
