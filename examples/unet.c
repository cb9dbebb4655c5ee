// A small U-Net (Ronneberger, Fischer and Brox, 2015) removes noise from digits. unet.png shows
// each digit with its noise, as cleaned, and as it was.
// Usage: unet [sim]
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

enum { BATCH = 9, SIDE = 28, STEPS = 100 };

static ane_value *block(ane_graph *g, const char *name, ane_value *x, int channels) {
    return ane_relu(g, ane_conv(g, name, x, channels, 3, 1, 1, true));
}

// Doubles the sides of `coarse`, and joins it to the features that skipped the lower levels.
static ane_value *up(ane_graph *g, ane_value *coarse, ane_value *skipped) {
    return ane_concat(g, ane_upsample(g, coarse, 2), skipped, 1);
}

static void build(ane_graph *g) {
    ane_shape images = ANE_SHAPE(ANE_BATCH, 1, SIDE, SIDE);
    ane_value *clean = ane_input(g, "clean", images);
    ane_value *noisy =
        ane_add(g, clean, ane_mul(g, ane_scalar(g, 0.4f), ane_normal_noise(g, images)));

    ane_value *fine = block(g, "down1", noisy, 4);
    ane_value *middle = block(g, "down2", ane_max_pool(g, fine, 2, 2), 8);
    ane_value *h = block(g, "bottom", ane_max_pool(g, middle, 2, 2), 8);
    h = block(g, "up2", up(g, h, middle), 4);
    h = block(g, "up1", up(g, h, fine), 8);
    ane_value *cleaned = ane_conv(g, "out", h, 1, 1, 1, 0, true);

    ane_graph_set_loss(g, ane_mse(g, cleaned, clean));
    ane_name(g, "picture", ane_concat(g, ane_concat(g, noisy, cleaned, 3), clean, 3));
}

static ane_status draw(ane_session *session) {
    static float pixels[BATCH * SIDE * 3 * SIDE];
    ane_status s = ane_session_watch(session, "picture");
    if (!s) s = ane_session_forward(session, NULL);
    if (!s) s = ane_session_read(session, "picture", pixels, sizeof pixels / sizeof *pixels);
    return s ? s : ane_image_save("unet.png", pixels, ANE_SHAPE(BATCH, 1, SIDE, 3 * SIDE));
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    if (argc > 1 && strcmp(argv[1], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.batch = BATCH;
    config.drop_last = true;
    config.lr = 0.01f;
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
        if (!s) s = ane_session_feed(session, "clean", batch->x);
        if (!s) s = ane_optimizer_step(optimizer, &step);
        if (!s && i % 20 == 0) printf("step %3d  loss %.4f  on %s\n", i, step->loss, step->backend);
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
