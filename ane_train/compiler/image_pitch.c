// Says which windows the device slides, and chooses how far apart stacked images lie.
#include "ane_train/compiler/image.h"

// Convolutions are reported to run with strides of 1 and 2, and pools with small windows.
enum { MAX_STRIDE = 2, MAX_POOL_KERNEL = 3 };

const char *ane_compiler_window_obstacle(int op, const ane_attributes *window) {
    int longest = ANE_MAX(window->kernel_height, window->kernel_width);
    if (longest > (op == ANE_OP_CONV ? ANE_MIL_MAX_KERNEL_WIDTH : MAX_POOL_KERNEL))
        return "the kernel is larger than any that is reported to run on every chip";
    if (window->stride > MAX_STRIDE) return "no stride above 2 is reported to run";
    if (window->padding >= ANE_MIN(window->kernel_height, window->kernel_width))
        return "the padding is as large as the kernel";
    return NULL;
}

int ane_compiler_window_row_stride(const ane_attributes *window, ane_shape images) {
    return images.dims[2] == 1 && window->padding == 0 ? 1 : window->stride;
}

// The gap must hold the padding, and the result's pitch must hold the result's rows.
int ane_compiler_window_least_pitch(const ane_attributes *window, ane_shape images) {
    int height = ANE_MIN(images.dims[2], 2 * ANE_MIL_MAX_AXIS);
    if (images.dims[0] == 1) return height;
    int stride = ane_compiler_window_row_stride(window, images);
    int rows = (height + 2 * window->padding - window->kernel_height) / stride + 1;
    return ANE_MAX(height + window->padding, rows * stride);
}

// What the later windows need of a value's pitch. `multiple` is a product of strides, and so is a
// power of two.
typedef struct {
    int least, multiple;
} need;

static int pitch_for(need n, ane_shape images) {
    if (images.dims[0] == 1) return images.dims[2];
    return ane_compiler_pad(ANE_MAX(n.least, images.dims[2]), ANE_MAX(n.multiple, 1));
}

// Returns what `value` needs of one operand, so that its own result can meet `own`.
static need need_of_operand(const ane_value *value, int operand, need own) {
    ane_shape images = value->operands[operand]->shape;
    if (images.rank != 4 || images.dims[0] != value->shape.dims[0]) return (need){0};
    if (value->op != ANE_OP_CONV && value->op != ANE_OP_MAX_POOL && value->op != ANE_OP_AVG_POOL)
        return images.dims[2] == value->shape.dims[2] ? own : (need){0};
    const ane_attributes *window = &value->attributes;
    if (operand > 0 || ane_compiler_window_obstacle((int)value->op, window)) return (need){0};
    int stride = ane_compiler_window_row_stride(window, images);
    int after = ANE_MIN(pitch_for(own, value->shape), ANE_MIL_MAX_AXIS);
    return (need){ANE_MAX(stride * after, ane_compiler_window_least_pitch(window, images)),
                  stride * ANE_MIN(ANE_MAX(own.multiple, 1), ANE_MIL_MAX_AXIS)};
}

int *ane_compiler_choose_pitches(const ane_graph *pass_graph) {
    need *needs = ane_alloc(pass_graph->node_count, sizeof *needs);
    int *pitches = needs ? ane_alloc(pass_graph->node_count, sizeof *pitches) : NULL;
    for (size_t id = pass_graph->node_count; pitches && id-- > 0;) {
        const ane_value *value = pass_graph->nodes[id];
        if (value->shape.rank != 4) continue;
        pitches[id] = pitch_for(needs[id], value->shape);
        for (int i = 0; i < value->operand_count; i++) {
            need *all = &needs[value->operands[i]->id], one = need_of_operand(value, i, needs[id]);
            *all = (need){ANE_MAX(all->least, one.least), ANE_MAX(all->multiple, one.multiple)};
        }
    }
    free(needs);
    return pitches;
}
