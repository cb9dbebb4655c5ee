// Direct convolution: each pixel's patch is read where it lies in the padded image.
#include "ane_train/cpu/kernels/conv.h"

// Computes the panel from `filter` for `rows` rows of an image from row y, and applies the
// epilogue: sums [pixels, panel] = patches [pixels, terms] times the panel [terms, panel]. If a
// pool is fused, the result stays among the band's sums.
static void convolve_panel(const conv_job *j, const float *pixels, size_t image, ane_cpu_range rows,
                           size_t filter) {
    const ane_cpu_step *step = j->step;
    size_t channels = j->w.out_channels, first = rows.begin * j->w.out_width;
    bool pooled = step->pool.stride != 0;
    ane_cpu_multiply_args m = {.rows = (rows.end - rows.begin) * j->w.out_width,
                               .columns = j->size.panel,
                               .a = pixels,
                               .offsets = j->pixel_offsets + first,
                               .runs = j->w.kernel_height,
                               .run_stride = j->size.row,
                               .run_length = j->size.run,
                               .step = 1,
                               .b = step->in[1] + filter * j->size.terms,
                               .sums = pooled ? j->sums + filter : j->sums,
                               .b_stride = j->size.panel,
                               .sums_stride = j->size.slice};
    ane_cpu_multiply_dense(&m);
    ane_cpu_block block = {image * j->size.pixels + first, m.rows, filter,
                           ANE_MIN(channels - filter, j->size.panel)};
    ane_cpu_apply_epilogue(step, block, &(ane_cpu_view){.row_stride = channels}, m.sums,
                           m.sums_stride,
                           pooled ? m.sums : step->out + block.row * channels + filter,
                           pooled ? m.sums_stride : channels);
}

static void pool_band(const conv_job *j, size_t image, ane_cpu_range rows) {
    const ane_cpu_step *step = j->step;
    const ane_cpu_window *pool = &step->pool;
    size_t at = image * pooled_floats(pool);
    ane_cpu_max_pool_rows(pool, (ane_cpu_range){rows.begin / pool->stride, rows.end / pool->stride},
                          j->sums, j->size.filters, step->out + at,
                          step->argmax ? step->argmax + at : NULL);
}

static void convolve_image(const conv_job *j, size_t image, ane_cpu_range filters) {
    const float *pixels = j->step->in[0] + image * j->w.height * j->size.row;
    if (j->w.padding) {
        pad_image(j, image);
        pixels = j->padded;
    }
    for (size_t y = 0; y < j->w.out_height; y += j->size.band) {
        ane_cpu_range rows = {y, ANE_MIN(y + j->size.band, j->w.out_height)};
        for (size_t filter = filters.begin; filter < filters.end; filter += j->size.panel)
            convolve_panel(j, pixels, image, rows, filter);
        if (j->step->pool.stride) pool_band(j, image, rows);
    }
}

// The parts divide the filters of all images: those of the first image, then those of the second,
// and so on. Even one image can thus be shared among threads.
void KERNEL(conv)(const ane_cpu_step *step, const ane_cpu_part *part) {
    conv_job j = begin_conv(step, part);
    size_t filters = j.size.filters;
    ane_cpu_range share = ane_cpu_share(part, j.w.images * filters, j.size.slice);
    while (share.begin < share.end) {
        size_t image = share.begin / filters, start = image * filters;
        ane_cpu_range some = {share.begin - start, ANE_MIN(share.end - start, filters)};
        convolve_image(&j, image, some);
        share.begin = start + some.end;
    }
}

void KERNEL(pack_filters)(const ane_cpu_step *step, const ane_cpu_part *part) {
    (void)part;
    const size_t *dims = step->loops.dims, *strides = step->loops.strides[0];
    size_t terms = dims[1] * dims[2] * dims[3];
    const float *from = step->in[0];
    fill_floats(step->out, 0, step->count);
    for (size_t filter = 0; filter < dims[0]; filter++) {
        size_t within = filter % step->panel;
        float *start = step->out + (filter - within) * terms + within * strides[0];
        for (size_t channel = 0; channel < dims[1]; channel++) {
            float *to = start + channel * strides[1];
            for (size_t y = 0; y < dims[2]; y++)
                for (size_t x = 0; x < dims[3]; x++) to[y * strides[2] + x * strides[3]] = *from++;
        }
    }
}

void KERNEL(sum_filters)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const size_t *dims = step->loops.dims, *strides = step->loops.strides[0];
    size_t pixels = dims[2] * dims[3], terms = dims[1] * pixels, apart = terms * strides[1];
    ane_cpu_range filters = ane_cpu_share(part, dims[0], ANE_CPU_LINE);
    for (size_t filter = filters.begin; filter < filters.end; filter += LANES)
        for (size_t channel = 0; channel < dims[1]; channel++)
            for (size_t pixel = 0; pixel < pixels; pixel++) {
                const float *from =
                    step->in[0] + filter + channel * strides[1] + pixel * strides[3];
                vec sum = load(from);
                for (size_t i = 1; i < step->partials; i++) sum += load(from + i * apart);
                float *to = step->out + filter * terms + channel * pixels + pixel;
                for (size_t i = 0; i < ANE_MIN(filters.end - filter, LANES); i++)
                    to[i * terms] = sum[i];
            }
}
