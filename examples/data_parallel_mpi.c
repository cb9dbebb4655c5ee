// Trains in parallel. Each rank takes its share of every batch, and the gradients are summed
// between backward and update, so all ranks keep the weights that one process would have.
//
//     mpirun -n 2 data_parallel_mpi [DATA [auto|ane|sim|cpu [MODEL_FILE]]]
#include <ane_train.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 128, EPOCHS = 3 };

static int rank, ranks;

// A rank that fails must take the others with it, or they would wait for it for ever.
static _Noreturn void stop(const char *reason) {
    fprintf(stderr, "rank %d: %s\n", rank, reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void check(ane_status status) {
    if (status) stop(ane_last_error());
}

// `context` points at room for the largest gradient.
static ane_status sum_gradients(void *context, ane_session *session, bool *skip) {
    // If one rank overflowed, all skip the step and lower their loss scales together.
    MPI_Allreduce(MPI_IN_PLACE, skip, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
    if (*skip) return ANE_OK;
    float *gradient = *(float **)context;
    const ane_tensor_info *tensor;
    for (size_t i = 0; (tensor = ane_session_tensor(session, i)); i++) {
        if (!tensor->trainable) continue;
        check(ane_session_read_gradient(session, tensor->name, gradient, tensor->count));
        MPI_Allreduce(MPI_IN_PLACE, gradient, (int)tensor->count, MPI_FLOAT, MPI_SUM,
                      MPI_COMM_WORLD);
        check(ane_session_write_gradient(session, tensor->name, gradient, tensor->count));
    }
    return ANE_OK;
}

// A batch is a list of pointers to rows, so a share of it needs no copy.
static ane_rows share_of(ane_rows rows) {
    int first = rows.count * rank / ranks;
    rows.count = rows.count * (rank + 1) / ranks - first;
    rows.rows += first;
    return rows;
}

// Weighted by its rows, each share's mean gradient adds up to that of the whole batch. The share
// of a short last batch may be empty.
static void backward_on_share(ane_session *session, const ane_batch *batch) {
    ane_rows x = share_of(batch->x);
    ane_session_scale_gradients(session, 0);
    if (x.count == 0) return;
    check(ane_session_feed(session, "x", x));
    check(ane_session_feed(session, "y", share_of(batch->y)));
    check(ane_session_accumulate(session, (float)x.count / (float)batch->x.count, NULL));
}

static void train(ane_session *session, ane_optimizer *optimizer, ane_loader *loader) {
    int64_t steps = ane_loader_batches_per_epoch(loader);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        double loss = 0;
        for (int64_t i = 0; i < steps; i++) {
            const ane_batch *batch;
            const ane_step *step;
            check(ane_loader_batch(loader, epoch * steps + i, &batch));
            backward_on_share(session, batch);
            check(ane_optimizer_update(optimizer, &step));
            if (step->skipped)
                printf("rank %d skipped step %lld\n", rank, (long long)step->step);
            else
                loss += step->loss / (double)steps;
        }
        MPI_Allreduce(MPI_IN_PLACE, &loss, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0)
            printf("epoch %d  loss %.4f  on %s, ranks: %d\n", epoch + 1, loss,
                   ane_session_describe(session)->backend, ranks);
    }
}

static ane_backend backend_named(const char *name) {
    if (strcmp(name, "auto") == 0) return ANE_BACKEND_AUTO;
    if (strcmp(name, "ane") == 0) return ANE_BACKEND_ANE;
    if (strcmp(name, "sim") == 0) return ANE_BACKEND_SIM;
    if (strcmp(name, "cpu") == 0) return ANE_BACKEND_CPU;
    stop("the backend must be auto, ane, sim or cpu");
}

int main(int argc, char **argv) {
    int provided;  // The library has threads of its own, but calls the hook on this one.
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    setvbuf(stdout, NULL, _IOLBF, 0);

    // With one seed, all ranks draw the same weights and the same batches.
    float *gradient = NULL;
    ane_config config = ane_config_default();
    config.backend = backend_named(argc > 2 ? argv[2] : "auto");
    config.optimizer = ANE_SGD;
    config.lr = 0.05f;
    config.momentum = 0.9f;
    config.on_gradients = sum_gradients;
    config.context = &gradient;

    ane_data *data;
    ane_loader *loader;
    config.batch = BATCH;
    check(ane_data_open(argc > 1 ? argv[1] : "sample", ANE_SPLIT_TRAIN, &data));
    check(ane_loader_create(data, &config, &loader));

    ane_model *model;
    ane_optimizer *optimizer;
    config.batch = (BATCH + ranks - 1) / ranks;
    check(ane_model_create(data, &config, &model));
    check(ane_optimizer_create(ane_model_session(model), &config, &optimizer));
    gradient = calloc(ane_model_describe(model)->parameters, sizeof *gradient);
    if (!gradient) stop("out of memory");

    train(ane_model_session(model), optimizer, loader);
    if (rank == 0 && argc > 3) check(ane_model_save(model, argv[3]));

    free(gradient);
    ane_optimizer_free(optimizer);
    ane_model_free(model);
    ane_loader_free(loader);
    ane_data_free(data);
    MPI_Finalize();
    return 0;
}
