#include "tests/support/sessions.h"

ane_config config_on(ane_backend backend) {
    ane_config config = ane_config_default();
    config.backend = backend;
    return config;
}

ane_config config_for(void **state) {
    return config_on(*(ane_backend *)*state);
}

ane_graph *new_graph(int batch) {
    ane_graph *graph;
    assert_ok(ane_graph_create(batch, &graph));
    return graph;
}

ane_session *new_session(const ane_graph *graph, ane_backend backend) {
    ane_config config = config_on(backend);
    ane_session *session;
    assert_ok(ane_session_create(graph, &config, &session));
    return session;
}

const ane_tensor_info *tensor_named(const ane_session *session, const char *name) {
    const ane_tensor_info *tensor;
    size_t index = 0;
    while ((tensor = ane_session_tensor(session, index++)) && strcmp(tensor->name, name) != 0)
        continue;
    assert_non_null(tensor);
    return tensor;
}

float *all_weights(ane_session *session, size_t *count) {
    float *values = NULL;
    const ane_tensor_info *tensor;
    *count = 0;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (tensor->kind != ANE_TENSOR_PARAMETER) continue;
        float *grown = realloc(values, (*count + tensor->count) * sizeof *values);
        assert_non_null(grown);
        values = grown;
        assert_ok(ane_session_read(session, tensor->name, values + *count, tensor->count));
        *count += tensor->count;
    }
    assert_non_null(values);
    return values;
}

void assert_same_weights(ane_session *a, ane_session *b) {
    size_t count_a, count_b;
    float *weights_a = all_weights(a, &count_a), *weights_b = all_weights(b, &count_b);
    assert_int_equal(count_a, count_b);
    assert_true(memcmp(weights_a, weights_b, count_a * sizeof(float)) == 0);
    free(weights_a);
    free(weights_b);
}

ane_data *toy_data(size_t samples, int features, int classes) {
    float *x = calloc(samples * features, sizeof *x);
    int32_t *labels = calloc(samples, sizeof *labels);
    assert_true(x && labels);
    fill_uniform(x, samples * features, samples, 1);
    for (size_t row = 0; row < samples; row++)
        for (int i = 1; i < classes; i++)
            if (x[row * features + i] > x[row * features + labels[row]]) labels[row] = i;
    ane_data *data;
    assert_ok(ane_data_from_labels(x, labels, samples, ANE_SHAPE(features), classes, &data));
    free(x);
    free(labels);
    return data;
}

ane_trainer *new_trainer(const ane_data *data, const ane_config *config) {
    ane_trainer *trainer;
    assert_ok(ane_trainer_create(data, config, &trainer));
    return trainer;
}

ane_session *session_of(ane_trainer *trainer) {
    return ane_model_session(ane_trainer_model(trainer));
}

const ane_step *take_steps(ane_trainer *trainer, int count) {
    for (int i = 0; i < count; i++) assert_ok(ane_trainer_step(trainer, NULL));
    return ane_trainer_progress(trainer)->step;
}
