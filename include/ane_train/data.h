// This part of <ane_train.h> has data sets and their batches. The formats are in docs/data.md.
#pragma once

typedef struct ane_data ane_data;
typedef struct ane_loader ane_loader;

typedef enum { ANE_SPLIT_TRAIN, ANE_SPLIT_TEST } ane_split;

typedef enum {
    // In options, this asks for a guess. In a description, there are no targets.
    ANE_TASK_AUTO,
    ANE_TASK_CLASSES,  // Each sample has one label.
    ANE_TASK_NUMBERS,  // Each sample has one or more numbers.
    ANE_TASK_TEXT,     // The target is the next character or token.
} ane_task;

typedef enum { ANE_DATES_AUTO, ANE_DATES_DAY_FIRST, ANE_DATES_MONTH_FIRST } ane_date_order;

// `work` is a phrase such as "reading images", of which `done` out of `total` are finished. Return
// false to make the call that is doing the work fail.
typedef bool (*ane_data_progress_fn)(void *context, const char *work, size_t done, size_t total);

typedef struct {
    size_t size;
    // A source without splits is read whole as ANE_SPLIT_TRAIN, and gives ANE_E_ARGUMENT for
    // ANE_SPLIT_TEST.
    ane_split split;
    ane_task task;  // Any task but ANE_TASK_AUTO overrides the guess.
    // This names a table's target column, or gives its position from 1. For an array, it is the
    // file of targets.
    const char *label;
    // Given another data set's or a model's schema, the data is read in the same terms, with its
    // classes, columns, scaling and image size.
    const char *schema;
    // With this set, targets may be missing, and pictures are redrawn like the training images.
    bool for_prediction;
    bool transpose;     // This swaps images' rows and columns, as EMNIST needs.
    int width, height;  // Images are scaled to this size. With 0 it is chosen from the images.
    int threads;        // This many threads decode images. 0 means all usable cores.
    // These columns of a table are left out. Give names or positions from 1, with commas between.
    const char *ignore;
    // This settles a column of dates, such as 01/02/2024, that fits either order.
    ane_date_order date_order;
    // Set this with `schema` to train a model further. The inputs are still read in the schema's
    // terms, but classes and characters that it lacks are appended to its own. If the data has none
    // of its classes, or `label` or `task` asks for other targets, the targets start afresh. The
    // notes say what is new, and the data set's own schema includes it.
    bool extend_schema;
    // With this set, an array with values beyond 100 in size is scaled, and the schema says how.
    // Otherwise it is used as given, with a note.
    bool scale_large_values;
    // With this folder, which holds a tokenizer.json, the source is text or JSON lines and is read
    // as tokens. The schema then holds the tokenizer, so later data needs only `schema`.
    const char *tokenizer;
    // This follows the reading of image files and, later, each run of a model over all of a data
    // set's photos (docs/photos.md). Splits and copies of the data set call it too.
    ane_data_progress_fn on_progress;
    void *context;  // `on_progress` gets this.
    // With this set, a text has no splits. Otherwise its last tenth is its test split.
    bool whole_text;
} ane_data_options;

ANE_API void ane_data_options_init(ane_data_options *options, size_t size);
static inline ane_data_options ane_data_options_default(void) {
    ane_data_options options;
    ane_data_options_init(&options, sizeof options);
    return options;
}

typedef struct {
    const char *format;  // It is a word such as "idx" or "csv".
    size_t samples;      // Each character or token of a text is a sample.
    // This is one sample's shape. Images are [channels, height, width], and text has rank 0.
    ane_shape shape;
    bool images;
    ane_task task;
    // This counts the classes, the numbers in a target, or the different characters or tokens.
    int outputs;
    // These name the `outputs` classes, target columns, characters or tokens.
    const char *const *class_names;
    const size_t *class_counts;  // It is NULL for numbers, for a callback and without targets.
    const char *label;           // This is a table's target column, or NULL.
    bool has_test_split;         // The source can also be opened as ANE_SPLIT_TEST.
    const char *schema;    // This JSON holds all that is needed to read more data the same way.
    const char *notes;     // Each line tells of one guess or change. There may be none.
    uint64_t fingerprint;  // This hash of the samples and targets tells data sets apart.
    // Each of these has `outputs` values if the targets were standardised, and is NULL otherwise.
    // In the file's units a target is mean + scale * what ane_data_read() gives.
    const float *target_mean, *target_scale;
    const char *id_column;  // This column of a table identifies its rows. It may be NULL.
    bool tokenized;         // The text's samples are a tokenizer's tokens, rather than characters.
    // This counts the records with a prompt and a completion. Each is one row of a batch, in which
    // a target that does not count is -1. It is 0 for other data.
    size_t pairs;
    // Each of these has 3 values if the images are a pretrained model's photos, and is NULL
    // otherwise. From 0 to 1, a pixel is its channel's mean + scale * what ane_data_read() gives.
    const float *channel_mean, *channel_scale;
} ane_data_info;

// `source` is "sample" (the built-in digits), "mnist", "fashion-mnist" or a path.
ANE_API ane_status ane_data_open(const char *source, ane_split split, ane_data **out);
ANE_API ane_status ane_data_open_with(const char *source, const ane_data_options *options,
                                      ane_data **out);
// These two copy `samples` rows of `shape`, with a label or `outputs` numbers for each. Those may
// be NULL, for prediction.
ANE_API ane_status ane_data_from_labels(const float *x, const int32_t *labels, size_t samples,
                                        ane_shape shape, int classes, ane_data **out);
ANE_API ane_status ane_data_from_targets(const float *x, const float *targets, size_t samples,
                                         ane_shape shape, int outputs, ane_data **out);
// Fills one sample and its target: `outputs` numbers, or for classes the label in target[0].
typedef ane_status (*ane_sample_fn)(void *context, size_t index, float *x, float *target);
// Makes a data set that calls `read` for each sample, for data that does not fit in memory.
ANE_API ane_status ane_data_from_callback(ane_sample_fn read, void *context, size_t samples,
                                          ane_shape shape, ane_task task, int outputs,
                                          ane_data **out);
// Moves a seeded random share of the samples, or the end of a text, out of `data` into *out.
ANE_API ane_status ane_data_split(ane_data *data, double share, uint64_t seed, ane_data **out);
// Makes a copy that is independent of `data`, but for sharing its callback if it has one.
ANE_API ane_status ane_data_copy(const ane_data *data, ane_data **out);
ANE_API void ane_data_free(ane_data *data);

ANE_API const ane_data_info *ane_data_describe(const ane_data *data);
// Gives one sample as a model gets it, and its target as ane_sample_fn gives it. Either may be
// NULL.
ANE_API ane_status ane_data_read(const ane_data *data, size_t index, float *x, float *target);
// Gives the text of `count` samples from `first`, which the caller releases with free(). A token
// may hold only part of a character.
ANE_API ane_status ane_data_text(const ane_data *data, size_t first, size_t count, char **out);
// Returns where a sample came from: a file's name, a line's number, or else an empty string.
ANE_API const char *ane_data_origin(const ane_data *data, size_t index);
// Returns the sample's cell in `id_column`, or NULL if there is no such column. The data set owns
// the text.
ANE_API const char *ane_data_id(const ane_data *data, size_t index);

// `total` is 0 while unknown. Return false to cancel.
typedef bool (*ane_download_fn)(void *context, const char *file, uint64_t done, uint64_t total);
// Downloads "mnist" or "fashion-mnist" into the cache folder: the one call that uses the network.
// `mirror` is a URL to use in place of the usual ones. It and `progress` may be NULL.
ANE_API ane_status ane_data_fetch(const char *name, const char *mirror, ane_download_fn progress,
                                  void *context);

typedef struct {
    // Both are ready for ane_session_feed(). `y` has no rows if there are no targets.
    ane_rows x, y;
    const size_t *samples;  // Each row has its index in the data set here.
} ane_batch;

// `data` must outlive the loader.
ANE_API ane_status ane_loader_create(const ane_data *data, const ane_config *config,
                                     ane_loader **out);
ANE_API void ane_loader_free(ane_loader *loader);
ANE_API int64_t ane_loader_batches_per_epoch(const ane_loader *loader);
// Returns lines that say what the batches leave out, such as text that is longer than the window.
// There may be none.
ANE_API const char *ane_loader_notes(const ane_loader *loader);
// Gives batch number `index`, counted from 0 through all epochs. It depends on the seed and the
// index alone, and stays valid through one more call, so that the next batch can be fed early.
ANE_API ane_status ane_loader_batch(ane_loader *loader, int64_t index, const ane_batch **out);

// Single arrays, in NumPy's format

typedef struct {
    ane_shape shape;
    size_t count;
    float *values;  // They are in row-major order.
} ane_array;

// Reads a .npy file of any real element type, byte order and layout, without scaling it.
ANE_API ane_status ane_array_load(const char *path, ane_array **out);
ANE_API void ane_array_free(ane_array *array);
// Writes a .npy file of float32.
ANE_API ane_status ane_array_save(const char *path, const float *values, ane_shape shape);
// Writes a PNG from [height, width], [channels, height, width] or, as a grid, [images, channels,
// height, width]. There are 1 or 3 channels. A value of 0 or less is black, and 1 or more is white.
ANE_API ane_status ane_image_save(const char *path, const float *values, ane_shape shape);
