#include "cli/support/scores.h"

#include <math.h>

#include "cli/support/samples.h"

const char *cli_describe_loss(double loss, double accuracy, ane_task task) {
    const char *text = cli_format(fabs(loss) < 1e5 ? "loss %.4f" : "loss %.3g", loss);
    return task == ANE_TASK_NUMBERS ? text
                                    : cli_format("%s  accuracy %.2f%%", text, 100 * accuracy);
}

const char *cli_describe_score(const ane_score *score, ane_task task) {
    const char *text = cli_describe_loss(score->loss, score->accuracy, task);
    return task == ANE_TASK_NUMBERS ? cli_format("%s  rmse %s", text, cli_figure(score->rmse))
                                    : text;
}

void cli_print_score(const char *title, const ane_score *score, const ane_data_info *data) {
    cli_style(CLI_BOLD);
    cli_print("%s: %s", title, cli_describe_score(score, data->task));
    cli_style(CLI_PLAIN);
    cli_print("  (%s)\n", cli_count_samples(data, score->samples));
    if (data->task == ANE_TASK_TEXT) cli_print("  perplexity %s\n", cli_figure(exp(score->loss)));
}

void cli_json_score(cJSON *object, const char *prefix, const ane_score *score, ane_task task) {
    bool numbers = task == ANE_TASK_NUMBERS;
    cJSON_AddNumberToObject(object, cli_format("%sloss", prefix), score ? score->loss : NAN);
    cJSON_AddNumberToObject(object, cli_format("%saccuracy", prefix),
                            score && !numbers ? score->accuracy : NAN);
    cJSON_AddNumberToObject(object, cli_format("%srmse", prefix),
                            score && numbers ? score->rmse : NAN);
    cJSON_AddNumberToObject(object, cli_format("%sperplexity", prefix),
                            score && task == ANE_TASK_TEXT ? exp(score->loss) : NAN);
}

void cli_print_balance(const ane_model_info *model, const ane_metrics *metrics,
                       bool suggest_class_weights) {
    const ane_metrics_info *info = ane_metrics_describe(metrics);
    if (!info || info->task != ANE_TASK_CLASSES) return;
    int present = 0;
    for (int i = 0; i < info->outputs; i++) present += ane_metrics_class(metrics, i)->samples > 0;
    if (present < 2) return;
    cli_print("  balanced accuracy %s (the mean recall of %s)\n",
              cli_percent(info->balanced_accuracy), cli_plural(present, "class"));
    // Any constant answer has a balanced accuracy of 1 / classes. A model that is well above that
    // has traded accuracy for the rare classes, and is better than a constant.
    double constant_answer = 1.0 / present;
    if (info->accuracy > info->largest_class_share ||
        info->balanced_accuracy > constant_answer + 0.1)
        return;
    cli_style(CLI_YELLOW);
    cli_print(
        "  The model does no better than the largest class: always answering \"%s\" gives %s.",
        cli_safe(cli_output_name(model, info->largest_class)),
        cli_percent(info->largest_class_share));
    cli_style(CLI_PLAIN);
    cli_print("\n");
    if (suggest_class_weights && info->largest_class_share > 1.5 * constant_answer)
        cli_print(
            "  Training with --class-weights balanced makes the rare classes count as much.\n");
}

void cli_json_balance(cJSON *object, const char *prefix, const ane_metrics *metrics) {
    const ane_metrics_info *info = ane_metrics_describe(metrics);
    cJSON_AddNumberToObject(object, cli_format("%sbalanced_accuracy", prefix),
                            info ? info->balanced_accuracy : NAN);
    cJSON_AddNumberToObject(object, cli_format("%slargest_class_share", prefix),
                            info ? info->largest_class_share : NAN);
}
