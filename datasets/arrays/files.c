// Finds the files of samples and targets by the words in their names, so that
// train-images-idx3-ubyte.gz, train-images.idx3-ubyte and x_train.npy are all understood.
#include <string.h>

#include "datasets/arrays/npz.h"
#include "datasets/arrays/pair.h"
#include "datasets/sample/sample.h"

enum { ANY_SPLIT = -1, LONGEST_STEM = 256 };

typedef struct {
    enum { NEITHER, SAMPLES, TARGETS } role;
    int split;
    bool idx, array;
    // The name's other words are the same for all files of one data set.
    char stem[LONGEST_STEM];
} file_name;

// The arrays of a data set are the files of a folder, or the members of an archive.
typedef struct {
    const char *path;
    const ane_data_listing *listing;
    const ane_array_archive *archive;  // It is NULL for a folder.
} array_source;

static bool is_word_character(char c) {
    return (ane_data_lower(c) >= 'a' && ane_data_lower(c) <= 'z') || ane_data_is_digit(c) ||
           (c & 0x80);
}

static void take_word(file_name *name, const char *word, size_t length) {
    static const char *const samples[] = {"images",   "image",  "imgs", "x",
                                          "features", "inputs", NULL};
    static const char *const targets[] = {"labels", "label", "y", "targets", "target", NULL};
    static const char *const train[] = {"train", "training", NULL};
    static const char *const test[] = {"t10k", "test", "testing", NULL};
    static const char *const idx[] = {"idx", "idx1", "idx2", "idx3", "idx4", "ubyte", NULL};
    static const char *const filler[] = {"gz", "npy", "data", NULL};
    size_t used = strlen(name->stem);
    if (ane_data_among_words(word, length, targets)) {
        name->role = TARGETS;
    } else if (ane_data_among_words(word, length, samples)) {
        if (name->role == NEITHER) name->role = SAMPLES;
    } else if (ane_data_among_words(word, length, train)) {
        name->split = ANE_SPLIT_TRAIN;
    } else if (ane_data_among_words(word, length, test)) {
        name->split = ANE_SPLIT_TEST;
    } else if (ane_data_among_words(word, length, idx)) {
        name->idx = true;
    } else if (!ane_data_among_words(word, length, filler) && used + length < LONGEST_STEM) {
        memcpy(name->stem + used, word, length);
    }
}

static file_name read_name(const char *text) {
    static const char *const npy[] = {".npy", NULL};
    file_name name = {.split = ANY_SPLIT, .array = ane_data_has_ending(text, npy)};
    // numpy.savez(file, x, y) calls its arrays arr_0 and arr_1.
    if (strcmp(text, "arr_0.npy") == 0) text = "x";
    if (strcmp(text, "arr_1.npy") == 0) text = "y";
    while (*text) {
        size_t length = 0;
        while (is_word_character(text[length])) length++;
        take_word(&name, text, length);
        text += ANE_MAX(length, 1);
    }
    name.array = name.array || name.idx;
    if (name.role == NEITHER) name.role = SAMPLES;
    return name;
}

bool ane_array_folder_holds_any(const ane_data_listing *listing) {
    for (size_t i = 0; i < listing->files.count; i++)
        if (read_name(listing->files.items[i]).array &&
            !ane_image_has_ending(listing->files.items[i]))
            return true;
    return false;
}

// Returns the first file that is like `wanted`, or NULL. An unpacked copy sorts before its .gz.
static const char *find_like(const ane_data_listing *listing, const file_name *wanted) {
    for (size_t i = 0; i < listing->files.count; i++) {
        file_name name = read_name(listing->files.items[i]);
        if (name.array && name.role == wanted->role && name.split == wanted->split &&
            strcmp(name.stem, wanted->stem) == 0)
            return listing->files.items[i];
    }
    return NULL;
}

static ane_status fail_missing(const array_source *source, const file_name *wanted) {
    const char *folder = source->path;
    bool test = wanted->split == ANE_SPLIT_TEST, targets = wanted->role == TARGETS;
    if (source->archive)
        return ane_fail(ANE_E_FORMAT,
                        "%s: found no array of %s among %s; call the arrays x and y, or x_train, "
                        "y_train, x_test and y_test",
                        folder, targets ? "targets" : "samples",
                        ane_names_phrase(&source->listing->files).text);
    if (!wanted->idx)
        return ane_fail(ANE_E_IO, "%s: found no file of %s; looked for names like %s%s.npy", folder,
                        targets ? "targets" : "samples", targets ? "y" : "x",
                        wanted->split == ANY_SPLIT ? ""
                        : test                     ? "_test"
                                                   : "_train");
    const char *split = test ? "t10k" : "train", *part = targets ? "labels" : "images";
    int rank = targets ? 1 : 3;
    return ane_fail(ANE_E_IO,
                    "%s: found no %s %s; tried %s-%s-idx%d-ubyte and %s-%s.idx%d-ubyte, each also "
                    "with .gz",
                    folder, test ? "test" : "training", part, split, part, rank, split, part, rank);
}

// Opens the file that is like `wanted`, or leaves *out NULL if there is none.
static ane_status open_like(const array_source *source, const file_name *wanted,
                            ane_data_stream **out) {
    const char *name = find_like(source->listing, wanted);
    if (!name) return ANE_OK;
    if (source->archive) return ane_array_archive_read(source->archive, name, out);
    char *path = ane_path_join(source->path, name);
    ane_status status = path ? ane_data_stream_open(path, out) : ANE_E_MEMORY;
    free(path);
    return status;
}

// If `name` is in a test split, this gives `data` the terms of the training split beside it.
static ane_status adopt_training_terms(const array_source *source, file_name name,
                                       const ane_data_options *options, ane_data *data) {
    if (name.split != ANE_SPLIT_TEST || data->schema_given) return ANE_OK;
    ane_array_pair training = {0};
    name.split = ANE_SPLIT_TRAIN;
    name.role = SAMPLES;
    ane_status status = open_like(source, &name, &training.samples);
    name.role = TARGETS;
    if (!status) status = open_like(source, &name, &training.targets);
    if (!status && training.samples && training.targets)
        status = ane_array_pair_adopt(&training, options, data);
    ane_array_pair_free(&training);
    return status;
}

static ane_status open_targets(const array_source *source, file_name name,
                               const ane_data_options *options, ane_array_pair *pair,
                               ane_data *data) {
    if (options->label) return ane_data_stream_open(options->label, &pair->targets);
    name.role = TARGETS;
    ANE_TRY(open_like(source, &name, &pair->targets));
    if (!pair->targets && !options->for_prediction) return fail_missing(source, &name);
    return adopt_training_terms(source, name, options, data);
}

// Finds the stem of the one data set in the folder, and the splits that it has.
static ane_status find_data_set(const char *folder, const ane_data_listing *listing,
                                file_name *found, bool has[2]) {
    const char *first = NULL;
    for (size_t i = 0; i < listing->files.count; i++) {
        const char *file = listing->files.items[i];
        file_name name = read_name(file), partner = name;
        if (!name.array) continue;
        partner.role = name.role == TARGETS ? SAMPLES : TARGETS;
        // An array with neither a split nor a partner does not count as a data set.
        if (name.split == ANY_SPLIT && !find_like(listing, &partner)) continue;
        if (first && strcmp(name.stem, found->stem) != 0) {
            if (name.split == ANY_SPLIT) continue;
            return ane_fail(ANE_E_FORMAT,
                            "%s: it holds several data sets, as in %s and %s; name one's file of "
                            "samples instead",
                            folder, first, file);
        }
        if (!first) *found = name;
        if (!first) first = file;
        if (name.split != ANY_SPLIT) has[name.split] = true;
    }
    return ANE_OK;
}

static ane_status read_source(const array_source *source, const ane_data_options *options,
                              ane_data *data) {
    const char *path = source->path;
    file_name name = {.split = ANY_SPLIT};
    bool has[2] = {false};
    ANE_TRY(find_data_set(path, source->listing, &name, has));
    data->info.has_test_split = has[ANE_SPLIT_TEST];
    if (options->split == ANE_SPLIT_TEST && !has[ANE_SPLIT_TEST])
        return ane_data_fail_no_test_split(path);
    if (has[options->split] || name.split != ANY_SPLIT) name.split = (int)options->split;
    name.role = SAMPLES;
    ane_array_pair pair = {0};
    ane_status status = open_like(source, &name, &pair.samples);
    if (!status && !pair.samples) status = fail_missing(source, &name);
    if (!status) status = open_targets(source, name, options, &pair, data);
    if (!status) status = ane_array_pair_read(&pair, options, data);
    ane_array_pair_free(&pair);
    return status;
}

ane_status ane_data_read_array_folder(const char *path, const ane_data_listing *listing,
                                      const ane_data_options *options, ane_data *data) {
    return read_source(&(array_source){path, listing, NULL}, options, data);
}

ane_status ane_data_read_npz(ane_data_stream *input, const ane_data_options *options,
                             ane_data *data) {
    ane_array_archive archive;
    ane_status status = ane_array_archive_open(input, &archive);
    if (!status)
        status =
            read_source(&(array_source){archive.path, &archive.listing, &archive}, options, data);
    data->info.format = "npz";
    ane_array_archive_free(&archive);
    return status;
}

ane_status ane_data_read_array_file(ane_data_stream *input, const ane_data_options *options,
                                    ane_data *data) {
    const char *path = ane_data_stream_name(input), *file = ane_path_name(path);
    file_name name = read_name(file);
    if (name.role == TARGETS && !options->label && !options->for_prediction)
        return ane_fail(ANE_E_FORMAT, "%s: it holds labels; name the samples' file or the folder",
                        path);
    char *folder = file == path ? ane_strdup(".") : ane_strndup(path, (size_t)(file - path));
    if (!folder) return ANE_E_MEMORY;
    ane_data_listing listing = {0};
    ane_array_pair pair = {.samples = input};
    ane_status status = ANE_OK;
    if (options->label || !options->for_prediction) {
        if (!options->label) status = ane_data_list_folder(folder, &listing);
        if (!status)
            status =
                open_targets(&(array_source){folder, &listing, NULL}, name, options, &pair, data);
    }
    if (!status) status = ane_array_pair_read(&pair, options, data);
    pair.samples = NULL;
    ane_array_pair_free(&pair);
    ane_data_listing_free(&listing);
    free(folder);
    return status;
}

ane_status ane_data_read_built_in(const ane_data_options *options, ane_data *data) {
    bool test = options->split == ANE_SPLIT_TEST;
    const ane_data_embedded_file *x =
        test ? &ane_data_sample_test_images : &ane_data_sample_train_images;
    const ane_data_embedded_file *y =
        test ? &ane_data_sample_test_labels : &ane_data_sample_train_labels;
    data->info.has_test_split = true;
    ane_array_pair pair = {0};
    ane_status status = ane_data_stream_from_memory("sample", x->data, x->size, &pair.samples);
    if (!status) status = ane_data_stream_from_memory("sample", y->data, y->size, &pair.targets);
    if (!status) status = ane_array_pair_read(&pair, options, data);
    ane_array_pair_free(&pair);
    return status;
}
