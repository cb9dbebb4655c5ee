// Runs the same backward pass in two sessions, and measures how far each tensor differs.
#include <math.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/session/session.h"

static const double SUM_OVERFLOW = 32768;  // The Neural Engine's sums overflow here.
static const double TOLERANCE = 0.1;

typedef struct {
    ane_difference difference;
    size_t count;           // The number of elements, with a full batch.
    bool has_batch_axis;    // Its first axis is the batch, of which a pass may fill only a part.
    double reference_norm;  // This and the next are from the latest run.
    bool is_zero;           // The reference is zero but for rounding.
} compared_tensor;

struct ane_comparison {
    ane_session *tested, *reference;
    compared_tensor *tensors;
    size_t count, capacity;
    bool has_results;
    ane_comparison_info info;
};

static ane_status add_tensor(ane_comparison *comparison, const ane_graph_name *entry,
                             ane_quantity quantity) {
    ANE_TRY(ane_reserve(&comparison->tensors, &comparison->capacity, comparison->count + 1,
                        sizeof *comparison->tensors));
    comparison->tensors[comparison->count++] =
        (compared_tensor){.difference = {.name = entry->name, .quantity = quantity},
                          .count = ane_shape_count(entry->value->shape),
                          .has_batch_axis = entry->value->batch_axis == 0};
    return ANE_OK;
}

static ane_status copy_parameter(const ane_comparison *comparison, const ane_tensor_info *info) {
    float *values = ane_alloc(info->count, sizeof *values);
    if (!values) return ANE_E_MEMORY;
    ane_status status = ane_session_read(comparison->tested, info->name, values, info->count);
    if (!status) status = ane_session_write(comparison->reference, info->name, values, info->count);
    free(values);
    return status;
}

static ane_status list_tensors(ane_comparison *comparison) {
    const ane_tensor_info *info;
    for (size_t i = 0; (info = ane_session_tensor(comparison->tested, i)); i++) {
        const ane_graph_name *entry;
        ANE_TRY(ane_session_find(comparison->tested, info->name, &entry));
        if (info->kind == ANE_TENSOR_PARAMETER) {
            ANE_TRY(copy_parameter(comparison, info));
            if (info->trainable)
                ANE_TRY(add_tensor(comparison, entry, ANE_QUANTITY_PARAMETER_GRADIENT));
        } else if (info->kind == ANE_TENSOR_ACTIVATION && !entry->output) {
            ANE_TRY(ane_session_watch(comparison->tested, info->name));
            ANE_TRY(ane_session_watch(comparison->reference, info->name));
            ANE_TRY(add_tensor(comparison, entry, ANE_QUANTITY_ACTIVATION));
            ANE_TRY(add_tensor(comparison, entry, ANE_QUANTITY_ACTIVATION_GRADIENT));
        }
    }
    return ANE_OK;
}

ane_status ane_comparison_create(ane_session *tested, ane_session *reference,
                                 ane_comparison **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(tested);
    ANE_REQUIRE(reference);
    if (tested == reference)
        return ane_fail(ANE_E_ARGUMENT, "a session cannot be compared with itself");
    ane_comparison *comparison = ane_alloc(1, sizeof *comparison);
    if (!comparison) return ANE_E_MEMORY;
    *comparison = (ane_comparison){.tested = tested, .reference = reference};
    ane_status status = list_tensors(comparison);
    if (status)
        ane_comparison_free(comparison);
    else
        *out = comparison;
    return status;
}

void ane_comparison_free(ane_comparison *comparison) {
    if (!comparison) return;
    free(comparison->tensors);
    free(comparison);
}

// `scale` is what the tested backend multiplies the tensor by while it holds it in fp16.
static void measure(compared_tensor *tensor, const float *tested, const float *reference,
                    size_t count, double scale) {
    double error_squares = 0, dot = 0, tested_squares = 0, reference_squares = 0, largest = 0;
    size_t non_zero = 0, flushed = 0;
    for (size_t i = 0; i < count; i++) {
        double t = tested[i], r = reference[i];
        error_squares += (t - r) * (t - r);
        dot += t * r;
        tested_squares += t * t;
        reference_squares += r * r;
        if (fabs(r) > largest) largest = fabs(r);
        non_zero += r != 0;
        flushed += r != 0 && t == 0;
    }
    tensor->reference_norm = sqrt(reference_squares);
    tensor->is_zero = reference_squares == 0;
    ane_difference *difference = &tensor->difference;
    difference->relative_error =
        reference_squares > 0 ? sqrt(error_squares / reference_squares) : NAN;
    difference->cosine = tested_squares > 0 && reference_squares > 0
                             ? dot / sqrt(tested_squares * reference_squares)
                             : NAN;
    difference->flushed = non_zero ? (double)flushed / (double)non_zero : 0;
    difference->largest = largest * scale;
    difference->headroom_bits = largest > 0 ? log2(SUM_OVERFLOW / difference->largest) : INFINITY;
}

static ane_status read_and_measure(const ane_comparison *comparison, compared_tensor *tensor,
                                   int rows, float loss_scale) {
    const char *name = tensor->difference.name;
    bool is_gradient = tensor->difference.quantity != ANE_QUANTITY_ACTIVATION;
    ane_status (*read)(ane_session *, const char *, float *, size_t) =
        is_gradient ? ane_session_read_gradient : ane_session_read;
    // The rows past the end of a short batch are padding, and are left out.
    size_t count = tensor->count;
    if (tensor->has_batch_axis)
        count = count / (size_t)comparison->tested->graph->batch * (size_t)rows;
    float *values = ane_alloc(2 * count, sizeof *values);
    if (!values) return ANE_E_MEMORY;
    ane_status status = read(comparison->tested, name, values, count);
    if (!status) status = read(comparison->reference, name, values + count, count);
    if (!status) measure(tensor, values, values + count, count, is_gradient ? loss_scale : 1);
    free(values);
    return status;
}

// Batch norm cancels the bias of the layer before it, so that bias's gradient is only rounding.
// This recognises such a gradient by its being 10,000 times smaller than that of the same layer's
// weight, which is the tensor listed before it.
static bool is_cancelled_bias(const compared_tensor *tensor, const compared_tensor *previous) {
    const char *name = tensor->difference.name, *ending = strrchr(name, '.');
    return ending && strcmp(ending, ".bias") == 0 &&
           strncmp(name, previous->difference.name, (size_t)(ending + 1 - name)) == 0 &&
           tensor->reference_norm < 1e-4 * previous->reference_norm;
}

// A large activation that is right, in a pass that did not overflow, was scaled or kept on the
// host.
static ane_difference_result classify(const compared_tensor *tensor, bool overflowed) {
    const ane_difference *difference = &tensor->difference;
    bool survived = !overflowed && difference->quantity == ANE_QUANTITY_ACTIVATION &&
                    difference->relative_error <= TOLERANCE;
    if (!(difference->largest < SUM_OVERFLOW / 2) && !survived) return ANE_DIFFERENCE_OVERFLOW;
    if (tensor->is_zero) return ANE_DIFFERENCE_ZERO;
    if (difference->relative_error <= TOLERANCE) return ANE_DIFFERENCE_OK;
    return difference->flushed > TOLERANCE ? ANE_DIFFERENCE_UNDERFLOW : ANE_DIFFERENCE_INEXACT;
}

static void classify_all(ane_comparison *comparison) {
    double *worst = &comparison->info.worst_gradient_error;
    for (size_t i = 0; i < comparison->count; i++) {
        compared_tensor *tensor = &comparison->tensors[i];
        ane_difference *difference = &tensor->difference;
        if (i > 0 && is_cancelled_bias(tensor, tensor - 1)) tensor->is_zero = true;
        difference->result = classify(tensor, comparison->info.overflowed);
        double error = difference->relative_error;
        if (tensor->is_zero)
            difference->relative_error = difference->cosine = NAN;
        else if (difference->quantity == ANE_QUANTITY_PARAMETER_GRADIENT)
            *worst = fmax(*worst, isnan(error) ? INFINITY : error);
    }
}

static ane_status run_backward(ane_session *session, float loss_scale, const ane_pass_info **out) {
    ANE_TRY(ane_session_set_loss_scale(session, loss_scale));
    return ane_session_backward(session, out);
}

ane_status ane_comparison_run(ane_comparison *comparison, float loss_scale,
                              const ane_comparison_info **out) {
    if (out) *out = NULL;
    ANE_REQUIRE(comparison);
    comparison->has_results = false;
    // The reference runs again each time too, because a dropout mask depends on the pass's number.
    const ane_pass_info *tested, *reference;
    ANE_TRY(run_backward(comparison->tested, loss_scale, &tested));
    ANE_TRY(run_backward(comparison->reference, loss_scale, &reference));
    if (tested->rows != reference->rows)
        return ane_fail(ANE_E_ARGUMENT,
                        "the tested session has a batch of %d rows, but the reference has %d",
                        tested->rows, reference->rows);
    comparison->info = (ane_comparison_info){.loss = tested->loss,
                                             .reference_loss = reference->loss,
                                             .overflowed = tested->overflowed,
                                             .tolerance = TOLERANCE};
    for (size_t i = 0; i < comparison->count; i++)
        ANE_TRY(read_and_measure(comparison, &comparison->tensors[i], tested->rows, loss_scale));
    classify_all(comparison);
    comparison->has_results = true;
    if (out) *out = &comparison->info;
    return ANE_OK;
}

const ane_difference *ane_comparison_tensor(const ane_comparison *comparison, size_t index) {
    if (!comparison || !comparison->has_results || index >= comparison->count) return NULL;
    return &comparison->tensors[index].difference;
}
