// Direct convolution: each pixel's patch is read where it lies in the padded image.
#include "ane_train/cpu/kernels/conv.h"

// Applies the epilogue, and the max pool if one is fused, to `rows` rows of an image's sums from
// row y.
static void store_band(const conv_job *j, size_t image, size_t y, size_t rows) {
    const ane_cpu_step *step = j->step;
    const ane_cpu_window *pool = &step->pool;
    size_t channels = j->w.out_channels, stride = j->size.filters;
    ane_cpu_block band = {image * j->size.pixels + y * j->w.out_width, rows * j->w.out_width, 0,
                          channels};
    if (!pool->stride) {
        ane_cpu_apply_epilogue(step, band, channels, j->sums, stride,
                               step->out + band.row * channels, channels);
        return;
    }
    ane_cpu_apply_epilogue(step, band, channels, j->sums, stride, j->sums, stride);
    size_t at = image * pooled_floats(pool);
    ane_cpu_max_pool_rows(pool, (ane_cpu_range){y / pool->stride, (y + rows) / pool->stride},
                          j->sums, stride, step->out + at, step->argmax ? step->argmax + at : NULL);
}

// Computes [pixels, filters] = patches [pixels, terms] times the packed filters [terms, filters].
void KERNEL(conv)(const ane_cpu_step *step, const ane_cpu_part *part) {
    conv_job j = begin_conv(step, part);
    ane_cpu_multiply_args m = {.columns = j.size.filters,
                               .a = j.padded,
                               .runs = j.w.kernel_height,
                               .run_stride = j.size.row,
                               .run_length = j.size.run,
                               .step = 1,
                               .b = step->in[1],
                               .sums = j.sums,
                               .b_stride = j.size.filters,
                               .sums_stride = j.size.filters};
    ane_cpu_range images = ane_cpu_share(part, j.w.images, 1);
    for (size_t image = images.begin; image < images.end; image++) {
        pad_image(&j, image);
        for (size_t y = 0; y < j.w.out_height; y += j.size.band) {
            size_t rows = ANE_MIN(j.w.out_height - y, j.size.band);
            m.rows = rows * j.w.out_width;
            m.offsets = j.pixel_offsets + y * j.w.out_width;
            ane_cpu_multiply_dense(&m);
            store_band(&j, image, y, rows);
        }
    }
}

void KERNEL(pack_filters)(const ane_cpu_step *step, const ane_cpu_part *part) {
    (void)part;
    const size_t *dims = step->loops.dims, *strides = step->loops.strides[0];
    const float *from = step->in[0];
    fill_floats(step->out, 0, step->count);
    for (size_t filter = 0; filter < dims[0]; filter++)
        for (size_t channel = 0; channel < dims[1]; channel++) {
            float *to = step->out + filter * strides[0] + channel * strides[1];
            for (size_t y = 0; y < dims[2]; y++)
                for (size_t x = 0; x < dims[3]; x++) to[y * strides[2] + x * strides[3]] = *from++;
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
