// A deep Q-network (Mnih and others, 2015) learns to balance a pole on a cart. A batch of carts
// runs side by side, and a second session holds the target network.
// Usage: dqn [sim]
#include <ane_train.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { CARTS = 64, STATE = 4, ACTIONS = 2, STEPS = 4000, TRIAL = 200, SOLVED = 190 };
static const float DISCOUNT = 0.99f;

typedef struct {
    float state[STATE], action, next[STATE];
    bool fell;
} transition;

static transition memory[STEPS * CARTS];
static float carts[CARTS][STATE];  // Position, speed, the pole's angle and its rate of turn.

static float uniform(void) {
    static uint32_t seed;
    seed = seed * 1664525 + 1013904223;
    return (float)(seed >> 8) / (1 << 24);
}

static void reset(float *cart) {
    for (int i = 0; i < STATE; i++) cart[i] = 0.1f * uniform() - 0.05f;
}

// Pushes left or right for 20 ms (Barto, Sutton and Anderson, 1983), and tells if the run is over.
static bool push(float *cart, float action) {
    float sine = sinf(cart[2]), cosine = cosf(cart[2]);
    float force = (20 * action - 10 + 0.05f * cart[3] * cart[3] * sine) / 1.1f;
    float turn = (9.8f * sine - cosine * force) / (2 / 3.0f - cosine * cosine / 22);
    const float change[STATE] = {cart[1], force - turn * cosine / 22, cart[3], turn};
    for (int i = 0; i < STATE; i++) cart[i] += 0.02f * change[i];
    return fabsf(cart[0]) > 2.4f || fabsf(cart[2]) > 0.21f;
}

static void build(ane_graph *g) {
    ane_value *state = ane_input(g, "state", ANE_SHAPE(ANE_BATCH, STATE));
    ane_value *units = ane_constant_tensor(g, ANE_SHAPE(STATE), (float[]){1, 1, 10, 1});
    ane_value *q = ane_layers(g, "mlp:64,64", ane_mul(g, state, units), ACTIONS);
    ane_output(g, "best action", ane_argmax(g, q, 1));
    ane_output(g, "best value", ane_max_axis(g, q, 1));
    ane_value *action = ane_index_input(g, "action", ANE_SHAPE(ANE_BATCH), ACTIONS);
    ane_value *target = ane_input(g, "target", ANE_SHAPE(ANE_BATCH));
    ane_graph_set_loss(g, ane_huber(g, ane_gather(g, q, 1, action), target, 1, ANE_REDUCE_MEAN));
}

static ane_status ask(ane_session *network, const float *states, const char *output, float *out) {
    ane_status s = ane_session_write(network, "state", states, CARTS * STATE);
    if (!s) s = ane_session_forward(network, NULL);
    return s ? s : ane_session_read(network, output, out, CARTS);
}

// Moves each cart, at random with the probability epsilon, and records what happened.
static ane_status act(ane_session *online, float epsilon, transition *records) {
    float best[CARTS];
    ane_status s = ask(online, carts[0], "best action", best);
    for (int i = 0; !s && i < CARTS; i++) {
        transition *t = &records[i];
        memcpy(t->state, carts[i], sizeof t->state);
        t->action = uniform() < epsilon ? floorf(uniform() * ACTIONS) : best[i];
        t->fell = push(carts[i], t->action);
        memcpy(t->next, carts[i], sizeof t->next);
        if (t->fell) reset(carts[i]);
    }
    return s;
}

// Draws a batch from memory, and sets its targets to reward + discount max Q_target(next state).
// The reward is -1 for a fall, and otherwise 0.
static ane_status replay(ane_session *online, ane_session *target, int remembered) {
    float states[CARTS][STATE], next[CARTS][STATE], actions[CARTS], y[CARTS], fell[CARTS];
    for (int i = 0; i < CARTS; i++) {
        const transition *t = &memory[(int)((double)uniform() * remembered)];
        memcpy(states[i], t->state, sizeof t->state);
        memcpy(next[i], t->next, sizeof t->next);
        actions[i] = t->action;
        fell[i] = t->fell;
    }
    ane_status s = ask(target, next[0], "best value", y);
    for (int i = 0; !s && i < CARTS; i++) y[i] = fell[i] != 0 ? -1 : DISCOUNT * y[i];
    if (!s) s = ane_session_write(online, "state", states[0], CARTS * STATE);
    if (!s) s = ane_session_write(online, "action", actions, CARTS);
    return s ? s : ane_session_write(online, "target", y, CARTS);
}

// Gives the mean number of steps for which a pole stays up, with no random moves.
static ane_status trial(ane_session *online, int *score) {
    transition moves[CARTS];
    bool down[CARTS] = {0};
    int standing = 0;
    ane_status s = ANE_OK;
    for (int i = 0; i < CARTS; i++) reset(carts[i]);
    for (int step = 0; !s && step < TRIAL; step++) {
        s = act(online, 0, moves);
        for (int i = 0; !s && i < CARTS; i++) standing += !(down[i] |= moves[i].fell);
    }
    *score = standing / CARTS;
    return s;
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    if (argc > 1 && strcmp(argv[1], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.schedule = ANE_SCHEDULE_COSINE;
    config.steps = STEPS;
    config.lr = 3e-3f;
    ane_graph *g = NULL;
    ane_session *online = NULL, *target = NULL;
    ane_optimizer *optimizer = NULL;

    ane_status s = ane_graph_create(CARTS, &g);
    build(g);
    if (!s) s = ane_session_create(g, &config, &online);
    if (!s) s = ane_session_create(g, &config, &target);
    if (!s) s = ane_optimizer_create(online, &config, &optimizer);
    for (int i = 0; i < CARTS; i++) reset(carts[i]);
    int score = 0;
    for (int step = 0; !s && step < STEPS && score < SOLVED; step++) {
        s = act(online, 1 - 0.7f * (float)step / STEPS, &memory[step * CARTS]);
        if (!s) s = replay(online, target, (step + 1) * CARTS);
        if (!s) s = ane_optimizer_step(optimizer, NULL);
        if (!s && step % 25 == 0) s = ane_session_copy_weights(target, online, NULL, 1);
        if (!s && (step + 1) % 100 == 0) s = trial(online, &score);
    }
    if (!s)
        printf("on %s a pole stands for %d of %d steps\n", ane_session_describe(online)->backend,
               score, TRIAL);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(optimizer);
    ane_session_free(online);
    ane_session_free(target);
    ane_graph_free(g);
    return s != ANE_OK;
}
