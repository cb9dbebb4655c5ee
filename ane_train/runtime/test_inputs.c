#include "ane_train/runtime/test_inputs.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/random.h"
#include "ane_train/compiler/ops.h"
#include "ane_train/runtime/surfaces.h"

enum { CHUNK = 1024, SIZE_SAMPLES = 256 };
static const float LEAST_REAL_SIZE = 0x1p-6f, LARGEST_REAL_SIZE = 1024;

bool ane_runtime_bakes(const ane_runtime_program *program, int node) {
    for (int i = 0; i < program->compiled->tensor_count; i++)
        if (program->compiled->tensors[i].kind == ANE_PORT_TENSOR_BAKED &&
            program->compiled->tensors[i].node == node)
            return true;
    return false;
}

typedef struct {
    float low, high, size;  // Values are `size` times a uniform draw.
    bool rectified;
} distribution;

// Returns what ane_runtime_measure_inputs() found for a node, or 1 if it is no input of the
// program.
static float real_size(const ane_runtime_program *program, int node) {
    for (int i = 0; i < program->compiled->tensor_count; i++)
        if (program->compiled->tensors[i].node == node && program->states[i].real_size > 0)
            return program->states[i].real_size;
    return 1;
}

// Chooses values like those that the node really holds, so that the program stays in its usual
// range.
static distribution distribution_of(const ane_compiler_node *node, float size) {
    float count = (float)ane_shape_count(node->shape);
    ane_compiler_values values = ane_compiler_values_of(node);
    if (values == ANE_VALUES_POSITIVE) return (distribution){0.25f, 1, 1, false};
    if (values == ANE_VALUES_PROBABILITIES)
        return (distribution){0, 1, 2 / (float)ane_compiler_dim_from_end(node->shape, 1), false};
    if (node->depends == ANE_DEPENDS_ON_ROWS)
        return (distribution){0.5f, 1, node->op == ANE_OP_ROW_MASK ? 1 : 2 / count, false};
    if (values == ANE_VALUES_ZERO_TO_ONE) return (distribution){0, 1, 1, false};
    if (ane_compiler_node_is_weight(node) && node->shape.rank > 1)
        return (distribution){-1, 1, sqrtf(3 * (float)node->shape.dims[0] / count), false};
    return (distribution){-1, 1, size, values == ANE_VALUES_NON_NEGATIVE};
}

// Each value is a whole number of at most 1024 steps, and a step is a power of two.
void ane_runtime_draw_values(const ane_runtime_workspace *workspace,
                             const ane_runtime_program *program, int id, ane_runtime_range range,
                             float *to) {
    const ane_compiler_node *node = &workspace->graph->nodes[id];
    ane_runtime_draw draw = program->draw;
    float size = draw.amplitude * (draw.has_real_sizes ? real_size(program, id) : 1);
    if (node->depends & ANE_DEPENDS_ON_LOSS_SCALE) size = draw.gradient_size;
    distribution d = distribution_of(node, fmaxf(size, ANE_RUNTIME_LEAST_TEST_SIZE));
    float step = exp2f(roundf(log2f(d.size))) / 1024, low = d.low * 1024;
    float span = (d.high - d.low) * 1024, floor = d.rectified ? 0 : low;
    uint64_t key = ane_random(draw.key, (uint64_t)id);
    for (size_t i = 0; i < range.count; i++) {
        float steps = low + (float)(int)(ane_random_uniform(key, range.start + i) * span);
        to[i] = (steps < floor ? floor : steps) * step;
    }
}

static void write_drawn(const ane_runtime_workspace *workspace, const ane_runtime_program *program,
                        int index) {
    const ane_compiler_port_tensor *tensor = &program->compiled->tensors[index];
    ane_runtime_view view = ane_runtime_tensor_view(program, index);
    size_t count = ane_shape_count(workspace->graph->nodes[tensor->node].shape);
    float values[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t length = ANE_MIN(CHUNK, count - at);
        ane_runtime_draw_values(workspace, program, tensor->node, (ane_runtime_range){at, length},
                                values);
        for (size_t copy = 0; copy < ane_compiler_layout_count(&tensor->layout); copy += count)
            ane_runtime_view_write(&view, (ane_runtime_range){copy + at, length}, values);
    }
}

static bool is_drawn(const ane_runtime_program *program, int index) {
    const ane_compiler_port_tensor *tensor = &program->compiled->tensors[index];
    return tensor->kind == ANE_PORT_TENSOR_INPUT && !ane_runtime_bakes(program, tensor->node);
}

static void write_zeros(const ane_runtime_program *program, int index) {
    static const float zeros[CHUNK];
    ane_runtime_view view = ane_runtime_tensor_view(program, index);
    size_t count = ane_compiler_layout_count(&program->compiled->tensors[index].layout);
    for (size_t at = 0; at < count; at += CHUNK)
        ane_runtime_view_write(&view, (ane_runtime_range){at, ANE_MIN(CHUNK, count - at)}, zeros);
}

static ane_status overwrite_inputs(ane_runtime_workspace *workspace, ane_runtime_program *program,
                                   bool with_zeros) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < program->compiled->tensor_count; i++) {
        if (!is_drawn(program, i)) continue;
        if (with_zeros &&
            workspace->graph->nodes[program->compiled->tensors[i].node].target != ANE_TARGET_STAGED)
            continue;
        program->states[i].versions[ane_runtime_tensor_copy(program, i, program->buffer_set)] = 0;
        status = ane_runtime_tensor_lock(workspace, program, i, program->buffer_set, true);
        if (status) break;
        if (with_zeros)
            write_zeros(program, i);
        else
            write_drawn(workspace, program, i);
    }
    return ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, status);
}

ane_status ane_runtime_write_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program) {
    return overwrite_inputs(workspace, program, false);
}

ane_status ane_runtime_clear_test_inputs(ane_runtime_workspace *workspace,
                                         ane_runtime_program *program) {
    return overwrite_inputs(workspace, program, true);
}

// Returns the size of a uniform draw whose mean magnitude is that of samples of the tensor. It
// returns 1 for zeros, which say nothing about later values.
static float sampled_size(const ane_runtime_program *program, int index) {
    ane_runtime_view view = ane_runtime_tensor_view(program, index);
    size_t count = ane_compiler_layout_count(&program->compiled->tensors[index].layout);
    float sum = 0;
    for (size_t i = 0; i < SIZE_SAMPLES; i++)
        sum += ane_runtime_view_peak(&view, (ane_runtime_range){ane_random(i, count) % count, 1});
    if (sum == 0 || !isfinite(sum)) return 1;
    return fminf(fmaxf(2 * sum / (float)SIZE_SAMPLES, LEAST_REAL_SIZE), LARGEST_REAL_SIZE);
}

ane_status ane_runtime_measure_inputs(ane_runtime_workspace *workspace,
                                      ane_runtime_program *program) {
    ane_status status = ANE_OK;
    for (int i = 0; !status && i < program->compiled->tensor_count; i++) {
        if (!is_drawn(program, i)) continue;
        // An input is always locked for writing, since that is how it is unlocked.
        status = ane_runtime_tensor_lock(workspace, program, i, program->buffer_set, true);
        if (!status) program->states[i].real_size = sampled_size(program, i);
    }
    return ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, status);
}

ane_status ane_runtime_set_inputs_aside(ane_runtime_workspace *workspace,
                                        ane_runtime_program *program, bool restore) {
    ane_status status = ANE_OK;
    size_t used = 0;
    for (int i = 0; !status && i < program->compiled->tensor_count; i++) {
        const ane_compiler_port_tensor *tensor = &program->compiled->tensors[i];
        if (tensor->kind != ANE_PORT_TENSOR_INPUT || !tensor->resident) continue;
        const ane_runtime_buffer *buffer = ane_runtime_tensor_buffer(program, i);
        status =
            ane_reserve(&workspace->saved, &workspace->saved_capacity, used + buffer->bytes, 1);
        if (!status)
            status = ane_runtime_tensor_lock(workspace, program, i, program->buffer_set, true);
        if (status) break;
        if (restore) {
            memcpy(buffer->base, workspace->saved + used, buffer->bytes);
        } else {
            memcpy(workspace->saved + used, buffer->base, buffer->bytes);
            memset(buffer->base, 0, buffer->bytes);
        }
        used += buffer->bytes;
    }
    return ane_runtime_surfaces_unlock(workspace, program, program->buffer_set, false, status);
}
