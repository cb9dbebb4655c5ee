// A plan is what the simulator compiles a program to: simple steps over strided views of buffers.
#pragma once

#include "ane_train/devices/sim/functions.h"
#include "ane_train/devices/sim/kernels.h"

enum { SIM_MAX_RANK = 10, SIM_MAX_VIEWS = 4 };  // A tile splits each of five axes in two.

#define SIM_MAX_ELEMENTS 0x1p31  // In a tensor, and in all that are alive at once.

// Offsets and strides count fp16 elements. A stride of 0 repeats.
typedef struct {
    size_t buffer;
    ptrdiff_t offset;
    int rank;
    ptrdiff_t dims[SIM_MAX_RANK], strides[SIM_MAX_RANK];
} sim_view;

typedef enum {
    SIM_TEMPORARY,  // Shares memory with those that are not alive at the same time.
    SIM_CONSTANT,
    SIM_SURFACE,  // Its data is set for each evaluation.
} sim_storage;

typedef struct {
    sim_storage storage;
    size_t count;
    size_t first_step, last_step;  // That use a temporary.
    size_t position;               // Of a temporary in the arena.
    ane_half *data;
} sim_buffer;

// Each step walks all but the last two axes of its views, and works on the matrices that remain.
// The first view is the result.
typedef enum {
    SIM_ADMIT,
    SIM_COPY,
    SIM_READ_FP32,   // Rounds an fp32 input port to fp16.
    SIM_WRITE_FP32,  // Widens fp16 into an fp32 output port.
    SIM_MAP,
    SIM_COMBINE,
    SIM_SELECT,  // The condition, then the two choices.
    SIM_GATHER,  // Folds into fp32 totals, whose strides are 0 along the axes being reduced.
    SIM_ROUND,   // fp32 totals, divided by `number`, to fp16.
    SIM_PRODUCT,
    SIM_PATCHES,  // A plane to [taps, positions].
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
    ptrdiff_t width;      // Of the result's planes, for patches.
    bool counts_padding;  // In an average.
} sim_step;

// Starts as {0} but for the first two fields. A failure sticks, and later calls do nothing.
typedef struct {
    bool wide, away;  // The accumulator and the rounding: see kernels.h.
    ane_status status;
    sim_buffer *buffers;
    size_t buffer_count, buffer_capacity;
    sim_step *steps;
    size_t step_count, step_capacity;
    ane_half *arena;
    void *scratch;  // For products.
} sim_plan;

// Views

// Dense, and in no buffer yet.
sim_view ane_sim_dense_view(const mil_shape *shape);
mil_shape ane_sim_shape_of(const sim_view *view);
bool ane_sim_is_dense(const sim_view *view);
// Repeats a view to fill `shape`, by NumPy's rules.
sim_view ane_sim_broadcast(sim_view view, const mil_shape *shape);
sim_view ane_sim_swap_axes(sim_view view, int a, int b);
sim_view ane_sim_slice(sim_view view, int axis, ptrdiff_t begin, ptrdiff_t step, ptrdiff_t count);

// Building. The views that these give are dense, and they take any.

sim_view ane_sim_tensor(sim_plan *plan, sim_storage storage, const mil_shape *shape);
// Fails the plan, because the simulator has no code for the op. The view that it gives is a scalar.
sim_view ane_sim_unsupported(sim_plan *plan, mil_opcode op);
sim_view ane_sim_scalar(sim_plan *plan, float value);
// The step's views must agree in rank, and in all but their last two dimensions.
void ane_sim_add_step(sim_plan *plan, sim_step step);
// For SIM_ADMIT and SIM_COPY. Broadcasts `from`.
void ane_sim_move(sim_plan *plan, sim_step_kind kind, sim_view from, sim_view to);
sim_view ane_sim_densify(sim_plan *plan, sim_view x);
sim_view ane_sim_reshape(sim_plan *plan, sim_view x, const mil_shape *shape);
sim_view ane_sim_map(sim_plan *plan, sim_function function, sim_view x);
sim_view ane_sim_combine(sim_plan *plan, mil_opcode op, sim_view x, sim_view y);
sim_view ane_sim_select(sim_plan *plan, sim_view condition, sim_view yes, sim_view no);
// Sum, mean, max or min over a set of axes, which remain with size 1.
sim_view ane_sim_reduce(sim_plan *plan, mil_opcode op, sim_view x, unsigned axes);
// Of the last two axes, broadcasting the others. One of those two must have a stride of 1.
sim_view ane_sim_product(sim_plan *plan, sim_view a, sim_view b);

// Gives the temporaries their memory, and tells of any failure so far.
ane_status ane_sim_plan_finish(sim_plan *plan);
// Allocates nothing. One thread at a time.
void ane_sim_plan_run(const sim_plan *plan);
void ane_sim_plan_free(sim_plan *plan);
