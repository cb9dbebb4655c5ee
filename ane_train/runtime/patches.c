#include "ane_train/runtime/patches.h"

#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/memory.h"

ane_runtime_window ane_runtime_window_of(const ane_compiler_node *node) {
    const ane_attributes *how = &node->attributes;
    const int *image = node->op == ANE_OP_PATCHES ? node->operands[0].shape.dims : node->shape.dims;
    return (ane_runtime_window){
        .channels = image[1],
        .height = image[2],
        .width = image[3],
        .kernel_height = how->kernel_height,
        .kernel_width = how->kernel_width,
        .stride = how->stride,
        .padding = how->padding,
        .down = (image[2] + 2 * how->padding - how->kernel_height) / how->stride + 1,
        .across = (image[3] + 2 * how->padding - how->kernel_width) / how->stride + 1,
    };
}

size_t ane_runtime_window_image_size(const ane_runtime_window *window) {
    return (size_t)window->channels * (size_t)window->height * (size_t)window->width;
}

// The positions along one axis at which one element of the kernel is inside the image.
typedef struct {
    size_t first, count;
    size_t pixel;  // At the first of those positions, the element covers this pixel.
} reach;

static reach reach_of(const ane_runtime_window *window, int offset, int pixels, int positions) {
    int stride = window->stride, shift = offset - window->padding;
    int first = shift >= 0 ? 0 : (stride - 1 - shift) / stride;
    int end = ANE_MIN(positions, (pixels - shift + stride - 1) / stride);
    if (end <= first) return (reach){0};
    return (reach){(size_t)first, (size_t)(end - first), (size_t)(first * stride + shift)};
}

// The rectangle of one row of the patches that is inside the image.
typedef struct {
    size_t lines, length, position, pixel;
} block;

static block block_of(const ane_runtime_window *w, int row) {
    int offset = row % (w->kernel_height * w->kernel_width);
    size_t channel = (size_t)(row / (w->kernel_height * w->kernel_width));
    reach y = reach_of(w, offset / w->kernel_width, w->height, w->down);
    reach x = reach_of(w, offset % w->kernel_width, w->width, w->across);
    return (block){y.count, x.count, y.first * (size_t)w->across + x.first,
                   (channel * (size_t)w->height + y.pixel) * (size_t)w->width + x.pixel};
}

static int row_count(const ane_runtime_window *window) {
    return window->channels * window->kernel_height * window->kernel_width;
}

static void copy_line(void *to, const void *from, size_t count, size_t step, size_t element_size) {
    if (step == 1)
        memcpy(to, from, count * element_size);
    else if (element_size == sizeof(ane_half))
        for (size_t i = 0; i < count; i++) ((ane_half *)to)[i] = ((const ane_half *)from)[i * step];
    else
        for (size_t i = 0; i < count; i++) ((float *)to)[i] = ((const float *)from)[i * step];
}

void ane_runtime_patches_extract(const ane_runtime_window *window, const void *image, void *patches,
                                 size_t row_stride, size_t element_size) {
    size_t step = (size_t)window->stride;
    for (int row = 0; row < row_count(window); row++) {
        block b = block_of(window, row);
        for (size_t line = 0; line < b.lines; line++) {
            size_t to = (size_t)row * row_stride + b.position + line * (size_t)window->across;
            size_t from = b.pixel + line * step * (size_t)window->width;
            copy_line((char *)patches + to * element_size,
                      (const char *)image + from * element_size, b.length, step, element_size);
        }
    }
}

void ane_runtime_patches_sum(const ane_runtime_window *window, const float *patches, float *image) {
    size_t step = (size_t)window->stride, across = (size_t)window->across;
    memset(image, 0, ane_runtime_window_image_size(window) * sizeof *image);
    for (int row = 0; row < row_count(window); row++) {
        block b = block_of(window, row);
        const float *from = patches + (size_t)row * (size_t)window->down * across + b.position;
        for (size_t line = 0; line < b.lines; line++) {
            float *to = image + b.pixel + line * step * (size_t)window->width;
            for (size_t i = 0; i < b.length; i++) to[i * step] += from[line * across + i];
        }
    }
}
