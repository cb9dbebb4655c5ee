#include "tests/reference/cases.h"

enum { ROWS = 4, SPARE_ROWS = 9 };  // ROWS is as in tensors.py.

// Everything that one run of a case needs.
typedef struct {
    reference ref;
    tensor_list all;  // The case's tensors, by their keys.
    ane_session *session;
    double tolerance;
    char what[128];  // Starts each failure's message.
} case_run;

// The input or parameter that the case calls `name`, or NULL if it has none.
static ane_value *add_operand(ane_graph *graph, const case_run *run, const char *name) {
    const ane_file_tensor *parameter = reference_find(run->ref, "parameter/", name);
    if (parameter) return ane_parameter(graph, name, parameter->shape, ANE_INIT_CONSTANT, 0);
    const ane_file_tensor *input = reference_find(run->ref, "input/", name);
    if (!input) return NULL;
    ane_shape shape = input->shape;
    shape.dims[0] = ANE_BATCH;
    const ane_file_tensor *indices = reference_find(run->ref, "classes/", name);
    if (!indices) return ane_input(graph, name, shape);
    float classes;
    assert_ok(ane_tensor_file_read(run->ref.file, indices, &classes));
    char key[32];
    snprintf(key, sizeof key, "input/%s", name);
    const named_tensor *given = tensor_list_find(&run->all, key);
    for (size_t i = 0; i < given->count; i++)
        if (given->values[i] == ANE_IGNORED_LABEL)
            return ane_label_input(graph, name, shape, (int)classes);
    return ane_index_input(graph, name, shape, (int)classes);
}

static ane_graph *build_graph(const case_run *run, const reference_case *row, int batch) {
    ane_graph *graph = new_graph(batch);
    ane_value *a = add_operand(graph, run, "a"), *b = add_operand(graph, run, "b");
    ane_value *c = add_operand(graph, run, "c"), *output = NULL;
    if (row->unary) output = row->unary(graph, a);
    if (row->binary) output = row->binary(graph, a, b);
    if (row->ternary) output = row->ternary(graph, a, b, c);
    if (row->spec) output = ane_layers(graph, row->spec, a, 0);
    ane_value *loss = ane_output(graph, "output", output);
    ane_shape shape = ane_value_shape(output);
    if (shape.rank > 0) {
        if (shape.dims[0] == batch) shape.dims[0] = ANE_BATCH;
        loss = ane_mean(graph, ane_mul(graph, output, ane_input(graph, "output_weights", shape)));
    }
    ane_graph_set_loss(graph, loss);
    if (ane_graph_status(graph)) fail_msg("%s: %s", run->what, ane_last_error());
    return graph;
}

static void write_tensors(const case_run *run) {
    reference_write(run->ref, "input/", run->session);
    reference_write(run->ref, "parameter/", run->session);
    reference_write(run->ref, "statistic/", run->session);
    if (!reference_find(run->ref, "", "output_weights")) return;
    const named_tensor *weights = tensor_list_find(&run->all, "output_weights");
    assert_ok(ane_session_write(run->session, weights->name, weights->values, weights->count));
}

// Compares the session's tensor `name` with the case's tensor `key`.
static void check_value(const case_run *run, const char *name, const char *key) {
    const named_tensor *expected = tensor_list_find(&run->all, key);
    float *actual = calloc(expected->count, sizeof *actual);
    assert_ok(ane_session_read(run->session, name, actual, expected->count));
    double error = relative_error(actual, expected->values, expected->count);
    free(actual);
    if (!(error <= run->tolerance)) fail_msg("%s: %s is off by %g", run->what, key, error);
}

// Runs the backward pass, and compares the gradients of the parameters and the inputs.
static void check_gradients(const case_run *run) {
    tensor_list expected = reference_read(run->ref, "gradient/");
    for (size_t i = 0; i < expected.count; i++)
        if (reference_find(run->ref, "input/", expected.tensors[i].name))
            assert_ok(ane_session_watch(run->session, expected.tensors[i].name));
    const ane_pass_info *pass;
    assert_ok(ane_session_backward(run->session, &pass));
    if (pass->overflowed) fail_msg("%s: the pass overflowed", run->what);

    tensor_list actual = read_gradients(run->session);
    for (size_t i = 0; i < expected.count; i++) {
        const named_tensor *input = &expected.tensors[i];
        if (!reference_find(run->ref, "input/", input->name)) continue;
        float *values = tensor_list_add(&actual, input->name, input->count);
        assert_ok(ane_session_read_gradient(run->session, input->name, values, input->count));
    }
    assert_tensors_close(&actual, &expected, run->tolerance, run->what);
    tensor_list_free(&actual);
    tensor_list_free(&expected);
}

static void check_running_statistics(const case_run *run) {
    for (size_t i = 0; i < run->all.count; i++) {
        const char *key = run->all.tensors[i].name;
        if (strstr(key, "updated/") == key) check_value(run, key + strlen("updated/"), key);
    }
}

static void check_case(reference ref, const reference_case *row, ane_config config, int batch) {
    bool on_sim = config.backend == ANE_BACKEND_SIM, baked = config.weights == ANE_WEIGHTS_BAKED;
    case_run run = {ref, reference_read(ref, ""), .tolerance = on_sim ? 2e-2 : 2e-5};
    snprintf(run.what, sizeof run.what, "%s on %s%s with %d of %d rows", row->name,
             on_sim ? "sim" : "cpu", baked ? ", baked," : "", ROWS, batch);
    if (run.all.count == 0) fail_msg("%s has no case called %s", ref.file->path, row->name);
    ane_graph *graph = build_graph(&run, row, batch);
    assert_ok(ane_session_create(graph, &config, &run.session));
    write_tensors(&run);

    check_gradients(&run);
    check_value(&run, "output", "output");
    check_running_statistics(&run);
    const ane_session_info *info = ane_session_describe(run.session);
    assert_null(info->fallback);
    if (on_sim && !baked && info->programs_per_step > row->programs)
        fail_msg("%s: %d programs, over %d", run.what, (int)info->programs_per_step, row->programs);

    ane_session_set_training(run.session, false);
    assert_ok(ane_session_forward(run.session, NULL));
    bool differs = reference_find(ref, "", "evaluation_output") != NULL;
    check_value(&run, "output", differs ? "evaluation_output" : "output");

    ane_session_free(run.session);
    ane_graph_free(graph);
    tensor_list_free(&run.all);
}

void check_reference_cases(const char *subject, const reference_case *cases, size_t count) {
    ane_tensor_file file = reference_file_open(subject, "output", count);
    ane_config configs[] = {config_on(ANE_BACKEND_CPU), config_on(ANE_BACKEND_SIM),
                            config_on(ANE_BACKEND_SIM)};
    configs[2].weights = ANE_WEIGHTS_BAKED;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < ANE_LENGTH(configs); j++) {
            reference ref = {&file, cases[i].name};
            check_case(ref, &cases[i], configs[j], ROWS);
            check_case(ref, &cases[i], configs[j], ROWS + SPARE_ROWS);
        }
    ane_tensor_file_close(&file);
}
