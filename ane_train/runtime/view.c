#include "ane_train/runtime/view.h"

#include <limits.h>
#include <math.h>

#include "ane_train/base/fp16_kernels.h"
#include "ane_train/base/memory.h"

enum {
    LAST = ANE_RUNTIME_VIEW_AXES - 1,
    BOUNCE = 1024,
    LONG_RUN = 64,
    SHARE_GRAIN = 1024,
    ELEMENTS_PER_THREAD = 32768
};

// Returns the tensor's axes in row-major order: the images, if it has any, and the layout's three.
static ane_runtime_view axes_of(const ane_compiler_layout *layout, const size_t *strides) {
    ane_runtime_view axes = {.size = {1}};
    for (int axis = 0; axis < ANE_AXES; axis++) {
        axes.size[1 + axis] = (size_t)layout->size[axis];
        axes.stride[1 + axis] = strides[ane_compiler_layout_axis(layout, axis)];
    }
    if (!layout->images) return axes;
    axes.size[0] = (size_t)layout->images;
    axes.size[1 + ANE_ROWS] /= axes.size[0];
    axes.stride[0] = strides[ANE_ROWS] * (size_t)(layout->padded[ANE_ROWS] / layout->images);
    return axes;
}

// Axes that follow one another in memory are merged, so that runs are long.
ane_runtime_view ane_runtime_view_of(const ane_compiler_layout *layout, ane_half *base,
                                     const size_t *strides) {
    ane_runtime_view axes = axes_of(layout, strides), view = ane_runtime_view_of_array(base, 1);
    int at = LAST + 1;
    for (int axis = LAST; axis >= 0; axis--) {
        if (axes.size[axis] == 1) continue;
        if (at > LAST || axes.stride[axis] != view.stride[at] * view.size[at])
            view.stride[--at] = axes.stride[axis];
        view.size[at] *= axes.size[axis];
    }
    return view;
}

ane_runtime_view ane_runtime_view_of_array(ane_half *base, size_t count) {
    return (ane_runtime_view){base, {1, 1, 1, count}, {0, 0, 0, 1}};
}

// Walks a range in runs along the last axis.
typedef struct {
    const ane_runtime_view *view;
    size_t index[ANE_RUNTIME_VIEW_AXES], left;
    ane_half *elements;  // The current run starts here.
    size_t length;
    size_t done;  // This many elements came before the current run.
} walk;

static walk start_walk(const ane_runtime_view *view, ane_runtime_range range) {
    walk w = {.view = view, .left = range.count};
    for (int axis = LAST; axis > 0; axis--) {
        w.index[axis] = range.start % view->size[axis];
        range.start /= view->size[axis];
    }
    w.index[0] = range.start;
    return w;
}

static inline bool advance(walk *w) {
    const ane_runtime_view *view = w->view;
    w->done += w->length;
    w->left -= w->length;
    w->index[LAST] += w->length;
    for (int axis = LAST; axis > 0 && w->index[axis] == view->size[axis]; axis--) {
        w->index[axis] = 0;
        w->index[axis - 1]++;
    }
    if (w->left == 0) return false;
    w->length = ANE_MIN(w->left, view->size[LAST] - w->index[LAST]);
    w->elements = view->base;
    for (int axis = 0; axis <= LAST; axis++) w->elements += w->index[axis] * view->stride[axis];
    return true;
}

// Walks a range in dense pieces, for the vector kernels. Long runs are used where they lie. Short
// or scattered ones pass through `bounce`, many at a time.
typedef struct {
    walk runs;
    bool direct;
    ane_runtime_range range;
    ane_half *elements;
    size_t length, done;
    ane_half bounce[BOUNCE];
} pieces;

static void start_pieces(pieces *p, const ane_runtime_view *view, ane_runtime_range range) {
    p->runs = start_walk(view, range);
    p->direct = view->stride[LAST] == 1 && view->size[LAST] >= LONG_RUN;
    p->range = range;
    p->length = p->done = 0;
}

static bool next_piece(pieces *p) {
    p->done += p->length;
    if (p->direct && !advance(&p->runs)) return false;
    p->elements = p->direct ? p->runs.elements : p->bounce;
    p->length = p->direct ? p->runs.length : ANE_MIN(BOUNCE, p->range.count - p->done);
    return p->length > 0;
}

static walk runs_of_piece(const pieces *p) {
    return start_walk(p->runs.view, (ane_runtime_range){p->range.start + p->done, p->length});
}

static const ane_half *gather(pieces *p) {
    if (p->direct) return p->elements;
    size_t stride = p->runs.view->stride[LAST];
    for (walk w = runs_of_piece(p); advance(&w);)
        for (size_t i = 0; i < w.length; i++) p->bounce[w.done + i] = w.elements[i * stride];
    return p->bounce;
}

static void scatter(const pieces *p) {
    if (p->direct) return;
    size_t stride = p->runs.view->stride[LAST];
    for (walk w = runs_of_piece(p); advance(&w);)
        for (size_t i = 0; i < w.length; i++) w.elements[i * stride] = p->bounce[w.done + i];
}

static const ane_fp16_kernels *kernels(void) {
    ane_isa isa = ane_isa_best();
    return ANE_ISA_PICK(ane_fp16, isa);
}

void ane_runtime_view_read(const ane_runtime_view *view, ane_runtime_range range, float factor,
                           float *to) {
    const ane_fp16_kernels *convert = kernels();
    pieces p;
    for (start_pieces(&p, view, range); next_piece(&p);)
        convert->halves_to_floats(gather(&p), to + p.done, p.length, factor);
}

float ane_runtime_view_peak(const ane_runtime_view *view, ane_runtime_range range) {
    const ane_fp16_kernels *convert = kernels();
    ane_half peak = 0;
    pieces p;
    for (start_pieces(&p, view, range); next_piece(&p);) {
        ane_half bits = convert->largest_bits(gather(&p), p.length);
        peak = ANE_MAX(peak, bits);
    }
    return ane_halves_max_abs(&peak, 1);
}

static void write_run(const ane_runtime_view *view, ane_runtime_range range, ane_element element,
                      const void *from, float byte_factor) {
    const ane_fp16_kernels *convert = kernels();
    pieces p;
    for (start_pieces(&p, view, range); next_piece(&p); scatter(&p)) {
        if (element == ANE_F32)
            convert->floats_to_halves((const float *)from + p.done, p.elements, p.length, 1);
        else if (element == ANE_U8)
            convert->bytes_to_halves((const uint8_t *)from + p.done, p.elements, p.length,
                                     byte_factor);
        else
            for (size_t i = 0; i < p.length; i++)
                p.elements[i] = ane_float_to_half((float)((const int32_t *)from)[p.done + i]);
    }
}

void ane_runtime_view_write(const ane_runtime_view *view, ane_runtime_range range,
                            const float *from) {
    write_run(view, range, ANE_F32, from, 1);
}

// A shuffled batch's rows lie far apart, where the processor does not look ahead by itself.
enum { ROWS_AHEAD = 3, ROWS_AT_ONCE = 128, PREFETCHED_BYTES = 1024, LINE = 64 };

// GCC drops a call to a function that only prefetches, unless it inlines the function first.
__attribute__((always_inline)) static inline void prefetch(const char *bytes, size_t size) {
    for (size_t at = 0; at < ANE_MIN(size, PREFETCHED_BYTES); at += LINE)
        __builtin_prefetch(bytes + at, 0, 2);
}

// Prefetches the first and last bytes of several rows. Each row lies on a page of its own, and
// asking for many together lets the processor look their pages up at the same time.
__attribute__((always_inline)) static inline void prefetch_ends(const void *const *rows,
                                                                size_t count, size_t size) {
    for (size_t i = 0; i < count; i++) {
        prefetch(rows[i], 1);
        prefetch((const char *)rows[i] + size - 1, 1);
    }
}

void ane_runtime_view_load(const ane_runtime_view *view, const ane_runtime_source *source,
                           ane_runtime_range range, size_t to) {
    const ane_rows *rows = &source->rows;
    size_t width = rows->element == ANE_U8 ? 1 : sizeof(float), end = range.start + range.count;
    size_t row = range.start / rows->row_length, column = range.start % rows->row_length;
    size_t first = row, end_row = (end + rows->row_length - 1) / rows->row_length;
    for (size_t at = range.start; at < end; row++, column = 0) {
        if ((row - first) % ROWS_AT_ONCE == 0)
            prefetch_ends(rows->rows + row, ANE_MIN(end_row - row, ROWS_AT_ONCE),
                          rows->row_length * width);
        size_t length = ANE_MIN(rows->row_length - column, end - at);
        if (row + ROWS_AHEAD < (size_t)rows->count)
            prefetch(rows->rows[row + ROWS_AHEAD], rows->row_length * width);
        write_run(view, (ane_runtime_range){to + at - range.start, length}, rows->element,
                  (const char *)rows->rows[row] + column * width, source->byte_factor);
        at += length;
    }
}

float ane_runtime_source_at(const ane_runtime_source *source, size_t index) {
    const void *row = source->rows.rows[index / source->rows.row_length];
    size_t column = index % source->rows.row_length;
    switch (source->rows.element) {
        case ANE_F32: return ((const float *)row)[column];
        case ANE_I32: return (float)((const int32_t *)row)[column];
        case ANE_U8: break;
    }
    return (float)((const uint8_t *)row)[column] * source->byte_factor;
}

ane_runtime_range ane_runtime_share(size_t count, int turn, int thread, int threads) {
    size_t each = ane_round_up((count + (size_t)threads - 1) / (size_t)threads, SHARE_GRAIN);
    size_t start = ANE_MIN(each * (size_t)((thread + turn) % threads), count);
    return (ane_runtime_range){start, ANE_MIN(each, count - start)};
}

int ane_runtime_threads_for(size_t count) {
    return (int)ANE_MIN(count / ELEMENTS_PER_THREAD + 1, INT_MAX);
}
