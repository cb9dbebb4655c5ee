// Tells users which of their tensors each port holds, and what stays on the host.
#pragma once

#include "ane_train/compiler/compiler.h"

typedef struct {
    const char *name;  // This is NULL for a tensor that the user has not named.
    const char *role;  // docs/programs.md lists the roles.
} ane_compiler_label;

ane_compiler_label ane_compiler_label_of(const ane_compiler_result *result,
                                         const ane_compiler_port_tensor *tensor);
// Returns a name such as "matmul" or "patches".
const char *ane_compiler_op_name(const ane_compiler_node *node);
// Returns a short phrase that says why the host computes a node, or NULL if it does not.
const char *ane_compiler_why_on_host(const ane_compiler_result *result, int id);
// Sets the program's `ports_json`.
ane_status ane_compiler_describe_ports(const ane_compiler_result *result,
                                       ane_compiler_program *program);
