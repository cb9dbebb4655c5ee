// The state of one compiled program while it is in use: its blob, its surfaces, and what they hold.
// A buffer set is one surface for each port. A program may have two sets, so that the next batch is
// written into one while the device evaluates the other.
#pragma once

#include "ane_train/runtime/workspace.h"

// A program's port, and the buffer of the workspace that it binds.
typedef struct {
    ane_runtime_buffer *buffer;
    int index;  // This is the port's position in a binding.
} ane_runtime_port;

enum { ANE_RUNTIME_SAMPLES = 32 };

// What is known about one port tensor.
typedef struct {
    // These two point into `own`, or into the buffer if that holds this tensor alone.
    uint64_t *versions;
    bool *overflowed;
    ane_runtime_contents own;
    bool stale;       // The staging that is under way must write it.
    float real_size;  // An input's real values were about this large at the latest self-check.
    // An output had these elements in the latest comparison with the CPU.
    float samples[ANE_RUNTIME_SAMPLES];
} ane_runtime_tensor_state;

// These numbers determine a set of test inputs for the self-check.
typedef struct {
    uint64_t key;
    // Gradients are drawn up to the second size, and other values up to the first. Both are powers
    // of two.
    float amplitude, gradient_size;
    bool has_real_sizes;  // Each input's `real_size` multiplies the amplitude.
} ane_runtime_draw;

typedef struct {
    int partition;
    const ane_compiler_program *compiled;
    ane_mil_blob blob;  // A blob of frozen weights is freed once the program is loaded.
    size_t blob_size;
    ane_program_info info;
    ane_hash text_key, key;  // The first hashes the text, and the second the blob too.
    unsigned blob_depends;   // This is the union of the baked tensors' dependencies.
    uint64_t baked_version;  // The blob holds this version of the parameters.
    bool purge_on_unload;    // Its weights keep changing, so the system's cache need not keep it.

    ane_device_lease lease;
    ane_runtime_port *ports;
    ane_runtime_tensor_state *states;  // There is one for each port tensor.
    int buffer_set;                    // The latest evaluation used this set.
    bool has_two_sets;                 // Some port is double-buffered.
    bool looks_ahead;                  // The next batch is staged during an evaluation.
    bool streams;                      // The next batch is also submitted then.
    bool ahead;  // The other set is being evaluated, and the program is pinned.
    uint64_t ahead_serial, ahead_version;  // That evaluation has these inputs and parameters.

    int until_check;  // This counts the evaluations left before the next self-check.
    bool checked;
    bool checking;             // A self-check is under way, which reads the resident outputs too.
    uint64_t checked_version;  // The latest self-check saw this version of the blob.
    ane_runtime_draw draw;     // The latest self-check used these inputs.
} ane_runtime_program;

// Refers to a port tensor of some program, or to none if `program` is NULL.
typedef struct {
    ane_runtime_program *program;
    int tensor;
} ane_runtime_tensor_ref;
