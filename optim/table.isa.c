// The optimizers' formulas, which are PyTorch's, and the table that lists them.
#include "optim/table.h"

#include <float.h>
#include <math.h>

#include "ane_train/cpu/kernels/vector.h"
#include "optim/muon.h"

// Takes the square root of a mean square. On x86 the divider would be the bottleneck, so the root
// comes from an estimate and a Newton step, which is within 3 units in the last place.
INLINE vec root_of(vec square) {
#if defined(ANE_BUILD_AVX512) || defined(ANE_BUILD_AVX2)
#if defined(ANE_BUILD_AVX512)
    vec inverse = _mm512_rsqrt14_ps(square + FLT_MIN);
#else
    vec inverse = _mm256_rsqrt_ps(square + FLT_MIN);
#endif
    vec root = square * inverse;
    return (0.5f * root) * (3 - root * inverse);
#elif defined(ANE_BUILD_NEON)
    return vsqrtq_f32(square);
#else
    for (int i = 0; i < LANES; i++) square[i] = sqrtf(square[i]);
    return square;
#endif
}

typedef enum { PLAIN_SGD, MOMENTUM, NESTEROV, ADAM, RMSPROP } formula;

typedef struct {
    float rate, epsilon, momentum, beta2;
    float decay;  // The gradient becomes gradient + decay * weight.
    float keep;   // AdamW multiplies the weight by this before it takes the step.
} factors;

// Updates `count` elements from `at`, at most one vector's. With g the gradient and b the momentum:
//   SGD      m = b m + g                                  weight -= rate m
//   Nesterov m = b m + g                                  weight -= rate (g + b m)
//   Adam     m = b m + (1 - b) g                          weight -= rate m / (sqrt(v) + epsilon)
//   RMSprop  m = b m + g / (sqrt(v) + epsilon)            weight -= rate m
// where v = beta2 v + (1 - beta2) g g.
INLINE void update_vector(formula kind, bool decays, factors f, ane_span span, size_t at,
                          size_t count) {
    vec value = load_some(span.value + at, count);
    vec g = load_some(span.gradient + at, count);
    if (decays) g += f.decay * value;
    vec move = g;
    if (kind == ADAM || kind == RMSPROP) {
        vec square = load_some(span.state[1] + at, count);
        square += (1 - f.beta2) * (g * g - square);
        store_some(span.state[1] + at, square, count);
        vec scale = root_of(square) + f.epsilon, mean = load_some(span.state[0] + at, count);
        mean = kind == ADAM ? mean + (1 - f.momentum) * (g - mean) : f.momentum * mean + g / scale;
        store_some(span.state[0] + at, mean, count);
        move = kind == ADAM ? mean / scale : mean;
    } else if (kind != PLAIN_SGD) {
        vec velocity = f.momentum * load_some(span.state[0] + at, count) + g;
        store_some(span.state[0] + at, velocity, count);
        move = kind == NESTEROV ? g + f.momentum * velocity : velocity;
    }
    if (kind == ADAM && decays) value *= f.keep;
    store_some(span.value + at, value - f.rate * move, count);
}

// An update waits for memory, and the hardware's own prefetching stops at the end of each page.
// What lies past the span may be another thread's.
INLINE void prefetch_ahead(formula kind, ane_span span, size_t at) {
    enum { AHEAD = 1024 };
    if (span.count < 4 * AHEAD || at + AHEAD >= span.count) return;
    __builtin_prefetch(span.value + at + AHEAD, 1);
    if (kind != PLAIN_SGD) __builtin_prefetch(span.state[0] + at + AHEAD, 1);
    if (kind == ADAM || kind == RMSPROP) __builtin_prefetch(span.state[1] + at + AHEAD, 1);
}

INLINE void update_vectors(formula kind, bool decays, factors f, ane_span span) {
    size_t at = 0;
    UNROLL_TWICE
    for (; at + LANES <= span.count; at += LANES) {
        prefetch_ahead(kind, span, at);
        update_vector(kind, decays, f, span, at, LANES);
    }
    if (at < span.count) update_vector(kind, decays, f, span, at, span.count - at);
}

INLINE void update_span(formula kind, factors f, ane_span span) {
    if (f.decay == 0 && f.keep == 1)
        update_vectors(kind, false, f, span);
    else
        update_vectors(kind, true, f, span);
}

INLINE factors factors_for(const ane_optim_step_settings *settings) {
    return (factors){.rate = settings->lr,
                     .epsilon = settings->epsilon,
                     .momentum = settings->momentum,
                     .beta2 = settings->beta2,
                     .decay = settings->weight_decay,
                     .keep = 1};
}

static void sgd(const void *context, const ane_span *span) {
    const ane_optim_step_settings *settings = context;
    factors f = factors_for(settings);
    if (settings->momentum == 0)
        update_span(PLAIN_SGD, f, *span);
    else if (settings->nesterov)
        update_span(NESTEROV, f, *span);
    else
        update_span(MOMENTUM, f, *span);
}

// Adam and AdamW share this one copy of the loop. A copy in which f.keep was a constant 1 would
// fuse its multiply-adds otherwise, and seeded runs would end in other bits than they always have.
__attribute__((noinline)) static void update_adam(const ane_optim_step_settings *settings,
                                                  factors f, const ane_span *span) {
    // The bias corrections are folded into the rate and epsilon, so that each element needs none.
    float root = sqrtf(settings->second_correction);
    f.rate *= root / settings->first_correction;
    f.epsilon *= root;
    update_span(ADAM, f, *span);
}

static void adam(const void *context, const ane_span *span) {
    update_adam(context, factors_for(context), span);
}

// AdamW shrinks the weight directly, where the others add the decay to the gradient.
static void adamw(const void *context, const ane_span *span) {
    factors f = factors_for(context);
    f.keep = 1 - f.rate * f.decay;
    f.decay = 0;
    update_adam(context, f, span);
}

static void rmsprop(const void *context, const ane_span *span) {
    update_span(RMSPROP, factors_for(context), *span);
}

// With g the gradient, m its running mean and b the momentum, a step does
//     weight = (1 - rate decay) weight - rate sign(b m + (1 - b) g)
//     m = beta2 m + (1 - beta2) g
static void lion(const void *context, const ane_span *span) {
    factors f = factors_for(context);
    for (size_t at = 0; at < span->count; at += LANES) {
        size_t count = span->count - at;
        vec g = load_some(span->gradient + at, count), mean = load_some(span->state[0] + at, count);
        vec blend = f.momentum * mean + (1 - f.momentum) * g;
        vec move = keep(blend > 0, splat(f.rate)) - keep(blend < 0, splat(f.rate));
        vec value = load_some(span->value + at, count) * (1 - f.rate * f.decay);
        store_some(span->value + at, value - move, count);
        store_some(span->state[0] + at, mean + (1 - f.beta2) * (g - mean), count);
    }
}

static const ane_optim_row rows[] = {
    [ANE_SGD] = {"sgd", sgd, 1, .defaults = {.beta2 = 0.999f}},
    [ANE_ADAM] = {"adam", adam, 2, .defaults = {.momentum = 0.9f, .beta2 = 0.999f}},
    [ANE_ADAMW] = {"adamw", adamw, 2,
                   .defaults = {.momentum = 0.9f, .beta2 = 0.999f, .weight_decay = 0.01f}},
    [ANE_RMSPROP] = {"rmsprop", rmsprop, 2, .defaults = {.beta2 = 0.99f}},
    [ANE_LION] = {"lion", lion, 1, .defaults = {.momentum = 0.9f, .beta2 = 0.99f}},
    [ANE_MUON] = {"muon", adamw, 2,
                  .defaults = {.momentum = 0.95f, .beta2 = 0.999f, .weight_decay = 0.1f},
                  .update_tensors = ane_muon_update},
};

const ane_optim_table ANE_ISA_NAME(ane_optimizers) = {rows, sizeof rows / sizeof rows[0]};
