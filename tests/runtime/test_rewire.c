// Runs a step of several programs from their text and ports.json alone, as another runtime would.
#include <cjson/cJSON.h>

#include "ane_train/base/fp16.h"
#include "ane_train/base/memory.h"
#include "ane_train/mil/blob.h"
#include "tests/support/tensors.h"
#include "tests/support/workloads.h"

enum { ROWS = 5, INPUTS = 20, CLASSES = 3, LOSS_SCALE = 256, MOST_IDS = 512 };

typedef struct {
    ane_session *session;      // This supplies the named inputs and parameters.
    float *values[MOST_IDS];   // The host has these values, by `id`.
    float *buffers[MOST_IDS];  // Programs have written these, by `buffer`.
    tensor_list gradients;
} step;

static const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItem(object, key);
}

static int index_in(const cJSON *object, const char *key) {
    assert_between(field(object, key)->valueint, 0, MOST_IDS - 1);
    return field(object, key)->valueint;
}

static size_t element(const cJSON *array, int index) {
    return (size_t)cJSON_GetArrayItem(array, index)->valueint;
}

static size_t product(const cJSON *array) {
    size_t count = 1;
    for (int i = 0; i < cJSON_GetArraySize(array); i++) count *= element(array, i);
    return count;
}

static bool has(const cJSON *object, const char *key, const char *text) {
    return !strcmp(field(object, key)->valuestring, text);
}

static void keep(float **slot, float *values) {
    free(*slot);
    *slot = values;
}

// Returns the element of shape `small` that broadcasting takes to element `index` of `large`.
static size_t broadcast_index(const cJSON *small, const cJSON *large, size_t index) {
    size_t result = 0, stride = 1;
    for (int back = 1; back <= cJSON_GetArraySize(small); back++) {
        size_t own = element(small, cJSON_GetArraySize(small) - back);
        size_t other = element(large, cJSON_GetArraySize(large) - back);
        result += index % other % own * stride;
        stride *= own;
        index /= other;
    }
    return result;
}

static float operand_at(const step *s, const cJSON *node, int which, size_t index) {
    const cJSON *operand = cJSON_GetArrayItem(field(node, "operands"), which);
    return s->values[index_in(operand, "id")]
                    [broadcast_index(field(operand, "shape"), field(node, "shape"), index)];
}

static float element_of(const step *s, const cJSON *node, size_t i) {
    if (has(node, "op", "constant")) return (float)field(node, "scalar")->valuedouble;
    if (has(node, "op", "row_mask")) return 1;
    if (has(node, "op", "loss_scale")) return LOSS_SCALE;
    if (has(node, "op", "broadcast")) return operand_at(s, node, 0, i);
    if (has(node, "op", "mul")) return operand_at(s, node, 0, i) * operand_at(s, node, 1, i);
    if (has(node, "op", "div")) return operand_at(s, node, 0, i) / operand_at(s, node, 1, i);
    assert_string_equal(field(node, "op")->valuestring, "one_hot");
    const float *labels = s->values[index_in(cJSON_GetArrayItem(field(node, "operands"), 0), "id")];
    return (float)((size_t)labels[i / CLASSES] == i % CLASSES);
}

static void compute_on_host(step *s, const cJSON *node) {
    size_t count = product(field(node, "shape"));
    float *values = calloc(count, sizeof *values);
    if (field(node, "name")) {
        assert_ok(ane_session_read(s->session, field(node, "name")->valuestring, values, count));
    } else if (has(node, "op", "sum_to")) {
        const cJSON *x = cJSON_GetArrayItem(field(node, "operands"), 0);
        for (size_t i = 0; i < product(field(x, "shape")); i++)
            values[broadcast_index(field(node, "shape"), field(x, "shape"), i)] +=
                s->values[index_in(x, "id")][i];
    } else {
        for (size_t i = 0; i < count; i++) values[i] = element_of(s, node, i);
    }
    keep(&s->values[index_in(node, "id")], values);
}

// Returns where a tensor's element i lies in its port.
static size_t position(const cJSON *tensor, size_t i) {
    size_t at = (size_t)field(tensor, "start")->valueint;
    for (int axis = 2; axis >= 0; i /= element(field(tensor, "size"), axis--))
        at += i % element(field(tensor, "size"), axis) * element(field(tensor, "strides"), axis);
    return at;
}

static float input_element(const step *s, const cJSON *tensor, size_t i) {
    if (field(tensor, "fill")) return (float)field(tensor, "fill")->valuedouble;
    return s->values[index_in(tensor, "id")][i % product(field(tensor, "shape"))];
}

static void write_input(const step *s, ane_mil_request *request, const cJSON *port) {
    size_t count = product(field(port, "shape"));
    float *values = calloc(count, sizeof *values);
    const cJSON *tensor;
    cJSON_ArrayForEach(tensor, field(port, "tensors")) {
        if (cJSON_IsTrue(field(tensor, "resident")))
            memcpy(values, s->buffers[index_in(port, "buffer")], count * sizeof *values);
        else
            for (size_t i = 0; i < product(field(tensor, "size")); i++)
                values[position(tensor, i)] = input_element(s, tensor, i);
    }
    assert_ok(ane_mil_request_write(request, field(port, "port")->valuestring, values, count));
    free(values);
}

static void read_output(step *s, ane_mil_request *request, const cJSON *port) {
    size_t count = product(field(port, "shape"));
    float *held = calloc(count, sizeof *held);
    assert_ok(ane_mil_request_read(request, field(port, "port")->valuestring, held, count));
    keep(&s->buffers[index_in(port, "buffer")], held);
    const cJSON *tensor = cJSON_GetArrayItem(field(port, "tensors"), 0);
    if (cJSON_IsTrue(field(tensor, "resident"))) return;
    count = product(field(tensor, "size"));
    float *values = calloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = held[position(tensor, i)];
    keep(&s->values[index_in(tensor, "id")], values);
    if (!has(tensor, "role", "gradient")) return;
    float *gradient = tensor_list_add(&s->gradients, field(tensor, "name")->valuestring, count);
    for (size_t i = 0; i < count; i++) gradient[i] = values[i] / LOSS_SCALE;
}

// Writes the blob anew, with the layout that the JSON gives.
static void write_blob(const step *s, ane_mil *mil, const char *path, const cJSON *tensors) {
    ane_mil_blob blob = {0};
    const cJSON *tensor;
    cJSON_ArrayForEach(tensor, tensors) {
        size_t record, bytes = product(field(tensor, "padded")) * sizeof(ane_half);
        assert_ok(ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP16, bytes, &record));
        assert_int_equal(record, field(tensor, "offset")->valueint);
        ane_half *halves = ane_mil_blob_data(&blob, record);
        for (size_t i = 0; i < product(field(tensor, "size")); i++)
            halves[position(tensor, i)] = ane_float_to_half(input_element(s, tensor, i));
    }
    if (path) assert_ok(ane_mil_set_file(mil, path, blob.data, blob.size));
    ane_mil_blob_free(&blob);
}

static void run_program(step *s, const ane_program_info *info) {
    cJSON *ports = cJSON_Parse(info->ports);
    const cJSON *item;
    cJSON_ArrayForEach(item, field(ports, "host")) compute_on_host(s, item);
    ane_config config = config_on(ANE_BACKEND_SIM);
    ane_mil *mil;
    ane_mil_program *program;
    ane_mil_request *request;
    assert_ok(ane_mil_create(info->text, &mil));
    write_blob(s, mil, info->blob_path, field(ports, "blob"));
    assert_ok(ane_mil_compile(mil, &config, &program));
    assert_ok(ane_mil_request_create(program, &request));
    cJSON_ArrayForEach(item, field(ports, "inputs")) write_input(s, request, item);
    assert_ok(ane_mil_request_submit(request));
    assert_ok(ane_mil_request_wait(request));
    cJSON_ArrayForEach(item, field(ports, "outputs")) read_output(s, request, item);
    ane_mil_request_free(request);
    ane_mil_program_free(program);
    ane_mil_free(mil);
    cJSON_Delete(ports);
}

static ane_graph *deep_classifier(void) {
    ane_graph *graph = new_graph(ROWS);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, INPUTS));
    for (int i = 0; i < 20; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        x = ane_add(graph, x, ane_tanh(graph, ane_linear(graph, name, x, INPUTS, true)));
    }
    ane_value *labels = ane_index_input(graph, "labels", ANE_SHAPE(ANE_BATCH), CLASSES);
    ane_value *logits = ane_linear(graph, "head", x, CLASSES, false);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, labels, 0));
    return graph;
}

static void rewire(const ane_graph *graph, ane_weights weights, const char *rung) {
    ane_config config = workload_config(MLP, weights, NULL);
    config.rung = rung;
    config.loss_scale = LOSS_SCALE;
    step s = {0};
    assert_ok(ane_session_create(graph, &config, &s.session));
    float x[ROWS * INPUTS];
    fill_uniform(x, ANE_LENGTH(x), 1, 1);
    assert_ok(ane_session_write(s.session, "x", x, ANE_LENGTH(x)));
    assert_ok(ane_session_write_indices(s.session, "labels", (int32_t[]){0, 2, 1, 1, 0}, ROWS));
    assert_ok(ane_session_backward(s.session, NULL));
    size_t programs = count_programs(s.session);
    assert_true(programs > 1);
    for (size_t i = 0; i < programs; i++) run_program(&s, ane_session_program(s.session, i));
    tensor_list expected = read_gradients(s.session);
    assert_tensors_close(&s.gradients, &expected, 1e-6, rung);
    tensor_list_free(&expected);
    tensor_list_free(&s.gradients);
    for (int i = 0; i < MOST_IDS; i++) {
        free(s.values[i]);
        free(s.buffers[i]);
    }
    ane_session_free(s.session);
}

static void a_rewired_step_gives_the_gradients_of_the_session(void **state) {
    (void)state;
    static const char *const RUNGS[] = {"whole", "host-copies", "packed", "channel-ports"};
    ane_graph *graph = deep_classifier();
    for (size_t i = 0; i < ANE_LENGTH(RUNGS); i++) {
        rewire(graph, ANE_WEIGHTS_INPUTS, RUNGS[i]);
        rewire(graph, ANE_WEIGHTS_BAKED, RUNGS[i]);
    }
    ane_graph_free(graph);
}

static void assert_field(const cJSON *item, const char *key, const char *expected) {
    char *text = cJSON_PrintUnformatted(field(item, key));
    assert_string_equal(text, expected);
    cJSON_free(text);
}

static void ports_give_the_names_sizes_and_axes_of_their_tensors(void **state) {
    (void)state;
    ane_data *data = workload_data(MLP);
    ane_config config = workload_config(MLP, ANE_WEIGHTS_BAKED, NULL);
    ane_trainer *trainer = new_trainer(data, &config);
    take_steps(trainer, 1);
    cJSON *ports = cJSON_Parse(ane_session_program(session_of(trainer), 0)->ports);
    const cJSON *port = field(ports, "inputs")->child, *x = field(port, "tensors")->child;
    assert_field(port, "shape", "[1,1,64,64]");
    assert_field(x, "role", "\"value\"");
    assert_field(x, "size", "[1,50,37]");
    assert_field(x, "padded", "[1,64,64]");
    assert_field(x, "axes", "[1,2,3]");
    assert_field(x, "first_row", "0");
    // A conv's weight is [out, in, 1, 1], so its rows and columns are on the first two axes.
    const cJSON *weight = field(ports, "blob")->child;
    assert_field(weight, "size", "[1,100,37]");
    assert_field(weight, "padded", "[1,128,64]");
    assert_field(weight, "axes", "[2,0,1]");
    cJSON_Delete(ports);
    ane_trainer_free(trainer);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rewired_step_gives_the_gradients_of_the_session),
        cmocka_unit_test(ports_give_the_names_sizes_and_axes_of_their_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
