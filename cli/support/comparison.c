#include "cli/support/comparison.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_tensor(cli_comparison *c, const ane_tensor_info *info, cli_quantity quantity) {
    size_t count = info->count;
    // Rows that a short batch lacks are padding.
    bool batched = quantity != CLI_PARAMETER_GRADIENT && info->shape.rank > 0;
    if (batched && info->shape.dims[0] > c->batch->x.count)
        count = count / (size_t)info->shape.dims[0] * (size_t)c->batch->x.count;
    c->tensors = cli_grow(c->tensors, c->count, sizeof *c->tensors);
    c->tensors[c->count++] =
        (cli_difference){cli_format("%s", info->name), quantity, .count = count};
}

static cli_status copy_parameter(const cli_comparison *c, const ane_tensor_info *info) {
    float *values = cli_alloc(info->count, sizeof *values);
    ane_status status = ane_session_read(c->tested, info->name, values, info->count);
    if (!status) status = ane_session_write(c->reference, info->name, values, info->count);
    free(values);
    return cli_check(status);
}

cli_status cli_comparison_start(cli_comparison *c) {
    const ane_tensor_info *lent;
    for (size_t i = 0; (lent = ane_session_tensor(c->tested, i)); i++) {
        ane_tensor_info info = *lent;
        if (info.kind == ANE_TENSOR_PARAMETER) {
            CLI_TRY(copy_parameter(c, &info));
            if (info.trainable) add_tensor(c, &info, CLI_PARAMETER_GRADIENT);
        } else if (info.kind == ANE_TENSOR_ACTIVATION && strcmp(info.name, "output") != 0) {
            CLI_TRY(cli_check(ane_session_watch(c->tested, info.name)));
            CLI_TRY(cli_check(ane_session_watch(c->reference, info.name)));
            add_tensor(c, &info, CLI_ACTIVATION);
            add_tensor(c, &info, CLI_ACTIVATION_GRADIENT);
        }
    }
    return CLI_DONE;
}

static void measure(cli_difference *d, const float *tested, const float *reference, double scale) {
    double difference = 0, product = 0, tested_squares = 0, squares = 0, largest = 0;
    size_t non_zero = 0, flushed = 0;
    for (size_t i = 0; i < d->count; i++) {
        double a = tested[i], b = reference[i];
        difference += (a - b) * (a - b);
        product += a * b;
        tested_squares += a * a;
        squares += b * b;
        if (fabs(b) > largest) largest = fabs(b);
        non_zero += b != 0;
        flushed += b != 0 && a == 0;
    }
    d->norm = sqrt(squares);
    d->vanishes = squares == 0;
    d->error = squares > 0 ? sqrt(difference / squares) : NAN;
    d->cosine = tested_squares > 0 && squares > 0 ? product / sqrt(tested_squares * squares) : NAN;
    d->flushed = non_zero ? (double)flushed / (double)non_zero : 0;
    d->largest = largest * scale;
}

static cli_status read_and_measure(const cli_comparison *c, cli_difference *d, float loss_scale) {
    bool gradient = d->quantity != CLI_ACTIVATION;
    ane_status (*read)(ane_session *, const char *, float *, size_t) =
        gradient ? ane_session_read_gradient : ane_session_read;
    float *values = cli_alloc(2 * d->count, sizeof *values);
    ane_status status = read(c->tested, d->name, values, d->count);
    if (!status) status = read(c->reference, d->name, values + d->count, d->count);
    if (!status) measure(d, values, values + d->count, gradient ? loss_scale : 1);
    free(values);
    return cli_check(status);
}

// A bias before batch norm has no effect, so its gradient is only rounding. It is told by being
// far smaller than the gradient of its layer's weight, which is listed just before it.
static void mark_idle_biases(cli_comparison *c) {
    for (size_t i = 1; i < c->count; i++) {
        cli_difference *bias = &c->tensors[i], *weight = bias - 1;
        const char *ending = strrchr(bias->name, '.');
        if (ending && strcmp(ending, ".bias") == 0 &&
            strncmp(bias->name, weight->name, (size_t)(ending + 1 - bias->name)) == 0 &&
            bias->norm < 1e-4 * weight->norm)
            bias->vanishes = true;
    }
}

static ane_status run_pass(ane_session *session, const ane_batch *batch, float loss_scale,
                           const ane_pass_info **out) {
    ane_status status = ane_session_set_loss_scale(session, loss_scale);
    if (!status) status = ane_session_feed(session, "x", batch->x);
    if (!status) status = ane_session_feed(session, "y", batch->y);
    return status ? status : ane_session_backward(session, out);
}

cli_status cli_comparison_run(cli_comparison *c, float loss_scale) {
    // Both run each time, so that they draw the same dropout masks.
    const ane_pass_info *tested = NULL, *reference = NULL;
    CLI_TRY(cli_check(run_pass(c->tested, c->batch, loss_scale, &tested)));
    CLI_TRY(cli_check(run_pass(c->reference, c->batch, loss_scale, &reference)));
    c->loss = tested->loss;
    c->reference_loss = reference->loss;
    c->overflowed = tested->overflowed;
    for (size_t i = 0; i < c->count; i++) CLI_TRY(read_and_measure(c, &c->tensors[i], loss_scale));
    mark_idle_biases(c);
    return CLI_DONE;
}
