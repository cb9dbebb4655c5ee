#include "tests/cpu/trial.h"

#include "ane_train/base/random.h"

static void fill_input(const ane_value *node, problem_options options, ane_element element,
                       void *data) {
    uint64_t key = ane_random(options.seed, (uint64_t)node->attributes.index);
    for (size_t i = 0; i < ane_shape_count(node->shape); i++) {
        float draw = ane_random_uniform(key, 2 * i);
        bool zero = ane_random_uniform(key, 2 * i + 1) >= options.density;
        if (node->classes)
            ((int32_t *)data)[i] = (int32_t)(draw * (float)node->classes);
        else if (element == ANE_U8)
            ((uint8_t *)data)[i] = zero ? 0 : (uint8_t)(draw * 256);
        else if (element == ANE_I32)
            ((int32_t *)data)[i] = zero ? 0 : (int32_t)(draw * 5) - 2;
        else
            ((float *)data)[i] = zero ? 0 : 2 * draw - 1;
    }
}

static void add_feed(problem *p, const ane_value *node, problem_options options) {
    int index = node->attributes.index, rows = node->batch_axis == 0 ? p->graph->batch : 1;
    assert_true(index < MOST_FEEDS);
    ane_element element = node->classes ? ANE_I32 : options.element;
    size_t length = ane_shape_count(node->shape) / (size_t)rows, size = element == ANE_U8 ? 1 : 4;
    char *data = p->data[index] = malloc(ane_shape_count(node->shape) * size);
    const void **pointers = p->rows[index] = calloc((size_t)rows, sizeof *pointers);
    assert_true(data && pointers);
    fill_input(node, options, element, data);
    for (int row = 0; row < rows; row++)
        pointers[row] = data + (row < p->inputs.rows ? (size_t)row : 0) * length * size;
    p->feeds[index] = (ane_rows){element, rows, pointers, length};
}  // NOLINT(clang-analyzer-unix.Malloc): the problem owns both, at an index that it cannot follow.

problem problem_create(ane_graph *graph, problem_options options) {
    assert_ok(ane_graph_status(graph));
    problem p = {
        .graph = graph,
        .inputs = {
            .rows = graph->batch - options.missing_rows, .random_key = options.seed, .serial = 1}};
    bool *watched = calloc(graph->name_count, sizeof *watched);
    assert_non_null(watched);
    for (size_t i = 0; i < graph->name_count; i++)
        watched[i] = options.watch && strcmp(graph->names[i].name, options.watch) == 0;
    ane_pass_request request = {.training = true, .backward = true, .watched = watched};
    assert_ok(ane_pass_build(graph, &request, &p.pass));
    free(watched);
    for (size_t id = 0; id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_INPUT) add_feed(&p, graph->nodes[id], options);
    return p;
}

void problem_free(problem *p) {
    for (int i = 0; i < MOST_FEEDS; i++) {
        free(p->data[i]);
        free(p->rows[i]);
    }
    ane_pass_free(p->pass);
    ane_graph_free(p->graph);
}

trial trial_create(const problem *p, cpu_settings how) {
    trial t = {.problem = p, .skewed = how.skewed};
    assert_ok(ane_store_create(p->graph, p->inputs.random_key, &t.store));
    assert_ok(ane_pool_create(how.threads, &t.pool));
    ane_executor_context context = {.graph = p->graph, .store = t.store, .pool = t.pool};
    if (how.use_panels) assert_ok(ane_cpu_choose_layouts(&context));
    ane_cpu_options options = {how.isa, how.fuse, .cycles_per_part = 1e-3, how.blas_from};
    assert_ok(ane_cpu_create_with(&context, options, &t.executor));
    assert_ok(t.executor->ops->plan(t.executor, p->pass, &t.plan));
    return t;
}

void trial_free(trial *t) {
    t->executor->ops->free_plan(t->executor, t->plan);
    t->executor->ops->free(t->executor);
    ane_pool_free(t->pool);
    ane_store_free(t->store);
}

static void momentum_update(const void *context, const ane_span *span) {
    (void)context;
    for (size_t i = 0; i < span->count; i++) {
        span->state[0][i] = 0.5f * span->state[0][i] + span->gradient[i];
        span->value[i] -= span->state[0][i] / 64;
    }
}

static void skew(ane_cpu_balance *balance) {
    size_t count = balance->count;
    for (size_t i = 0; i < count; i++)
        balance->workers[i].portion =
            (ane_cpu_portion){i * i * i, (i + 1) * (i + 1) * (i + 1), count * count * count};
}

bool trial_run(trial *t, ane_gradient_use use, float loss_scale) {
    if (t->skewed) skew(&((ane_cpu_plan *)t->plan)->balance);
    ane_executor_run run = {t->problem->inputs, .loss_scale = loss_scale, use,
                            .weight = 0.5f,     momentum_update,          NULL};
    run.inputs.feeds = t->problem->feeds;
    run.next = &run.inputs;
    bool overflowed = false;
    assert_ok(t->executor->ops->run(t->executor, t->plan, &run, &overflowed));
    return overflowed;
}

float *trial_read(const trial *t, size_t parameter, ane_store_array array) {
    const ane_store_entry *stored = &t->store->parameters[parameter];
    float *values = calloc(stored->info.count, sizeof *values);
    assert_non_null(values);
    ane_store_read(stored, array, values);
    return values;
}

size_t trial_count_steps(const trial *t, ane_cpu_kernel_kind kind) {
    const ane_cpu_plan *plan = t->plan;
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) count += plan->steps[i].kind == kind;
    return count;
}

static void compare(const float *actual, const float *expected, size_t count, double tolerance,
                    const char *what, const char *name) {
    double difference = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow((double)actual[i] - expected[i], 2);
        norm += pow(expected[i], 2);
    }
    // Some gradients, such as that of the bias of attention's keys, are zero but for rounding.
    if (!(sqrt(difference) <= tolerance * (sqrt(norm) + 0.05)))
        fail_msg("%s: %s is off by %g in a norm of %g", what, name, sqrt(difference), sqrt(norm));
}

static void assert_padding_is_zero(const ane_store_entry *stored, ane_store_array array,
                                   const float *row_major) {
    if (!stored->arrays[array]) return;  // A frozen parameter has only its value.
    size_t in_store = 0, in_row_major = 0;
    for (size_t i = 0; i < stored->layout.size; i++) in_store += stored->arrays[array][i] != 0;
    for (size_t i = 0; i < stored->info.count; i++) in_row_major += row_major[i] != 0;
    assert_int_equal(in_store, in_row_major);
}

void assert_trials_agree(const trial *actual, const trial *expected, bool gradients,
                         double tolerance, const char *what) {
    const ane_pass *pass = actual->problem->pass;
    const ane_executor_ops *ops = actual->executor->ops;
    for (size_t i = 0; i < pass->result_count; i++)
        if (pass->results[i].kind != ANE_RESULT_PARAMETER_GRADIENT)
            compare(ops->result(actual->executor, actual->plan, i),
                    ops->result(expected->executor, expected->plan, i),
                    ane_shape_count(pass->results[i].value->shape), tolerance, what,
                    pass->results[i].name);
    for (size_t i = 0; i < actual->store->count; i++)
        for (ane_store_array array = 0; array < ANE_STORE_STATE_1; array++) {
            if (array == ANE_STORE_GRADIENT && !gradients) continue;
            const ane_store_entry *stored = &actual->store->parameters[i];
            float *got = trial_read(actual, i, array), *wanted = trial_read(expected, i, array);
            compare(got, wanted, stored->info.count, tolerance, what, stored->info.name);
            assert_padding_is_zero(stored, array, got);
            free(got);
            free(wanted);
        }
}

void assert_settings_agree(const problem *p, cpu_settings actual, cpu_settings expected,
                           double tolerance, const char *what) {
    static const struct {
        ane_gradient_use use;
        float loss_scale;
    } runs[] = {{ANE_GRADIENTS_REPLACE, 1},
                {ANE_GRADIENTS_ADD, 4},
                {ANE_GRADIENTS_UPDATE, 1},
                {ANE_GRADIENTS_UPDATE, 8}};
    trial a = trial_create(p, actual), b = trial_create(p, expected);
    for (size_t i = 0; i < ANE_LENGTH(runs); i++) {
        assert_false(trial_run(&a, runs[i].use, runs[i].loss_scale));
        assert_false(trial_run(&b, runs[i].use, runs[i].loss_scale));
        assert_trials_agree(&a, &b, runs[i].use != ANE_GRADIENTS_UPDATE, tolerance, what);
    }
    trial_free(&a);
    trial_free(&b);
}

ane_graph *classifier(const char *spec, int batch, ane_shape sample, int classes) {
    ane_graph *graph;
    assert_ok(ane_graph_create(batch, &graph));
    ane_value *logits = ane_layers(graph, spec, ane_input(graph, "x", sample), classes);
    ane_value *labels = ane_index_input(graph, "y", ANE_SHAPE(ANE_BATCH), classes);
    ane_output(graph, "output", logits);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, labels, 0));
    return graph;
}
