// Part of <ane_train.h>: the settings of sessions, optimizers, loaders and trainers.
#pragma once

typedef struct ane_session ane_session;
typedef struct ane_tensor_update ane_tensor_update;

typedef enum {
    ANE_BACKEND_AUTO,  // Uses the Neural Engine if it works, else the CPU, and an event says why.
    ANE_BACKEND_ANE,   // Fails rather than use the CPU alone.
    ANE_BACKEND_SIM,   // Checks the same MIL and computes it in the ANE's arithmetic, on the CPU.
    ANE_BACKEND_CPU,
} ane_backend;

typedef enum {
    ANE_WEIGHTS_INPUTS,  // Weights are program inputs, so a program is compiled once.
    ANE_WEIGHTS_BAKED,   // Weights are constants, so a program is compiled after each update.
    ANE_WEIGHTS_MIXED,   // Frozen weights are constants and the others inputs. It compiles once.
} ane_weights;

typedef enum {
    ANE_ROUTE_AUTO,
    ANE_ROUTE_CLIENT,  // Uses _ANEClient with _ANEModel.
    ANE_ROUTE_MEMORY,  // Uses _ANEInMemoryModel.
} ane_route;

typedef enum {
    ANE_SGD,
    ANE_ADAM,
    ANE_ADAMW,
    ANE_RMSPROP,
    ANE_LION,
    ANE_MUON,  // Updates vectors and embeddings by AdamW, at the same rate.
} ane_optimizer_kind;

typedef enum { ANE_SCHEDULE_CONSTANT, ANE_SCHEDULE_STEP, ANE_SCHEDULE_COSINE } ane_schedule;

typedef enum {
    ANE_LOSS_AUTO,  // Picks cross-entropy for classes and text, and MSE for numbers.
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
    // Something was done otherwise than asked or first tried. Show it to the user.
    ANE_EVENT_FALLBACK,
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
// Updates one whole parameter, as an optimizer of your own (optimizer.h).
typedef ane_status (*ane_tensor_update_fn)(void *context, const ane_tensor_update *update);
// Is told how many samples have gone through a frozen backbone. Return false to cancel.
typedef bool (*ane_features_fn)(void *context, size_t done, size_t total);
// Builds a model's output from its input.
typedef ane_value *(*ane_build_fn)(void *context, ane_graph *graph, ane_value *x);

// This asks for the usual value of a setting, such as `momentum` or `loss_scale`.
#define ANE_AUTO (-1.0f)

// Each call reads the groups that concern it and copies what it keeps. NULL means the defaults.
typedef struct {
    size_t size;
    uint64_t seed;  // This seeds weights, order, augmentation and dropout. The default is 0.
    void *context;  // The callbacks get this.

    // Sessions
    ane_backend backend;
    ane_weights weights;
    ane_route route;
    int threads;  // The default, 0, starts one for each usable performance core.
    // The simulator imitates these (docs/hardware.md). Commas separate the names.
    const char *quirks;
    // Programs start under this set of restrictions (docs/fallbacks.md). NULL picks the best known.
    const char *rung;
    ane_event_fn on_event;

    // Optimizers
    ane_optimizer_kind optimizer;  // The default is Adam.
    float lr;                      // The default is 1e-3.
    // ANE_AUTO, the default of the next two and of the decay, gives the optimizer's usual value.
    float momentum;  // This is the beta1 of Adam and Lion.
    float beta2;     // This is also RMSprop's alpha.
    float epsilon;   // The default is 1e-8.
    float weight_decay;
    bool decay_matrices_only;  // Leaves biases and norm gains undecayed.
    bool nesterov;
    ane_schedule schedule;
    int warmup_steps;    // The rate rises linearly over these before the schedule starts.
    int decay_every;     // The step schedule decays after this many updates, by default 1000.
    float decay_factor;  // Each decay multiplies the rate by this, by default 0.1.
    float final_lr;      // The cosine schedule ends at this rate, by default 0.
    float clip_norm;     // The whole gradient is clipped to this norm. The default, 0, never clips.
    float loss_scale;    // This is the first loss scale in fp16. ANE_AUTO finds one by trial.
    bool fixed_loss_scale;
    ane_gradient_hook on_gradients;

    // Loaders
    int batch;       // The default is 128. It need not divide the number of samples.
    bool shuffle;    // The default is true.
    bool drop_last;  // Leaves out an epoch's short last batch.
    bool flip;       // Mirrors half of the images left to right.
    int shift;       // Moves each image by up to this many pixels each way.
    int window;  // A sample of text has this many characters. A trainer reads a GPT's spec for it.

    // Trainers
    const char *model;  // This is a spec (docs/models.md), by default "mlp:256".
    // This builds a model of your own in place of the spec, and may set the graph's loss.
    ane_build_fn build;
    const char *freeze;  // These parameters or layers, separated by commas, are not trained.
    ane_loss loss;
    float label_smoothing;
    int accumulate;  // An update sums this many batches, by default 1.
    int epochs;      // The default is 5.
    // A fit stops after this many epochs without a better validation loss, or never if it is 0.
    int patience;
    int64_t steps;  // If not 0, this many updates replace `epochs`. A cosine schedule ends there.
    ane_class_weights class_weights;
    // A new model starts from this: a model file, a file of weights, or the folder or name of a
    // pretrained model. The spec that it holds replaces `model`.
    const char *init;
    int lora_rank;     // If not 0, adapters of this rank are trained in place of the weights.
    float lora_alpha;  // Adapters are scaled by alpha / rank. The default, 0, means twice the rank.
    // These linear layers, separated by commas, get adapters. NULL picks the usual ones.
    const char *lora_targets;
    ane_features_fn on_features;

    // More for optimizers
    // The optimizer trains only these parameters or layers. Commas separate the names, in which `*`
    // stands for any text. NULL means all that are not frozen.
    const char *parameters;
    // It minimises the number that has this name in the graph. NULL means the graph's loss.
    const char *minimize;
    // If this is not 0, a moving average of the weights is kept, and each update does
    // average = average_decay * average + (1 - average_decay) * weight.
    float average_decay;
    ane_tensor_update_fn update_tensor;  // This takes the place of `optimizer`.

    // More for sessions
    // The system's BLAS computes matmuls of at least this many multiply-adds, or none if it is 0.
    // The default is ANE_AUTO (docs/performance.md).
    float blas_from;
} ane_config;

// Fills the first `size` bytes, so that a program keeps working when the struct grows.
ANE_API void ane_config_init(ane_config *config, size_t size);
static inline ane_config ane_config_default(void) {
    ane_config config;
    ane_config_init(&config, sizeof config);
    return config;
}
