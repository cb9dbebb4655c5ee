// A compiled program: its MIL text, and where each tensor enters or leaves it.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/compiler/layout.h"

#define ANE_BLOB_PATH "weights/weight.bin"

typedef enum {
    ANE_PORT_TENSOR_INPUT,     // An input that holds a node's value.
    ANE_PORT_TENSOR_FILL,      // An input that holds `scalar` in every element.
    ANE_PORT_TENSOR_TRIANGLE,  // An input that holds ones up to the diagonal, and zeros after it.
    ANE_PORT_TENSOR_BAKED,     // A constant in the blob that holds a node's value.
    ANE_PORT_TENSOR_OUTPUT,
} ane_compiler_port_tensor_kind;

// A port tensor is a tensor in a port or in the blob. If its layout has more elements than its
// node, each group holds a copy of the node.
typedef struct {
    ane_compiler_port_tensor_kind kind;
    int node;  // This is -1 for a fill or a triangle.
    float scalar;
    ane_compiler_layout layout;
    int port;       // Inputs and outputs are each numbered from 0.
    int first_row;  // A packed port holds its tensors one below the other.
    size_t record;  // A baked tensor has this offset in the blob.
} ane_compiler_port_tensor;

// A port is an input or an output of the program, of shape [1, dims...].
typedef struct {
    char name[8];
    int dims[ANE_AXES];
} ane_compiler_port;

typedef struct {
    ane_text text;
    char *ports_json;  // This is the text of ports.json.
    ane_compiler_port_tensor *tensors;
    int tensor_count;
    ane_compiler_port *ports;  // The inputs come first, and then the outputs.
    int input_count, output_count;
    bool packed;  // Several tensors share the one input.
} ane_compiler_program;

// Returns the index in `ports` of the port that holds `tensor`, which is not baked.
static inline int ane_compiler_port_index(const ane_compiler_program *program,
                                          const ane_compiler_port_tensor *tensor) {
    return tensor->port + (tensor->kind == ANE_PORT_TENSOR_OUTPUT ? program->input_count : 0);
}

// Returns the bytes of a baked tensor in the blob, which holds its padding too.
size_t ane_compiler_baked_bytes(const ane_compiler_port_tensor *tensor);
void ane_compiler_program_free(ane_compiler_program *program);
