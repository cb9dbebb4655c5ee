#include "tests/graph/random_graph.h"

#include "ane_train/base/random.h"
#include "ane_train/graph/ops.h"

static int pick(random_graph *m, int count) {
    return (int)(ane_random(m->seed, m->draws++) % (uint64_t)count);
}

static int awkward_size(random_graph *m) {
    static const int sizes[] = {1, 2, 5, 16, 31, 32, 33, 65};
    return sizes[pick(m, ANE_LENGTH(sizes))];
}

static const char *new_name(random_graph *m) {
    snprintf(m->name, sizeof m->name, "p%d", m->names++);
    return m->name;
}

static ane_value *weights(random_graph *m, ane_shape shape) {
    return ane_parameter(m->graph, new_name(m), shape, ANE_INIT_UNIFORM, 1);
}

static ane_value *positive(random_graph *m, ane_value *x) {
    return ane_add(m->graph, ane_mul(m->graph, x, x), ane_scalar(m->graph, 0.5f));
}

static ane_value *linear(random_graph *m, ane_value *x, int outputs) {
    bool bias = pick(m, 3);
    return ane_linear(m->graph, new_name(m), x, outputs, bias);
}

static ane_value *activation(random_graph *m, ane_value *x) {
    ane_graph *g = m->graph;
    int kind = pick(m, 16);
    m->has_kinks |= kind < 2 || kind == 9 || kind == 10;
    switch (kind) {
        case 0: return ane_relu(g, x);
        case 1: return ane_abs(g, x);
        case 2: return ane_gelu(g, x);
        case 3: return ane_tanh(g, x);
        case 4: return ane_sigmoid(g, x);
        case 5: return ane_silu(g, x);
        case 6: return ane_exp(g, ane_tanh(g, x));
        case 7: return ane_log(g, positive(m, x));
        case 8: return ane_sqrt(g, positive(m, x));
        case 9: return ane_leaky_relu(g, x, 0.25f);
        case 10: return ane_clamp(g, x, -0.75f, 0.5f);
        case 11: return ane_softplus(g, x);
        case 12: return ane_sin(g, x);
        case 13: return ane_cos(g, x);
        case 14: return ane_pow(g, positive(m, ane_tanh(g, x)), -1.5f);
        default: return ane_dropout(g, x, 0.25f);
    }
}

// Makes an operand that broadcasts against x.
static ane_value *broadcast_operand(random_graph *m, ane_value *x) {
    ane_shape shape = x->shape;
    switch (pick(m, 8)) {
        case 0: return weights(m, ANE_SHAPE(ane_last_dim(x)));
        case 1: return ane_mean_axis(m->graph, activation(m, x), -1);
        case 2: return activation(m, x);
        case 3: m->has_kinks = true; return ane_max_axis(m->graph, x, -1);
        case 4: return ane_scale(m->graph, ane_logsumexp(m->graph, x, -1), 0.25f);
        case 5: return ane_uniform_noise(m->graph, ANE_SHAPE(ane_last_dim(x)));
        case 6: return ane_normal_noise(m->graph, ANE_SHAPE(ane_last_dim(x)));
        default: shape.dims[0] = shape.dims[shape.rank - 1] = 1; return weights(m, shape);
    }
}

// Takes a tensor of rank 2 or more, and keeps its rank.
static ane_value *general_layer(random_graph *m, ane_value *x) {
    ane_graph *g = m->graph;
    int width = ane_last_dim(x);
    switch (pick(m, 23)) {
        case 0: return ane_add(g, x, broadcast_operand(m, x));
        case 1: return ane_sub(g, broadcast_operand(m, x), ane_scale(g, x, 2));
        case 2: return ane_mul(g, x, broadcast_operand(m, x));
        case 3: return ane_div(g, x, positive(m, broadcast_operand(m, x)));
        case 4: return ane_add(g, x, ane_softmax(g, x));
        case 5: return width < 16 ? x : ane_layer_norm(g, new_name(m), x, true);
        case 6: return width < 16 ? x : ane_rms_norm(g, new_name(m), x);
        case 7: return ane_slice(g, x, -1, width / 3, width - width / 2);
        case 8: return ane_concat(g, x, activation(m, x), -1);
        case 9:
            return ane_scale(g, ane_matmul(g, x, weights(m, ANE_SHAPE(width, awkward_size(m)))),
                             1 / sqrtf(width));
        case 10: return ane_add(g, x, ane_scale(g, ane_mean_axis(g, x, 0), 0.5f));
        case 11: m->has_kinks = true; return ane_maximum(g, x, broadcast_operand(m, x));
        case 12: return ane_pad(g, x, -1, 2, 1);
        case 13: return ane_scale(g, ane_log_softmax(g, x), 0.25f);
        case 14:
            m->has_kinks = true;
            return ane_sub(g, x, ane_scale(g, ane_gather(g, x, -1, ane_argmax(g, x, -1)), 0.5f));
        case 15: m->has_kinks = true; return ane_minimum(g, x, broadcast_operand(m, x));
        case 16: {
            // The two sides meet where x is 0, so a rounded condition changes the result little.
            m->has_kinks = true;
            ane_value *negative = (pick(m, 2) ? ane_less : ane_less_equal)(g, x, ane_scalar(g, 0));
            return ane_where(g, negative, ane_neg(g, ane_tanh(g, x)), x);
        }
        case 17: {
            float values[] = {0.5f, -1, 1.25f};
            ane_value *one_hot =
                ane_one_hot(g, ane_argmax(g, ane_constant_tensor(g, ANE_SHAPE(3), values), 0));
            return ane_mul(g, x, ane_sum_axis(g, one_hot, 1));
        }
        default: return activation(m, linear(m, x, awkward_size(m)));
    }
}

static ane_value *some_layers(random_graph *m, ane_value *x) {
    for (int count = 1 + pick(m, 3); x && count > 0; count--) x = general_layer(m, x);
    return x;
}

static ane_value *image_model(random_graph *m) {
    ane_graph *g = m->graph;
    int channels = 1 + pick(m, 3), height = 7 + pick(m, 4), width = 7 + pick(m, 5);
    ane_value *x = ane_input(g, "x", ANE_SHAPE(ANE_BATCH, channels, height, width));
    for (int count = 1 + pick(m, 2); count > 0 && x->shape.dims[2] > 2 && x->shape.dims[3] > 2;
         count--) {
        int outputs = 1 + pick(m, 18), kernel = 1 + pick(m, 3), stride = 1 + pick(m, 2),
            padding = pick(m, 2);
        bool normalized = pick(m, 3) == 0 && x->shape.dims[2] > 6;
        x = ane_conv(g, new_name(m), x, outputs, kernel, stride, padding, !normalized);
        if (normalized) x = ane_batch_norm(g, new_name(m), x);
        x = activation(m, x);
        if (x->shape.dims[2] < 3 || x->shape.dims[3] < 3) break;
        kernel = 2 + pick(m, 2), stride = 1 + pick(m, 2);
        int pool = pick(m, 3);
        m->has_kinks |= pool == 1;
        padding = pick(m, 2);
        if (pool)
            x = (pool == 1 ? ane_max_pool_padded : ane_avg_pool_padded)(g, x, kernel, stride,
                                                                        padding);
    }
    if (pick(m, 3) == 0) {
        ane_conv_options options = ane_conv_options_default();
        options.transposed = true;
        options.stride = 1 + pick(m, 2);
        options.groups = x->shape.dims[1] % 2 ? 1 : 2;
        x = ane_conv_with(g, new_name(m), x, 2, 2, true, &options);
    } else if (pick(m, 3) == 0) {
        x = ane_upsample(g, x, 2);
    }
    int kind = pick(m, 10);
    m->has_kinks |= kind == 0;
    // Each pixel gets its own offset, or fp16 would tie the many near an activation's peak.
    if (kind == 0) x = ane_add(g, x, weights(m, ANE_SHAPE(x->shape.dims[2], x->shape.dims[3])));
    if (kind < 2) x = (kind ? ane_global_avg_pool : ane_global_max_pool)(g, x);
    if (kind == 2) x = ane_permute(g, x, (int[]){0, 2, 3, 1});
    if (kind == 3 && ane_shape_count(x->shape) >= 16 * (size_t)g->batch)
        x = ane_group_norm(g, new_name(m), x, x->shape.dims[1] % 2 ? 1 : 2, 1e-3f);
    return ane_flatten(g, x);
}

static ane_value *sequence_model(random_graph *m) {
    ane_graph *g = m->graph;
    int time = 2 + pick(m, 8), heads = 1 + pick(m, 3), width = heads * (3 + pick(m, 8));
    ane_value *tokens = ane_index_input(g, "x", ANE_SHAPE(ANE_BATCH, time), 7);
    ane_value *x = ane_embedding(g, new_name(m), tokens, width);
    switch (pick(m, 8)) {
        case 0: x = ane_add(g, x, ane_attention(g, new_name(m), x, heads, false)); break;
        case 1: {
            ane_value *memory = ane_slice(g, linear(m, x, width), 1, 1, time - 1);
            x = ane_attend(g, x, memory, ane_tanh(g, memory), heads, false);
            break;
        }
        case 2: x = ane_gru(g, new_name(m), x, width, 1, NULL); break;
        case 3: x = ane_lstm(g, new_name(m), x, width, 1, NULL, NULL); break;
        case 4: x = ane_rotary(g, linear(m, x, 4 * heads), heads, 100, NULL); break;
        case 5: {
            ane_conv_options options = {sizeof options, .stride = 2, .padding = 1, .groups = 1};
            x = ane_conv_with(g, new_name(m), x, 3, 3, true, &options);
            break;
        }
        case 6: {
            float visible[] = {1, 0, 1, 1, 0, 1, 1, 1, 0};
            ane_attend_options options = {sizeof options, .heads = heads, .key_heads = 1};
            options.mask = ane_constant_tensor(g, ANE_SHAPE(time), visible);
            ane_value *memory = linear(m, x, width / heads);
            x = ane_attend_with(g, x, memory, ane_tanh(g, memory), &options);
            break;
        }
        default: x = ane_scale(g, ane_matmul(g, ane_transpose(g, x, 1, 2), ane_tanh(g, x)), 0.2f);
    }
    return ane_flatten(g, some_layers(m, x));
}

static ane_value *loss_of(random_graph *m, ane_value *h) {
    ane_graph *g = m->graph;
    int outputs = 1 + awkward_size(m), kind = pick(m, 10);
    ane_value *logits = ane_output(g, "output", linear(m, h, outputs));
    if (kind < 2)
        return ane_cross_entropy(g, logits, ane_index_input(g, "y", ANE_SHAPE(ANE_BATCH), outputs),
                                 0.1f * kind);
    if (kind == 7) {
        ane_cross_entropy_options options = ane_cross_entropy_options_default();
        options.class_weights = positive(m, weights(m, ANE_SHAPE(outputs)));
        return ane_cross_entropy_with(
            g, logits, ane_label_input(g, "y", ANE_SHAPE(ANE_BATCH), outputs), &options);
    }
    ane_value *y = ane_input(g, "y", ANE_SHAPE(ANE_BATCH, outputs));
    if (kind == 2) return ane_mse(g, logits, y);
    // Targets that averaged one half, as a new model's outputs do, would cancel the bias's
    // gradient.
    if (kind == 3) return ane_binary_cross_entropy(g, logits, ane_mul(g, y, y));
    if (kind == 4) return ane_huber(g, logits, y, 0.5f, ANE_REDUCE_MEAN);
    if (kind == 8) return ane_cross_entropy_with(g, logits, ane_softmax(g, y), NULL);
    m->has_kinks |= kind == 9;
    if (kind == 9) return ane_mean(g, ane_l1(g, logits, y, ANE_REDUCE_PER_SAMPLE));
    if (kind == 5)
        return ane_kl_divergence(g, ane_log_softmax(g, logits), ane_softmax(g, y),
                                 ANE_REDUCE_BATCH_MEAN);
    ane_value *own = ane_sum(g, ane_sum_axis(g, ane_mul(g, ane_tanh(g, logits), y), -1));
    return ane_add(g, ane_scale(g, own, 0.05f), ane_mean(g, positive(m, h)));
}

random_graph make_random_graph(uint64_t seed, int batch) {
    random_graph m = {.graph = new_graph(batch), .seed = ane_random(seed, 1)};
    ane_value *h;
    switch (seed % 4) {
        case 0: h = image_model(&m); break;
        case 1: h = sequence_model(&m); break;
        default:
            h = some_layers(&m, ane_input(m.graph, "x", ANE_SHAPE(ANE_BATCH, awkward_size(&m))));
    }
    assert_ok(ane_graph_status(m.graph));
    ane_graph_set_loss(m.graph, loss_of(&m, h));
    assert_ok(ane_graph_status(m.graph));
    return m;
}
