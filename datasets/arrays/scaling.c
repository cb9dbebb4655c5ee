// Decides whether an array's values are too large to learn from as they are, and how to scale them.
#include <math.h>

#include "datasets/arrays/pair.h"
#include "datasets/images/rows.h"
#include "datasets/targets.h"

enum { LARGEST_UNSCALED = 100, MAX_SCALINGS = 1 << 16 };

static ane_status allocate_scalings(ane_schema *schema, size_t count) {
    schema->array_scalings = ane_alloc(count, sizeof *schema->array_scalings);
    if (!schema->array_scalings) return ANE_E_MEMORY;
    schema->array_scaling_count = count;
    return ANE_OK;
}

// The samples are [samples, length], and each of the `length` columns gets its own scaling.
static ane_status standardise_columns(ane_data *data, size_t length) {
    ANE_TRY(allocate_scalings(&data->schema, length));
    ane_data_moments *columns = ane_alloc(length, sizeof *columns);
    if (!columns) return ANE_E_MEMORY;
    const float *values = data->x;
    for (size_t i = 0; i < data->info.samples * length; i++)
        ane_data_moments_add(&columns[i % length], values[i]);
    for (size_t i = 0; i < length; i++)
        data->schema.array_scalings[i] = ane_data_moments_scaling(&columns[i]);
    free(columns);
    return ANE_OK;
}

ane_status ane_array_choose_scaling(ane_data *data, ane_shape shape, bool may_scale) {
    const float *values = data->x;
    size_t length = ane_shape_count(shape);
    float lowest = 0, highest = 0;
    for (size_t i = 0; i < data->info.samples * length; i++) {
        lowest = ANE_MIN(lowest, values[i]);
        highest = ANE_MAX(highest, values[i]);
    }
    double largest = fmaxf(-lowest, highest);
    if (largest <= LARGEST_UNSCALED) return ANE_OK;
    bool pixels =
        lowest == 0 && highest <= UINT8_MAX && (shape.rank > 1 || ane_image_square_side(length));
    if (may_scale && pixels) {
        ANE_TRY(allocate_scalings(&data->schema, 1));
        *data->schema.array_scalings = (ane_data_scaling){0, UINT8_MAX};
        ane_data_note(data, "The values reach %g, so they are divided by 255, as pixels are.",
                      largest);
    } else if (may_scale && shape.rank == 1 && length <= MAX_SCALINGS) {
        ANE_TRY(standardise_columns(data, length));
        ane_data_note(data, "The values reach %g, so each column is standardised.", largest);
    } else {
        ane_data_note(data,
                      "The values reach %g and are used as given. A model learns little from "
                      "values so large: scale them to about 1.",
                      largest);
    }
    return ANE_OK;
}
