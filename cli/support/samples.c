#include "cli/support/samples.h"

#include "cli/support/text.h"

const char *cli_sample_name(const ane_data *data, size_t index) {
    const char *origin = ane_data_origin(data, index);
    return origin && *origin ? cli_format("%s", origin) : cli_format("sample %zu", index + 1);
}

const char *cli_count_samples(const ane_data_info *data, size_t count) {
    const char *text = data->tokenized ? "token" : "character";
    return cli_plural((int64_t)count, data->task == ANE_TASK_TEXT ? text : "sample");
}

const char *cli_model_name(const ane_model_info *model) {
    return model->spec ? model->spec : "a model built in code";
}

const char *cli_output_name(const ane_model_info *model, int index) {
    return model->class_names ? model->class_names[index] : cli_format("%d", index);
}

double cli_first_target(const ane_data_info *data, const float *target) {
    if (!data->target_mean) return target[0];
    return data->target_mean[0] + (double)data->target_scale[0] * target[0];
}
