// Part of <ane_train.h>: the settings of sessions, optimizers, loaders and trainers.
#pragma once

typedef struct ane_session ane_session;

typedef enum {
    ANE_BACKEND_AUTO,  // The Neural Engine where it works, else the CPU, with an event saying why.
    ANE_BACKEND_ANE,   // Fails rather than use the CPU alone.
    ANE_BACKEND_SIM,   // The same MIL, checked and computed in the ANE's arithmetic on the CPU.
    ANE_BACKEND_CPU,
} ane_backend;

typedef enum {
    ANE_WEIGHTS_INPUTS,  // Weights are program inputs: compiled once.
    ANE_WEIGHTS_BAKED,   // Weights are constants in a blob: compiled after each update.
} ane_weights;

typedef enum {
    ANE_ROUTE_AUTO,
    ANE_ROUTE_CLIENT,  // _ANEClient with _ANEModel.
    ANE_ROUTE_MEMORY,  // _ANEInMemoryModel.
} ane_route;

typedef enum { ANE_SGD, ANE_ADAM, ANE_ADAMW, ANE_RMSPROP } ane_optimizer_kind;
typedef enum { ANE_SCHEDULE_CONSTANT, ANE_SCHEDULE_STEP, ANE_SCHEDULE_COSINE } ane_schedule;

typedef enum {
    ANE_LOSS_AUTO,  // Cross-entropy for classes and text, MSE for numbers.
    ANE_LOSS_CROSS_ENTROPY,
    ANE_LOSS_MSE,
    ANE_LOSS_BCE,
} ane_loss;

typedef enum {
    ANE_CLASS_WEIGHTS_NONE,
    // Each sample's gradient is multiplied by samples / (classes * samples of its class), so that
    // every class pulls equally. The losses that are reported stay unweighted.
    ANE_CLASS_WEIGHTS_BALANCED,
} ane_class_weights;

typedef enum {
    ANE_EVENT_FALLBACK,   // Something runs otherwise than first tried. Worth showing to the user.
    ANE_EVENT_WEIGHTS,    // A weight blob was regenerated.
    ANE_EVENT_COMPILE,    // A program was compiled and loaded.
    ANE_EVENT_CACHE_HIT,  // A compiled program was reused.
    ANE_EVENT_EVALUATE,   // A program ran.
    ANE_EVENT_UNLOAD,     // A stale program was unloaded.
} ane_event;

typedef void (*ane_event_fn)(void *context, ane_event event, const char *message);
// Runs between backward and update, and may read and write gradients. `*skip` says whether they
// overflowed; set it to skip the update and lower the loss scale.
typedef ane_status (*ane_gradient_hook)(void *context, ane_session *session, bool *skip);
// Builds a model's output from its input.
typedef ane_value *(*ane_build_fn)(void *context, ane_graph *graph, ane_value *x);

// In `momentum`, `beta2`, `weight_decay` and `loss_scale`: pick the usual value.
#define ANE_AUTO (-1.0f)

// Each call reads the groups that concern it and copies what it keeps. NULL means the defaults.
typedef struct {
    size_t size;
    uint64_t seed;  // Of weights, order, augmentation and dropout. Default 0.
    void *context;  // Passed to the callbacks.

    // Sessions
    ane_backend backend;
    ane_weights weights;
    ane_route route;
    int threads;         // 0, the default: one for each usable performance core.
    const char *quirks;  // For the simulator: names from docs/hardware.md, separated by commas.
    const char *rung;    // Where on the ladder to start (docs/lowering.md). NULL: the best known.
    ane_event_fn on_event;

    // Optimizers
    ane_optimizer_kind optimizer;  // Default Adam.
    float lr;                      // Default 1e-3.
    float momentum;                // Adam's beta1. ANE_AUTO: 0.9 for Adam and AdamW, else 0.
    float beta2;                   // RMSprop's alpha. ANE_AUTO: 0.99 for RMSprop, else 0.999.
    float epsilon;                 // Default 1e-8.
    float weight_decay;            // ANE_AUTO: 0.01 for AdamW, else 0.
    bool decay_matrices_only;      // Leaves biases and norm gains undecayed.
    bool nesterov;
    ane_schedule schedule;
    int warmup_steps;    // The rate rises linearly over these before the schedule starts.
    int decay_every;     // Step schedule: updates between decays. Default 1000.
    float decay_factor;  // Step schedule. Default 0.1.
    float final_lr;      // Cosine schedule: the rate that it ends at. Default 0.
    float clip_norm;     // The largest norm of the whole gradient. 0, the default: no clipping.
    float loss_scale;    // The first loss scale in fp16. ANE_AUTO: from the size of the batch.
    bool fixed_loss_scale;
    ane_gradient_hook on_gradients;

    // Loaders
    int batch;       // Default 128. Need not divide the number of samples.
    bool shuffle;    // Default true.
    bool drop_last;  // Leaves out an epoch's short last batch.
    bool flip;       // Mirrors half of the images left to right.
    int shift;       // Moves each image by up to this many pixels each way.
    int window;      // Characters in a sample of text. A trainer takes it from a GPT's spec.

    // Trainers
    const char *model;   // A spec (docs/models.md). Default "mlp:256".
    ane_build_fn build;  // A model of your own, in place of the spec.
    const char *freeze;  // Parameters or layers that are not trained, separated by commas.
    ane_loss loss;
    float label_smoothing;
    int accumulate;  // Batches to an update. Default 1.
    int epochs;      // Default 5.
    int patience;    // Stops after this many epochs without a better validation loss. 0: never.
    int64_t steps;   // Updates in all, in place of `epochs`. A cosine schedule ends there.
    ane_class_weights class_weights;
} ane_config;

// Fills the first `size` bytes, so that a program keeps working when the struct grows.
ANE_API void ane_config_init(ane_config *config, size_t size);
static inline ane_config ane_config_default(void) {
    ane_config config;
    ane_config_init(&config, sizeof config);
    return config;
}
