// Pooling, on vectors of channels. A max pool's argmax gives, for each window and channel, the
// pixel y * width + x that is largest. It is a 32-bit integer stored in the bits of a float.
#include "ane_train/cpu/kernels/kernels.h"

// The part of a window that lies inside the image, and not in its padding.
typedef struct {
    size_t corner;  // Its first pixel, as y * width + x.
    size_t height, width;
} clipped_window;

INLINE clipped_window window_at(ane_cpu_window w, size_t y, size_t x) {
    size_t top = y * w.stride, left = x * w.stride;  // These count from the padding's corner.
    if (!w.padding) return (clipped_window){top * w.width + left, w.kernel_height, w.kernel_width};
    size_t bottom = ANE_MIN(top + w.kernel_height, w.height + w.padding);
    size_t right = ANE_MIN(left + w.kernel_width, w.width + w.padding);
    top = ANE_MAX(top, w.padding);
    left = ANE_MAX(left, w.padding);
    return (clipped_window){(top - w.padding) * w.width + left - w.padding, bottom - top,
                            right - left};
}

INLINE void max_pool_rows(ane_cpu_window w, ane_cpu_range rows, const float *from, size_t stride,
                          float *image, float *argmax) {
    size_t first = rows.begin * w.stride * w.width;
    for (size_t y = rows.begin; y < rows.end; y++)
        for (size_t c = 0; c < w.channels; c += LANES)
            for (size_t x = 0; x < w.out_width; x++) {
                clipped_window inside = window_at(w, y, x);
                size_t corner = inside.corner, left = w.channels - c;
                const float *window = from + (corner - first) * stride + c;
                vec best = load_some(window, left);
                ivec best_pixel = {0};
                for (size_t ky = 0; ky < inside.height; ky++)
                    for (size_t kx = ky == 0; kx < inside.width; kx++) {
                        size_t pixel = ky * w.width + kx;
                        vec value = load_some(window + pixel * stride, left);
                        ivec better = (value > best) | is_nan(value);
                        best = choose(better, value, best);
                        best_pixel = (better & (int32_t)pixel) | (~better & best_pixel);
                    }
                size_t at = (y * w.out_width + x) * w.channels + c;
                store_some(image + at, best, left);
                if (argmax) store_some(argmax + at, (vec)(best_pixel + (int32_t)corner), left);
            }
}

void ane_cpu_max_pool_rows(const ane_cpu_window *pool, ane_cpu_range rows, const float *from,
                           size_t stride, float *image, float *argmax) {
    ane_cpu_window w = *pool;
    if (w.kernel_height == 2 && w.kernel_width == 2 && !w.padding) {
        // The usual size is worth unrolling.
        w.padding = 0;
        w.kernel_height = w.kernel_width = 2;
        max_pool_rows(w, rows, from, stride, image, argmax);
    } else {
        max_pool_rows(w, rows, from, stride, image, argmax);
    }
}

static void average_image(ane_cpu_window w, const float *from, float *to) {
    float share = 1 / (float)(w.kernel_height * w.kernel_width);
    for (size_t y = 0; y < w.out_height; y++)
        for (size_t x = 0; x < w.out_width; x++, to += w.channels)
            for (size_t c = 0; c < w.channels; c += LANES) {
                clipped_window inside = window_at(w, y, x);
                const float *window = from + inside.corner * w.channels + c;
                vec sum = {0};
                for (size_t ky = 0; ky < inside.height; ky++)
                    for (size_t kx = 0; kx < inside.width; kx++)
                        sum += load_some(window + (ky * w.width + kx) * w.channels, w.channels - c);
                store_some(to + c, sum * share, w.channels - c);
            }
}

void KERNEL(max_pool)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_cpu_window *w = &step->pool;
    size_t large = w->height * w->width * w->channels, small = step->count / w->images;
    ane_cpu_range images = ane_cpu_share(part, w->images, 1);
    for (size_t i = images.begin; i < images.end; i++)
        ane_cpu_max_pool_rows(w, (ane_cpu_range){0, w->out_height}, step->in[0] + i * large,
                              w->channels, step->out + i * small,
                              step->argmax ? step->argmax + i * small : NULL);
}

void KERNEL(avg_pool)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_cpu_window *w = &step->pool;
    size_t large = w->height * w->width * w->channels, small = step->count / w->images;
    ane_cpu_range images = ane_cpu_share(part, w->images, 1);
    for (size_t i = images.begin; i < images.end; i++)
        average_image(*w, step->in[0] + i * large, step->out + i * small);
}

// If `add`, the windows may overlap and the image has been cleared.
INLINE void unpool(ane_cpu_window w, const float *g, const float *argmax, float *to, size_t stride,
                   bool add) {
    float share = 1 / (float)(w.kernel_height * w.kernel_width);
    for (size_t y = 0; y < w.out_height; y++)
        for (size_t c = 0; c < w.channels; c += LANES)
            for (size_t x = 0; x < w.out_width; x++) {
                size_t at = (y * w.out_width + x) * w.channels + c, left = w.channels - c;
                clipped_window inside = window_at(w, y, x);
                vec value = load_some(g + at, left);
                ivec best_pixel = argmax ? (ivec)load_some(argmax + at, left) : (ivec){0};
                for (size_t ky = 0; ky < inside.height; ky++)
                    for (size_t kx = 0; kx < inside.width; kx++) {
                        size_t pixel = inside.corner + ky * w.width + kx;
                        float *gradient = to + pixel * stride + c;
                        vec term =
                            argmax ? keep(best_pixel == (int32_t)pixel, value) : value * share;
                        store_some(gradient, add ? load_some(gradient, left) + term : term, left);
                    }
            }
}

void ane_cpu_unpool_image(const ane_cpu_window *pool, const float *g, const float *argmax,
                          float *to, size_t stride) {
    ane_cpu_window w = *pool;
    bool tiles = w.kernel_height == 2 && w.kernel_width == 2 && w.stride == 2 && !w.padding;
    if (!tiles || w.height % 2 || w.width % 2 || stride != w.channels)
        fill_floats(to, 0, w.height * w.width * stride);
    if (tiles) {
        w.padding = 0;
        w.kernel_height = w.kernel_width = 2;
        unpool(w, g, argmax, to, stride, false);
    } else {
        unpool(w, g, argmax, to, stride, true);
    }
}

void KERNEL(unpool)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_cpu_window *w = &step->pool;
    size_t large = step->count / w->images, small = w->out_height * w->out_width * w->channels;
    ane_cpu_range images = ane_cpu_share(part, w->images, 1);
    for (size_t i = images.begin; i < images.end; i++)
        ane_cpu_unpool_image(w, step->in[0] + i * small,
                             step->in[1] ? step->in[1] + i * small : NULL, step->out + i * large,
                             w->channels);
}
