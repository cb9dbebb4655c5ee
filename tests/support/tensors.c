#include "tests/support/tensors.h"

#include "ane_train/base/memory.h"

// Some gradients are zero but for rounding, such as that of a bias before a batch norm, so their
// own norm is no measure of an error. No tensor is measured against less than this share of the
// largest norm.
static const double FLOOR_SHARE = 0.02;

float *tensor_list_add(tensor_list *list, const char *name, size_t count) {
    assert_ok(ane_reserve(&list->tensors, &list->capacity, list->count + 1, sizeof *list->tensors));
    named_tensor *tensor = &list->tensors[list->count++];
    *tensor = (named_tensor){strdup(name), calloc(count, sizeof(float)), count};
    assert_true(tensor->name && tensor->values);
    return tensor->values;
}

const named_tensor *tensor_list_find(const tensor_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->tensors[i].name, name) == 0) return &list->tensors[i];
    fail_msg("there is no tensor called %s", name);
    abort();  // fail_msg() does not return.
}

void tensor_list_subtract(tensor_list *list, const tensor_list *other) {
    for (size_t i = 0; i < list->count; i++) {
        named_tensor *tensor = &list->tensors[i];
        const named_tensor *subtracted = tensor_list_find(other, tensor->name);
        assert_int_equal(tensor->count, subtracted->count);
        for (size_t j = 0; j < tensor->count; j++) tensor->values[j] -= subtracted->values[j];
    }
}

void tensor_list_free(tensor_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->tensors[i].name);
        free(list->tensors[i].values);
    }
    free(list->tensors);
    *list = (tensor_list){0};
}

tensor_list read_parameters(ane_session *session) {
    tensor_list list = {0};
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_PARAMETER) continue;
        float *values = tensor_list_add(&list, tensor->name, tensor->count);
        assert_ok(ane_session_read(session, tensor->name, values, tensor->count));
    }
    return list;
}

tensor_list read_gradients(ane_session *session) {
    tensor_list list = {0};
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (!tensor->trainable) continue;
        float *values = tensor_list_add(&list, tensor->name, tensor->count);
        assert_ok(ane_session_read_gradient(session, tensor->name, values, tensor->count));
    }
    return list;
}

static double norm_of(const named_tensor *tensor) {
    double sum = 0;
    for (size_t i = 0; i < tensor->count; i++) sum += pow(tensor->values[i], 2);
    return sqrt(sum);
}

static double distance_between(const named_tensor *a, const named_tensor *b) {
    assert_int_equal(a->count, b->count);
    double sum = 0;
    for (size_t i = 0; i < a->count; i++) sum += pow((double)a->values[i] - b->values[i], 2);
    return isnan(sum) ? INFINITY : sqrt(sum);
}

tensor_error worst_tensor_error(const tensor_list *actual, const tensor_list *expected) {
    assert_true(expected->count > 0);
    assert_int_equal(actual->count, expected->count);
    double largest = 0;
    for (size_t i = 0; i < expected->count; i++)
        largest = fmax(largest, norm_of(&expected->tensors[i]));
    tensor_error worst = {expected->tensors[0].name, 0};
    for (size_t i = 0; i < expected->count; i++) {
        const named_tensor *tensor = &expected->tensors[i];
        double distance = distance_between(tensor_list_find(actual, tensor->name), tensor);
        double error = distance > 0 ? distance / fmax(norm_of(tensor), FLOOR_SHARE * largest) : 0;
        if (error > worst.error) worst = (tensor_error){tensor->name, error};
    }
    return worst;
}

void assert_tensors_close(const tensor_list *actual, const tensor_list *expected, double tolerance,
                          const char *what) {
    tensor_error worst = worst_tensor_error(actual, expected);
    if (worst.error > tolerance)
        fail_msg("%s: %s is off by %g, which is over %g", what, worst.name, worst.error, tolerance);
}

double overall_error(const tensor_list *actual, const tensor_list *expected) {
    double distance = 0, norm = 0;
    for (size_t i = 0; i < expected->count; i++) {
        const named_tensor *tensor = &expected->tensors[i];
        distance =
            hypot(distance, distance_between(tensor_list_find(actual, tensor->name), tensor));
        norm = hypot(norm, norm_of(tensor));
    }
    return distance > 0 ? distance / norm : 0;
}
