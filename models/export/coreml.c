// Exports a model as a Core ML package, and describes its inputs and outputs to the app.
#include <stdio.h>
#include <string.h>

#include "models/export/coreml_ops.h"
#include "models/export/coreml_package.h"
#include "models/export/metadata.h"
#include "models/export/protobuf.h"

// These are the field numbers and enums of Model.proto and FeatureTypes.proto.
enum { MODEL_VERSION = 1, MODEL_DESCRIPTION = 2, MODEL_PROGRAM = 502 };
enum {
    DESCRIPTION_INPUT = 1,
    DESCRIPTION_OUTPUT = 10,
    DESCRIPTION_LABEL_NAME = 11,
    DESCRIPTION_PROBABILITIES_NAME = 12,
    DESCRIPTION_METADATA = 100
};
enum { METADATA_SUMMARY = 1, METADATA_ENTRY = 100 };
enum { FEATURE_NAME = 1, FEATURE_SUMMARY = 2, FEATURE_TYPE = 3 };
enum { TYPE_STRING = 3, TYPE_IMAGE = 4, TYPE_ARRAY = 5, TYPE_DICTIONARY = 6 };
enum { IMAGE_WIDTH = 1, IMAGE_HEIGHT = 2, IMAGE_COLOURS = 3, COLOURS_GREY = 10, COLOURS_RGB = 20 };
enum { ARRAY_SHAPE = 1, ARRAY_ELEMENT = 2, ELEMENT_FP32 = 65568, ELEMENT_INT32 = 131104 };
enum { DICTIONARY_STRING_KEYS = 2 };

// This is the first version that has programs: that of macOS 12 and iOS 15.
enum { SPECIFICATION_VERSION = 6 };

// A classifier's outputs have the names that coremltools gives them.
static const char LABEL[] = "classLabel", PROBABILITIES[] = "classLabel_probs";
static const char PREDICTION[] = "prediction";

typedef struct {
    const ane_schema *schema;
    ane_coreml_program program;
    ane_text description;
    ane_names input_names;
} coreml_model;

// This frees `summary` and `type`.
static void describe(coreml_model *model, unsigned field, const char *name, ane_text summary,
                     ane_text type) {
    ane_text feature = {0};
    ane_protobuf_string(&feature, FEATURE_NAME, name);
    ane_protobuf_message(&feature, FEATURE_SUMMARY, summary);
    ane_protobuf_message(&feature, FEATURE_TYPE, type);
    ane_protobuf_message(&model->description, field, feature);
}

static ane_text text_of(const char *words) {
    ane_text text = {0};
    ane_text_append(&text, words, strlen(words));
    return text;
}

static ane_text array_type(ane_coreml_value value) {
    ane_text array = {0};
    for (int axis = 0; axis < value.shape.rank; axis++)
        ane_protobuf_integer(&array, ARRAY_SHAPE, value.shape.dims[axis]);
    ane_protobuf_integer(&array, ARRAY_ELEMENT,
                         value.type == ANE_COREML_INT32 ? ELEMENT_INT32 : ELEMENT_FP32);
    return ane_protobuf_wrap(TYPE_ARRAY, array);
}

// `shape` is [channels, height, width].
static ane_text image_type(ane_shape shape) {
    ane_text image = {0};
    ane_protobuf_integer(&image, IMAGE_WIDTH, shape.dims[2]);
    ane_protobuf_integer(&image, IMAGE_HEIGHT, shape.dims[1]);
    ane_protobuf_integer(&image, IMAGE_COLOURS, shape.dims[0] == 1 ? COLOURS_GREY : COLOURS_RGB);
    return ane_protobuf_wrap(TYPE_IMAGE, image);
}

static bool is_letter(char c) {
    return ane_data_lower(c) >= 'a' && ane_data_lower(c) <= 'z';
}

// Makes an identifier of a column's name: each run of other characters becomes an underscore, and
// the column's number is appended until the name is neither reserved nor taken.
static ane_status name_column(coreml_model *model, size_t position, const char **out) {
    enum { LONGEST_STEM = 40 };
    static const char *const reserved[] = {
        LABEL,    PROBABILITIES, PREDICTION, "any",    "bool",   "program", "func",
        "tensor", "list",        "dict",     "tuple",  "true",   "false",   "string",
        "state",  "bf16",        "fp16",     "fp32",   "fp64",   "int8",    "int16",
        "int32",  "int64",       "uint8",    "uint16", "uint32", "uint64",  NULL};
    const char *column = model->schema->column_names.items[position];
    ane_text name = {0};
    if (!is_letter(*column)) ane_text_printf(&name, "column_%zu_", position + 1);
    for (const char *c = column; *c && name.length < LONGEST_STEM && !name.failed; c++) {
        if (is_letter(*c) || ane_data_is_digit(*c))
            ane_text_append(&name, c, 1);
        else if (name.length && name.data[name.length - 1] != '_')
            ane_text_append(&name, "_", 1);
    }
    if (name.length && name.data[name.length - 1] == '_') name.data[--name.length] = '\0';
    while (!name.failed && (ane_data_among_words(name.data, name.length, reserved) ||
                            ane_names_find(&model->input_names, name.data, name.length) >= 0))
        ane_text_printf(&name, "_%zu", position + 1);
    ane_status status = ane_text_status(&name);
    if (!status) status = ane_names_add(&model->input_names, name.data, name.length, NULL);
    if (!status) *out = model->input_names.items[position];
    ane_text_free(&name);
    return status;
}

// Tells the app's author what to pass for a column.
static ane_text column_summary(const ane_schema *schema, size_t position) {
    enum { MOST_LISTED = 50 };
    const ane_schema_column *column = &schema->columns[position];
    ane_text text = {0};
    ane_text_printf(&text, "The column \"%s\"", schema->column_names.items[position]);
    switch (column->kind) {
        case ANE_SCHEMA_NUMBERS:
            ane_text_printf(&text, "%s%s. For a missing value, pass %.9g.",
                            *column->unit.text ? ", in " : "", column->unit.text,
                            column->scaling.mean);
            break;
        case ANE_SCHEMA_DATES: ane_text_printf(&text, ", as the days since 1970-01-01."); break;
        case ANE_SCHEMA_WORDS:
            ane_text_printf(&text, ", as a number:");
            for (size_t i = 0; i < ANE_MIN(column->categories.count, MOST_LISTED); i++)
                ane_text_printf(&text, " %zu for \"%s\",", i, column->categories.items[i]);
            if (column->categories.count > MOST_LISTED)
                ane_text_printf(&text, " and so on as the metadata's schema lists them,");
            ane_text_printf(&text, " or -1 for any other word or none.");
            break;
    }
    return text;
}

// A column's input has the shape [1], and the graph reads it as a batch of one: [1, 1].
static ane_status add_column(coreml_model *model, size_t position, ane_coreml_type type,
                             ane_coreml_value *out) {
    ane_coreml_program *program = &model->program;
    const char *name = NULL;
    ANE_TRY(name_column(model, position, &name));
    ane_coreml_value input = ane_coreml_input(program, name, type, ANE_SHAPE(1));
    describe(model, DESCRIPTION_INPUT, input.name, column_summary(model->schema, position),
             array_type(input));
    *out = ane_coreml_operation(
        program, "reshape", type, ANE_SHAPE(1, 1),
        ANE_COREML_ARGUMENTS({"x", input},
                             {"shape", ane_coreml_integers(program, (int[]){1, 1}, 2)}));
    return ANE_OK;
}

static ane_status add_input(coreml_model *model, const ane_value *node, ane_coreml_value *out) {
    const ane_schema *schema = model->schema;
    ane_coreml_type type = node->classes ? ANE_COREML_INT32 : ANE_COREML_FP32;
    if (schema->column_names.count)
        return add_column(model, (size_t)node->attributes.index, type, out);
    bool image = schema->images && (schema->shape.dims[0] == 1 || schema->shape.dims[0] == 3);
    *out = ane_coreml_input(&model->program, image ? "image" : "x", type, ane_coreml_shape(node));
    const char *summary = image            ? "The picture."
                          : schema->images ? "Pixels from 0 to 255."
                          : node->classes  ? "The ids of the tokens."
                                           : "One sample, in the units of the training file.";
    describe(model, DESCRIPTION_INPUT, out->name, text_of(summary),
             image ? image_type(schema->shape) : array_type(*out));
    return ANE_OK;
}

static void add_outputs(coreml_model *model, ane_coreml_value prediction) {
    const ane_schema *schema = model->schema;
    if (schema->task != ANE_TASK_CLASSES) {
        ane_coreml_output(&model->program, PREDICTION, prediction);
        describe(model, DESCRIPTION_OUTPUT, PREDICTION,
                 text_of(schema->task == ANE_TASK_TEXT
                             ? "The probability of each token that may follow each position."
                             : "The targets, in the units of the training file."),
                 array_type(prediction));
        return;
    }
    ane_coreml_classify(&model->program, prediction, (const char *const *)schema->names.items,
                        LABEL, PROBABILITIES);
    ane_text empty = {0};
    describe(model, DESCRIPTION_OUTPUT, LABEL, text_of("The likeliest class."),
             ane_protobuf_wrap(TYPE_STRING, empty));
    describe(model, DESCRIPTION_OUTPUT, PROBABILITIES, text_of("The probability of each class."),
             ane_protobuf_wrap(TYPE_DICTIONARY, ane_protobuf_wrap(DICTIONARY_STRING_KEYS, empty)));
    ane_protobuf_string(&model->description, DESCRIPTION_LABEL_NAME, LABEL);
    ane_protobuf_string(&model->description, DESCRIPTION_PROBABILITIES_NAME, PROBABILITIES);
}

static ane_status add_graph(coreml_model *model, const ane_export_walk *walk,
                            ane_coreml_type precision) {
    const ane_graph *graph = walk->graph;
    ane_coreml_value *inputs = ane_alloc((size_t)graph->input_count, sizeof *inputs), prediction;
    ane_status status = inputs ? ANE_OK : ANE_E_MEMORY;
    for (size_t id = 0; !status && id < graph->node_count; id++)
        if (graph->nodes[id]->op == ANE_OP_INPUT)
            status =
                add_input(model, graph->nodes[id], &inputs[graph->nodes[id]->attributes.index]);
    if (!status)
        status = ane_coreml_write_steps(&model->program, walk, inputs, precision, &prediction);
    if (!status) add_outputs(model, prediction);
    free(inputs);
    return status;
}

static void put_metadata(void *metadata, const char *key, const char *value) {
    ane_protobuf_map_entry(metadata, METADATA_ENTRY, key, text_of(value));
}

static ane_status save(coreml_model *model, const ane_model *from, const char *path) {
    ane_text metadata = {0}, program = {0}, file = {0};
    ane_protobuf_string(&metadata, METADATA_SUMMARY, "Trained with ane-train.");
    ane_status status = ane_export_list_metadata(from, put_metadata, &metadata);
    ane_protobuf_message(&model->description, DESCRIPTION_METADATA, metadata);
    if (!status) status = ane_coreml_finish(&model->program, &program);

    ane_protobuf_integer(&file, MODEL_VERSION, SPECIFICATION_VERSION);
    ane_protobuf_message(&file, MODEL_DESCRIPTION, model->description);
    model->description = (ane_text){0};
    ane_protobuf_message(&file, MODEL_PROGRAM, program);
    if (!status) status = ane_text_status(&file);
    if (!status) status = ane_coreml_save_package(path, &file, &model->program.weights);
    ane_text_free(&file);
    return status;
}

ane_status ane_model_export_coreml(ane_model *model, const char *path, ane_precision precision) {
    ANE_REQUIRE(model);
    ANE_REQUIRE(path);
    if ((unsigned)precision > ANE_PRECISION_FP16)
        return ane_fail(ANE_E_ARGUMENT, "precision is not a value of its enum");
    coreml_model coreml = {.schema = &model->schema};
    ane_export_walk walk = {.format = "Core ML", .model = model};
    ane_status status = ane_export_list_steps(&walk, ANE_EXPORT_COLUMNS);
    if (!status)
        status = add_graph(&coreml, &walk,
                           precision == ANE_PRECISION_FP16 ? ANE_COREML_FP16 : ANE_COREML_FP32);
    if (!status) status = save(&coreml, model, path);
    ane_export_walk_free(&walk);
    ane_coreml_program_free(&coreml.program);
    ane_text_free(&coreml.description);
    ane_names_free(&coreml.input_names);
    return status;
}
