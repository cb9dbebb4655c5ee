// How a data set's files became samples and targets. It travels in a model as JSON, so that later
// data is read in the same terms and outputs are turned back into the file's units.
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

// What the training images had in common, so that a photo can be made to statistics like them.
typedef struct {
    bool figure;           // Each is one figure on a plain background. If not, the rest is unset.
    bool dark_foreground;  // The figure is dark on white, rather than light on black.
    bool by_mass;          // Its centre of mass is in the middle, rather than its bounding box.
    double extent;  // Its longer side, as a share of the image's. 0 if that or its place varies.
    double stroke;  // The pen's width, as a share of the figure's longer side. 0 if it is solid.
} ane_image_statistics;

typedef struct {
    ane_task task;
    ane_shape shape;  // Of one sample.
    int outputs;
    ane_names names;  // `outputs` of them in `names.items`: classes, targets or characters.
    ane_scaling *target_scalings;  // One for each output, or NULL where numbers are as given.

    bool images;
    bool transposed;  // Images in IDX, NumPy and CSV files are stored column by column.
    ane_image_statistics statistics;

    // Tables
    int table_width;  // Its columns, but for those of row numbers. 0 if it was no table.
    bool header;
    char *label;         // The target's column, or NULL.
    int label_position;  // Counted as an input column's is.
    ane_names column_names;
    ane_schema_column *columns;  // One for each name. A table of pixels has none.
} ane_schema;

// Checks all of it, since it may come from any model file. *out is empty on failure.
ane_status ane_schema_parse(const char *json, ane_schema *out);
// The caller frees *out.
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
