// A compiled program: its MIL text, and where each tensor enters or leaves it.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/compiler/device_graph.h"

#define ANE_BLOB_PATH "weights/weight.bin"

typedef enum {
    ANE_PORT_TENSOR_INPUT,     // An input that holds a node's value.
    ANE_PORT_TENSOR_FILL,      // An input that holds `scalar` in every element.
    ANE_PORT_TENSOR_TRIANGLE,  // An input that holds ones up to the diagonal, and zeros after it.
    ANE_PORT_TENSOR_BAKED,     // A constant in the blob that holds a node's value, or a fill.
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
    // The host does not touch it. It is an input that an earlier program wrote, or an output that
    // only later programs read.
    bool resident;
    bool dirty[ANE_AXES];  // Its padding on this MIL axis may not be zero, as a program wrote it.
    int instruction;       // This instruction makes an output, before it gets its port's shape.
} ane_compiler_port_tensor;

// A port is an input or an output of the program, of shape [1, dims...].
typedef struct {
    char name[8];
    int dims[ANE_AXES];
    int buffer;  // Ports of any programs that have the same number bind the same surface.
} ane_compiler_port;

// Says what becomes of a value that a program computes, once it leaves that program.
typedef struct {
    bool to_host;   // The host converts it to fp32.
    bool resident;  // Later programs read it from its surface, and the host never does.
    bool linked;    // Some later program reads it from its surface.
    bool guarded;   // The program's guard watches it for overflow.
    const ane_compiler_port_tensor *output;  // This is set once the program has been emitted.
} ane_compiler_crossing;

typedef struct {
    // The emitter reads these three, which the caller sets.
    const ane_compiler_graph *graph;
    const ane_compiler_crossing *crossings;  // There is one for each node, or this is NULL.
    // The guard is a last output of one element, which is 0 unless a guarded value overflowed. This
    // is its node, or 0 if the program has no guard.
    int guard;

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

// Returns the magnitude from which a program's output counts as an overflow. Sums overflow at
// 32768, and the device has no NaN to show it. Training keeps a margin, because an overflow inside
// a program may reach the outputs only as a large value.
static inline float ane_compiler_overflow_limit(const ane_compiler_graph *graph) {
    return graph->backward ? 16384 : 32768;
}

// Whether two port tensors hold the same elements in the same places.
bool ane_compiler_same_contents(const ane_compiler_port_tensor *a,
                                const ane_compiler_port_tensor *b);
// Sets the strides of a tensor's three MIL axes, and returns its offset in its port. The port's
// channels are `plane_stride` apart and its rows `row_stride`, which a baked tensor ignores. All of
// these count elements.
size_t ane_compiler_tensor_strides(const ane_compiler_program *program,
                                   const ane_compiler_port_tensor *tensor, size_t plane_stride,
                                   size_t row_stride, size_t *strides);
// Returns the bytes of a baked tensor in the blob, which holds its padding too.
size_t ane_compiler_baked_bytes(const ane_compiler_port_tensor *tensor);
void ane_compiler_program_free(ane_compiler_program *program);
