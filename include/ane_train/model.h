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
    int window;          // A text model sees this many characters.
    bool scales_inputs;  // The data's reader standardises some inputs before the model gets them.
} ane_model_info;

// Makes an untrained model for this data from the config's `model` (or `build`), `loss` and
// `freeze`.
ANE_API ane_status ane_model_create(const ane_data *data, const ane_config *config,
                                    ane_model **out);
// Opens a model file or a checkpoint. One that was built in code needs the same `config->build`.
// The file's spec, loss, label smoothing and window replace those of the config.
ANE_API ane_status ane_model_load(const char *path, const ane_config *config, ane_model **out);
// Starts the model from a file's weights, as ane_session_load() does. If the file has another
// number of outputs, the last layer keeps its own weights, except for the classes or characters
// that the file also names, and an event says so.
ANE_API ane_status ane_model_load_weights(ane_model *model, const char *path);
// Writes fp32 weights as safetensors, with the spec and the schema in the metadata.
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

// Continues `prompt` by `length` characters of UTF-8. Temperature 0 takes the likeliest each time.
ANE_API ane_status ane_model_sample(ane_model *model, const char *prompt, int length,
                                    float temperature, uint64_t seed, const char **out);

// Writes the model as ONNX, for any batch size. Its input is "x". Its outputs are "output", the
// network's own, and "prediction", which is what ane_model_predict() gives.
ANE_API ane_status ane_model_export_onnx(ane_model *model, const char *path);
// Does the same, but builds that standardising in, so that "x" is in the training file's units.
ANE_API ane_status ane_model_export_onnx_raw(ane_model *model, const char *path);
