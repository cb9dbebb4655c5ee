// Tells what kind of data a source is, and hands it to that kind's reader.
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/unicode.h"
#include "datasets/arrays/array_file.h"
#include "datasets/fetch.h"
#include "datasets/images/header_check.h"
#include "datasets/images/rows.h"
#include "datasets/readers.h"
#include "datasets/targets.h"

static const char *const table_endings[] = {".csv", ".tsv", ".tab", ".arff", NULL};

static ane_status is_table(ane_data_stream *stream, const ane_data_options *options,
                           const ane_data *data, bool *out) {
    ane_task task = ane_data_choose_task(data, options->task, ANE_TASK_AUTO);
    *out = task != ANE_TASK_TEXT;
    bool for_language_model = !*out && (data->extending || ane_schema_has_bpe(&data->schema));
    if (for_language_model && options->task != ANE_TASK_TEXT &&
        ane_data_has_ending(ane_data_stream_name(stream), table_endings))
        return ane_fail(ANE_E_FORMAT,
                        "%s: expected text or JSON lines, found a table; set the task to text to "
                        "read it as plain text",
                        ane_data_stream_name(stream));
    if (data->schema_given || task != ANE_TASK_AUTO || options->label ||
        ane_data_has_ending(ane_data_stream_name(stream), table_endings))
        return ANE_OK;
    // The UCI repository gives its tables these endings. They are not looked for in a folder.
    static const char *const other_endings[] = {".data", ".test", NULL};
    if (ane_data_has_ending(ane_data_stream_name(stream), other_endings)) return ANE_OK;
    size_t width;
    return ane_table_probe(stream, &width, out);
}

static bool is_binary(const uint8_t *start, size_t size) {
    size_t mark;
    return ane_data_is_foreign_format(start, size) ||
           (ane_encoding_detect(start, size, &mark) == ANE_UTF8 && memchr(start, 0, size));
}

static bool wants_text(const ane_data_options *options, const ane_data *data) {
    return ane_data_choose_task(data, options->task, ANE_TASK_AUTO) == ANE_TASK_TEXT;
}

static ane_status read_stream(ane_data_stream *stream, const ane_data_options *options,
                              ane_data *data) {
    static const char *const array_endings[] = {"-ubyte", ".idx", ".npy", NULL};
    const char *path = ane_data_stream_name(stream);
    uint8_t start[512];
    size_t size;
    ANE_TRY(ane_data_stream_peek(stream, start, sizeof start, &size));
    if (ane_array_is_npz(start, size) && !wants_text(options, data))
        return ane_data_read_npz(stream, options, data);
    bool array = ane_array_is_idx(start, size) || ane_array_is_npy(start, size);
    bool image = !array && (ane_image_kind_of(start, size) || ane_image_has_ending(path));
    array = array || (!image && ane_data_has_ending(path, array_endings));
    bool table = false;
    if (!array && !image) {
        // If text was asked for, a web page or another foreign format is read as text.
        if (!size || (is_binary(start, size) && !wants_text(options, data)))
            return ane_fail(ANE_E_FORMAT,
                            "%s: expected a table, an array, an image or text, found %s", path,
                            ane_data_format_phrase(start, size));
        ANE_TRY(is_table(stream, options, data, &table));
        if (!table) return ane_data_read_text(stream, options, data);
    }
    if (wants_text(options, data))
        return ane_fail(ANE_E_FORMAT, "%s: expected text, found %s", path,
                        image ? "an image" : "an array");
    if (options->split == ANE_SPLIT_TEST) return ane_data_fail_no_test_split(path);
    if (table) return ane_data_read_table(stream, options, data);
    return image ? ane_data_read_image_file(stream, options, data)
                 : ane_data_read_array_file(stream, options, data);
}

static ane_status read_file(const char *path, const ane_data_options *options, ane_data *data) {
    ane_data_stream *stream;
    ANE_TRY(ane_data_stream_open(path, &stream));
    ane_status status = read_stream(stream, options, data);
    ane_data_stream_free(stream);
    return status;
}

// Returns the subfolder that is called by the earliest of `words`, or NULL.
static const char *find_folder(const ane_data_listing *listing, const char *const *words) {
    for (; *words; words++) {
        int32_t found = ane_names_match(&listing->folders, *words, strlen(*words));
        if (found >= 0) return listing->folders.items[found];
    }
    return NULL;
}

// Returns the table with `word` in its name, or NULL unless there is exactly one.
static const char *find_table(const ane_data_listing *listing, const char *word) {
    const char *found = NULL;
    for (size_t i = 0; i < listing->files.count; i++) {
        const char *name = listing->files.items[i];
        if (!ane_data_has_ending(name, table_endings) || !strcasestr(name, word)) continue;
        if (found) return NULL;
        found = name;
    }
    return found;
}

// These are the paths of a folder's training and test splits. Either may be NULL.
typedef struct {
    char *paths[2];
} split_paths;

static ane_status table_width(const char *path, size_t *width) {
    ane_data_stream *stream;
    bool regular;
    ANE_TRY(ane_data_stream_open(path, &stream));
    ane_status status = ane_table_probe(stream, width, &regular);
    ane_data_stream_free(stream);
    return status;
}

// Tells whether the test split has labels. A competition's has none: its table is a column short,
// or its images are in no subfolders.
static ane_status has_labels(const split_paths *splits, bool *out) {
    const char *test = splits->paths[ANE_SPLIT_TEST];
    if (ane_is_folder(test)) {
        ane_data_listing listing;
        ANE_TRY(ane_data_list_folder(test, &listing));
        *out = listing.folders.count || ane_array_folder_holds_any(&listing);
        ane_data_listing_free(&listing);
        return ANE_OK;
    }
    size_t train_width, test_width;
    ANE_TRY(table_width(splits->paths[ANE_SPLIT_TRAIN], &train_width));
    ANE_TRY(table_width(test, &test_width));
    *out = test_width + 1 != train_width;
    return ANE_OK;
}

static ane_status find_splits(const char *folder, const ane_data_listing *listing, ane_data *data,
                              split_paths *out) {
    static const char *const train[] = {"train", "training", NULL};
    static const char *const test[] = {"test", "testing", "val", "valid", "validation", NULL};
    const char *names[] = {find_folder(listing, train), find_folder(listing, test)};
    if (!names[0]) {
        names[0] = find_table(listing, "train");
        names[1] = find_table(listing, "test");
    }
    for (size_t i = 0; i < ANE_LENGTH(names) && names[i]; i++)
        if (!(out->paths[i] = ane_path_join(folder, names[i]))) return ANE_E_MEMORY;
    if (!names[0] || !names[1]) return ANE_OK;
    ANE_TRY(has_labels(out, &data->info.has_test_split));
    if (!data->info.has_test_split)
        ane_data_note(data, "%s has no labels, so it is not a test split.",
                      ane_data_quote(names[1], strlen(names[1])).text);
    return ANE_OK;
}

static ane_status read_path(const char *path, const ane_data_options *options, int depth,
                            ane_data *data);

// Reads the training split at `path` for its schema, so that the test split is read in its terms.
static ane_status adopt_schema(const char *path, const ane_data_options *options, int depth,
                               ane_data *data) {
    ane_data *training = ane_data_create();
    if (!training) return ANE_E_MEMORY;
    ane_status status = read_path(path, options, depth, training);
    if (!status) status = ane_data_finish(training);
    if (!status) status = ane_schema_parse(training->schema_json, &data->schema);
    data->schema_given = data->targets_given = true;
    ane_data_free(training);
    return status;
}

static ane_status read_split(const char *folder, const split_paths *splits,
                             const ane_data_options *options, int depth, ane_data *data) {
    bool test = options->split == ANE_SPLIT_TEST, has_test = data->info.has_test_split;
    if (test && !has_test) return ane_data_fail_no_test_split(folder);
    ane_data_options whole = *options;
    whole.split = ANE_SPLIT_TRAIN;
    if (test && !data->schema_given)
        ANE_TRY(adopt_schema(splits->paths[ANE_SPLIT_TRAIN], &whole, depth, data));
    ane_status status = read_path(splits->paths[options->split], &whole, depth, data);
    data->info.has_test_split = has_test;
    return status;
}

// Returns the subfolder that holds the data, as torchvision's MNIST/raw does, or else NULL.
static const char *find_wrapper(const ane_data_listing *listing) {
    static const char *const wrappers[] = {"raw", "MNIST", "FashionMNIST", NULL};
    static const char *const beside[] = {"processed", NULL};
    size_t others = find_folder(listing, beside) ? 1 : 0;
    return listing->folders.count == 1 + others ? find_folder(listing, wrappers) : NULL;
}

static ane_status read_unsplit(const char *path, const ane_data_listing *listing,
                               const ane_data_options *options, int depth, ane_data *data) {
    const char *wrapper = depth < 2 ? find_wrapper(listing) : NULL;
    if (!wrapper && options->split == ANE_SPLIT_TEST) return ane_data_fail_no_test_split(path);
    if (!wrapper) return ane_data_read_image_folder(path, listing, options, data);
    char *inner = ane_path_join(path, wrapper);
    ane_status status = inner ? read_path(inner, options, depth + 1, data) : ANE_E_MEMORY;
    free(inner);
    return status;
}

static ane_status read_listing(const char *path, const ane_data_listing *listing,
                               const ane_data_options *options, int depth, ane_data *data) {
    enum { MOST_SPLITS = 3 };
    if (wants_text(options, data))
        return ane_fail(ANE_E_FORMAT, "%s: expected a file of text, found a folder", path);
    if (ane_array_folder_holds_any(listing))
        return ane_data_read_array_folder(path, listing, options, data);
    // Inside a split a folder called "train" is a class, as is one among other classes.
    bool may_split = depth == 0 && listing->folders.count <= MOST_SPLITS;
    split_paths splits = {{NULL}};
    ane_status status = may_split ? find_splits(path, listing, data, &splits) : ANE_OK;
    bool split = splits.paths[0] && (splits.paths[1] || listing->folders.count <= 1);
    if (!status)
        status = split ? read_split(path, &splits, options, depth + 1, data)
                       : read_unsplit(path, listing, options, depth, data);
    free(splits.paths[0]);
    free(splits.paths[1]);
    return status;
}

static ane_status read_path(const char *path, const ane_data_options *options, int depth,
                            ane_data *data) {
    if (!ane_is_folder(path)) return read_file(path, options, data);
    ane_data_listing listing;
    ANE_TRY(ane_data_list_folder(path, &listing));
    ane_status status = read_listing(path, &listing, options, depth, data);
    ane_data_listing_free(&listing);
    return status;
}

static ane_status is_complete(const char *folder, const ane_data_remote_set *set, bool *complete) {
    *complete = true;
    for (const ane_data_remote_file *file = set->files; file->name; file++) {
        char *path = ane_path_join(folder, file->name);
        if (!path) return ANE_E_MEMORY;
        bool found = ane_is_file(path);
        path[strlen(path) - strlen(".gz")] = '\0';
        *complete = *complete && (found || ane_is_file(path));
        free(path);
    }
    return ANE_OK;
}

// Reads a data set that is known by name from the cache or, failing that, from a folder of that
// name in the working folder.
static ane_status read_named(const char *source, const ane_data_remote_set *set,
                             const ane_data_options *options, ane_data *data) {
    char *folder;
    bool cached = false;
    ane_status status = ane_data_remote_folder(set, &folder);
    if (!status) status = is_complete(folder, set, &cached);
    if (cached && !status) status = read_path(folder, options, 0, data);
    free(folder);
    if (cached || status == ANE_E_MEMORY) return status;
    bool here = ane_is_folder(source);
    status = here ? read_path(source, options, 0, data) : ANE_E_IO;
    if (status != ANE_E_IO && status != ANE_E_FORMAT) return status;
    return ane_fail(ANE_E_IO, "%s has not been downloaded: run `ane-train data fetch %s`%s%s",
                    set->name, set->name, here ? "; as for the folder here, " : "",
                    here ? ane_last_error() : "");
}

// A network that takes photos ends in a global pool, so it can go on training at another size.
static ane_status resize_photos(const ane_data_options *options, ane_schema *schema) {
    schema->shape = ane_image_shape_asked(schema->shape, options);
    if (ane_data_shape_valid(schema->shape)) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "images of %s are over the limit of %d values",
                    ane_data_shape_phrase(schema->shape).text, ANE_DATA_MAX_SAMPLE_VALUES);
}

static ane_status take_schema(const char *source, const ane_data_options *options, ane_data *data) {
    ANE_TRY(ane_schema_parse(options->schema, &data->schema));
    data->schema_given = data->targets_given = true;
    data->extending = options->extend_schema;
    if (data->extending && ane_schema_has_photos(&data->schema))
        ANE_TRY(resize_photos(options, &data->schema));
    ane_task task = data->schema.task;
    if (!data->extending || options->task == ANE_TASK_AUTO || options->task == task) return ANE_OK;
    if (task == ANE_TASK_TEXT || options->task == ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT, "%s: a model of %s cannot go on to learn %s", source,
                        ane_data_task_word(task), ane_data_task_word(options->task));
    ane_data_restart_targets(data);
    return ANE_OK;
}

// Reads the data as text with the folder's tokenizer. A given schema must already have that one.
static ane_status take_tokenizer(const ane_data_options *options, ane_data *data) {
    if (options->task != ANE_TASK_AUTO && options->task != ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT, "a tokenizer is for text, but the task is %s",
                        ane_data_task_word(options->task));
    if (!data->schema_given) {
        data->schema_given = data->targets_given = true;
        return ane_schema_for_tokenizer(options->tokenizer, 0, &data->schema);
    }
    ane_tokenizer *tokenizer;
    ANE_TRY(ane_tokenizer_open(options->tokenizer, &tokenizer));
    bool same =
        ane_schema_has_bpe(&data->schema) &&
        strcmp(ane_tokenizer_json(tokenizer), ane_tokenizer_json(data->schema.tokenizer)) == 0;
    ane_tokenizer_free(tokenizer);
    if (same) return ANE_OK;
    return ane_fail(ANE_E_ARGUMENT, "the tokenizer in %s is not the one that the model has",
                    options->tokenizer);
}

static ane_status read_source(const char *source, const ane_data_options *options, ane_data *data) {
    data->for_prediction = options->for_prediction;
    data->on_progress = options->on_progress;
    data->progress_context = options->context;
    if (options->schema) ANE_TRY(take_schema(source, options, data));
    if (options->tokenizer) ANE_TRY(take_tokenizer(options, data));
    const ane_data_remote_set *set = ane_data_remote_find(source);
    if (set) return read_named(source, set, options, data);
    if (!ane_data_same_word(source, strlen(source), "sample"))
        return read_path(source, options, 0, data);
    if (wants_text(options, data))
        return ane_fail(ANE_E_FORMAT, "sample: expected text, found images");
    return ane_data_read_built_in(options, data);
}

static ane_status check_options(const ane_data_options *options) {
    if ((unsigned)options->split > ANE_SPLIT_TEST || (unsigned)options->task > ANE_TASK_TEXT)
        return ane_fail(ANE_E_ARGUMENT, "the data options have an unknown split or task");
    if ((unsigned)options->width > ANE_DATA_MAX_IMAGE_SIDE ||
        (unsigned)options->height > ANE_DATA_MAX_IMAGE_SIDE)
        return ane_fail(ANE_E_ARGUMENT, "images cannot be scaled to %dx%d", options->width,
                        options->height);
    if ((unsigned)options->date_order > ANE_DATES_MONTH_FIRST)
        return ane_fail(ANE_E_ARGUMENT, "the data options have an unknown order of dates");
    if (options->extend_schema && options->for_prediction)
        return ane_fail(ANE_E_ARGUMENT, "data for prediction cannot extend a schema");
    if (options->threads < 0) return ane_fail(ANE_E_ARGUMENT, "threads is %d", options->threads);
    return ANE_OK;
}

static const ane_data_options defaults = {.size = sizeof defaults};

void ane_data_options_init(ane_data_options *options, size_t size) {
    ane_sized_init(options, size, &defaults, sizeof defaults);
}

ane_status ane_data_open_with(const char *source, const ane_data_options *options, ane_data **out) {
    ANE_REQUIRE(out);
    *out = NULL;
    ANE_REQUIRE(source);
    ane_data_options full = defaults;
    ANE_TRY(ane_sized_read(options, &full, sizeof full, "ane_data_options"));
    ANE_TRY(check_options(&full));
    ane_data *data = ane_data_create();
    if (!data) return ANE_E_MEMORY;
    ane_status status = read_source(source, &full, data);
    if (!status && full.ignore && *full.ignore && !full.schema && !data->schema.table_width)
        status = ane_fail(ANE_E_ARGUMENT, "%s: it is not a table, so it has no columns to ignore",
                          source);
    return ane_data_finish_or_free(data, status, out);
}

ane_status ane_data_open(const char *source, ane_split split, ane_data **out) {
    ane_data_options options = defaults;
    options.split = split;
    return ane_data_open_with(source, &options, out);
}
