// Times a training step of a GRU or a VAE on the CPU. small_models.py builds and runs this.
// Usage: small_models gru|vae WIDTH BATCH THREADS STEPS
#include <ane_train.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, LATENT = 16, WARM_UP_STEPS = 10 };

static ane_value *gru_loss(ane_graph *g, ane_value *x, ane_value *y, int width) {
    ane_value *state = NULL;
    ane_gru(g, "gru", ane_reshape(g, x, ANE_SHAPE(ANE_BATCH, SIDE, SIDE)), width, 1, &state);
    return ane_cross_entropy(g, ane_linear(g, "head", state, CLASSES, true), y, 0);
}

static ane_value *vae_loss(ane_graph *g, ane_value *x, int width) {
    ane_value *half = ane_scalar(g, 0.5f),
              *h = ane_relu(g, ane_linear(g, "encoder", x, width, true));
    ane_value *mu = ane_linear(g, "mu", h, LATENT, true);
    ane_value *log_var = ane_linear(g, "log_var", h, LATENT, true);
    ane_value *sigma = ane_exp(g, ane_mul(g, half, log_var));
    ane_value *z =
        ane_add(g, mu, ane_mul(g, sigma, ane_normal_noise(g, ANE_SHAPE(ANE_BATCH, LATENT))));
    h = ane_relu(g, ane_linear(g, "decoder", z, width, true));
    ane_value *logits = ane_linear(g, "pixels", h, PIXELS, true);
    ane_value *squares = ane_add(g, ane_pow(g, mu, 2), ane_pow(g, sigma, 2));
    ane_value *terms = ane_sub(g, ane_sub(g, squares, log_var), ane_scalar(g, 1));
    return ane_add(g, ane_binary_cross_entropy_with(g, logits, x, ANE_REDUCE_BATCH_MEAN),
                   ane_mul(g, half, ane_mean(g, ane_sum_axis(g, terms, 1))));
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// Fills the batch with pixels of which none is 0, so that no kernel can skip any.
static ane_status write_batch(ane_session *session, size_t batch) {
    float *x = calloc(batch, (PIXELS + 1) * sizeof *x);
    if (!x) return ANE_E_MEMORY;
    float *y = x + batch * PIXELS;
    for (size_t i = 0; i < batch * PIXELS; i++) x[i] = (float)(1 + i * 7919 % 251) / 252;
    for (size_t i = 0; i < batch; i++) y[i] = (float)(i % CLASSES);
    ane_status s = ane_session_write(session, "x", x, batch * PIXELS);
    if (!s) s = ane_session_write(session, "y", y, batch);
    free(x);
    return s;
}

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    int width = (int)strtol(argv[2], NULL, 10), batch = (int)strtol(argv[3], NULL, 10);
    int steps = (int)strtol(argv[5], NULL, 10);
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = (int)strtol(argv[4], NULL, 10);
    ane_graph *g = NULL;
    ane_session *session = NULL;
    ane_optimizer *optimizer = NULL;

    ane_status s = ane_graph_create(batch, &g);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, PIXELS));
    ane_value *y = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), CLASSES);
    ane_graph_set_loss(
        g, strcmp(argv[1], "gru") == 0 ? gru_loss(g, x, y, width) : vae_loss(g, x, width));
    if (!s) s = ane_session_create(g, &config, &session);
    if (!s) s = ane_optimizer_create(session, &config, &optimizer);
    if (!s) s = write_batch(session, (size_t)batch);
    for (int i = 0; !s && i < WARM_UP_STEPS; i++) s = ane_optimizer_step(optimizer, NULL);
    clockid_t clock = config.threads == 1 ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC;
    double start = seconds_on(clock);
    for (int i = 0; !s && i < steps; i++) s = ane_optimizer_step(optimizer, NULL);
    if (!s) printf("%g\n", (seconds_on(clock) - start) / steps);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_graph_free(g);
    return s != ANE_OK;
}
