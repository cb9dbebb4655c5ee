// Part of <ane_train.h>: running a graph. A session holds the fp32 weights and runs forward and
// backward passes on one backend.
#pragma once

// Borrows `graph`, which must outlive the session and gain no more nodes. Draws the weights.
ANE_API ane_status ane_session_create(const ane_graph *graph, const ane_config *config,
                                      ane_session **out);
ANE_API void ane_session_free(ane_session *session);

// Tensors by name. Values are fp32 in PyTorch's layout, and `count` is their number.

typedef enum {
    ANE_TENSOR_INPUT,
    ANE_TENSOR_PARAMETER,
    ANE_TENSOR_ACTIVATION,
} ane_tensor_kind;

typedef struct {
    const char *name;
    ane_tensor_kind kind;
    ane_shape shape;
    size_t count;
    bool trainable;  // A parameter that is neither frozen nor a running statistic.
} ane_tensor_info;

// Lists the named tensors in the order that they were named. NULL past the last one.
ANE_API const ane_tensor_info *ane_session_tensor(const ane_session *session, size_t index);
// Sets a parameter or an input. Fewer rows of an ANE_BATCH input make a short batch. An activation
// keeps what is written, in place of being computed, until NULL is written.
ANE_API ane_status ane_session_write(ane_session *session, const char *name, const float *values,
                                     size_t count);
ANE_API ane_status ane_session_write_indices(ane_session *session, const char *name,
                                             const int32_t *indices, size_t count);
// Reads a parameter, an input, or an output or watched activation of the latest pass. Of a tensor
// with a batch axis, `count` may cover just the first rows.
ANE_API ane_status ane_session_read(ane_session *session, const char *name, float *values,
                                    size_t count);
// The loss's gradient for a parameter, or for a watched input or activation. Never loss-scaled.
ANE_API ane_status ane_session_read_gradient(ane_session *session, const char *name, float *values,
                                             size_t count);
ANE_API ane_status ane_session_write_gradient(ane_session *session, const char *name,
                                              const float *values, size_t count);
// Has later passes keep this input's or activation's value and gradient, which are otherwise fused
// away or never computed.
ANE_API ane_status ane_session_watch(ane_session *session, const char *name);
// The parameters, as safetensors. Loading takes F32, F16, BF16 and F64, and all or nothing.
ANE_API ane_status ane_session_save(ane_session *session, const char *path);
ANE_API ane_status ane_session_load(ane_session *session, const char *path);

// Batches without a copy

typedef enum {
    ANE_F32,
    ANE_I32,
    ANE_U8,  // Divided by 255, except in an index input.
} ane_element;

// One pointer for each row of the batch.
typedef struct {
    ane_element element;
    int count;
    const void *const *rows;
    size_t row_length;  // In elements.
} ane_rows;

// Sets an ANE_BATCH input, or with no rows unsets it. The memory that the rows point to must not
// change while they are set.
ANE_API ane_status ane_session_feed(ane_session *session, const char *name, ane_rows rows);
// Sets what the input becomes after the next pass, so that it is staged while the device works.
ANE_API ane_status ane_session_feed_next(ane_session *session, const char *name, ane_rows rows);

// Passes. One that fails leaves the weights as they were.

typedef struct {
    float loss;       // 0 if the graph has none, or if a forward pass lacked an input of it.
    int rows;         // In the batch.
    bool overflowed;  // Values left the backend's range: the gradients are of no use.
} ane_pass_info;

// Whether dropout and batch statistics are in force. A new session is training.
ANE_API void ane_session_set_training(ane_session *session, bool training);
// Multiplies the loss in fp16 backward passes, so that small gradients survive. Unused on the CPU.
ANE_API ane_status ane_session_set_loss_scale(ane_session *session, float scale);
// Computes the outputs and, if its inputs are set, the loss. In all four `out` may be NULL.
ANE_API ane_status ane_session_forward(ane_session *session, const ane_pass_info **out);
// Replaces the gradients. It includes its own forward pass, since a device runs both as one.
ANE_API ane_status ane_session_backward(ane_session *session, const ane_pass_info **out);
// As backward, but adds `weight` times the new gradients to those held.
ANE_API ane_status ane_session_accumulate(ane_session *session, float weight,
                                          const ane_pass_info **out);
// Multiplies every gradient. A factor of 0 clears them, even after an overflow.
ANE_API void ane_session_scale_gradients(ane_session *session, float factor);
ANE_API double ane_session_gradient_norm(const ane_session *session);

// Updates. ane_optimizer is built on these, and so can an optimizer of your own be.

// A run of one parameter's elements, in no particular order. It may include padding, which is all
// zeros and is never read back.
typedef struct {
    float *value;
    const float *gradient;
    float *state[2];  // Per element, zero at first, and kept from one update to the next.
    size_t count;
    const ane_tensor_info *parameter;
} ane_span;

// Called from several threads at once, on different spans.
typedef void (*ane_update_fn)(const void *context, const ane_span *span);

// Applies `update` to every trainable parameter.
ANE_API ane_status ane_session_update(ane_session *session, ane_update_fn update,
                                      const void *context);
// Backward and update in one, which is faster: gradients are used as they appear, and not kept.
// If the pass overflows, nothing is updated.
ANE_API ane_status ane_session_step(ane_session *session, ane_update_fn update, const void *context,
                                    const ane_pass_info **out);

// What ran

typedef struct {
    const char *backend;   // "ane", "sim" or "cpu": what really runs the passes.
    const char *fallback;  // Why that, or the rung, is not the first choice. NULL if it is.
    const char *route;     // "client" or "memory". NULL where there is none.
    const char *rung;      // NULL on the CPU.
    const char *kernels;   // The CPU's instruction set, such as "avx2".
    int threads;
    bool half_precision;  // Passes are in fp16, so that the loss scale matters.
    float loss_scale;
    int64_t input_changes;  // Calls that set an input: tells whether what you fed is still there.
    // These count the programs of backward passes, without their self-checks.
    int64_t compiles, cache_hits, evaluations;
    // These count all other programs and evaluations: forward passes and self-checks.
    int64_t other_compiles, other_evaluations;
    double device_share;     // Of the latest backward pass's multiply-adds, from 0 to 1.
    double compile_seconds;  // For backward passes, as are the next two.
    double device_seconds;   // Waiting for evaluations. On "sim" this is CPU time, not an ANE's.
    double host_seconds;     // All else: staging, host parts, updates and blobs.
    // These two describe the latest backward pass, and are 0 on the CPU.
    int64_t programs_per_step;    // Evaluations of a program.
    int64_t host_bytes_per_step;  // Bytes that the host writes to and reads from surfaces.
} ane_session_info;

ANE_API const ane_session_info *ane_session_describe(ane_session *session);

typedef struct {
    const char *text;  // MIL.
    const void *blob;  // The weight file that the text names, or NULL.
    size_t blob_size;
    const char *blob_path;  // Relative to the program's folder, such as "weights/weight.bin".
    const char *ports;      // JSON: which tensor lies where in each input and output.
} ane_program_info;

// Lists the MIL programs of the latest pass, in the order that they ran. NULL past the last one.
ANE_API const ane_program_info *ane_session_program(ane_session *session, size_t index);

// Where a tensor lies in the device's memory, as fp16.
typedef struct {
    void *io_surface;  // An IOSurfaceRef, to share with Metal. NULL on the simulator.
    void *base;        // The surface's first byte.
    size_t bytes;      // The surface's size.
    size_t offset;     // Of the tensor's first element, in bytes, as are the strides.
    size_t row_stride, column_stride;
    int rows, columns;  // Leading axes are folded into the rows.
} ane_surface_info;

// For a tensor that was in a port of the latest pass. Valid until the next pass.
ANE_API ane_status ane_session_surface(ane_session *session, const char *name,
                                       const ane_surface_info **out);
