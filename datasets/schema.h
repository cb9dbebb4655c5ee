// A schema says how a data set's files became samples and targets. It travels in a model as JSON,
// so that later data is read in the same terms and outputs are turned back into the file's units.
#pragma once

#include "datasets/names.h"
#include "datasets/text/tokenizer.h"

// Version 2 added dates, units, scaled arrays, tokenizers and photos. A schema with none of those
// is written as version 1, which every release reads.
enum { ANE_SCHEMA_VERSION = 2 };

// A model sees (value - mean) / scale.
typedef struct {
    double mean, scale;
} ane_data_scaling;

typedef enum { ANE_SCHEMA_NUMBERS, ANE_SCHEMA_WORDS, ANE_SCHEMA_DATES } ane_schema_column_kind;

// A date can give its phase in each of these cycles, as a sine and a cosine.
typedef enum {
    ANE_SCHEMA_DAY,
    ANE_SCHEMA_WEEK,
    ANE_SCHEMA_YEAR,
    ANE_SCHEMA_CYCLE_COUNT
} ane_schema_cycle;

// A unit is the text after a column's numbers, such as "kg". It is empty if there is none.
typedef struct {
    char text[48];
} ane_schema_unit;

// This says how one column of a table becomes inputs. Numbers give one scaled input. Words give one
// input for each category. Dates give the scaled days since 1970, and two inputs for each cycle.
typedef struct {
    ane_schema_column_kind kind;
    int position;  // It counts from 0 in the training file, after any unnamed row numbers.
    ane_data_scaling scaling;
    ane_schema_unit unit;
    ane_names categories;
    ane_date_order date_order;  // It is automatic if the training dates did not depend on it.
    bool cycles[ANE_SCHEMA_CYCLE_COUNT];
} ane_schema_column;

// These are the JSON's words for each ane_schema_cycle and each ane_date_order.
extern const char *const ane_schema_cycle_words[ANE_SCHEMA_CYCLE_COUNT];
extern const char *const ane_schema_order_words[ANE_DATES_MONTH_FIRST + 1];

// Returns the number of inputs that the column gives.
size_t ane_schema_column_inputs(const ane_schema_column *column);

// These say what the training images had in common, so that a photo can be redrawn like them.
typedef struct {
    bool figure;           // Each is one figure on a plain background. If not, the rest is unset.
    bool dark_foreground;  // The figure is dark on white, rather than light on black.
    bool by_mass;          // Its centre of mass is in the middle, rather than its bounding box.
    // The figure's longer side is this share of the image's. It is 0 if size or place varies.
    double extent;
    // The strokes' width is this share of the figure's longer side. It is 0 for solid figures.
    double stroke;
} ane_image_statistics;

enum { ANE_PHOTO_CHANNELS = 3 };
#define ANE_PHOTO_SMALLEST_CROP 0.1
#define ANE_PHOTO_SMALLEST_DEVIATION 1e-4

typedef enum {
    ANE_PHOTO_BILINEAR,
    ANE_PHOTO_BICUBIC,
    ANE_PHOTO_INTERPOLATIONS
} ane_photo_interpolation;

extern const char *const ane_photo_interpolation_words[ANE_PHOTO_INTERPOLATIONS];

// This says how a pretrained model's images are prepared. Each is resized, its middle is cropped to
// the shape of a sample, and its channels are standardised.
typedef struct {
    // The crop's sides are this share of the resized picture's, where that is tightest. It is 0 if
    // the data is not photos.
    double crop;
    bool squash;  // The resizing does not keep the picture's proportions.
    ane_photo_interpolation interpolation;
    ane_data_scaling channels[ANE_PHOTO_CHANNELS];  // These apply to byte / 255.
} ane_photo_preprocessing;

typedef struct {
    ane_task task;
    ane_shape shape;  // This is the shape of one sample.
    int outputs;
    ane_names names;  // These name the `outputs` classes, targets or tokens.
    // Text has this. A model may have more outputs than its BPE tokenizer has tokens.
    ane_tokenizer *tokenizer;
    // There is one for each output, or NULL if the targets are not scaled.
    ane_data_scaling *target_scalings;

    // An array's value i is scaled by array_scalings[i % array_scaling_count]. The count is 0 if
    // the values are used as given, 1 if they are pixels up to 255, and else that of a sample's
    // values.
    ane_data_scaling *array_scalings;
    size_t array_scaling_count;

    bool images;
    bool transposed;  // Images in IDX, NumPy and CSV files are stored column by column.
    ane_image_statistics statistics;
    ane_photo_preprocessing photo;
    // Data that extends the schema keeps its classes only if it has exactly those. A pretrained
    // model's classes are often just numbers, which other data's could equal by chance.
    bool fixed_classes;

    // The remaining fields describe a table.
    // This counts its columns, but for unnamed row numbers. It is 0 for other data.
    int table_width;
    bool header;
    char *label;         // This names the targets' column, or is NULL.
    int label_position;  // It is counted as an input column's position is.
    ane_schema_unit label_unit;
    char *id;  // This names the column that identifies the rows, or is NULL.
    int id_position;
    ane_names ignored;  // These are the columns that the user left out.
    ane_names column_names;
    ane_schema_column *columns;  // There is one for each name. A table of pixels has none.
} ane_schema;

static inline bool ane_schema_has_photos(const ane_schema *schema) {
    return schema->photo.crop > 0;
}

// Checks every field, since the JSON may come from any model file. *out is empty on failure.
ane_status ane_schema_parse(const char *json, ane_schema *out);
// Writes the schema as JSON, which the caller frees.
ane_status ane_schema_print(const ane_schema *schema, char **out);
// Makes the schema of text that is read with the tokenizer in `folder`. `outputs` is the size of
// the model's vocabulary, or 0 for that of the tokenizer's. *out is empty on failure.
ane_status ane_schema_for_tokenizer(const char *folder, int outputs, ane_schema *out);
// Sets the outputs of a schema that has a BPE tokenizer, and names them by its tokens.
ane_status ane_schema_name_tokens(ane_schema *schema, int outputs);
bool ane_schema_has_bpe(const ane_schema *schema);
// Frees what the schema holds, and empties it.
void ane_schema_free(ane_schema *schema);

// Turns `rows` rows of a model's outputs, or of a batch's targets, into the training file's units.
// Does nothing unless they are numbers that were scaled.
void ane_schema_restore_units(const ane_schema *schema, float *values, size_t rows);
// Fails, saying how, unless a model trained under the schema can take `data` as it is: the same
// size of sample, the same scaling and, if it has targets, the same classes in the same order.
ane_status ane_schema_check(const ane_schema *schema, const ane_data *data);
// Gives the scaling of each element of a sample, which is {0, 1} where there is none, and returns
// whether any element is scaled. `out` holds ane_shape_count(schema->shape) of them, or is NULL.
// A photo's scalings apply to byte / 255.
bool ane_schema_input_scalings(const ane_schema *schema, ane_data_scaling *out);
