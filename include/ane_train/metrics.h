// Part of <ane_train.h>: where a model is right and wrong on a data set, by class or by target.
#pragma once

typedef struct ane_metrics ane_metrics;

// Predicts every sample of `data`, which needs targets, and compares the answers with them. The
// memory that this takes grows with the samples plus the classes, never with their product. A
// model of text gives ANE_E_ARGUMENT.
ANE_API ane_status ane_metrics_create(ane_model *model, const ane_data *data, ane_metrics **out);
ANE_API void ane_metrics_free(ane_metrics *metrics);

// All results below are owned by the handle and valid until it is freed. A ratio is NaN where
// there is nothing to divide by.

typedef struct {
    ane_task task;
    int outputs;  // The number of classes, or of targets in a sample.
    size_t samples;
    // For numbers the next three are NaN, and `largest_class` is -1.
    double accuracy;
    double balanced_accuracy;    // The mean recall of the classes that have samples.
    double largest_class_share;  // The accuracy of always answering with the largest class.
    int largest_class;           // The class that has the most samples.
} ane_metrics_info;

ANE_API const ane_metrics_info *ane_metrics_describe(const ane_metrics *metrics);

typedef struct {
    size_t samples;    // How many samples belong to the class.
    size_t predicted;  // How many samples the model put in it.
    size_t correct;    // How many are in both counts.
    double precision;  // correct / predicted
    double recall;     // correct / samples
    double f1;         // 2 correct / (samples + predicted)
} ane_class_metrics;

// Returns NULL past the last class, and for numbers.
ANE_API const ane_class_metrics *ane_metrics_class(const ane_metrics *metrics, int index);
// Returns one element of the confusion matrix: how many samples of the class `actual` the model
// put in the class `predicted`.
ANE_API size_t ane_metrics_confusion(const ane_metrics *metrics, int actual, int predicted);

typedef struct {
    double mae, rmse;  // The mean absolute and root mean square errors, in the file's units.
    double r2;         // 1 - mean square error / variance of the target
} ane_target_metrics;

// Returns NULL past the last target, and for classes.
ANE_API const ane_target_metrics *ane_metrics_target(const ane_metrics *metrics, int index);

typedef struct {
    size_t sample;  // Its index in the data set.
    // For classes these are the right class and the model's, with the probability that the model
    // gave each. For numbers both indices are the target that is furthest off, and the values are
    // that target and its prediction.
    int actual, predicted;
    float actual_value, predicted_value;
} ane_mistake;

// Lists up to 24 mistakes, the worst first, and returns NULL past the last one. Classes are ranked
// by the gap between the two probabilities, and numbers by the error over the target's deviation.
ANE_API const ane_mistake *ane_metrics_mistake(const ane_metrics *metrics, size_t rank);
