// A character RNN (Graves, 2013) learns a text and writes more of it. Each row of the batch reads
// its own part of the text, and the GRU's state is carried from one batch to the next.
// Usage: char_rnn FILE.txt [STEPS [sim]]
#include <ane_train.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 16, TIME = 16, WIDTH = 96, WRITTEN = 300 };
static const float TEMPERATURE = 0.6f;

static ane_status build(int rows, int time, int characters, ane_graph **out) {
    ane_status s = ane_graph_create(rows, out);
    ane_graph *g = *out;
    ane_value *x = ane_index_input(g, "x", ANE_SHAPE(ANE_BATCH, time), characters);
    ane_value *y = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH, time), characters);
    ane_value *state = ane_input(g, "state", ANE_SHAPE(ANE_BATCH, WIDTH));
    ane_value *h = ane_gru(g, "gru", ane_embedding(g, "embedding", x, 32), WIDTH, 1, &state);
    ane_output(g, "next state", state);
    ane_value *logits = ane_linear(g, "head", h, characters, true);
    ane_graph_set_loss(g, ane_cross_entropy(g, logits, y, 0));
    ane_name(g, "odds", ane_softmax(g, ane_div(g, logits, ane_scalar(g, TEMPERATURE))));
    return s;
}

static ane_status train(ane_session *session, const ane_config *config, const ane_data *text) {
    float x[ROWS * TIME], y[ROWS * TIME], state[ROWS * WIDTH] = {0};
    size_t length = ane_data_describe(text)->samples;
    ane_optimizer *optimizer = NULL;
    ane_status s = ane_optimizer_create(session, config, &optimizer);
    for (size_t i = 0; !s && i < (size_t)config->steps; i++) {
        for (size_t j = 0; !s && j < ROWS * TIME; j++) {
            size_t at = j / TIME * (length / ROWS) + i * TIME + j % TIME;
            s = ane_data_read(text, at % length, &x[j], NULL);
            if (!s) s = ane_data_read(text, (at + 1) % length, &y[j], NULL);
        }
        const ane_step *step = NULL;
        if (!s) s = ane_session_write(session, "x", x, ROWS * TIME);
        if (!s) s = ane_session_write(session, "y", y, ROWS * TIME);
        if (!s) s = ane_session_write(session, "state", state, ROWS * WIDTH);
        if (!s) s = ane_optimizer_step(optimizer, &step);
        if (!s) s = ane_session_read(session, "next state", state, ROWS * WIDTH);
        if (!s && step->step % 50 == 0)
            printf("step %4d  loss %.4f  on %s\n", (int)step->step, step->loss, step->backend);
    }
    ane_optimizer_free(optimizer);
    return s;
}

static int draw(const float *odds, int count) {
    static uint32_t seed;
    seed = seed * 1664525 + 1013904223;
    float left = (float)seed / 0x1p32f;
    int drawn = 0;
    while (drawn < count - 1 && (left -= odds[drawn]) > 0) drawn++;
    return drawn;
}

static ane_status write_text(ane_session *writer, const ane_data_info *text) {
    int32_t character = 0;
    float state[WIDTH] = {0}, *odds = calloc((size_t)text->outputs, sizeof *odds);
    ane_status s = odds ? ane_session_watch(writer, "odds") : ANE_E_MEMORY;
    for (int i = 0; !s && i < WRITTEN; i++) {
        s = ane_session_write_indices(writer, "x", &character, 1);
        if (!s) s = ane_session_write(writer, "state", state, WIDTH);
        if (!s) s = ane_session_forward(writer, NULL);
        if (!s) s = ane_session_read(writer, "next state", state, WIDTH);
        if (!s) s = ane_session_read(writer, "odds", odds, (size_t)text->outputs);
        character = draw(odds, text->outputs);
        if (!s) fputs(text->class_names[character], stdout);
    }
    putchar('\n');
    free(odds);
    return s;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: char_rnn FILE.txt [STEPS [sim]]\n", stderr);
        return 2;
    }
    ane_config config = ane_config_default();
    if (argc > 3 && strcmp(argv[3], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.steps = argc > 2 ? strtol(argv[2], NULL, 10) : 2000;
    config.lr = 0.01f;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.clip_norm = 1;
    ane_data *text = NULL;
    ane_graph *unrolled = NULL, *one_step = NULL;
    ane_session *learner = NULL, *writer = NULL;

    ane_status s = ane_data_open(argv[1], ANE_SPLIT_TRAIN, &text);
    if (!s) s = build(ROWS, TIME, ane_data_describe(text)->outputs, &unrolled);
    if (!s) s = build(1, 1, ane_data_describe(text)->outputs, &one_step);
    if (!s) s = ane_session_create(unrolled, &config, &learner);
    if (!s) s = ane_session_create(one_step, &config, &writer);
    if (!s) s = train(learner, &config, text);
    if (!s) s = ane_session_copy_weights(writer, learner, NULL, 1);
    if (!s) s = write_text(writer, ane_data_describe(text));
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_session_free(learner);
    ane_session_free(writer);
    ane_graph_free(unrolled);
    ane_graph_free(one_step);
    ane_data_free(text);
    return s != ANE_OK;
}
