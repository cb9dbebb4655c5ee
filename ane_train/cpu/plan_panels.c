// Stores the result of a matmul in panels, as weights are stored, if every step that reads it can
// read panels. A hidden layer h [128, 256] then lies as [4, 128, 64], with h[r, c] at
// [c / 64, r, c % 64]. Later matmuls read it without packing, and a thread that computes whole
// panels writes memory that is all its own.
#include "ane_train/cpu/plan.h"

// A short panel gains nothing, and a single row has loops of its own.
enum { LEAST_ROWS = 16 };

static bool is_one_matmul(const ane_cpu_step *step) {
    return step->kind == ANE_CPU_KERNEL_MATMUL && step->matmul.matrices == 1;
}

static bool can_write_panels(const ane_cpu_step *step) {
    return is_one_matmul(step) && step->result && step->matmul.m >= LEAST_ROWS &&
           step->matmul.n > ANE_CPU_PANEL && step->matmul.n % ANE_CPU_PANEL == 0;
}

// Returns the view through which a matmul reads one of its operands, or NULL if it has none.
static ane_cpu_view *view_of(ane_cpu_step *step, int operand) {
    if (!is_one_matmul(step)) return NULL;
    if (operand == ANE_CPU_IN_OTHER) return &step->matmul.other;
    return operand == 0 ? &step->matmul.a : operand == 1 ? &step->matmul.b : NULL;
}

// Returns whether a step reads this operand as a matrix with `columns` columns, and could read it
// from panels.
static bool can_read_panels(ane_cpu_step *step, int operand, size_t columns) {
    if (step->kind == ANE_CPU_KERNEL_SUM_TO)
        return ane_cpu_loop_nest_sums_rows(&step->loops, columns);
    const ane_cpu_view *view = view_of(step, operand);
    return view && view->row_stride == columns;
}

static void lay_out(ane_cpu_view *view, size_t rows) {
    view->row_stride = view->block = ANE_CPU_PANEL;
    view->block_stride = rows * ANE_CPU_PANEL;
}

// Makes a step read this operand, which is the result of `from`, in panels.
static void read_panels(ane_cpu_step *step, int operand, const ane_cpu_matmul *from) {
    if (step->kind != ANE_CPU_KERNEL_SUM_TO) {
        lay_out(view_of(step, operand), from->m);
        return;
    }
    step->loops = (ane_cpu_loop_nest){
        .dims = {1, from->n / ANE_CPU_PANEL, from->m, ANE_CPU_PANEL},
        .strides = {{0, ANE_CPU_PANEL, 0, 1}, {0, from->m * ANE_CPU_PANEL, ANE_CPU_PANEL, 1}}};
}

typedef struct {
    // This matmul writes the tensor, and could write panels. It may be NULL.
    const ane_cpu_matmul *matmul;
    size_t able_readers;
} candidate;

// A result of the pass counts as a reader, and must stay row-major.
static bool is_chosen(const ane_cpu_plan *plan, const candidate *candidates, size_t tensor) {
    return candidates[tensor].matmul &&
           candidates[tensor].able_readers == plan->tensors[tensor].readers;
}

ane_status ane_cpu_plan_panels(ane_cpu_plan *plan) {
    candidate *candidates = ane_alloc(plan->tensor_count, sizeof *candidates);
    if (!candidates) return ANE_E_MEMORY;
    ane_cpu_step *end = plan->steps + plan->step_count;
    for (ane_cpu_step *step = plan->steps; step < end; step++) {
        for (int i = 0; i < ANE_CPU_STEP_INPUTS; i++) {
            candidate *read = &candidates[step->reads[i]];
            read->able_readers += read->matmul && can_read_panels(step, i, read->matmul->n);
        }
        if (can_write_panels(step)) candidates[step->result].matmul = &step->matmul;
    }
    for (ane_cpu_step *step = plan->steps; step < end; step++) {
        for (int i = 0; i < ANE_CPU_STEP_INPUTS; i++)
            if (is_chosen(plan, candidates, step->reads[i]))
                read_panels(step, i, candidates[step->reads[i]].matmul);
        if (is_chosen(plan, candidates, step->result)) lay_out(&step->matmul.c, step->matmul.m);
    }
    free(candidates);
    return ANE_OK;
}
