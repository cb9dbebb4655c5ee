// Squeezes digits through 32 numbers, with a decoder that shares the encoder's weights.
#include <ane_train.h>
#include <stdio.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, STEPS = 400 };

static ane_status draw_first_digit(ane_session *session) {
    float pictures[2][PIXELS];
    ane_status s = ane_session_read(session, "x", pictures[0], PIXELS);
    if (!s) s = ane_session_read(session, "copy", pictures[1], PIXELS);
    for (int row = 0; !s && row < SIDE; row += 2) {
        for (int i = 0; i < 2 * SIDE; i++)
            putchar(" .+##"[(int)(4 * pictures[i / SIDE][row * SIDE + i % SIDE])]);
        putchar('\n');
    }
    return s;
}

int main(void) {
    ane_config config = ane_config_default();
    config.lr = 0.01f;
    ane_graph *g = NULL;
    ane_data *data = NULL;
    ane_loader *loader = NULL;
    ane_session *session = NULL;
    ane_optimizer *optimizer = NULL;
    const ane_step *step = NULL;

    ane_status s = ane_graph_create(config.batch, &g);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, PIXELS));
    ane_value *code = ane_linear(g, "encoder", x, 32, true);
    ane_value *offset = ane_parameter(g, "offset", ANE_SHAPE(PIXELS), ANE_INIT_CONSTANT, -2);
    ane_value *logits =
        ane_add(g, ane_matmul(g, code, ane_graph_find(g, "encoder.weight")), offset);
    ane_output(g, "copy", ane_sigmoid(g, logits));
    ane_graph_set_loss(g, ane_binary_cross_entropy(g, logits, x));

    if (!s) s = ane_session_create(g, &config, &session);
    if (!s) s = ane_optimizer_create(session, &config, &optimizer);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TRAIN, &data);
    if (!s) s = ane_loader_create(data, &config, &loader);
    for (int i = 0; !s && i < STEPS; i++) {
        const ane_batch *batch = NULL;
        s = ane_loader_batch(loader, i, &batch);
        if (!s) s = ane_session_feed(session, "x", batch->x);
        if (!s) s = ane_optimizer_step(optimizer, &step);
    }
    if (!s) s = draw_first_digit(session);
    if (!s) printf("loss %.4f on %s\n", step->loss, step->backend);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_loader_free(loader);
    ane_data_free(data);
    ane_graph_free(g);
    return s != ANE_OK;
}
