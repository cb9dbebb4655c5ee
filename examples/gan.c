// A generative adversarial network (Goodfellow and others, 2014) forges digits, and draws them in
// gan.png. Two optimizers share one session, each with its own parameters and its own loss.
// Usage: gan [sim]
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 64, SIDE = 28, PIXELS = SIDE * SIDE, HIDDEN = 128, LATENT = 16, STEPS = 1000 };

static ane_value *generate(ane_graph *g, ane_value *z) {
    ane_value *h = ane_linear(g, "generator.hidden", z, HIDDEN, false);
    h = ane_relu(g, ane_batch_norm(g, "generator.norm", h));
    return ane_sigmoid(g, ane_linear(g, "generator.pixels", h, PIXELS, true));
}

// Gives the logit of D(x), the probability that x is real.
static ane_value *discriminate(ane_graph *g, ane_value *x) {
    ane_value *h = ane_leaky_relu(g, ane_linear(g, "discriminator.hidden", x, HIDDEN, true), 0.2f);
    return ane_linear(g, "discriminator.logit", h, 1, true);
}

static void build(ane_graph *g) {
    ane_value *real = ane_input(g, "real", ANE_SHAPE(ANE_BATCH, PIXELS));
    ane_value *z = ane_normal_noise(g, ANE_SHAPE(ANE_BATCH, LATENT));
    ane_value *fake = ane_output(g, "fake", generate(g, z));
    ane_value *on_real = discriminate(g, real), *on_fake = discriminate(g, fake);

    // -log D is softplus(-logit), and -log(1 - D) is softplus(logit).
    ane_value *doubted = ane_softplus(g, ane_neg(g, on_real)), *fooled = ane_softplus(g, on_fake);
    ane_name(g, "discriminator loss", ane_mean(g, ane_add(g, doubted, fooled)));
    ane_name(g, "generator loss", ane_mean(g, ane_softplus(g, ane_neg(g, on_fake))));
}

static ane_status create_player(ane_session *session, const char *parameters, const char *loss,
                                ane_optimizer **out) {
    ane_config config = ane_config_default();
    config.parameters = parameters;
    config.minimize = loss;
    config.momentum = 0.5f;
    config.lr = 2e-3f;
    return ane_optimizer_create(session, &config, out);
}

int main(int argc, char **argv) {
    static float pixels[BATCH * PIXELS];
    ane_config config = ane_config_default();
    if (argc > 1 && strcmp(argv[1], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.batch = BATCH;
    config.drop_last = true;
    ane_graph *g = NULL;
    ane_data *data = NULL;
    ane_loader *loader = NULL;
    ane_session *session = NULL;
    ane_optimizer *generator = NULL, *discriminator = NULL;

    ane_status s = ane_graph_create(BATCH, &g);
    build(g);
    if (!s) s = ane_session_create(g, &config, &session);
    if (!s) s = create_player(session, "generator", "generator loss", &generator);
    if (!s) s = create_player(session, "discriminator", "discriminator loss", &discriminator);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TRAIN, &data);
    if (!s) s = ane_loader_create(data, &config, &loader);
    for (int i = 1; !s && i <= STEPS; i++) {
        const ane_batch *batch = NULL;
        const ane_step *d_step = NULL, *g_step = NULL;
        s = ane_loader_batch(loader, i - 1, &batch);
        if (!s) s = ane_session_feed(session, "real", batch->x);
        if (!s) s = ane_optimizer_step(discriminator, &d_step);
        if (!s) s = ane_optimizer_step(generator, &g_step);
        if (!s && i % 100 == 0)
            printf("step %4d  discriminator %.3f  generator %.3f  on %s\n", i, d_step->loss,
                   g_step->loss, g_step->backend);
    }
    if (!s) s = ane_session_read(session, "fake", pixels, BATCH * PIXELS);
    if (!s) s = ane_image_save("gan.png", pixels, ANE_SHAPE(BATCH, 1, SIDE, SIDE));
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(generator);
    ane_optimizer_free(discriminator);
    ane_session_free(session);
    ane_loader_free(loader);
    ane_data_free(data);
    ane_graph_free(g);
    return s != ANE_OK;
}
