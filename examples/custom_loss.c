// Defines its own loss and optimizer. It fits a line through outliers with the pseudo-Huber
// loss, by Lion (Chen et al., 2023), which steps by the sign of its momentum.
#include <ane_train.h>
#include <stdio.h>

enum { POINTS = 64, STEPS = 400 };

static void lion(const void *rate, const ane_span *span) {
    float *momentum = span->state[0];
    for (size_t i = 0; i < span->count; i++) {
        float blend = 0.9f * momentum[i] + 0.1f * span->gradient[i];
        span->value[i] -= *(const float *)rate * (float)((blend > 0) - (blend < 0));
        momentum[i] = 0.99f * momentum[i] + 0.01f * span->gradient[i];
    }
}

static ane_status fit(ane_session *session) {
    float x[POINTS], y[POINTS], slope, intercept;
    for (int i = 0; i < POINTS; i++) {
        x[i] = 2 * (float)i / POINTS - 1;
        y[i] = i % 8 == 3 ? 40 : 3 * x[i] - 1;
    }
    ane_status s = ane_session_write(session, "x", x, POINTS);
    if (!s) s = ane_session_write(session, "y", y, POINTS);
    for (int i = 0; !s && i < STEPS; i++) {
        float rate = 0.03f * (float)(STEPS - i) / STEPS;
        s = ane_session_step(session, lion, &rate, NULL);
    }
    if (!s) s = ane_session_read(session, "line.weight", &slope, 1);
    if (!s) s = ane_session_read(session, "line.bias", &intercept, 1);
    if (!s)
        printf("slope %.2f, intercept %.2f, on %s\n", slope, intercept,
               ane_session_describe(session)->backend);
    return s;
}

int main(void) {
    ane_graph *g = NULL;
    ane_session *session = NULL;
    ane_status s = ane_graph_create(POINTS, &g);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 1));
    ane_value *y = ane_input(g, "y", ANE_SHAPE(ANE_BATCH, 1));
    ane_value *error = ane_sub(g, ane_linear(g, "line", x, 1, true), y);
    ane_value *softened = ane_add(g, ane_mul(g, error, error), ane_scalar(g, 0.01f));
    ane_graph_set_loss(g, ane_mean(g, ane_sqrt(g, softened)));

    if (!s) s = ane_session_create(g, NULL, &session);
    if (!s) s = fit(session);
    if (s) fprintf(stderr, "%s\n", ane_last_error());
    ane_session_free(session);
    ane_graph_free(g);
    return s != ANE_OK;
}
