// A model's scores, as text and as JSON.
#pragma once

#include "cli/support/output.h"

// Gives a phrase such as "loss 0.0712  accuracy 97.81%", without the accuracy for numbers.
const char *cli_describe_loss(double loss, double accuracy, ane_task task);
// Gives the same phrase, with the RMSE added for numbers.
const char *cli_describe_score(const ane_score *score, ane_task task);
// Prints a line such as "Test: loss 0.0712  accuracy 97.81%  (10,000 samples)".
void cli_print_score(const char *title, const ane_score *score, const ane_data_info *data);
// Adds PREFIXloss, PREFIXaccuracy and PREFIXrmse, as null where `score` or the task has none.
void cli_json_score(cJSON *object, const char *prefix, const ane_score *score, ane_task task);

// For classes, this prints the balanced accuracy, and says so if the model does no better than
// always answering with the largest class. In both of these `metrics` may be NULL.
void cli_print_balance(const ane_model_info *model, const ane_metrics *metrics,
                       bool suggest_class_weights);
// Adds PREFIXbalanced_accuracy and PREFIXlargest_class_share, as null unless there are classes.
void cli_json_balance(cJSON *object, const char *prefix, const ane_metrics *metrics);
