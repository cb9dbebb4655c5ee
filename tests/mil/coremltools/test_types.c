// Apple's own definitions accept every op that the compiler emits, and infer the same types.
// rebuild.py does the work, in the Python that $ANE_TRAIN_PYTHON names.
#include "ane_train/compiler/compiler.h"
#include "models/model.h"
#include "tests/graph/random_graph.h"
#include "tests/support/workloads.h"

static command_result rebuild(const char *path) {
    return run_command("'%s' '" SOURCE_DIR "/tests/mil/coremltools/rebuild.py' '%s'",
                       python_or_skip(), path);
}

// Appends the programs of a training step, or else of a prediction.
static void write_programs(FILE *file, const ane_graph *graph, bool training, ane_rung rung,
                           ane_weights weights) {
    ane_pass_request request = {.training = training, .with_loss = training, .backward = training};
    ane_pass *pass;
    ane_compiler_result compiled;
    assert_ok(ane_pass_build(graph, &request, &pass));
    assert_ok(ane_compiler_compile(pass, graph, rung, weights, &compiled));
    assert_true(compiled.program_count > 0);
    for (int i = 0; i < compiled.graph.partition_count; i++)
        if (compiled.partitions[i].target == ANE_TARGET_DEVICE && !compiled.partitions[i].repeats)
            assert_true(fputs(compiled.partitions[i].program.text.data, file) >= 0);
    ane_compiler_result_free(&compiled);
    ane_pass_free(pass);
}

// Gives the rung without restrictions, then each restriction alone, and then all of them together.
static size_t list_rungs(ane_rung *rungs) {
    size_t count = 0;
    ane_rung all = rungs[count++] = 0;
    for (ane_rung flag = 1; flag; flag <<= 1)
        if (*ane_rung_print(flag).text) all |= rungs[count++] = flag;
    rungs[count++] = all;
    return count;
}

// A model's frozen layers or its adapters apply in the weight mode mixed.
static void write_models(FILE *file, const ane_rung *rungs, size_t rung_count) {
    static const struct {
        workload data;
        const char *spec, *freeze;
        int lora_rank;
    } models[] = {
        {MLP, "mlp:100,33", .freeze = "0"},
        {CNN, "conv:4,batchnorm,relu,maxpool,conv:6,gelu,avgpool,flatten,dropout,linear",
         .freeze = "0"},
        {CNN, "resnet:1,1,bottleneck=1,width=8", .freeze = "backbone"},
        {GPT, "gpt:layers=2,heads=2,width=64,context=32,bias=1", .freeze = "blocks.1"},
        {GPT, "llama:layers=2,heads=4,kv_heads=2,width=64,context=32", .lora_rank = 4},
    };
    for (size_t i = 0; i < ANE_LENGTH(models); i++) {
        ane_data *data = workload_data(models[i].data);
        for (ane_weights weights = ANE_WEIGHTS_INPUTS; weights <= ANE_WEIGHTS_MIXED; weights++) {
            ane_config config = config_on(ANE_BACKEND_CPU);
            config.batch = 4;
            config.model = models[i].spec;
            config.freeze = weights == ANE_WEIGHTS_MIXED ? models[i].freeze : NULL;
            config.lora_rank = weights == ANE_WEIGHTS_MIXED ? models[i].lora_rank : 0;
            ane_model *model;
            assert_ok(ane_model_create_without_weights(data, &config, &model));
            write_programs(file, model->graph, false, 0, weights);
            for (size_t r = 0; r < rung_count; r++)
                write_programs(file, model->graph, true, rungs[r], weights);
            ane_model_free(model);
        }
        ane_data_free(data);
    }
}

// Each graph is written on the top rung, and on one other.
static void write_random_graphs(FILE *file, const ane_rung *rungs, size_t rung_count) {
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed++) {
        ane_graph *graph = make_random_graph(seed, 3).graph;
        ane_weights weights = seed % 3 ? ANE_WEIGHTS_INPUTS : ANE_WEIGHTS_BAKED;
        write_programs(file, graph, true, 0, weights);
        write_programs(file, graph, true, rungs[1 + seed % (rung_count - 1)], weights);
        ane_graph_free(graph);
    }
}

static void every_emitted_op_has_apples_type(void **state) {
    (void)state;
    python_or_skip();
    ane_rung rungs[2 + 8 * sizeof(ane_rung)];
    size_t rung_count = list_rungs(rungs);
    const char *path = temp_path("programs.mil");
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    write_models(file, rungs, rung_count);
    write_random_graphs(file, rungs, rung_count);
    assert_int_equal(fclose(file), 0);
    command_result result = rebuild(path);
    fputs(result.out, stdout);
    if (result.status) fail_msg("%s", result.err);
    // The output lists the ops that were seen. Only some models and weight modes emit these.
    const char *rare[] = {" avg_pool ", " conv ", " max_pool ", " real_div ", " reduce_max "};
    for (size_t i = 0; i < ANE_LENGTH(rare); i++) assert_contains(result.out, rare[i]);
}

#define STATEMENT(shape, name, call) \
    "tensor<fp16, " shape "> " name " = " call "[name = string(\"" name "\")];\n"

static void faults_are_reported(void **state) {
    (void)state;
    const char *path = temp_path("faulty.mil");
    // clang-format off
    write_text(path, "func main<ios18>(tensor<fp16, [2, 3]> x) {\n"
               STATEMENT("[2, 3]", "a", "relu(x = x)")
               STATEMENT("[3, 2]", "b", "relu(x = x)")
               STATEMENT("[2, 3]", "c", "neg(x = x)")
               STATEMENT("[2, 3]", "d", "relu(alpha = fp16(0.5), x = x)")
               STATEMENT("[2, 3]", "e", "add(x = x, y = b)"));
    // clang-format on
    command_result result = rebuild(path);
    assert_int_equal(result.status, 1);
    assert_contains(result.out, "coremltools infers fp16 [2, 3]");
    assert_contains(result.out, "coremltools has no op neg");
    assert_contains(result.out, "5 ops, 5 distinct, 4 faults");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_emitted_op_has_apples_type),
        cmocka_unit_test(faults_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
