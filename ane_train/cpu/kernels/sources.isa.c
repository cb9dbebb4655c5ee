// Kernels that bring inputs, parameters and constants into a pass, and that apply its gradients.
#include "ane_train/base/random.h"
#include "ane_train/cpu/kernels/kernels.h"

static void convert_row(float *restrict to, const void *restrict from, size_t count,
                        ane_element element, bool indices) {
    if (element == ANE_F32) {
        memcpy(to, from, count * sizeof *to);
    } else if (element == ANE_I32) {
        for (size_t i = 0; i < count; i++) to[i] = (float)((const int32_t *)from)[i];
    } else {
        float scale = indices ? 1 : ANE_BYTE_SCALE;
        for (size_t i = 0; i < count; i++) to[i] = (float)((const uint8_t *)from)[i] * scale;
    }
}

void KERNEL(input)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const ane_rows *feed = &part->run->inputs.feeds[step->node->attributes.index];
    size_t length = feed->row_length;
    ane_cpu_range rows = ane_cpu_share(part, step->count / length, 1);
    for (size_t row = rows.begin; row < rows.end; row++)
        convert_row(step->out + row * length, feed->rows[row], length, feed->element,
                    step->node->classes != 0);
}

void KERNEL(parameter)(const ane_cpu_step *step, const ane_cpu_part *part) {
    if (part->index == 0) ane_store_read(step->parameter, ANE_STORE_VALUE, step->out);
}

void KERNEL(constant)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    fill_floats(step->out + range.begin, step->node->attributes.scalar, range.end - range.begin);
}

void KERNEL(row_mask)(const ane_cpu_step *step, const ane_cpu_part *part) {
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    size_t rows = (size_t)part->run->inputs.rows;
    for (size_t i = range.begin; i < range.end; i++) step->out[i] = i < rows ? 1.0f : 0.0f;
}

void KERNEL(loss_scale)(const ane_cpu_step *step, const ane_cpu_part *part) {
    if (part->index == 0) step->out[0] = part->run->loss_scale;
}

static uint64_t random_key(const ane_cpu_step *step, const ane_cpu_part *part) {
    return ane_random(part->run->inputs.random_key, (uint64_t)step->node->attributes.index);
}

void KERNEL(uniform_noise)(const ane_cpu_step *step, const ane_cpu_part *part) {
    uint64_t key = random_key(step, part);
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    for (size_t i = range.begin; i < range.end; i++) step->out[i] = ane_random_uniform(key, i);
}

void KERNEL(normal_noise)(const ane_cpu_step *step, const ane_cpu_part *part) {
    uint64_t key = random_key(step, part);
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    for (size_t i = range.begin; i < range.end; i++) step->out[i] = ane_random_normal(key, i);
}

void KERNEL(dropout_mask)(const ane_cpu_step *step, const ane_cpu_part *part) {
    uint64_t key = random_key(step, part);
    float rate = step->node->attributes.scalar, kept = 1 / (1 - rate), *out = step->out;
    ane_cpu_range range = ane_cpu_share(part, step->count, ANE_CPU_LINE);
    for (size_t i = range.begin; i < range.end; i++)
        out[i] = ane_random_uniform(key, i) < rate ? 0 : kept;
}

void ane_cpu_apply_gradient_span(const ane_executor_run *run, const ane_store_entry *parameter,
                                 size_t start, size_t count, const float *gradient) {
    bool add = run->use == ANE_GRADIENTS_ADD;
    float factor = (add ? run->weight : 1) / run->loss_scale;
    if (run->use != ANE_GRADIENTS_UPDATE || factor != 1) {
        float *array = parameter->arrays[ANE_STORE_GRADIENT] + start;
        for (size_t i = 0; i < count; i += LANES) {
            vec scaled = load_some(gradient + i, count - i) * factor;
            store_some(array + i, add ? load_some(array + i, count - i) + scaled : scaled,
                       count - i);
        }
        gradient = array;
    }
    if (run->use != ANE_GRADIENTS_UPDATE) return;
    ane_span span = ane_store_span(parameter, start, count, gradient);
    run->update(run->update_context, &span);
}

// Copies a row-major tensor into the parameter's layout, with zeros for padding.
static void copy_to_layout(const ane_store_entry *parameter, const float *from, float *to) {
    const ane_store_layout *layout = &parameter->layout;
    const size_t *strides = layout->strides;
    size_t dims[ANE_MAX_RANK] = {1, 1, 1, 1};
    for (int i = 0; i < parameter->info.shape.rank; i++)
        dims[i] = (size_t)parameter->info.shape.dims[i];
    fill_floats(to, 0, layout->size);
    for (size_t i = 0; i < dims[0]; i++) {
        float *row = to + i / layout->block * layout->block_stride + i % layout->block * strides[0];
        for (size_t j = 0; j < dims[1]; j++)
            for (size_t k = 0; k < dims[2]; k++)
                for (size_t l = 0; l < dims[3]; l++)
                    row[j * strides[1] + k * strides[2] + l * strides[3]] = *from++;
    }
}

// If the parameter is not row-major, the step has one part, and scratch in which the gradient is
// first put into the parameter's layout.
void KERNEL(apply_gradient)(const ane_cpu_step *step, const ane_cpu_part *part) {
    const float *gradient = step->in[0];
    if (step->scratch) {
        copy_to_layout(step->parameter, gradient, part->scratch);
        gradient = part->scratch;
    }
    ane_cpu_range range = ane_cpu_share(part, step->parameter->layout.size, ANE_CPU_LINE);
    if (range.begin == range.end) return;
    ane_cpu_apply_gradient_span(part->run, step->parameter, range.begin, range.end - range.begin,
                                gradient + range.begin);
}
