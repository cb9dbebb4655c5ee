// Trains the MLP of mnist_mlp.c, with the graph and the loop written out.
// Usage: mnist_loop [FOLDER]
#include <ane_train.h>
#include <stdio.h>

static ane_status train(ane_session *session, ane_optimizer *optimizer, ane_loader *loader) {
    int64_t batches = ane_loader_batches_per_epoch(loader);
    ane_status s = ANE_OK;
    for (int64_t i = 0; !s && i < 5 * batches; i++) {
        const ane_batch *batch = NULL;
        const ane_step *step = NULL;
        s = ane_loader_batch(loader, i, &batch);
        if (!s) s = ane_session_feed(session, "x", batch->x);
        if (!s) s = ane_session_feed(session, "y", batch->y);
        if (!s) s = ane_session_backward(session, NULL);
        // Here the gradients can be read and changed.
        if (!s) s = ane_optimizer_update(optimizer, &step);
        if (!s && i % batches == 0)
            printf("step %4d  loss %.4f  on %s\n", (int)i, step->loss, step->backend);
    }
    return s;
}

int main(int argc, char **argv) {
    ane_config config = ane_config_default();
    ane_graph *g = NULL;
    ane_data *data = NULL;
    ane_loader *loader = NULL;
    ane_session *session = NULL;
    ane_optimizer *optimizer = NULL;

    ane_status s = ane_graph_create(config.batch, &g);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, 784));
    ane_value *y = ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), 10);
    ane_value *hidden = ane_relu(g, ane_linear(g, "hidden", x, 256, true));
    ane_value *logits = ane_linear(g, "logits", hidden, 10, true);
    ane_graph_set_loss(g, ane_cross_entropy(g, logits, y, 0));

    if (!s) s = ane_session_create(g, &config, &session);  // Reports a builder's failure too.
    if (!s) s = ane_optimizer_create(session, &config, &optimizer);
    if (!s) s = ane_data_open(argc > 1 ? argv[1] : "sample", ANE_SPLIT_TRAIN, &data);
    if (!s) s = ane_loader_create(data, &config, &loader);
    if (!s) s = train(session, optimizer, loader);
    if (s) fprintf(stderr, "%s\n", ane_last_error());

    ane_optimizer_free(optimizer);
    ane_session_free(session);
    ane_loader_free(loader);
    ane_data_free(data);
    ane_graph_free(g);
    return s != ANE_OK;
}
