// Part of <ane_train.h>: the losses, which are builders (graph.h). One that takes no reduction is a
// mean. A target of numbers must have the prediction's shape.
#pragma once

typedef enum {
    ANE_REDUCE_MEAN,
    ANE_REDUCE_SUM,
    ANE_REDUCE_BATCH_MEAN,  // The mean over the batch of each sample's sum, as a VAE needs.
    ANE_REDUCE_PER_SAMPLE,  // [batch]: each sample's sum.
    ANE_REDUCE_NONE,  // The loss of each element or, for cross-entropy, of each row of logits.
} ane_reduction;

// `logits` is the shape of `labels` and then one axis of classes.
ANE_API ane_value *ane_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *labels,
                                     float label_smoothing);
ANE_API ane_value *ane_mse(ane_graph *graph, ane_value *prediction, ane_value *target);
ANE_API ane_value *ane_binary_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *target);

typedef struct {
    size_t size;
    ane_reduction reduction;  // The mean is over the labels that are not ignored, or 0 without any.
    float label_smoothing;
    // NULL, or [classes]. With labels, the mean divides by the sum of the labels' weights.
    ane_value *class_weights;
} ane_cross_entropy_options;

ANE_API void ane_cross_entropy_options_init(ane_cross_entropy_options *options, size_t size);
static inline ane_cross_entropy_options ane_cross_entropy_options_default(void) {
    ane_cross_entropy_options options;
    ane_cross_entropy_options_init(&options, sizeof options);
    return options;
}

// `target` is labels, or probabilities in the shape of the logits. `options` may be NULL.
ANE_API ane_value *ane_cross_entropy_with(ane_graph *graph, ane_value *logits, ane_value *target,
                                          const ane_cross_entropy_options *options);
ANE_API ane_value *ane_mse_with(ane_graph *graph, ane_value *prediction, ane_value *target,
                                ane_reduction reduction);
ANE_API ane_value *ane_binary_cross_entropy_with(ane_graph *graph, ane_value *logits,
                                                 ane_value *target, ane_reduction reduction);
ANE_API ane_value *ane_l1(ane_graph *graph, ane_value *prediction, ane_value *target,
                          ane_reduction reduction);
// For an error e, this is e e / 2 up to `delta`, and delta (|e| - delta / 2) beyond.
ANE_API ane_value *ane_huber(ane_graph *graph, ane_value *prediction, ane_value *target,
                             float delta, ane_reduction reduction);
// target (log(target) - log_probabilities). ANE_REDUCE_BATCH_MEAN gives the usual definition.
ANE_API ane_value *ane_kl_divergence(ane_graph *graph, ane_value *log_probabilities,
                                     ane_value *target, ane_reduction reduction);
