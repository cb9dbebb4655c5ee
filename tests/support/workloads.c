#include "tests/support/workloads.h"

const char *workload_name(workload kind) {
    static const char *const names[WORKLOADS] = {"the MLP", "the CNN", "the GPT"};
    return names[kind];
}

// The label is the brightest quarter of the picture.
static ane_data *pictures(void) {
    enum { SAMPLES = 90, SIDE = 6, PIXELS = SIDE * SIDE };
    static float x[SAMPLES * PIXELS];
    int32_t labels[SAMPLES];
    fill_uniform(x, (size_t)SAMPLES * PIXELS, 3, 0.5f);
    for (int i = 0; i < SAMPLES; i++) {
        labels[i] = i % 4;
        for (int p = 0; p < PIXELS; p++)
            if (p / (PIXELS / 2) * 2 + p % SIDE / (SIDE / 2) == labels[i])
                x[i * PIXELS + p] += 0.5f;
    }
    ane_data *data;
    assert_ok(ane_data_from_labels(x, labels, SAMPLES, ANE_SHAPE(1, SIDE, SIDE), 4, &data));
    return data;
}

static ane_data *text(void) {
    static const char line[] = "the quick brown fox jumps over the lazy dog, and back.\n";
    char all[40 * sizeof line];
    for (size_t i = 0; i < sizeof all; i++) all[i] = line[i % (sizeof line - 1)];
    const char *path = temp_path("lines.txt");
    write_file(path, all, sizeof all);
    ane_data *data;
    assert_ok(ane_data_open(path, ANE_SPLIT_TRAIN, &data));
    return data;
}

ane_data *workload_data(workload kind) {
    if (kind == MLP) return toy_data(346, 37, 5);
    return kind == CNN ? pictures() : text();
}

static void count_event(void *context, ane_event event, const char *message) {
    assert_true(*message);
    event_log *log = context;
    if (event == ANE_EVENT_FALLBACK && strstr(message, "waiting ") == message)
        log->waits++;
    else
        log->counts[event]++;
}

ane_config workload_config(workload kind, ane_weights weights, event_log *log) {
    static const char *const models[WORKLOADS] = {
        "mlp:100", "conv:4,relu,maxpool,conv:6,relu,flatten,linear:4",
        "gpt:layers=1:heads=2:width=64:context=32"};
    static const int batches[WORKLOADS] = {50, 4, 1};
    ane_config config = config_on(ANE_BACKEND_SIM);
    config.model = models[kind];
    config.batch = batches[kind];
    config.weights = weights;
    config.threads = 1;
    config.epochs = 1000;
    config.on_event = log ? count_event : NULL;
    config.context = log;
    return config;
}

const ane_session_info *info_of(ane_trainer *trainer) {
    return ane_session_describe(session_of(trainer));
}

size_t count_programs(ane_session *session) {
    size_t count = 0;
    while (ane_session_program(session, count)) count++;
    return count;
}

void cpu_losses(const ane_data *data, ane_config config, int steps, float *losses) {
    config.backend = ANE_BACKEND_CPU;
    config.quirks = config.rung = NULL;
    ane_trainer *trainer = new_trainer(data, &config);
    for (int i = 0; i < steps; i++) losses[i] = take_steps(trainer, 1)->loss;
    ane_trainer_free(trainer);
}

void follow_losses(ane_trainer *trainer, const float *expected, int steps, double tolerance) {
    for (int i = 0; i < steps; i++)
        assert_near(take_steps(trainer, 1)->loss, expected[i], tolerance);
}
