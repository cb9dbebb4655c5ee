// Telling what a source is, and handing it to its reader.
#include <string.h>

#include "ane_train/base/config.h"
#include "ane_train/base/file.h"
#include "datasets/arrays/stored.h"
#include "datasets/readers.h"

static ane_status read_input(ane_stream *input, ane_options options, ane_data *data) {
    uint8_t start[512];
    size_t size;
    ANE_TRY(ane_stream_peek(input, start, sizeof start, &size));
    if (!ane_is_idx(start, size) && !ane_is_npy(start, size))
        return ane_read_text(input, options, data);
    if (options->split == ANE_SPLIT_TEST) return ane_fail_no_test_split(ane_stream_name(input));
    return ane_read_array_file(input, options, data);
}

static ane_status read_path(const char *path, ane_options options, ane_data *data) {
    if (ane_is_folder(path)) {
        ane_listing listing;
        ANE_TRY(ane_folder_list(path, &listing));
        ane_status status = ane_read_array_folder(path, &listing, options, data);
        ane_listing_free(&listing);
        return status;
    }
    ane_stream *input;
    ANE_TRY(ane_stream_open(path, &input));
    ane_status status = read_input(input, options, data);
    ane_stream_free(input);
    return status;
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
    ane_data *data = ane_data_create();
    if (!data) return ANE_E_MEMORY;
    data->for_prediction = full.for_prediction;
    data->schema_given = full.schema != NULL;
    ane_status status = full.schema ? ane_schema_parse(full.schema, &data->schema) : ANE_OK;
    if (!status)
        status = strcmp(source, "sample") == 0 ? ane_read_built_in(&full, data)
                                               : read_path(source, &full, data);
    return ane_data_deliver(data, status, out);
}

ane_status ane_data_open(const char *source, ane_split split, ane_data **out) {
    ane_data_options options = defaults;
    options.split = split;
    return ane_data_open_with(source, &options, out);
}
