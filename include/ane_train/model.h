// Part of <ane_train.h>: a network together with the way that its data is read.
#pragma once

typedef struct ane_model ane_model;

typedef struct {
    const char *spec;    // This is NULL for a model built in code.
    const char *schema;  // Put this in ane_data_options to read data as the training data was read.
    ane_shape shape;     // This is the shape of one sample.
    ane_task task;
    int outputs;
    const char *const *class_names;
    size_t parameters;
    int window;          // A text model is trained on windows of this many characters or tokens.
    bool scales_inputs;  // The data's reader standardises some inputs before the model gets them.
    size_t trainable_parameters;  // This many of the parameters were not frozen at the start.
    int lora_rank;                // This is 0 for a model without adapters.
    // This is the name or the absolute path of the model that the adapters were added to, or NULL.
    const char *base;
} ane_model_info;

// A source of weights is a file, a run's folder, or the folder or name of a pretrained model. This
// gives a source's spec, the schema with which data for it must be opened, and the rank of its
// adapters. Each is NULL or 0 if the source has none. The caller releases the texts with free().
ANE_API ane_status ane_model_inspect(const char *source, char **spec, char **schema,
                                     int *lora_rank);
// Makes a model for this data from the config's `model` (or `build`), `loss`, `freeze` and
// `lora_rank`. It is untrained, unless `init` names a source. The source's adapters, if it has any,
// are trained further.
ANE_API ane_status ane_model_create(const ane_data *data, const ane_config *config,
                                    ane_model **out);
// Opens a model file, a checkpoint, or any source that has a spec. One that was built in code is
// rebuilt by `config->build` or, if that is NULL, from the graph in the file. `path` replaces the
// config's `init`, and a file's spec, loss, label smoothing and window replace those of the config.
ANE_API ane_status ane_model_load(const char *path, const ane_config *config, ane_model **out);
// Starts the model from a source's weights, as ane_session_load() does. If the source has another
// number of outputs, the last layer keeps its own weights, except for the classes or characters
// that a file also names, and an event says so. If the source is a pretrained model or the model
// has adapters, a failure may leave some weights loaded.
ANE_API ane_status ane_model_load_weights(ane_model *model, const char *path);
// Writes fp32 weights as safetensors, with the spec and the schema in the metadata. A model with
// adapters leaves out the weights of its base, which must still be there when it is opened.
ANE_API ane_status ane_model_save(ane_model *model, const char *path);
ANE_API void ane_model_free(ane_model *model);
ANE_API const ane_model_info *ane_model_describe(const ane_model *model);
// The model owns its session. Its inputs are "x" and "y", and its output is "output".
ANE_API ane_session *ane_model_session(ane_model *model);

// Fills `outputs` numbers for each sample: probabilities of classes, or numbers in the units of
// the training file. `count` is the size of `predictions`.
ANE_API ane_status ane_model_predict(ane_model *model, const ane_data *data, float *predictions,
                                     size_t count);

// Receives `outputs` numbers for each of `samples` samples, which are valid during the call. Any
// status but ANE_OK stops the prediction, which then returns it. It must not run the model.
typedef ane_status (*ane_predictions_fn)(void *context, size_t first_sample, size_t samples,
                                         const float *predictions);
// Hands the same predictions to `visit` in order, and needs the memory of one batch only.
ANE_API ane_status ane_model_predict_batches(ane_model *model, const ane_data *data,
                                             ane_predictions_fn visit, void *context);

typedef struct {
    size_t samples;
    double loss;
    double accuracy;  // This runs from 0 to 1, and is 0 where the targets are numbers.
    // This is in the units of the training file, and 0 unless the targets are numbers.
    double rmse;
} ane_score;

ANE_API ane_status ane_model_evaluate(ane_model *model, const ane_data *data,
                                      const ane_score **out);

// Receives the next whole characters of a text, as UTF-8. Return false to stop there.
typedef bool (*ane_text_fn)(void *context, const char *text);

typedef struct {
    size_t size;
    int length;         // At most this many characters or tokens are written, by default 200.
    float temperature;  // The default is 1. With 0, the likeliest token is taken each time.
    int top_k;          // If this is not 0, only this many of the likeliest tokens can be drawn.
    // Of those, only the likeliest that together have this share of the probability can be drawn.
    // The default is 1.
    float top_p;
    uint64_t seed;
    bool ignore_end;      // The text goes on after the tokenizer's end token, which is written too.
    ane_text_fn on_text;  // If this is set, it gets the text as it is written.
    void *context;
} ane_sample_options;

ANE_API void ane_sample_options_init(ane_sample_options *options, size_t size);
static inline ane_sample_options ane_sample_options_default(void) {
    ane_sample_options options;
    ane_sample_options_init(&options, sizeof options);
    return options;
}

// Gives the text that follows `prompt`, as UTF-8. A transformer writes it on the CPU, with a cache
// of keys and values, unless its backend is ANE_BACKEND_ANE or ANE_BACKEND_SIM: those run a whole
// window for each token. `options` and `out` may be NULL.
ANE_API ane_status ane_model_sample_with(ane_model *model, const char *prompt,
                                         const ane_sample_options *options, const char **out);
// Does the same, with the defaults for the other options.
ANE_API ane_status ane_model_sample(ane_model *model, const char *prompt, int length,
                                    float temperature, uint64_t seed, const char **out);
