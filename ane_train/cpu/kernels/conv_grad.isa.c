// A convolution's gradients. A gradient that comes through a max pool is zero except at one pixel
// of each window, and after a ReLU even that may be zero. The sparse routines here read it in its
// pooled form, with the argmax of each window, and visit only its nonzeros.
#include "ane_train/cpu/kernels/conv.h"

// This many vectors of a patch are summed together, which hides the latency of a multiply-add.
enum { PATCH_VECTORS = 9 };

typedef struct {
    const float *values, *argmax;
} pooled_gradient;

INLINE pooled_gradient pooled_image(const conv_job *j, const float *g, size_t image) {
    size_t at = image * pooled_floats(&j->step->pool);
    return (pooled_gradient){g + at, j->step->in[ANE_CPU_IN_ARGMAX] + at};
}

INLINE size_t argmax_offset(const conv_job *j, const float *best_pixel) {
    uint32_t pixel;
    memcpy(&pixel, best_pixel, sizeof pixel);
    return j->pixel_offsets[pixel];
}

// Lists where each vector of a patch lies in the padded image, from the patch's start.
static void locate_patch_vectors(const conv_job *j) {
    const ane_cpu_conv_scratch *size = &j->size;
    for (size_t at = 0; at < size->patch; at += LANES)
        j->other_offsets[at / LANES] = at / size->padded_run * size->row + at % size->padded_run;
}

// Marks which of the first `count` values, at most 64, are not zero.
INLINE uint64_t nonzeros_among(const float *values, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 0; i < ANE_MIN(count, 64); i += LANES)
        bits |= (uint64_t)nonzero_bits(load_some(values + i, count - i)) << i;
    return bits;
}

// The input's gradient. For each pixel p of the result, g[p, :] times the packed filters [filters,
// patch] is added to p's patch of the padded image.

INLINE void add_patch(const conv_job *j, float *to, const float *patch) {
    size_t run = j->size.padded_run, row = j->size.row, rows = j->w.kernel_height;
    for (size_t y = 0; y < rows; y++, to += row, patch += run)
        for (size_t i = 0; i < run; i += LANES) store(to + i, load(to + i) + load(patch + i));
}

static void scatter_dense(const conv_job *j, const float *g) {
    size_t band = j->size.band * j->w.out_width;
    ane_cpu_multiply_args m = {.columns = j->size.patch,
                               .a = g,
                               .runs = 1,
                               .run_length = j->w.out_channels,
                               .step = 1,
                               .b = j->step->in[1],
                               .sums = j->sums,
                               .b_stride = j->size.patch,
                               .sums_stride = j->size.patch};
    for (size_t pixel = 0; pixel < j->size.pixels; pixel += band) {
        m.rows = ANE_MIN(j->size.pixels - pixel, band);
        m.offsets = j->other_offsets + pixel;
        ane_cpu_multiply_dense(&m);
        for (size_t i = 0; i < m.rows; i++)
            add_patch(j, j->padded + j->pixel_offsets[pixel + i], j->sums + i * j->size.patch);
    }
}

// Adds the filters that `bits` marks, times their values, to `vectors` vectors of a patch.
INLINE void add_filters(const conv_job *j, uint64_t bits, const float *values, const float *weights,
                        float *patch, size_t first, size_t vectors) {
    vec sums[PATCH_VECTORS];
    size_t stride = j->size.patch;
    UNROLL
    for (size_t i = 0; i < vectors; i++) sums[i] = splat(0);
    for (weights += first * LANES; bits; bits &= bits - 1) {
        size_t filter = (unsigned)__builtin_ctzll(bits);
        const float *factors = weights + filter * stride;
        KEEP_IN_REGISTER(factors);
        UNROLL
        for (size_t i = 0; i < vectors; i++) sums[i] += values[filter] * load(factors + i * LANES);
    }
    UNROLL
    for (size_t i = 0; i < vectors; i++) {
        float *to = patch + j->other_offsets[first + i];
        store(to, load(to) + sums[i]);
    }
}

// Adds to the patch of `pixel` the gradient of one pooling window. Of up to 64 filters from
// `filter`, only those count whose argmax is that pixel.
INLINE void scatter_pixel(const conv_job *j, pooled_gradient window, size_t filter, size_t pixel) {
    size_t count = j->w.out_channels - filter, vectors = j->size.patch / LANES, i = 0;
    const float *values = window.values + filter;
    uint64_t bits = 0;
    for (size_t at = 0; at < ANE_MIN(count, 64); at += LANES) {
        ivec chosen = (ivec)load_some(window.argmax + filter + at, count - at) == (int32_t)pixel;
        bits |= (uint64_t)nonzero_bits(keep(chosen, load_some(values + at, count - at))) << at;
    }
    if (!bits) return;
    const float *weights = j->step->in[1] + filter * j->size.patch;
    float *patch = j->padded + j->pixel_offsets[pixel];
    for (; i + PATCH_VECTORS <= vectors; i += PATCH_VECTORS)
        add_filters(j, bits, values, weights, patch, i, PATCH_VECTORS);
    for (; i + 3 <= vectors; i += 3) add_filters(j, bits, values, weights, patch, i, 3);
    for (; i < vectors; i++) add_filters(j, bits, values, weights, patch, i, 1);
}

static void scatter_sparse(conv_job j, pooled_gradient g) {
    const ane_cpu_window pool = j.step->pool;
    for (size_t y = 0; y < pool.out_height; y++)
        for (size_t x = 0; x < pool.out_width; x++) {
            size_t corner = (y * pool.width + x) * pool.stride;
            for (size_t ky = 0; ky < pool.kernel_height; ky++)
                for (size_t kx = 0; kx < pool.kernel_width; kx++)
                    for (size_t filter = 0; filter < pool.channels; filter += 64)
                        scatter_pixel(&j, g, filter, corner + ky * pool.width + kx);
            g.values += pool.channels;
            g.argmax += pool.channels;
        }
}

void KERNEL(conv_grad_input)(const ane_cpu_step *step, const ane_cpu_part *part) {
    conv_job j = begin_conv(step, part);
    size_t length = j.w.width * j.w.channels;
    if (step->pool.stride)
        locate_patch_vectors(&j);
    else
        for (size_t pixel = 0; pixel < j.size.pixels; pixel++)
            j.other_offsets[pixel] = pixel * j.w.out_channels;
    ane_cpu_range images = ane_cpu_share(part, j.w.images, 1);
    for (size_t image = images.begin; image < images.end; image++) {
        fill_floats(j.padded, 0, j.size.image);
        if (step->pool.stride)
            scatter_sparse(j, pooled_image(&j, step->in[0], image));
        else
            scatter_dense(&j, step->in[0] + image * j.size.pixels * j.w.out_channels);
        ane_cpu_block rows = {image * j.w.height, j.w.height, 0, length};
        ane_cpu_apply_epilogue(step, rows, &(ane_cpu_view){.row_stride = length},
                               inside_padding(&j), j.size.row, step->out + rows.row * length,
                               length);
    }
}

// The filters' gradient is patches^T [terms, pixels] times g [pixels, filters]. Each part sums it
// over its own images, into its own [terms, filters].

// Returns one image's gradient as [pixels, filters], with the filters padded to whole lines.
static const float *dense_gradient(const conv_job *j, size_t image) {
    const ane_cpu_step *step = j->step;
    size_t channels = j->w.out_channels;
    if (step->pool.stride) {
        pooled_gradient g = pooled_image(j, step->in[1], image);
        ane_cpu_unpool_image(&step->pool, g.values, g.argmax, j->gradient, j->size.filters);
        return j->gradient;
    }
    ane_cpu_operand g = {.view.row_stride = channels,
                         .data = step->in[1] + image * j->size.pixels * channels};
    if (channels == j->size.filters) return g.data;
    ane_cpu_pack(&g, (ane_cpu_block){0, j->size.pixels, 0, channels}, j->gradient, j->size.filters);
    return j->gradient;
}

static void correlate_dense(const conv_job *j, ane_cpu_range images, float *out) {
    for (size_t term = 0; term < j->size.terms; term++)
        j->other_offsets[term] = term / j->size.run * j->size.row + term % j->size.run;
    ane_cpu_multiply_args m = {.rows = j->size.terms,
                               .columns = j->size.filters,
                               .a = j->padded,
                               .offsets = j->other_offsets,
                               .runs = j->w.out_height,
                               .run_stride = j->w.stride * j->size.row,
                               .run_length = j->w.out_width,
                               .step = j->w.stride * j->w.channels,
                               .sums = out,
                               .b_stride = j->size.filters,
                               .sums_stride = j->size.filters,
                               .add = true};
    for (size_t image = images.begin; image < images.end; image++) {
        pad_image(j, image);
        m.b = dense_gradient(j, image);
        ane_cpu_multiply_dense(&m);
    }
}

typedef struct {
    uint32_t offset;
    float value;
} entry;

// Adds the listed patches to `vectors` vectors of one filter's sums, which lie at `offsets`.
INLINE void add_listed(const float *image, const entry *list, const entry *end,
                       const size_t *offsets, size_t vectors, float *sums) {
    vec totals[PATCH_VECTORS];
    const float *from[PATCH_VECTORS];
    UNROLL
    for (size_t i = 0; i < vectors; i++) {
        totals[i] = load(sums + i * LANES);
        from[i] = image + offsets[i];
    }
    for (; list < end; list++) {
        UNROLL
        for (size_t i = 0; i < vectors; i++)
            totals[i] += list->value * load(from[i] + list->offset);
    }
    UNROLL
    for (size_t i = 0; i < vectors; i++) store(sums + i * LANES, totals[i]);
}

static void add_list(const conv_job *j, const entry *list, const entry *end, float *sums) {
    size_t vectors = j->size.patch / LANES, i = 0;
    for (; i + PATCH_VECTORS <= vectors; i += PATCH_VECTORS)
        add_listed(j->padded, list, end, j->other_offsets + i, PATCH_VECTORS, sums + i * LANES);
    for (; i + 3 <= vectors; i += 3)
        add_listed(j->padded, list, end, j->other_offsets + i, 3, sums + i * LANES);
    for (; i < vectors; i++)
        add_listed(j->padded, list, end, j->other_offsets + i, 1, sums + i * LANES);
}

// Lists the nonzeros of up to 64 filters from `first`, and adds their patches.
static void correlate_filters(conv_job j, pooled_gradient g, size_t first) {
    size_t filters = j.w.out_channels, count = ANE_MIN(filters - first, 64);
    size_t windows = j.step->pool.out_height * j.step->pool.out_width;
    entry *lists = (entry *)(void *)j.gradient, *ends[64];
    for (size_t i = 0; i < count; i++) ends[i] = lists + i * windows;
    for (size_t at = first; at < windows * filters; at += filters)
        for (uint64_t bits = nonzeros_among(g.values + at, count); bits; bits &= bits - 1) {
            size_t i = (unsigned)__builtin_ctzll(bits);
            *ends[i]++ = (entry){(uint32_t)argmax_offset(&j, g.argmax + at + i), g.values[at + i]};
        }
    for (size_t i = 0; i < count; i++)
        add_list(&j, lists + i * windows, ends[i], j.sums + (first + i) * j.size.patch);
}

static void correlate_sparse(const conv_job *j, ane_cpu_range images, float *out) {
    const ane_cpu_conv_scratch *size = &j->size;
    locate_patch_vectors(j);
    fill_floats(j->sums, 0, j->w.out_channels * size->patch);
    for (size_t image = images.begin; image < images.end; image++) {
        pad_image(j, image);
        for (size_t first = 0; first < j->w.out_channels; first += 64)
            correlate_filters(*j, pooled_image(j, j->step->in[1], image), first);
    }
    for (size_t y = 0; y < j->w.kernel_height; y++)
        for (size_t i = 0; i < size->run; i++, out += size->filters)
            for (size_t filter = 0; filter < j->w.out_channels; filter++)
                out[filter] = j->sums[filter * size->patch + y * size->padded_run + i];
}

void KERNEL(conv_grad_weight)(const ane_cpu_step *step, const ane_cpu_part *part) {
    conv_job j = begin_conv(step, part);
    size_t floats = j.size.terms * j.size.filters;
    float *out = step->out + part->index * floats;
    fill_floats(out, 0, floats);
    ane_cpu_range images = ane_cpu_share(part, j.w.images, 1);
    // The sparse routine loads vectors along a patch's runs, so it pays only if they fill a line.
    if (step->pool.stride && j.size.run >= ANE_CPU_LINE && j.size.image <= UINT32_MAX)
        correlate_sparse(&j, images, out);
    else
        correlate_dense(&j, images, out);
}
