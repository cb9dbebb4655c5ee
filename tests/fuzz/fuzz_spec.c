// A spec comes from a model file, too. The first byte picks the kind of input.
#include "ane_train/graph/pass.h"
#include "models/layers/transformer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    char *spec = fuzz_string(data + 1, size - 1);
    ane_transformer transformer;
    if (!ane_transformer_parse(spec, &transformer)) fuzz_check(transformer.context >= 0);
    ane_graph *graph;
    fuzz_check(ane_graph_create(2, &graph) == ANE_OK);
    ane_value *x = data[0] % 2 ? ane_index_input(graph, "x", ANE_SHAPE(ANE_BATCH, 8), 10)
                               : ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 3, 12, 9));
    ane_value *output = ane_layers(graph, spec, x, 10);
    fuzz_check(ane_graph_status(graph) == (output ? ANE_OK : ANE_E_ARGUMENT));
    ane_graph_set_loss(graph, ane_mean(graph, output));
    if (ane_graph_status(graph) == ANE_OK) {
        // What can be built can be differentiated.
        ane_pass *pass;
        ane_pass_request request = {.training = true, .backward = true};
        fuzz_check(ane_pass_build(graph, &request, &pass) == ANE_OK);
        ane_pass_free(pass);
    }
    ane_graph_free(graph);
    free(spec);
    return 0;
}

void fuzz_seeds(void) {
    fuzz_seed_text("0mlp:256,128");
    fuzz_seed_text("0cnn:4,8");
    fuzz_seed_text(
        "0conv:4:kernel=5:stride=2:padding=1,batchnorm,silu,avgpool:2:1,maxpool,flatten,linear");
    fuzz_seed_text(
        "0linear:8:bias=false,residual(layernorm,linear:8,gelu,dropout:0.1),tanh,sigmoid");
    fuzz_seed_text("0convtranspose:6:groups=3,groupnorm:2,leakyrelu:0.2,upsample,globalavgpool");
    fuzz_seed_text("0flatten,conv1d:2:stride=40,softplus,lstm:3:last=1");
    fuzz_seed_text("1embedding:4,gru:3:layers=2,linear");
    fuzz_seed_text("1embedding:8,residual(rmsnorm,attention:heads=2),relu,linear");
    fuzz_seed_text("1gpt:layers=1,heads=2,width=8,context=8,dropout=0.1,bias=1,tied=0");
}
