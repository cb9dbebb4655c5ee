// Defines a data set's fields, and the steps that every reader takes to fill them.
#pragma once

#include "ane_train/base/text.h"
#include "datasets/schema.h"
#include "datasets/size_limits.h"

#define ANE_DATA_LARGEST_VALUE 3e38  // This is just inside the range of fp32.
#define ANE_DATA_SMALLEST_SCALE 1e-150

typedef enum {
    ANE_DATA_ORIGIN_NONE,
    ANE_DATA_ORIGIN_LINE,
    ANE_DATA_ORIGIN_FILE
} ane_data_origin_kind;

// This says what a row of `x` holds, if the samples are photos (images/photos.h).
typedef enum {
    ANE_PHOTOS_NONE,
    ANE_PHOTOS_IN_FILES,  // It is the ane_hash of the photo's file.
    ANE_PHOTOS_IN_ROWS,   // It is an image of `stored_shape`.
    ANE_PHOTOS_CROPPED,   // It is the photo, already resized and cropped.
} ane_photo_storage;

struct ane_data {
    ane_data_info info;  // Readers set `format`, `samples` and `has_test_split`.
    ane_schema schema;
    bool schema_given;   // The schema is to be followed, rather than filled in.
    bool targets_given;  // So are its targets, which can start afresh when it is extended.
    bool extending;      // Classes and characters that the schema lacks are appended to it.
    // These were the schema's classes before its targets started afresh.
    ane_names earlier_classes;
    bool for_prediction;
    bool from_program;

    ane_element element;  // The tokens of text are ANE_I32.
    size_t row_length;
    void *x;
    int32_t *labels;  // Classes have these, and so do the pairs of text/records.h.
    float *numbers;   // These are the scaled targets, if the targets are numbers.

    ane_photo_storage photos;
    ane_shape stored_shape;
    float channel_units[2][ANE_PHOTO_CHANNELS];  // These are the means and the deviations.
    ane_data_progress_fn on_progress;
    void *progress_context;

    ane_sample_fn read;  // A callback takes the place of the three arrays.
    void *context;

    // Each sample has its line, its position in `files` or its index for `read`. NULL stands for 0,
    // 1, 2 and so on.
    size_t *positions;
    ane_data_origin_kind origin;
    ane_names files;
    // ane_data_origin() writes here, although its data set is const.
    ane_data_phrase *origin_text;

    // A table's ids follow one another in `ids`, each with its NUL. Sample i's starts at
    // id_offsets[i]. All three are empty if the rows have no ids.
    char *id_column;
    ane_text ids;
    size_t *id_offsets;

    ane_text notes;
    char *schema_json;
    size_t *class_counts;
    float *target_units;  // The targets' means come first, and then their scales.
};

// Adds a line to the notes. A failure shows when the data set is finished.
#define ane_data_note(data, ...) \
    (ane_text_printf(&(data)->notes, __VA_ARGS__), ane_text_append(&(data)->notes, "\n", 1))

// Returns the ending of a noun that follows `count`, as in "%zu row%s".
static inline const char *ane_data_plural(size_t count) {
    return count == 1 ? "" : "s";
}

// Returns an empty data set, or NULL if there is no memory.
ane_data *ane_data_create(void);
// Fills in the description once the samples, the targets and the schema are there.
ane_status ane_data_finish(ane_data *data);
// Brings the counts and the fingerprint up to date.
void ane_data_recount(ane_data *data);
// If `status` is ANE_OK, this finishes `data` and stores it in *out. After any failure it frees
// `data`.
ane_status ane_data_finish_or_free(ane_data *data, ane_status status, ane_data **out);

// Records the shape of the samples, or checks it against a given schema. Errors start with
// `source`.
ane_status ane_data_set_shape(ane_data *data, const char *source, ane_shape shape, bool images);

static inline size_t ane_data_row_bytes(const ane_data *data) {
    return data->row_length * (data->element == ANE_U8 ? 1 : sizeof(float));
}

// Returns the number of values in a sample as a model gets it.
static inline size_t ane_data_sample_length(const ane_data *data) {
    return data->photos ? ane_shape_count(data->schema.shape) : data->row_length;
}

static inline void *ane_data_row(const ane_data *data, size_t index) {
    return (uint8_t *)data->x + index * ane_data_row_bytes(data);
}

static inline size_t ane_data_position(const ane_data *data, size_t index) {
    return data->positions ? data->positions[index] : index;
}

// Returns the number of floats in a target, as ane_data_read() gives it.
static inline size_t ane_data_target_length(const ane_data *data) {
    return data->schema.task == ANE_TASK_NUMBERS ? (size_t)data->schema.outputs : 1;
}

// Calls a data set's callback and checks what it gives. Neither buffer may be NULL.
ane_status ane_data_call(const ane_data *data, size_t index, float *x, float *target);
// Tells the program how far some work on the images is, and fails if the program cancels it.
ane_status ane_data_report(const ane_data *data, const char *work, size_t done, size_t total);
// Names a sample for a message, as in "line 7" or "sample 6".
ane_data_phrase ane_data_place(const ane_data *data, size_t index);

bool ane_data_shape_valid(ane_shape shape);
bool ane_image_shape_valid(ane_shape shape);
// Spells a shape for a message, as in "1x28x28".
ane_data_phrase ane_data_shape_phrase(ane_shape shape);
const char *ane_data_task_word(ane_task task);
