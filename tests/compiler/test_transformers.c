// Both passes of a transformer's blocks run on the device, with and without adapters.
#include "ane_train/compiler/compiler.h"
#include "tests/compiler/compare.h"

typedef struct {
    char spec[96];
    const char *adapted;  // These layers get adapters. If this is NULL, all weights are trained.
    int batch, time, vocabulary;
} language_model;

static ane_value *build_spec(void *spec, ane_graph *graph, ane_value *tokens) {
    return ane_layers(graph, spec, tokens, 0);
}

static ane_graph *graph_of(language_model m) {
    ane_graph *g = new_graph(m.batch);
    ane_shape shape = ANE_SHAPE(ANE_BATCH, m.time);
    ane_value *tokens = ane_index_input(g, "tokens.in", shape, m.vocabulary);
    ane_value *logits = m.adapted ? ane_lora(g, 8, 0, m.adapted, build_spec, m.spec, tokens)
                                  : build_spec(m.spec, g, tokens);
    ane_value *labels = ane_index_input(g, "labels", shape, m.vocabulary);
    ane_graph_set_loss(g, ane_cross_entropy(g, logits, labels, 0));
    assert_ok(ane_graph_status(g));
    return g;
}

static ane_weights weights_for(language_model m) {
    return m.adapted ? ANE_WEIGHTS_MIXED : ANE_WEIGHTS_INPUTS;
}

// An adapter's second matrix starts at zero, which would leave the first without a gradient.
static void randomize_adapters(ane_graph *graph) {
    for (size_t i = 0; i < graph->name_count; i++) {
        ane_graph_name *entry = &graph->names[i];
        if (!strstr(entry->name, "lora_B")) continue;
        entry->init = ANE_INIT_NORMAL;
        entry->init_scale = 0.05f;
    }
}

// No size here is a multiple of the device's alignment, and the last vocabulary must be split.
static void small_models_give_the_gradients_of_the_cpu(void **state) {
    (void)state;
    static const language_model models[] = {
        {"llama:layers=3:heads=6:kv_heads=2:width=36:hidden=50", "all-linear", 2, 9, 11},
        {"llama:layers=3:heads=6:kv_heads=2:width=36:hidden=50", NULL, 2, 9, 11},
        {"llama:layers=2:heads=6:kv_heads=2:width=36:hidden=50", "q_proj,v_proj", 1, 9, 11},
        {"gpt2:layers=3:heads=3:width=30:positions=20", "c_attn", 2, 9, 11},
        {"gpt2:layers=1:heads=2:width=8", "c_attn", 1, 5, 2 * ANE_MIL_MAX_AXIS + 1},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        ane_graph *graph = graph_of(models[i]);
        randomize_adapters(graph);
        comparison how = {
            .weights = weights_for(models[i]), .tolerance = 0.05, .warnings = "last-axis"};
        compare_with_cpu(graph, how);
        how.rung = "basic-ops";
        if (i == 0) compare_with_cpu(graph, how);
        ane_graph_free(graph);
    }
}

static size_t count_trained_weights(const ane_graph *graph) {
    size_t count = 0;
    for (size_t i = 0; i < graph->name_count; i++)
        if (graph->names[i].kind == ANE_TENSOR_PARAMETER && !graph->names[i].frozen)
            count += ane_shape_count(graph->names[i].value->shape);
    return count;
}

// This only compiles, so it can use the sizes of distilgpt2, SmolLM2-135M and a Llama of 110M.
static void no_activation_of_a_block_crosses_to_the_host(void **state) {
    (void)state;
    static const struct {
        language_model model;
        int width, most_compiled;
    } cases[] = {
        {{"gpt2:layers=6:heads=12:width=768:positions=1024", "c_attn", 4, 256, 50257}, 768, 12},
        {{"llama:layers=30:heads=9:kv_heads=3:width=576:hidden=1536", "q_proj,v_proj", 1, 256,
          49152},
         576,
         24},
        {{"llama:layers=12:heads=12:width=768:hidden=2048", NULL, 1, 256, 32000}, 768, 12},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        language_model m = cases[i].model;
        ane_graph *graph = graph_of(m);
        ane_pass_request request = {.training = true, .with_loss = true, .backward = true};
        ane_pass *pass;
        ane_compiler_result result;
        assert_ok(ane_pass_build(graph, &request, &pass));
        assert_ok(ane_compiler_compile(pass, graph, 0, weights_for(m), &result));
        // The host moves the embeddings, the logits and the trained weights, and their gradients.
        // Under adapters, the embeddings have none.
        size_t tokens = (size_t)m.batch * (size_t)m.time;
        size_t moved = tokens * (size_t)cases[i].width * (m.adapted ? 1 : 2) +
                       2 * tokens * (size_t)m.vocabulary + 2 * count_trained_weights(graph);
        assert_int_equal(result.host_bytes, 2 * moved);
        assert_between(result.distinct_programs, 1, cases[i].most_compiled);
        ane_compiler_result_free(&result);
        ane_pass_free(pass);
        ane_graph_free(graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_models_give_the_gradients_of_the_cpu),
        cmocka_unit_test(no_activation_of_a_block_crosses_to_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
