// These are the checks that the targets for data formats share.
#include <math.h>

#include "tests/fuzz/fuzz.h"

static void check_samples(const ane_data *data) {
    const ane_data_info *info = ane_data_describe(data);
    size_t length = ane_shape_count(info->shape);
    float *x = calloc(length + (size_t)info->outputs + 1, sizeof *x);
    fuzz_check(x && info->samples > 0);
    float *target = x + length;
    for (size_t i = 0; i < info->samples; i++) {
        fuzz_check(!ane_data_read(data, i, x, target));
        for (size_t j = 0; j < length; j++) fuzz_check(isfinite(x[j]));
        fuzz_check(isfinite(*target) && ane_data_origin(data, i));
        if (info->task == ANE_TASK_CLASSES) fuzz_check(*target >= 0 && *target < info->outputs);
    }
    free(x);
}

void fuzz_data_set(const char *path, ane_data_options options) {
    ane_data *data, *again;
    if (ane_data_open_with(path, &options, &data)) {
        fuzz_check(!data && *ane_last_error());
        return;
    }
    check_samples(data);
    if (!options.schema) {
        options.schema = ane_data_describe(data)->schema;
        fuzz_check(!ane_data_open_with(path, &options, &again));
        fuzz_check(ane_data_describe(again)->fingerprint == ane_data_describe(data)->fingerprint);
        ane_data_free(again);
    }
    ane_data_free(data);
}
