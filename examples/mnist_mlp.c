// Trains an MLP on MNIST.   Usage: mnist_mlp [FOLDER]   (default: the built-in digits)
#include <ane_train.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const char *source = argc > 1 ? argv[1] : "sample";
    ane_data *train = NULL, *test = NULL;
    ane_trainer *trainer = NULL;
    const ane_score *score = NULL;
    ane_config config = ane_config_default();
    config.model = "linear:256,relu,linear:10";

    ane_status s = ane_data_open(source, ANE_SPLIT_TRAIN, &train);
    if (!s) s = ane_data_open(source, ANE_SPLIT_TEST, &test);
    if (!s) s = ane_trainer_create(train, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, NULL, NULL, NULL);
    if (!s) s = ane_model_evaluate(ane_trainer_model(trainer), test, &score);
    if (!s)
        printf("accuracy %.4f on %s\n", score->accuracy,
               ane_trainer_progress(trainer)->step->backend);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(train);
    ane_data_free(test);
    return s != ANE_OK;
}
