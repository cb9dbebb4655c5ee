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
    bool trainable;  // It is a parameter that is neither frozen nor a running statistic.
} ane_tensor_info;

// Lists the named tensors in the order that they were named, and gives NULL past the last one.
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
// Reads the gradient of a parameter, or of a watched input or activation, without the loss scale.
ANE_API ane_status ane_session_read_gradient(ane_session *session, const char *name, float *values,
                                             size_t count);
ANE_API ane_status ane_session_write_gradient(ane_session *session, const char *name,
                                              const float *values, size_t count);
// Has later passes keep this input's or activation's value and gradient, which are otherwise fused
// away or never computed.
ANE_API ane_status ane_session_watch(ane_session *session, const char *name);
// These save and load the parameters as safetensors. Loading takes F32, F16, BF16 and F64, and a
// failure changes nothing.
ANE_API ane_status ane_session_save(ane_session *session, const char *path);
ANE_API ane_status ane_session_load(ane_session *session, const char *path);
// Sets parameters of `to` from those of the same names in `from`, which may have another graph or
// backend: to = (1 - share) to + share from, so a share of 1 copies. `parameters` lists them as the
// config's field does, or is NULL for all that `to` has. A failure changes nothing.
ANE_API ane_status ane_session_copy_weights(ane_session *to, const ane_session *from,
                                            const char *parameters, float share);

// Batches without a copy

typedef enum {
    ANE_F32,
    ANE_I32,
    ANE_U8,  // A byte is divided by 255, except in an index input.
} ane_element;

// A batch is given as one pointer for each row.
typedef struct {
    ane_element element;
    int count;
    const void *const *rows;
    size_t row_length;  // A row has this many elements.
} ane_rows;

// Sets an ANE_BATCH input, or with no rows unsets it. The memory that the rows point to must not
// change while they are set.
ANE_API ane_status ane_session_feed(ane_session *session, const char *name, ane_rows rows);
// Sets what the input becomes after the next pass, so that it is staged while the device works.
ANE_API ane_status ane_session_feed_next(ane_session *session, const char *name, ane_rows rows);

// Passes. One that fails leaves the weights as they were.

typedef struct {
    float loss;  // This is 0 if the graph has no loss, or a forward pass lacked an input of it.
    int rows;    // The batch had this many rows.
    bool overflowed;  // Values left the backend's range: the gradients are of no use.
} ane_pass_info;

// Sets whether dropout and batch statistics are in force. A new session is training.
ANE_API void ane_session_set_training(ane_session *session, bool training);
// The scale multiplies the loss in fp16 backward passes, so that small gradients survive. The CPU
// computes in fp32 and does not use it. Unless you set it, the first backward pass finds it by
// trial.
ANE_API ane_status ane_session_set_loss_scale(ane_session *session, float scale);
// Computes the outputs and, if its inputs are set, the loss. In all four `out` may be NULL.
ANE_API ane_status ane_session_forward(ane_session *session, const ane_pass_info **out);
// Replaces the gradients. It includes its own forward pass, since a device runs both as one.
ANE_API ane_status ane_session_backward(ane_session *session, const ane_pass_info **out);
// Runs a backward pass, but adds `weight` times the new gradients to those held.
ANE_API ane_status ane_session_accumulate(ane_session *session, float weight,
                                          const ane_pass_info **out);
// Multiplies every gradient. A factor of 0 clears them, even after an overflow.
ANE_API void ane_session_scale_gradients(ane_session *session, float factor);
ANE_API double ane_session_gradient_norm(const ane_session *session);

// Updates. ane_optimizer is built on these, and so can an optimizer of your own be.

// A span is some of one parameter's elements, in no particular order. It may include padding, which
// is all zeros and is never read back.
typedef struct {
    float *value;
    const float *gradient;
    // These have a number for each element, which starts as 0 and is kept between updates. An
    // ane_optimizer on the same session uses them too.
    float *state[2];
    size_t count;
    const ane_tensor_info *parameter;
} ane_span;

// This is called from several threads at once, on different spans.
typedef void (*ane_update_fn)(const void *context, const ane_span *span);

// Applies `update` to every trainable parameter.
ANE_API ane_status ane_session_update(ane_session *session, ane_update_fn update,
                                      const void *context);
// Runs backward and update in one. That is faster, since gradients are used at once and not kept.
// If the pass overflows, nothing is updated.
ANE_API ane_status ane_session_step(ane_session *session, ane_update_fn update, const void *context,
                                    const ane_pass_info **out);

// What ran

typedef struct {
    const char *backend;   // This is "ane", "sim" or "cpu", whichever really runs the passes.
    const char *fallback;  // This says why the backend or rung is not the first choice, or is NULL.
    const char *route;     // This is "client" or "memory", or NULL where there is no route.
    const char *rung;      // This is NULL on the CPU.
    const char *kernels;   // This is the CPU's instruction set, such as "avx2".
    int threads;
    bool half_precision;  // Passes are in fp16, so that the loss scale matters.
    float loss_scale;
    // This counts the calls that set an input, to tell whether what you fed is still there.
    int64_t input_changes;
    // These count the programs of backward passes, without their self-checks.
    int64_t compiles, cache_hits, evaluations;
    // These count all others: forward passes, self-checks and trials of the loss scale.
    int64_t other_compiles, other_evaluations;
    // The device did this share of the latest backward pass's multiply-adds. It is 1 for most
    // models, so see `programs_per_step`.
    double device_share;
    double compile_seconds;  // This and the next two cover backward passes only.
    // This is the wait for evaluations. On "sim" it is CPU time, not an ANE's.
    double device_seconds;
    double host_seconds;  // This is all else: staging, host partitions, updates and blobs.
    // These two describe the latest backward pass, and are 0 on the CPU.
    int64_t programs_per_step;    // This counts evaluations of a program.
    int64_t host_bytes_per_step;  // The host wrote to and read from surfaces this many bytes.
    // With ANE_BACKEND_AUTO on a Neural Engine, this sentence estimates a training step's time
    // there and on the CPU. Otherwise it is NULL.
    const char *expectation;
} ane_session_info;

ANE_API const ane_session_info *ane_session_describe(ane_session *session);

typedef struct {
    const char *text;  // This is the program's MIL.
    const void *blob;  // This is the weight file that the text names, or NULL.
    size_t blob_size;
    const char *blob_path;  // It is relative to the program's folder, such as "weights/weight.bin".
    const char *ports;      // This JSON says which tensor lies where in each input and output.
} ane_program_info;

// Lists the latest pass's MIL programs in the order that they ran, and gives NULL past the last.
ANE_API const ane_program_info *ane_session_program(ane_session *session, size_t index);

// This says where a tensor lies in the device's memory, as fp16.
typedef struct {
    void *io_surface;  // This IOSurfaceRef can be shared with Metal. It is NULL on the simulator.
    void *base;        // This is the surface's first byte.
    size_t bytes;      // This is the surface's size.
    size_t offset;     // The tensor's first element lies here. This and the strides are in bytes.
    size_t row_stride, column_stride;
    int rows, columns;  // The leading axes are collapsed into the rows.
} ane_surface_info;

// Finds a tensor that was in a port of the latest pass. The result is valid until the next pass.
ANE_API ane_status ane_session_surface(ane_session *session, const char *name,
                                       const ane_surface_info **out);
