// Reads the config.json of a ResNet from timm: its architecture, its classes and its preprocessing.
#include <string.h>

#include "datasets/dataset.h"
#include "datasets/text/json_files.h"
#include "models/import/architectures.h"

enum { STAGES = 4, USUAL_WIDTH = 64, USUAL_CLASSES = 1000 };
static const double USUAL_CROP = 0.875;

typedef struct {
    const char *name;
    int blocks[STAGES];
    bool bottleneck;
} variant;

static const variant variants[] = {
    {"resnet18", {2, 2, 2, 2}, false},
    {"resnet34", {3, 4, 6, 3}, false},
    {"resnet50", {3, 4, 6, 3}, true},
};

static const variant *find_variant(const cJSON *config) {
    for (size_t i = 0; i < ANE_LENGTH(variants); i++)
        if (ane_json_text_is(config, "architecture", variants[i].name)) return &variants[i];
    return NULL;
}

static bool matches(const cJSON *config) {
    return find_variant(config) != NULL;
}

// Reads a list of `count` positive whole numbers. `out` keeps its values if the list is absent.
static ane_status read_sizes(const cJSON *object, const char *key, int count, int *out) {
    const cJSON *list = ane_json_member(object, key);
    if (list && (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != count))
        return ane_json_refuse(key, list);
    for (int i = 0; list && i < count; i++) {
        out[i] = ane_json_index(cJSON_GetArrayItem(list, i), ANE_DATA_MAX_IMAGE_SIDE);
        if (out[i] < 1) return ane_json_refuse(key, list);
    }
    return ANE_OK;
}

// "model_args" changes the named architecture. Only its depth and its width may change.
static ane_status read_changed_spec(variant net, const cJSON *arguments, ane_text *spec) {
    const cJSON *item;
    if (!cJSON_IsObject(arguments)) return ane_json_refuse("model_args", arguments);
    cJSON_ArrayForEach(item, arguments) {
        if (strcmp(item->string, "layers") != 0 && strcmp(item->string, "channels") != 0)
            return ane_json_refuse(item->string, item);
    }
    int channels[STAGES] = {USUAL_WIDTH, 2 * USUAL_WIDTH, 4 * USUAL_WIDTH, 8 * USUAL_WIDTH};
    ANE_TRY(read_sizes(arguments, "layers", STAGES, net.blocks));
    ANE_TRY(read_sizes(arguments, "channels", STAGES, channels));
    ane_text_printf(spec, "resnet:");
    for (int stage = 0; stage < STAGES; stage++) {
        if (channels[stage] != channels[0] << stage)
            return ane_json_refuse("channels", ane_json_member(arguments, "channels"));
        ane_text_printf(spec, "%d,", net.blocks[stage]);
    }
    ane_text_printf(spec, "width=%d,stem=%d,bottleneck=%d", channels[0], USUAL_WIDTH,
                    net.bottleneck);
    return ANE_OK;
}

static ane_status read_spec(const cJSON *config, ane_text *spec) {
    const cJSON *pool = ane_json_member(config, "global_pool");
    const cJSON *arguments = ane_json_member(config, "model_args");
    if (pool && !ane_json_text_is(config, "global_pool", "avg"))
        return ane_json_refuse("global_pool", pool);
    if (arguments) return read_changed_spec(*find_variant(config), arguments, spec);
    ane_text_printf(spec, "%s", find_variant(config)->name);
    return ANE_OK;
}

// Classes without names are called by their numbers. A name that comes again gets its number too.
static ane_status add_class(const cJSON *label, int number, ane_names *classes) {
    const char *text = cJSON_GetStringValue(label);
    if (!text) return ane_json_refuse("an entry of label_names", label);
    bool taken = ane_names_find(classes, text, strlen(text)) >= 0;
    char *name = taken ? ane_format("%s (%d)", text, number) : ane_strdup(text);
    ane_status status = name ? ane_names_add(classes, name, strlen(name), NULL) : ANE_E_MEMORY;
    free(name);
    return status;
}

static ane_status read_classes(const cJSON *config, ane_names *classes) {
    const cJSON *given = ane_json_member(config, "num_classes");
    const cJSON *labels = ane_json_member(config, "label_names"), *label;
    int count = given ? ane_json_index(given, ANE_DATA_MAX_OUTPUTS) : USUAL_CLASSES;
    if (count < 1) return ane_json_refuse("num_classes", given);
    if (!labels) return ane_names_add_range(classes, 0, count);
    cJSON_ArrayForEach(label, labels) {
        ANE_TRY(add_class(label, (int)classes->count, classes));
    }
    if (cJSON_IsArray(labels) && classes->count == (size_t)count) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "label_names must list the names of the %d classes", count);
}

// Reads a number from `lowest` to 1 for each channel.
static ane_status read_channels(const cJSON *settings, const char *key, double lowest,
                                double out[ANE_PHOTO_CHANNELS]) {
    const cJSON *list = ane_json_member(settings, key);
    if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) != ANE_PHOTO_CHANNELS)
        return ane_json_refuse(key, list);
    for (int c = 0; c < ANE_PHOTO_CHANNELS; c++) {
        out[c] = cJSON_GetNumberValue(cJSON_GetArrayItem(list, c));
        if (!(out[c] >= lowest && out[c] <= 1)) return ane_json_refuse(key, list);
    }
    return ANE_OK;
}

static ane_status read_resizing(const cJSON *settings, ane_photo_preprocessing *photo) {
    const cJSON *crop = ane_json_member(settings, "crop_pct");
    const cJSON *mode = ane_json_member(settings, "crop_mode");
    photo->crop = crop ? cJSON_GetNumberValue(crop) : USUAL_CROP;
    if (!(photo->crop >= ANE_PHOTO_SMALLEST_CROP && photo->crop <= 1))
        return ane_json_refuse("crop_pct", crop);
    photo->squash = ane_json_text_is(settings, "crop_mode", "squash");
    if (mode && !photo->squash && !ane_json_text_is(settings, "crop_mode", "center"))
        return ane_json_refuse("crop_mode", mode);
    for (int kind = 0; kind < ANE_PHOTO_INTERPOLATIONS; kind++) {
        photo->interpolation = (ane_photo_interpolation)kind;
        if (ane_json_text_is(settings, "interpolation", ane_photo_interpolation_words[kind]))
            return ANE_OK;
    }
    return ane_json_refuse("interpolation", ane_json_member(settings, "interpolation"));
}

// Early releases of timm wrote these settings at the top level.
static ane_status read_preprocessing(const cJSON *config, ane_schema *schema) {
    const cJSON *settings = ane_json_member(config, "pretrained_cfg");
    if (!settings) settings = config;
    schema->shape.rank = 3;
    ANE_TRY(read_sizes(settings, "input_size", 3, schema->shape.dims));
    if (schema->shape.dims[0] != ANE_PHOTO_CHANNELS || !ane_data_shape_valid(schema->shape))
        return ane_json_refuse("input_size", ane_json_member(settings, "input_size"));
    double means[ANE_PHOTO_CHANNELS] = {0}, deviations[ANE_PHOTO_CHANNELS] = {0};
    ANE_TRY(read_channels(settings, "mean", 0, means));
    ANE_TRY(read_channels(settings, "std", ANE_PHOTO_SMALLEST_DEVIATION, deviations));
    for (int c = 0; c < ANE_PHOTO_CHANNELS; c++)
        schema->photo.channels[c] = (ane_data_scaling){means[c], deviations[c]};
    return read_resizing(settings, &schema->photo);
}

static ane_status read_schema(const char *folder, const cJSON *config, char **out) {
    ane_schema schema = {.task = ANE_TASK_CLASSES, .images = true, .fixed_classes = true};
    ane_status status = read_classes(config, &schema.names);
    if (!status) status = read_preprocessing(config, &schema);
    if (!status) status = ane_schema_print(&schema, out);
    ane_schema_free(&schema);
    return status ? ane_fail(status, "%s/config.json: %s", folder, ane_last_error()) : ANE_OK;
}

const ane_architecture ane_architecture_resnet = {
    .name = "resnet18, resnet34, resnet50",
    .matches = matches,
    .read_spec = read_spec,
    .read_schema = read_schema,
    .classifier = "fc",
    .buffers = {".num_batches_tracked"},
};
