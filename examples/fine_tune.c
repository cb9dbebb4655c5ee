// Trains on digits, then freezes the hidden layer and teaches a new head to tell odd from even,
// from 200 samples.
#include <ane_train.h>
#include <stdio.h>

enum { PIXELS = 784, HIDDEN = 128, FEW = 200, TESTED = 1000 };

static ane_status read_parity(void *digits, size_t index, float *x, float *target) {
    ane_status s = ane_data_read(digits, index, x, target);
    if (!s && target) *target = (float)((int)*target % 2);
    return s;
}

static ane_status open_parity(ane_data *digits, size_t samples, ane_data **out) {
    return ane_data_from_callback(read_parity, digits, samples, ANE_SHAPE(PIXELS), ANE_TASK_CLASSES,
                                  2, out);
}

static ane_status copy_parameter(ane_trainer *from, ane_trainer *to, const char *name,
                                 size_t count) {
    static float values[HIDDEN * PIXELS];
    ane_status s =
        ane_session_read(ane_model_session(ane_trainer_model(from)), name, values, count);
    return s ? s : ane_session_write(ane_model_session(ane_trainer_model(to)), name, values, count);
}

int main(void) {
    ane_data *train = NULL, *test = NULL, *few = NULL, *tested = NULL;
    ane_trainer *base = NULL, *tuned = NULL;
    const ane_score *score = NULL;
    ane_config config = ane_config_default();
    config.model = "mlp:128";
    config.lr = 0.01f;

    ane_status s = ane_data_open("sample", ANE_SPLIT_TRAIN, &train);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TEST, &test);
    if (!s) s = ane_trainer_create(train, &config, &base);
    if (!s) s = ane_trainer_fit(base, NULL, NULL, NULL);

    config.freeze = "0";
    config.epochs = 40;
    if (!s) s = open_parity(train, FEW, &few);
    if (!s) s = open_parity(test, TESTED, &tested);
    if (!s) s = ane_trainer_create(few, &config, &tuned);
    if (!s) s = copy_parameter(base, tuned, "0.weight", HIDDEN * PIXELS);
    if (!s) s = copy_parameter(base, tuned, "0.bias", HIDDEN);
    if (!s) s = ane_trainer_fit(tuned, NULL, NULL, NULL);
    if (!s) s = ane_model_evaluate(ane_trainer_model(tuned), tested, &score);
    if (!s)
        printf("odd or even: accuracy %.4f on %s\n", score->accuracy,
               ane_trainer_progress(tuned)->step->backend);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(tuned);
    ane_trainer_free(base);
    ane_data_free(tested);
    ane_data_free(few);
    ane_data_free(test);
    ane_data_free(train);
    return s != ANE_OK;
}
