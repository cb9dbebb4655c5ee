// The simulator compiles a program to a plan, which is a list of simple steps over strided views of
// buffers.
#pragma once

#include "ane_train/devices/sim/kernels.h"
#include "ane_train/devices/sim/unary_functions.h"

// The rank reaches 10 because `tile` splits each of five axes in two.
enum { SIM_MAX_RANK = 10, SIM_MAX_VIEWS = 4 };

// This limits one tensor, and also the sum of all that are in use at once.
#define SIM_MAX_ELEMENTS 0x1p31

// Offsets and strides count fp16 elements. A stride of 0 repeats one element along its axis.
typedef struct {
    size_t buffer;
    ptrdiff_t offset;
    int rank;
    ptrdiff_t dims[SIM_MAX_RANK], strides[SIM_MAX_RANK];
} sim_view;

typedef enum {
    SIM_TEMPORARY,  // It shares memory with temporaries that are in use at other times.
    SIM_CONSTANT,
    SIM_SURFACE,  // Its data is set for each evaluation.
} sim_storage;

typedef struct {
    sim_storage storage;
    size_t count;
    size_t first_step, last_step;  // These are the first and last steps that use a temporary.
    size_t position;               // This is a temporary's offset in the arena.
    ane_half *data;
} sim_buffer;

// Each step walks all but the last two axes of its views, and works on the matrices that remain.
// The first view is the result.
typedef enum {
    SIM_READ_FP16,
    SIM_COPY,
    SIM_READ_FP32,   // Rounds an fp32 input port to fp16.
    SIM_WRITE_FP32,  // Widens fp16 into an fp32 output port.
    SIM_MAP,
    SIM_COMBINE,
    SIM_SELECT,  // It reads a condition, and then the two choices.
    // It reduces into fp32 totals, which start at `number`. Their strides are 0 along the axes that
    // are reduced.
    SIM_REDUCE,
    SIM_ROUND,   // It divides fp32 totals by `number`, and rounds them to fp16.
    SIM_MATMUL,  // It reads two factors, and then the bias.
    // It copies a plane into a [taps, positions] matrix, so that a convolution becomes a matmul. A
    // tap is one element of the kernel.
    SIM_PATCHES,
    SIM_POOL,
} sim_step_kind;

typedef struct {
    sim_step_kind kind;
    mil_opcode op;
    int view_count;
    sim_view views[SIM_MAX_VIEWS];
    sim_function function;
    float number;
    mil_window window;
    ptrdiff_t width;      // For SIM_PATCHES, this is the width of the convolution's result.
    bool counts_padding;  // An average pool divides by a count that includes the padding.
} sim_step;

// Set the first two fields, and zero the rest. After a failure, `status` keeps it and later calls
// do nothing.
typedef struct {
    // These choose the accumulator and the rounding, which kernels.h describes.
    bool wide, away;
    ane_status status;
    sim_buffer *buffers;
    size_t buffer_count, buffer_capacity;
    sim_step *steps;
    size_t step_count, step_capacity;
    ane_half *arena;
    void *scratch;  // This is the matmul kernel's working memory.
} sim_plan;

// Views

// Gives a dense, row-major view of this shape. The caller sets its buffer.
sim_view ane_sim_dense_view(const mil_shape *shape);
mil_shape ane_sim_shape_of(const sim_view *view);
bool ane_sim_is_dense(const sim_view *view);
// Repeats a view to fill `shape`, by NumPy's rules.
sim_view ane_sim_broadcast(sim_view view, const mil_shape *shape);
sim_view ane_sim_swap_axes(sim_view view, int a, int b);
sim_view ane_sim_slice(sim_view view, int axis, ptrdiff_t begin, ptrdiff_t step, ptrdiff_t count);

// The calls below add steps to a plan. They accept views with any strides, and give dense views.

sim_view ane_sim_tensor(sim_plan *plan, sim_storage storage, const mil_shape *shape);
// Fails the plan, because the simulator has no code for the op. The view that it gives is a scalar.
sim_view ane_sim_unsupported(sim_plan *plan, mil_opcode op);
sim_view ane_sim_scalar(sim_plan *plan, float value);
// The step's views must agree in rank, and in all but their last two dimensions.
void ane_sim_add_step(sim_plan *plan, sim_step step);
// Adds a step that copies `from`, broadcast if need be, to `to`. `kind` is SIM_READ_FP16, SIM_COPY,
// SIM_READ_FP32 or SIM_WRITE_FP32.
void ane_sim_move(sim_plan *plan, sim_step_kind kind, sim_view from, sim_view to);
sim_view ane_sim_densify(sim_plan *plan, sim_view x);
sim_view ane_sim_reshape(sim_plan *plan, sim_view x, const mil_shape *shape);
sim_view ane_sim_map(sim_plan *plan, sim_function function, sim_view x);
sim_view ane_sim_combine(sim_plan *plan, mil_opcode op, sim_view x, sim_view y);
sim_view ane_sim_select(sim_plan *plan, sim_view condition, sim_view yes, sim_view no);
// Takes the sum, mean, maximum or minimum over a bit set of axes, which remain with size 1.
sim_view ane_sim_reduce(sim_plan *plan, mil_opcode op, sim_view x, unsigned axes);
// Multiplies the matrices in the last two axes, and broadcasts the other axes. In each operand, one
// of the last two axes must have a stride of 1. The sums start from `bias`, which is broadcast.
sim_view ane_sim_matmul(sim_plan *plan, sim_view a, sim_view b, sim_view bias);

// Gives the temporaries their memory. Fails if any earlier call on the plan failed.
ane_status ane_sim_plan_allocate(sim_plan *plan);
// Runs the steps, and allocates nothing. Only one thread at a time may run a plan.
void ane_sim_plan_run(const sim_plan *plan);
void ane_sim_plan_free(sim_plan *plan);
