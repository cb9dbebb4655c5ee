// Matrix products.
#include "ane_train/cpu/kernels/kernels.h"

enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2, PANEL = TILE_VECTORS * LANES };
enum { DEPTH = 256 };

static void tile(size_t rows, size_t columns, size_t depth, ane_matrix a, const float *b, float *c,
                 size_t c_stride, bool add) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    size_t offsets[TILE_ROWS];
    for (size_t i = 0; i < TILE_ROWS; i++) offsets[i] = ANE_MIN(i, rows - 1) * a.row_stride;
    for (size_t p = 0; p < depth; p++) {
        UNROLL
        for (size_t i = 0; i < TILE_ROWS; i++) {
            float value = a.data[offsets[i] + p * a.column_stride];
            UNROLL
            for (size_t j = 0; j < TILE_VECTORS; j++)
                sums[i][j] += value * load(b + p * PANEL + j * LANES);
        }
    }
    UNROLL
    for (size_t i = 0; i < TILE_ROWS; i++) {
        UNROLL
        for (size_t j = 0; j < TILE_VECTORS; j++) {
            if (i >= rows || j * LANES >= columns) continue;
            float *to = c + i * c_stride + j * LANES;
            size_t left = columns - j * LANES;
            store_some(to, add ? sums[i][j] + load_some(to, left) : sums[i][j], left);
        }
    }
}

void KERNEL(gemm)(size_t m, size_t n, size_t k, ane_matrix a, ane_matrix b, float *c,
                  size_t c_stride, bool add, float *scratch) {
    for (size_t column = 0; column < n; column += PANEL) {
        size_t columns = ANE_MIN(n - column, PANEL);
        for (size_t start = 0; start < k; start += DEPTH) {
            size_t depth = ANE_MIN(k - start, DEPTH);
            for (size_t p = 0; p < depth; p++) {
                const float *from = b.data + (start + p) * b.row_stride + column * b.column_stride;
                float *to = scratch + p * PANEL;
                if (b.column_stride == 1)
                    copy_floats(to, from, columns);
                else
                    for (size_t j = 0; j < columns; j++) to[j] = from[j * b.column_stride];
                fill_floats(to + columns, 0, PANEL - columns);
            }
            for (size_t row = 0; row < m; row += TILE_ROWS) {
                ane_matrix strip = a;
                strip.data += row * a.row_stride + start * a.column_stride;
                tile(m - row, columns, depth, strip, scratch, c + row * c_stride + column, c_stride,
                     add || start > 0);
            }
        }
    }
}

void KERNEL(matmul)(const ane_cpu_step *step, const ane_part *part) {
    const ane_value *node = step->node;
    bool transpose_a = node->attributes.transpose_a, transpose_b = node->attributes.transpose_b;
    size_t m = ane_dim(node, -2), n = ane_dim(node, -1);
    size_t k = ane_dim(node->operands[0], transpose_a ? -2 : -1);
    size_t panels = (n + PANEL - 1) / PANEL;
    ane_range items = ane_share(part, step->count / (m * n) * panels, 1);
    for (size_t item = items.begin; item < items.end; item++) {
        size_t matrix = item / panels, column = item % panels * PANEL;
        ane_matrix a = {step->in[0] + matrix * m * k, transpose_a ? 1 : k, transpose_a ? m : 1};
        ane_matrix b = {step->in[1] + matrix * n * k, transpose_b ? 1 : n, transpose_b ? k : 1};
        b.data += column * b.column_stride;
        float *c = step->out + matrix * m * n + column;
        KERNEL(gemm)(m, ANE_MIN(n - column, PANEL), k, a, b, c, n, false, part->scratch);
    }
}
