// Takes one gradient step by hand, and shows the MIL that computed it.
// Usage: gradient_step [ane]   (default: the simulator)
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

static ane_status step(ane_session *session) {
    const float x[2][3] = {{1, 2, 3}, {0, 1, -1}}, y[2] = {2, -1};
    float weights[3], gradient[3];
    const ane_pass_info *pass = NULL;
    ane_status s = ane_session_write(session, "x", x[0], 6);
    if (!s) s = ane_session_write(session, "y", y, 2);
    if (!s) s = ane_session_backward(session, &pass);
    if (!s) s = ane_session_read(session, "w", weights, 3);
    if (!s) s = ane_session_read_gradient(session, "w", gradient, 3);
    if (s) return s;

    const ane_program_info *program;
    for (size_t i = 0; (program = ane_session_program(session, i)); i++) puts(program->text);
    printf("on %s: loss %g, gradient [%g, %g, %g]\n", ane_session_describe(session)->backend,
           pass->loss, gradient[0], gradient[1], gradient[2]);

    for (int i = 0; i < 3; i++) weights[i] -= 0.0625f * gradient[i];
    s = ane_session_write(session, "w", weights, 3);
    if (!s) s = ane_session_forward(session, &pass);
    if (!s) printf("after the step: loss %g\n", pass->loss);
    return s;
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    config.backend = argc > 1 && strcmp(argv[1], "ane") == 0 ? ANE_BACKEND_ANE : ANE_BACKEND_SIM;
    ane_graph *g = NULL;
    ane_session *session = NULL;

    ane_status s = ane_graph_create(2, &g);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 3));
    ane_value *y = ane_input(g, "y", ANE_SHAPE(ANE_BATCH, 1));
    ane_value *w = ane_parameter(g, "w", ANE_SHAPE(3, 1), ANE_INIT_CONSTANT, 0);
    ane_graph_set_loss(g, ane_mse(g, ane_matmul(g, x, w), y));

    if (!s) s = ane_session_create(g, &config, &session);
    if (!s) s = step(session);
    if (s) fprintf(stderr, "%s\n", ane_last_error());
    ane_session_free(session);
    ane_graph_free(g);
    return s != ANE_OK;
}
