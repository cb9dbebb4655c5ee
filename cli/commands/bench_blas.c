// Times both sides of the rule that gives large matmuls to the system's BLAS.
#include <math.h>

#include "cli/commands/bench.h"

static const int SIDES[] = {32, 64, 128, 256, 512, 1024};
static const double SECONDS_EACH = 0.02;

// Gives the least time that the session takes for a backward pass.
static ane_status time_passes(ane_session *session, double *least) {
    ANE_TRY(ane_session_backward(session, NULL));
    *least = INFINITY;
    double start = cli_now(), now = start;
    while (now - start < SECONDS_EACH) {
        double before = now;
        ANE_TRY(ane_session_backward(session, NULL));
        now = cli_now();
        *least = fmin(*least, now - before);
    }
    return ANE_OK;
}

// Times a linear layer of `side` rows, inputs and outputs. Its input is a parameter, so a backward
// pass has three matmuls of that size: for the output, and for the gradients of both operands.
static ane_status time_layer(int side, float blas_from, double *seconds) {
    ane_graph *graph;
    ANE_TRY(ane_graph_create(side, &graph));
    ane_value *x = ane_parameter(graph, "x", ANE_SHAPE(side, side), ANE_INIT_NORMAL, 1);
    ane_value *y = ane_linear(graph, "layer", x, side, true);
    ane_graph_set_loss(graph, ane_mean(graph, ane_tanh(graph, y)));
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = cli_settings.config.threads;
    config.blas_from = blas_from;
    ane_session *session;
    ane_status status = ane_session_create(graph, &config, &session);
    if (!status) status = time_passes(session, seconds);
    ane_session_free(session);
    ane_graph_free(graph);
    return status;
}

cli_status cli_bench_blas(cJSON *result) {
    cJSON *rows = cJSON_AddArrayToObject(result, "blas");
    double seconds[ANE_LENGTH(SIDES)][2];
    for (size_t i = 0; i < ANE_LENGTH(SIDES); i++) {
        ane_status status = time_layer(SIDES[i], 1, &seconds[i][1]);
        if (status == ANE_E_UNAVAILABLE) {
            cli_print("\nNot timed: %s\n", ane_last_error());
            cJSON_AddNullToObject(result, "blas_from");
            return CLI_DONE;
        }
        CLI_TRY(cli_check(status ? status : time_layer(SIDES[i], 0, &seconds[i][0])));
    }
    cli_table table = {.align = "rrrr"};
    cli_table_head(&table, "side|multiply-adds in a matmul|our kernels|BLAS");
    double best = 0;  // The BLAS is faster at this size and at every larger one.
    for (size_t i = 0; i < ANE_LENGTH(SIDES); i++) {
        double work = pow(SIDES[i], 3);
        if (seconds[i][1] >= seconds[i][0])
            best = 0;
        else if (best == 0)
            best = work;
        cJSON *row = cli_json_item(rows);
        cJSON_AddNumberToObject(row, "multiply_adds", work);
        cJSON_AddNumberToObject(row, "kernels_us", cli_short((float)(1e6 * seconds[i][0])));
        cJSON_AddNumberToObject(row, "blas_us", cli_short((float)(1e6 * seconds[i][1])));
        cli_table_cell(&table, "%d", SIDES[i]);
        cli_table_cell(&table, "%s", cli_count((int64_t)work));
        cli_table_cell(&table, "%s", cli_duration(seconds[i][0]));
        cli_table_cell(&table, "%s", cli_duration(seconds[i][1]));
    }
    cli_print("\nBoth passes of a square linear layer on the CPU\n");
    cli_table_print(&table);
    cli_print("By these times, the best setting here is --blas-from %.0f%s.\n", best,
              best == 0 ? ", which leaves the BLAS out" : "");
    cJSON_AddNumberToObject(result, "blas_from", best);
    return CLI_DONE;
}
