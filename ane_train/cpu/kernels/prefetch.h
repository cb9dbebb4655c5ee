// Memory that later work will need. The inner loops prefetch a little of it with each row of sums.
#pragma once

#include "ane_train/cpu/kernels/vector.h"
#include "ane_train/cpu/step.h"

// Row i of the sums prefetches `lines` cache lines from start + i * stride, if i is below `rows`.
typedef struct {
    const float *start;
    size_t rows, lines, stride;
} ane_cpu_stream;

typedef struct {
    ane_cpu_stream streams[8];
    size_t count;
    // If this is set, row i also prefetches the range `fed_bytes` of fed[i].
    const void *const *fed;
    ane_cpu_range fed_bytes;
} ane_cpu_prefetch;

INLINE void prefetch_lines(const float *start, size_t lines) {
    for (; lines >= 4; lines -= 4, start += 4 * ANE_CPU_LINE) {
        UNROLL
        for (size_t i = 0; i < 4; i++) __builtin_prefetch(start + i * ANE_CPU_LINE, 0, 2);
    }
    for (size_t i = 0; i < lines; i++) __builtin_prefetch(start + i * ANE_CPU_LINE, 0, 2);
}

// Prefetches what falls to these rows of the sums. `prefetch` may be NULL.
INLINE void prefetch_rows(const ane_cpu_prefetch *prefetch, size_t row, size_t rows) {
    if (!prefetch) return;
    for (size_t i = 0; i < prefetch->count; i++) {
        ane_cpu_stream s = prefetch->streams[i];
        size_t end = ANE_MIN(row + rows, s.rows);
        if (s.stride != s.lines * ANE_CPU_LINE)
            for (size_t at = row; at < end; at++) prefetch_lines(s.start + at * s.stride, s.lines);
        else if (row < end)
            prefetch_lines(s.start + row * s.stride, (end - row) * s.lines);
    }
    for (size_t i = row; prefetch->fed && i < row + rows; i++)
        for (size_t at = prefetch->fed_bytes.begin; at < prefetch->fed_bytes.end; at += 64)
            __builtin_prefetch((const char *)prefetch->fed[i] + at, 0, 2);
}
