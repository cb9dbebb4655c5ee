#include "models/class_weights.h"

#include "ane_train/graph/ops.h"

static const char INPUT_NAME[] = "class_weights";

ane_status ane_model_check_class_weights(ane_class_weights kind, const ane_data_info *data) {
    if (kind == ANE_CLASS_WEIGHTS_NONE) return ANE_OK;
    if (kind != ANE_CLASS_WEIGHTS_BALANCED)
        return ane_fail(ANE_E_ARGUMENT, "class_weights is not a value of its enum");
    if (data->task != ANE_TASK_CLASSES)
        return ane_fail(ANE_E_ARGUMENT, "class weights need data whose targets are classes");
    if (!data->class_counts)
        return ane_fail(ANE_E_ARGUMENT,
                        "class weights need the size of each class, which data from a callback "
                        "does not have");
    return ANE_OK;
}

// With c a copy of the output that passes no gradient, c + w (output - c) equals the output and has
// w times its gradient. So one formula serves every loss, and the loss's own value is unchanged.
ane_value *ane_model_weigh_gradient(ane_graph *graph, ane_value *output, ane_value *labels) {
    ane_value *table = ane_input(graph, INPUT_NAME, ANE_SHAPE(labels->classes, 1));
    ane_value *weights = ane_lookup(graph, table, labels);
    ane_value *copy = ane_stop_gradient(graph, output);
    return ane_add(graph, copy, ane_mul(graph, ane_sub(graph, output, copy), weights));
}

// The weights are scikit-learn's "balanced": samples / (classes * count), over the classes that
// have any samples. Their mean over the samples is 1, so the learning rate keeps its meaning.
ane_status ane_model_write_class_weights(ane_session *session, const ane_data_info *data) {
    size_t classes = (size_t)data->outputs, present = 0;
    float *weights = ane_alloc(classes, sizeof *weights);
    if (!weights) return ANE_E_MEMORY;
    for (size_t i = 0; i < classes; i++) present += data->class_counts[i] > 0;
    for (size_t i = 0; i < classes; i++) {
        double count = (double)data->class_counts[i];
        weights[i] = count > 0 ? (float)((double)data->samples / ((double)present * count)) : 1;
    }
    ane_status status = ane_session_write(session, INPUT_NAME, weights, classes);
    free(weights);
    return status;
}
