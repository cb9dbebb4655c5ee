// A stored graph comes from a model file. One that is accepted must be safe to run.
#include "ane_train/graph/graph_json.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_ELEMENTS = 1 << 14 };

static void run(const ane_graph *graph) {
    static const float zeros[MOST_ELEMENTS];
    for (size_t id = 0; id < graph->node_count; id++)
        if (ane_shape_count(graph->nodes[id]->shape) > MOST_ELEMENTS ||
            graph->nodes[id]->attributes.padding > 16)
            return;
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = 1;
    ane_session *session;
    if (ane_session_create(graph, &config, &session) != ANE_OK) return;
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++)
        if (tensor->kind == ANE_TENSOR_INPUT)
            fuzz_check(ane_session_write(session, tensor->name, zeros, tensor->count) == ANE_OK);
    ane_status status = ane_session_backward(session, NULL);
    fuzz_check(status == ANE_OK || status == ANE_E_ARGUMENT);
    ane_session_free(session);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *json = fuzz_string(data, size);
    int batch = 3;
    ane_graph *graph = NULL;
    ane_value *result;
    if (ane_graph_json_fix_batch(json, &batch) == ANE_OK &&
        ane_graph_create(batch, &graph) == ANE_OK) {
        ane_status status = ane_graph_from_json(graph, json, &result);
        fuzz_check(status == ANE_E_FORMAT || (status == ANE_OK && result));
        if (status == ANE_OK) run(graph);
    }
    ane_graph_free(graph);
    free(json);
    return 0;
}

static void seed(const char *spec, bool tokens) {
    ane_graph *graph;
    char *json;
    fuzz_check(ane_graph_create(2, &graph) == ANE_OK);
    ane_value *x = tokens ? ane_index_input(graph, "x", ANE_SHAPE(ANE_BATCH, 2), 3)
                          : ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 2, 4, 5));
    ane_value *y = ane_label_input(graph, "y", ANE_SHAPE(ANE_BATCH), 3);
    ane_value *logits = ane_layers(graph, spec, x, 3);
    ane_graph_set_loss(graph, ane_cross_entropy(graph, logits, y, 0));
    fuzz_check(ane_graph_status(graph) == ANE_OK &&
               ane_graph_to_json(graph, logits, &json) == ANE_OK);
    fuzz_seed_text(json);
    free(json);
    ane_graph_free(graph);
}

void fuzz_seeds(void) {
    seed("conv:2:groups=2,maxpool,convtranspose:2,upsample,avgpool,dropout,linear", false);
    seed("batchnorm,linear", false);
    seed("embedding:4,layernorm,attention:2,flatten,linear", true);
    fuzz_seed_text(
        "{\"batch\":2,\"result\":1,\"loss\":3,\"nodes\":[{\"op\":\"parameter\",\"name\":\"w\","
        "\"shape\":[2,3]},{\"op\":\"unslice\",\"operands\":[0],\"shape\":[2,6],\"axis\":1,"
        "\"start\":2},{\"op\":\"row_max\",\"operands\":[1],\"shape\":[2,1]},{\"op\":\"sum_to\","
        "\"operands\":[2],\"shape\":[]}]}");
}
