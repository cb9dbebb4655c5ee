// A user's program, in C that is also C++: trains on the built-in digits, and fails unless it
// learns.
#include <ane_train.h>
#include <stdio.h>

// The project's own flags must not reach the programs that use it.
#if !defined(__cplusplus) && defined(_GNU_SOURCE)
#error "a definition leaked out of ane_train"
#endif

int main(void) {
    ane_data *train = NULL, *test = NULL;
    ane_trainer *trainer = NULL;
    const ane_score *score = NULL;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    ane_status status = ane_data_open("sample", ANE_SPLIT_TRAIN, &train);
    if (!status) status = ane_data_open("sample", ANE_SPLIT_TEST, &test);
    if (!status) status = ane_trainer_create(train, &config, &trainer);
    if (!status) status = ane_trainer_fit(trainer, NULL, NULL, NULL);
    if (!status) status = ane_model_evaluate(ane_trainer_model(trainer), test, &score);
    double accuracy = status ? 0 : score->accuracy;
    if (status) fprintf(stderr, "%s\n", ane_last_error());
    printf("ane-train %s: accuracy %.3f\n", ane_version(), accuracy);
    ane_trainer_free(trainer);
    ane_data_free(test);
    ane_data_free(train);
    return accuracy > 0.88 && ane_shape_count(ANE_SHAPE(2, 3)) == 6 ? 0 : 1;
}
