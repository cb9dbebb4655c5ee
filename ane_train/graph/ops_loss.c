// Losses. Those on logits and labels are single ops, so that no exponential is taken of a large
// value.
#include "ane_train/base/config.h"
#include "ane_train/graph/ops.h"

// Sums `each` over all axes but the first.
static ane_value *sum_samples(ane_graph *graph, const char *op, ane_value *each) {
    if (ane_graph_axis(graph, op, each, 0) < 0) return NULL;
    ane_value *sums = ane_sum_axis(graph, ane_flatten(graph, each), 1);
    return ane_reshape(graph, sums, ANE_SHAPE(each->shape.dims[0]));
}

static ane_value *reduce_losses(ane_graph *graph, const char *op, ane_value *each,
                                ane_reduction reduction) {
    switch (reduction) {
        case ANE_REDUCE_MEAN: return ane_mean(graph, each);
        case ANE_REDUCE_SUM: return ane_sum(graph, each);
        case ANE_REDUCE_BATCH_MEAN: return ane_mean(graph, sum_samples(graph, op, each));
        case ANE_REDUCE_PER_SAMPLE: return sum_samples(graph, op, each);
        case ANE_REDUCE_NONE: return each;
    }
    return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: %d is not an ane_reduction", op,
                          (int)reduction);
}

// The target must have the prediction's shape. Broadcasting [n, 1] against [n] would give [n, n],
// and the model would silently train on the wrong loss.
static bool accepts_pair(ane_graph *graph, const char *op, ane_value *a, ane_value *target) {
    if (!ane_graph_accepts(graph, op, a) || !ane_graph_accepts(graph, op, target)) return false;
    if (!ane_shape_equal(a->shape, target->shape))
        ane_graph_fail_shapes(graph, op, "the shapes differ", a->shape, target->shape);
    return !graph->status;
}

// Cross-entropy

static const char CROSS_ENTROPY[] = "cross_entropy";

void ane_cross_entropy_options_init(ane_cross_entropy_options *options, size_t size) {
    static const ane_cross_entropy_options defaults = {.reduction = ANE_REDUCE_MEAN};
    ane_sized_init(options, size, &defaults, sizeof defaults);
}

static ane_shape without_last_axis(ane_shape shape) {
    shape.dims[--shape.rank] = 0;
    return shape;
}

// Gives -sum(class_weights * smoothed target * log_softmax(logits)) for each row of the logits.
static ane_value *soft_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *target,
                                     const ane_cross_entropy_options *options) {
    if (!logits) return NULL;
    float smoothing = options->label_smoothing;
    if (smoothing != 0)
        target = ane_shift(graph, ane_scale(graph, target, 1 - smoothing),
                           smoothing / (float)ane_last_dim(logits));
    if (options->class_weights) target = ane_mul(graph, target, options->class_weights);
    ane_value *terms = ane_mul(graph, ane_log_softmax(graph, logits), target);
    return ane_reshape(graph, ane_neg(graph, ane_sum_axis(graph, terms, -1)),
                       without_last_axis(logits->shape));
}

// Takes logits [rows, classes] and labels [rows], none of which is ignored.
static ane_value *append_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *labels,
                                       float smoothing) {
    if (!logits || !labels) return NULL;
    if (logits->batch_axis == 1) graph->mixes_rows = CROSS_ENTROPY;
    bool batched = logits->batch_axis == 0 || labels->batch_axis == 0;
    return ane_batched(ane_graph_append(graph, ANE_OP_CROSS_ENTROPY, ANE_OPERANDS(logits, labels),
                                        labels->shape, (ane_attributes){.scalar = smoothing}),
                       batched ? 0 : -1);
}

// Replaces each ignored label by class 0, so that no kernel meets one. *counted receives 0 for
// those labels and 1 for the others, or NULL if no label can be ignored.
static ane_value *replace_ignored(ane_graph *graph, ane_value *labels, ane_value **counted) {
    *counted = NULL;
    if (!labels || !labels->ignorable) return labels;
    *counted = ane_greater(graph, labels, ane_scalar(graph, ANE_IGNORED_LABEL));
    ane_value *replaced = ane_binary(graph, ANE_OP_MUL, labels, *counted);
    if (replaced) replaced->classes = labels->classes;
    return replaced;
}

// Multiplies x by `factors`, unless those are NULL.
static ane_value *weigh(ane_graph *graph, ane_value *x, ane_value *factors) {
    return factors ? ane_mul(graph, x, factors) : x;
}

// Gives sum(each) / sum(weights), or 0 if all the weights are 0.
static ane_value *weighted_mean(ane_graph *graph, ane_value *each, ane_value *weights) {
    graph->longest_mean = ANE_MAX(graph->longest_mean, ane_shape_count(weights->shape));
    ane_value *total = ane_sum(graph, weights);
    total = ane_add(graph, total, ane_complement(graph, ane_nonzero(graph, total)));
    return ane_div(graph, ane_sum(graph, each), total);
}

static ane_value *cross_entropy_of_labels(ane_graph *graph, ane_value *logits, ane_value *labels,
                                          const ane_cross_entropy_options *options) {
    ane_shape leading = without_last_axis(logits->shape);
    int classes = ane_last_dim(logits), rows = (int)ane_shape_count(leading);
    if (!ane_shape_equal(leading, labels->shape))
        return ane_graph_fail_shapes(graph, CROSS_ENTROPY, "needs one row of logits for each label",
                                     logits->shape, labels->shape);
    if (classes < labels->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: logits of %s cannot cover %d classes",
                              CROSS_ENTROPY, ane_shape_print(logits->shape).text, labels->classes);
    logits = ane_reshape(graph, logits, ANE_SHAPE(rows, classes));
    ane_value *counted;
    labels = replace_ignored(graph, ane_reshape(graph, labels, ANE_SHAPE(rows)), &counted);

    ane_value *weights = counted, *each;
    if (options->class_weights) {
        ane_value *table = ane_reshape(graph, options->class_weights, ANE_SHAPE(classes, 1));
        weights = ane_reshape(graph, ane_lookup(graph, table, labels), ANE_SHAPE(rows));
        weights = weigh(graph, weights, counted);
    }
    // Smoothing gives every class a term with its own weight, which the single op cannot compute.
    if (options->class_weights && options->label_smoothing != 0) {
        each = soft_cross_entropy(graph, logits, ane_one_hot_of(graph, labels, classes), options);
        each = weigh(graph, each, counted);
    } else {
        each = append_cross_entropy(graph, logits, labels, options->label_smoothing);
        each = weigh(graph, each, weights);
    }
    if (options->reduction != ANE_REDUCE_MEAN)
        return reduce_losses(graph, CROSS_ENTROPY, ane_reshape(graph, each, leading),
                             options->reduction);
    return weights ? weighted_mean(graph, each, weights) : ane_mean(graph, each);
}

ane_value *ane_cross_entropy_with(ane_graph *graph, ane_value *logits, ane_value *target,
                                  const ane_cross_entropy_options *options) {
    const char *op = CROSS_ENTROPY;
    ane_cross_entropy_options chosen = ane_cross_entropy_options_default();
    if (!ane_graph_read_options(graph, options, &chosen, sizeof chosen,
                                "ane_cross_entropy_options") ||
        ane_graph_axis(graph, op, logits, -1) < 0 || !ane_graph_accepts_any(graph, op, target))
        return NULL;
    if (!(chosen.label_smoothing >= 0 && chosen.label_smoothing <= 1))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: label smoothing must be from 0 to 1", op);
    const ane_value *weights = chosen.class_weights;
    if (weights && !ane_graph_accepts(graph, op, weights)) return NULL;
    if (weights && !ane_shape_equal(weights->shape, ANE_SHAPE(ane_last_dim(logits))))
        return ane_graph_fail_shapes(graph, op, "needs one weight for each class", logits->shape,
                                     weights->shape);
    if (target->classes) return cross_entropy_of_labels(graph, logits, target, &chosen);
    if (!accepts_pair(graph, op, logits, target)) return NULL;
    return reduce_losses(graph, op, soft_cross_entropy(graph, logits, target, &chosen),
                         chosen.reduction);
}

ane_value *ane_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *labels,
                             float label_smoothing) {
    if (labels && !labels->classes)
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "%s: labels must be from ane_index_input",
                              CROSS_ENTROPY);
    ane_cross_entropy_options options = {.size = sizeof options,
                                         .label_smoothing = label_smoothing};
    return ane_cross_entropy_with(graph, logits, labels, &options);
}

ane_value *ane_cross_entropy_gradient(ane_value *node, int operand, ane_value *g) {
    ane_value *logits = node->operands[operand];
    return ane_graph_append(node->graph, ANE_OP_CROSS_ENTROPY_GRAD,
                            ANE_OPERANDS(logits, node->operands[1], g), logits->shape,
                            node->attributes);
}

// Losses that compare element with element

ane_value *ane_mse_with(ane_graph *graph, ane_value *prediction, ane_value *target,
                        ane_reduction reduction) {
    if (!accepts_pair(graph, "mse", prediction, target)) return NULL;
    ane_value *error = ane_sub(graph, prediction, target);
    return reduce_losses(graph, "mse", ane_mul(graph, error, error), reduction);
}

ane_value *ane_mse(ane_graph *graph, ane_value *prediction, ane_value *target) {
    return ane_mse_with(graph, prediction, target, ANE_REDUCE_MEAN);
}

ane_value *ane_l1(ane_graph *graph, ane_value *prediction, ane_value *target,
                  ane_reduction reduction) {
    if (!accepts_pair(graph, "l1", prediction, target)) return NULL;
    return reduce_losses(graph, "l1", ane_abs(graph, ane_sub(graph, prediction, target)),
                         reduction);
}

// With c the error e clamped to delta, the loss is c (e - c / 2). Its derivative is c, which is
// what that formula gives when c passes no gradient.
ane_value *ane_huber(ane_graph *graph, ane_value *prediction, ane_value *target, float delta,
                     ane_reduction reduction) {
    if (!accepts_pair(graph, "huber", prediction, target)) return NULL;
    if (!(delta > 0))
        return ane_graph_fail(graph, ANE_E_ARGUMENT, "huber: delta must be positive, not %g",
                              delta);
    ane_value *error = ane_sub(graph, prediction, target);
    ane_value *clamped = ane_clamp(graph, ane_stop_gradient(graph, error), -delta, delta);
    ane_value *rest = ane_sub(graph, error, ane_scale(graph, clamped, 0.5f));
    return reduce_losses(graph, "huber", ane_mul(graph, clamped, rest), reduction);
}

// A target of 0 adds nothing to the loss. It is replaced by 1 in the logarithm, to keep that
// finite.
ane_value *ane_kl_divergence(ane_graph *graph, ane_value *log_probabilities, ane_value *target,
                             ane_reduction reduction) {
    if (!accepts_pair(graph, "kl_divergence", log_probabilities, target)) return NULL;
    ane_value *is_zero = ane_complement(graph, ane_nonzero(graph, target));
    ane_value *log_target = ane_log(graph, ane_add(graph, target, is_zero));
    ane_value *each = ane_mul(graph, target, ane_sub(graph, log_target, log_probabilities));
    return reduce_losses(graph, "kl_divergence", each, reduction);
}

ane_value *ane_binary_cross_entropy_with(ane_graph *graph, ane_value *logits, ane_value *target,
                                         ane_reduction reduction) {
    const char *op = "binary_cross_entropy";
    if (!accepts_pair(graph, op, logits, target)) return NULL;
    ane_value *each =
        ane_graph_append(graph, ANE_OP_BINARY_CROSS_ENTROPY, ANE_OPERANDS(logits, target),
                         logits->shape, ANE_NO_ATTRIBUTES);
    return reduce_losses(
        graph, op, ane_batched(each, ANE_MAX(logits->batch_axis, target->batch_axis)), reduction);
}

ane_value *ane_binary_cross_entropy(ane_graph *graph, ane_value *logits, ane_value *target) {
    return ane_binary_cross_entropy_with(graph, logits, target, ANE_REDUCE_MEAN);
}

ane_value *ane_binary_cross_entropy_gradient(ane_value *node, int operand, ane_value *g) {
    ane_graph *graph = node->graph;
    ane_value *logits = node->operands[0], *target = node->operands[1];
    ane_value *slope = operand == 0 ? ane_sub(graph, ane_sigmoid(graph, logits), target)
                                    : ane_scale(graph, logits, -1);
    return ane_mul(graph, slope, g);
}
