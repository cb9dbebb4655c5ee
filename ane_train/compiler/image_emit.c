// Writes the MIL for stacked images, which are padded tensors [channels, images x pitch, width].
#include <string.h>

#include "ane_train/compiler/formulas.h"
#include "ane_train/compiler/image.h"
#include "ane_train/compiler/ports.h"

enum { CHANNELS, HEIGHT, WIDTH };

// Returns the same constant of the blob, declared with another shape.
static ane_compiler_padded declare_as(ane_compiler_mil_builder *mil, ane_compiler_padded constant,
                                      ane_shape shape) {
    if (mil->status) return constant;
    ane_compiler_instruction instruction = mil->instructions[constant.instruction];
    instruction.shape = shape;
    return ane_compiler_mil_append(mil, instruction, constant);
}

ane_compiler_padded ane_compiler_mil_image_mask(ane_compiler_mil_builder *mil,
                                                ane_compiler_padded x) {
    ane_compiler_port_tensor ones = {.kind = ANE_PORT_TENSOR_BAKED,
                                     .node = -1,
                                     .scalar = 1,
                                     .layout = {.size = {1, x.valid[HEIGHT], x.valid[WIDTH]},
                                                .padded = {1, x.dims[HEIGHT], x.dims[WIDTH]},
                                                .images = x.images}};
    ane_compiler_padded mask = ane_compiler_mil_input(mil, ones, false);
    return declare_as(mil, mask, ane_compiler_padded_shape(mask));
}

// Gives a convolution or a pool its strides and padding, and appends it. Under the last gap there
// is as much padding as makes (rows + top + bottom - kernel) / stride + 1 equal rows / stride.
static ane_compiler_padded slide(ane_compiler_mil_builder *mil, const ane_compiler_node *node,
                                 ane_compiler_instruction instruction) {
    const ane_attributes *window = &node->attributes;
    int stride = ane_compiler_window_row_stride(window, node->operands[0].shape);
    int padding = window->padding, bottom = padding, rest = window->kernel_height - padding;
    if (node->layout.images > 1) bottom = ANE_MIN(ANE_MAX(padding, rest - stride), rest - 1);
    ane_mil_arg *next = instruction.attributes;
    while (next->key) next++;
    next[0] = ane_mil_ints("pad", (int[]){padding, bottom, padding, padding}, 4);
    next[1] = ane_mil_string("pad_type", padding || bottom ? "custom" : "valid");
    next[2] = ane_mil_ints("strides", (int[]){stride, window->stride}, 2);
    ane_compiler_padded result = ane_compiler_padded_of(&node->layout);
    result.dirty[HEIGHT] = true;
    return ane_compiler_mil_append(mil, instruction, result);
}

// Without padding, no window that gives a pixel of the result reaches into a gap.
static ane_compiler_padded with_zero_gaps(ane_compiler_mil_builder *mil,
                                          const ane_compiler_node *node, ane_compiler_padded x) {
    return node->attributes.padding ? ane_compiler_mil_clean(mil, x, HEIGHT) : x;
}

ane_compiler_padded ane_compiler_emit_conv(ane_compiler_mil_builder *mil,
                                           const ane_compiler_node *node,
                                           const ane_compiler_padded *x) {
    ane_compiler_padded images = with_zero_gaps(mil, node, x[0]);
    ane_compiler_instruction conv =
        ane_compiler_call2("conv", images, declare_as(mil, x[1], node->operands[1].shape));
    conv.keys[1] = "weight";
    conv.attributes[0] = ane_mil_ints("dilations", (int[]){1, 1}, 2);
    conv.attributes[1] = ane_mil_int("groups", 1);
    return slide(mil, node, conv);
}

// A maximum must skip the gaps. After a ReLU no pixel is below 0, so zeros there do no harm.
ane_compiler_padded ane_compiler_emit_pool(ane_compiler_mil_builder *mil,
                                           const ane_compiler_node *node,
                                           const ane_compiler_padded *x) {
    const ane_attributes *window = &node->attributes;
    bool is_max = node->op == ANE_OP_MAX_POOL;
    ane_compiler_padded images =
        is_max && window->padding && !ane_compiler_mil_is_made_by(mil, x[0], "relu")
            ? ane_compiler_mil_exclude_padding(mil, x[0], HEIGHT)
            : with_zero_gaps(mil, node, x[0]);
    ane_compiler_instruction pool = ane_compiler_call1(is_max ? "max_pool" : "avg_pool", images);
    pool.attributes[0] = ane_mil_bool("ceil_mode", false);
    pool.attributes[1] =
        ane_mil_ints("kernel_sizes", (int[]){window->kernel_height, window->kernel_width}, 2);
    if (!is_max) pool.attributes[2] = ane_mil_bool("exclude_padding_from_average", false);
    return slide(mil, node, pool);
}

static ane_compiler_padded reshape_to(ane_compiler_mil_builder *mil, ane_compiler_padded x,
                                      int groups, int rows, int columns) {
    ane_compiler_padded like = {.dims = {groups, rows, columns}, .valid = {groups, rows, columns}};
    return ane_compiler_mil_reshape(mil, x, like);
}

// The steps are [C, N x pitch, 1], [1, N x pitch, C], [N, pitch, C], [N, H, C], [N, 1, C] and
// [1, N, C]. None of them reshapes or cuts the last axis.
ane_compiler_padded ane_compiler_mil_reduce_pixels(ane_compiler_mil_builder *mil, const char *op,
                                                   ane_compiler_padded x,
                                                   const ane_compiler_layout *layout) {
    int images = x.images, rows = x.dims[HEIGHT], height = x.valid[HEIGHT] / images;
    int channels = x.dims[CHANNELS], columns = layout->padded[ANE_COLUMNS];
    x = ane_compiler_mil_swap(mil, ane_compiler_mil_reduce(mil, op, x, WIDTH), HEIGHT);
    x = ane_compiler_mil_resize(mil, reshape_to(mil, x, 1, channels, rows), HEIGHT, columns);
    x = reshape_to(mil, ane_compiler_mil_swap(mil, x, HEIGHT), images, rows / images, columns);
    x = ane_compiler_mil_reduce(mil, op, ane_compiler_mil_cut(mil, x, HEIGHT, 0, height), HEIGHT);
    x = reshape_to(mil, x, 1, images, columns);
    x.valid[WIDTH] = channels;
    return ane_compiler_mil_resize(mil, x, HEIGHT, layout->padded[ANE_ROWS]);
}

// Two layouts of stacked images differ only in the padding that a port needs. To any other layout,
// the steps are [C, N, pitch x W], [C, N, H x W], [C, H x W, N] and [1, C x H x W, N].
ane_compiler_padded ane_compiler_mil_convert_images(ane_compiler_mil_builder *mil,
                                                    ane_compiler_padded x,
                                                    const ane_compiler_layout *to) {
    if (to->images) return ane_compiler_mil_resize(mil, x, WIDTH, to->padded[ANE_COLUMNS]);
    int images = x.images, channels = x.dims[CHANNELS], width = x.dims[WIDTH];
    int pixels = x.valid[HEIGHT] / images * width;
    x = reshape_to(mil, x, channels, images, x.dims[HEIGHT] / images * width);
    x = ane_compiler_mil_swap(mil, ane_compiler_mil_cut(mil, x, WIDTH, 0, pixels), HEIGHT);
    ane_compiler_layout flat = {.size = {1, images, channels * pixels}, .transposed = true};
    memcpy(flat.padded, flat.size, sizeof flat.padded);
    return ane_compiler_mil_convert(mil, reshape_to(mil, x, 1, channels * pixels, images), &flat,
                                    to);
}
