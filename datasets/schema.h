// A schema says how a data set's files became samples and targets. It travels in a model as JSON,
// so that later data is read in the same terms and outputs are turned back into the file's units.
#pragma once

#include "datasets/names.h"

enum { ANE_SCHEMA_VERSION = 1 };

// A model sees (value - mean) / scale.
typedef struct {
    double mean, scale;
} ane_scaling;

// A table's input column.
typedef struct {
    int position;          // In the training file, from 0, not counting columns of row numbers.
    ane_scaling scaling;   // Of a column of numbers.
    ane_names categories;  // Of a text column, which gives one input for each. Else empty.
} ane_schema_column;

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

typedef struct {
    ane_task task;
    ane_shape shape;  // This is the shape of one sample.
    int outputs;
    ane_names names;  // These name the `outputs` classes, targets or characters.
    // There is one for each output, or NULL if the targets are not scaled.
    ane_scaling *target_scalings;

    bool images;
    bool transposed;  // Images in IDX, NumPy and CSV files are stored column by column.
    ane_image_statistics statistics;

    // The remaining fields describe a table.
    // This counts its columns, but for unnamed row numbers. It is 0 for other data.
    int table_width;
    bool header;
    char *label;         // This names the targets' column, or is NULL.
    int label_position;  // It is counted as an input column's position is.
    ane_names column_names;
    ane_schema_column *columns;  // There is one for each name. A table of pixels has none.
} ane_schema;

// Checks every field, since the JSON may come from any model file. *out is empty on failure.
ane_status ane_schema_parse(const char *json, ane_schema *out);
// Writes the schema as JSON, which the caller frees.
ane_status ane_schema_print(const ane_schema *schema, char **out);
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
bool ane_schema_input_scalings(const ane_schema *schema, ane_scaling *out);
