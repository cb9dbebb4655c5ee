// A variational autoencoder (Kingma and Welling, 2013) learns digits, and draws new ones in
// vae.png. Usage: vae [sim]
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 64, SIDE = 28, PIXELS = SIDE * SIDE, HIDDEN = 128, LATENT = 16, STEPS = 500 };

// Gives the logits of the pixels. Two calls share their weights, since the names are the same.
static ane_value *decode(ane_graph *g, ane_value *z) {
    ane_value *h = ane_relu(g, ane_linear(g, "decoder.hidden", z, HIDDEN, true));
    return ane_linear(g, "decoder.pixels", h, PIXELS, true);
}

static void build(ane_graph *g) {
    ane_shape latent = ANE_SHAPE(ANE_BATCH, LATENT);
    ane_value *half = ane_scalar(g, 0.5f), *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, PIXELS));
    ane_value *h = ane_relu(g, ane_linear(g, "encoder.hidden", x, HIDDEN, true));
    ane_value *mu = ane_linear(g, "encoder.mu", h, LATENT, true);
    ane_value *log_var = ane_linear(g, "encoder.log_var", h, LATENT, true);

    // z = mu + sigma epsilon
    ane_value *sigma = ane_exp(g, ane_mul(g, half, log_var));
    ane_value *z = ane_add(g, mu, ane_mul(g, sigma, ane_normal_noise(g, latent)));
    ane_value *error = ane_binary_cross_entropy_with(g, decode(g, z), x, ANE_REDUCE_BATCH_MEAN);

    // KL(q(z | x) || N(0, 1)) = sum(mu^2 + sigma^2 - log_var - 1) / 2
    ane_value *squares = ane_add(g, ane_pow(g, mu, 2), ane_pow(g, sigma, 2));
    ane_value *terms = ane_sub(g, ane_sub(g, squares, log_var), ane_scalar(g, 1));
    ane_value *kl = ane_mul(g, half, ane_mean(g, ane_sum_axis(g, terms, 1)));
    ane_graph_set_loss(g, ane_add(g, error, kl));

    // This is not computed until it is watched.
    ane_name(g, "samples", ane_sigmoid(g, decode(g, ane_normal_noise(g, latent))));
}

static ane_status draw(ane_session *session) {
    static float pixels[BATCH * PIXELS];
    ane_status s = ane_session_watch(session, "samples");
    if (!s) s = ane_session_forward(session, NULL);
    if (!s) s = ane_session_read(session, "samples", pixels, BATCH * PIXELS);
    return s ? s : ane_image_save("vae.png", pixels, ANE_SHAPE(BATCH, 1, SIDE, SIDE));
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    if (argc > 1 && strcmp(argv[1], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.batch = BATCH;
    config.drop_last = true;
    config.lr = 4e-3f;
    ane_graph *g = NULL;
    ane_data *data = NULL;
    ane_loader *loader = NULL;
    ane_session *session = NULL;
    ane_optimizer *optimizer = NULL;

    ane_status s = ane_graph_create(BATCH, &g);
    build(g);
    if (!s) s = ane_session_create(g, &config, &session);
    if (!s) s = ane_optimizer_create(session, &config, &optimizer);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TRAIN, &data);
    if (!s) s = ane_loader_create(data, &config, &loader);
    for (int i = 1; !s && i <= STEPS; i++) {
        const ane_batch *batch = NULL;
        const ane_step *step = NULL;
        s = ane_loader_batch(loader, i - 1, &batch);
        if (!s) s = ane_session_feed(session, "x", batch->x);
        if (!s) s = ane_optimizer_step(optimizer, &step);
        if (!s && i % 100 == 0) printf("step %d  loss %.1f  on %s\n", i, step->loss, step->backend);
    }
    if (!s) s = draw(session);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_loader_free(loader);
    ane_data_free(data);
    ane_graph_free(g);
    return s != ANE_OK;
}
