// The product of one row A [1, k] with a large matrix B [k, n], as in writing text a token at a
// time. Each element of B is used once, so the speed is that of reading B from memory. These loops
// therefore read B where it is stored, from front to back, and pack nothing.
#include "ane_train/cpu/kernels/matmul.h"

// A smaller B stays in the cache from one pass to the next, where the general loops do as well.
enum { LEAST_ELEMENTS = 1 << 14 };

static bool is_transposed_tensor(const ane_cpu_operand *b) {
    return b->view.transposed && !b->view.block && !b->feed;
}

bool ane_cpu_is_row_product(const job *j) {
    const ane_cpu_matmul *matmul = j->matmul;
    return matmul->m == 1 && matmul->k * matmul->n >= LEAST_ELEMENTS && !j->step->parameter &&
           !j->a.from.feed && (is_transposed_tensor(&j->b) || stored_panel(j, 0, 0));
}

// Computes sums [width] = a [k] times panel [k, width].
static void times_panel(const float *a, const float *panel, size_t k, size_t width, float *sums) {
    vec totals[ANE_CPU_PANEL / LANES] = {0};
    for (size_t term = 0; term < k; term++, panel += width) {
        UNROLL
        for (size_t i = 0; i < ANE_CPU_PANEL / LANES; i++)
            if (i * LANES < width) totals[i] += splat(a[term]) * load(panel + i * LANES);
    }
    UNROLL
    for (size_t i = 0; i < ANE_CPU_PANEL / LANES; i++)
        if (i * LANES < width) store(sums + i * LANES, totals[i]);
}

// Computes the dot product of a [k] with each of the rows [count, k]. Four sums take turns along
// one row, which hides the latency of a multiply-add and still reads memory in order.
static void times_rows(const float *a, const float *rows, size_t k, size_t count, float *sums) {
    for (size_t row = 0; row < count; row++, rows += k) {
        vec totals[4] = {0};
        size_t term = 0;
        for (; term + 4 * LANES <= k; term += 4 * LANES) {
            UNROLL
            for (size_t i = 0; i < 4; i++)
                totals[i] += load(a + term + i * LANES) * load(rows + term + i * LANES);
        }
        for (; term < k; term += LANES)
            totals[0] += load_some(a + term, k - term) * load_some(rows + term, k - term);
        sums[row] = lane_sum((totals[0] + totals[1]) + (totals[2] + totals[3]));
    }
}

void ane_cpu_multiply_row(const job *j, size_t column, size_t columns) {
    const float *a = j->a.from.data;
    size_t k = j->matmul->k;
    if (is_transposed_tensor(&j->b))
        times_rows(a, j->b.data + column * k, k, columns, j->sums);
    else
        times_panel(a, stored_panel(j, 0, column), k, j->matmul->width, j->sums);
}
