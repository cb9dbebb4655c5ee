// What a convolution and its gradients share. Each works on one padded image at a time.
#pragma once

#include "ane_train/cpu/kernels/kernels.h"
#include "ane_train/cpu/scratch.h"

typedef struct {
    const ane_cpu_step *step;
    ane_cpu_window w;
    ane_cpu_conv_scratch size;
    float *padded, *sums, *gradient;
    size_t *pixel_offsets, *other_offsets;
} conv_job;

static inline conv_job begin_conv(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_conv_scratch size = ane_cpu_conv_scratch_of(step);
    conv_job j = {.step = step,
                  .w = step->conv,
                  .size = size,
                  .padded = part->scratch + size.padded,
                  .sums = part->scratch + size.sums,
                  .gradient = part->scratch + size.gradient,
                  .pixel_offsets = (size_t *)(void *)(part->scratch + size.pixel_offsets),
                  .other_offsets = (size_t *)(void *)(part->scratch + size.other_offsets)};
    fill_floats(j.padded, 0, size.image);
    for (size_t y = 0; y < j.w.out_height; y++)
        for (size_t x = 0; x < j.w.out_width; x++)
            j.pixel_offsets[y * j.w.out_width + x] = (y * size.row + x * j.w.channels) * j.w.stride;
    return j;
}

static inline float *inside_padding(const conv_job *j) {
    return j->padded + j->w.padding * (j->size.row + j->w.channels);
}

static inline void pad_image(const conv_job *j, size_t image) {
    size_t length = j->w.width * j->w.channels;
    const float *from = j->step->in[0] + image * j->w.height * length;
    for (size_t y = 0; y < j->w.height; y++)
        copy_floats(inside_padding(j) + y * j->size.row, from + y * length, length);
}

static inline size_t pooled_floats(const ane_cpu_window *pool) {
    return pool->out_height * pool->out_width * pool->channels;
}
