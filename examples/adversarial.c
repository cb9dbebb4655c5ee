// Fools a trained MLP by moving each pixel a little way up the gradient of the loss.
#include <ane_train.h>
#include <math.h>
#include <stdio.h>

enum { ROWS = 128, PIXELS = 784, CLASSES = 10 };

static float x[ROWS * PIXELS], gradient[ROWS * PIXELS], labels[ROWS];

// Runs a backward pass on x, and says how many of its digits are read correctly.
static ane_status try_digits(ane_session *session, const char *when) {
    float logits[ROWS][CLASSES];
    ane_status s = ane_session_write(session, "x", x, ROWS * PIXELS);
    if (!s) s = ane_session_write(session, "y", labels, ROWS);
    if (!s) s = ane_session_backward(session, NULL);
    if (!s) s = ane_session_read(session, "output", logits[0], ROWS * CLASSES);
    int right = 0;
    for (int row = 0; !s && row < ROWS; row++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++) best = logits[row][i] > logits[row][best] ? i : best;
        right += best == (int)labels[row];
    }
    if (!s)
        printf("%s: %d of %d right, on %s\n", when, right, ROWS,
               ane_session_describe(session)->backend);
    return s;
}

static ane_status attack(ane_session *session, const ane_data *test) {
    ane_session_set_training(session, false);
    ane_status s = ane_session_watch(session, "x");
    for (size_t i = 0; !s && i < ROWS; i++) s = ane_data_read(test, i, x + i * PIXELS, &labels[i]);
    if (!s) s = try_digits(session, "before");
    if (!s) s = ane_session_read_gradient(session, "x", gradient, ROWS * PIXELS);
    for (int i = 0; i < ROWS * PIXELS; i++)
        x[i] = fminf(fmaxf(x[i] + copysignf(0.15f, gradient[i]), 0), 1);
    return s ? s : try_digits(session, "after");
}

int main(void) {
    ane_config config = ane_config_default();
    config.batch = ROWS;
    ane_data *train = NULL, *test = NULL;
    ane_trainer *trainer = NULL;

    ane_status s = ane_data_open("sample", ANE_SPLIT_TRAIN, &train);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TEST, &test);
    if (!s) s = ane_trainer_create(train, &config, &trainer);
    if (!s) s = ane_trainer_fit(trainer, NULL, NULL, NULL);
    if (!s) s = attack(ane_model_session(ane_trainer_model(trainer)), test);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(trainer);
    ane_data_free(train);
    ane_data_free(test);
    return s != ANE_OK;
}
