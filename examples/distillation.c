// Distillation (Hinton, Vinyals and Dean, 2015): a small student learns digits from the softened
// answers of a larger teacher, and never sees a label.
// Usage: distillation [sim]
#include <ane_train.h>
#include <stdio.h>
#include <string.h>

enum { CLASSES = 10, TEMPERATURE = 4 };
static const char TEACHER[] = "linear:128,relu,linear:10";

// The trainer calls this. Its loss replaces the usual one, and its result is the model's output.
static ane_value *build(void *context, ane_graph *g, ane_value *x) {
    (void)context;
    ane_value *teacher = ane_layers(g, TEACHER, x, CLASSES);  // Its linear layers are "0" and "2".
    ane_graph_freeze(g, "0");
    ane_graph_freeze(g, "2");
    ane_value *h = ane_relu(g, ane_linear(g, "student.hidden", ane_flatten(g, x), 24, true));
    ane_value *student = ane_linear(g, "student.logits", h, CLASSES, true);

    // loss = T^2 KL(softmax(teacher / T) || softmax(student / T))
    ane_value *t = ane_scalar(g, TEMPERATURE);
    ane_value *p = ane_softmax(g, ane_div(g, teacher, t));
    ane_value *log_q = ane_log_softmax(g, ane_div(g, student, t));
    ane_value *kl = ane_kl_divergence(g, log_q, p, ANE_REDUCE_BATCH_MEAN);
    ane_graph_set_loss(g, ane_mul(g, ane_pow(g, t, 2), kl));
    return student;
}

static ane_session *session_of(ane_trainer *trainer) {
    return ane_model_session(ane_trainer_model(trainer));
}

static ane_status fit(const char *who, ane_trainer *trainer, const ane_data *test) {
    const ane_score *score = NULL;
    ane_status s = ane_trainer_fit(trainer, NULL, NULL, NULL);
    if (!s) s = ane_model_evaluate(ane_trainer_model(trainer), test, &score);
    if (!s)
        printf("on %s the %s has accuracy %.3f\n",
               ane_session_describe(session_of(trainer))->backend, who, score->accuracy);
    return s;
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    if (argc > 1 && strcmp(argv[1], "sim") == 0) config.backend = ANE_BACKEND_SIM;
    config.model = TEACHER;
    config.batch = 64;
    config.steps = 300;
    config.lr = 0.01f;
    config.schedule = ANE_SCHEDULE_COSINE;
    ane_data *train = NULL, *test = NULL;
    ane_trainer *teacher = NULL, *student = NULL;

    ane_status s = ane_data_open("sample", ANE_SPLIT_TRAIN, &train);
    if (!s) s = ane_data_open("sample", ANE_SPLIT_TEST, &test);
    if (!s) s = ane_trainer_create(train, &config, &teacher);
    if (!s) s = fit("teacher", teacher, test);
    config.build = build;
    if (!s) s = ane_trainer_create(train, &config, &student);
    if (!s) s = ane_session_copy_weights(session_of(student), session_of(teacher), "0,2", 1);
    if (!s) s = fit("student", student, test);
    // The file holds the graph, so `ane-train eval student.safetensors --data sample` opens it.
    if (!s) s = ane_model_save(ane_trainer_model(student), "student.safetensors");
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_trainer_free(teacher);
    ane_trainer_free(student);
    ane_data_free(train);
    ane_data_free(test);
    return s != ANE_OK;
}
