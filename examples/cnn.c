// Builds a CNN in code, and trains it on shifted digits.   Usage: cnn [FOLDER]
#include <ane_train.h>
#include <stdio.h>

static ane_value *build(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    x = ane_max_pool(g, ane_relu(g, ane_conv(g, "conv1", x, 16, 3, 1, 1, true)), 2, 2);
    x = ane_max_pool(g, ane_relu(g, ane_conv(g, "conv2", x, 32, 3, 1, 1, true)), 2, 2);
    return ane_linear(g, "head", ane_dropout(g, ane_flatten(g, x), 0.1f), 10, true);
}

static bool report(void *file, const ane_progress *progress) {
    if (progress->validation)
        fprintf(file, "epoch %d  accuracy %.4f  on %s\n", progress->step->epoch,
                progress->validation->accuracy, progress->step->backend);
    return true;
}

int main(int argc, char **argv) {
    const char *source = argc > 1 ? argv[1] : "sample";
    ane_config config = ane_config_default();
    config.build = build;
    config.batch = 64;
    config.epochs = 2;
    config.lr = 0.01f;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.shift = 1;
    ane_data *train = NULL, *test = NULL;
    ane_trainer *trainer = NULL;

    ane_status s = ane_data_open(source, ANE_SPLIT_TRAIN, &train);
    if (!s) s = ane_data_open(source, ANE_SPLIT_TEST, &test);
    if (!s) s = ane_trainer_create(train, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, test, report, stdout);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(train);
    ane_data_free(test);
    return s != ANE_OK;
}
