#include "models/export/coreml_program.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "models/export/protobuf.h"

// These are the field numbers of MIL.proto.
enum { PROGRAM_VERSION = 1, PROGRAM_FUNCTION = 2 };
enum { FUNCTION_INPUT = 1, FUNCTION_OPSET = 2, FUNCTION_BLOCK = 3 };
enum { BLOCK_OUTPUT = 2, BLOCK_OPERATION = 3 };
enum { OPERATION_TYPE = 1, OPERATION_INPUT = 2, OPERATION_OUTPUT = 3, OPERATION_ATTRIBUTE = 5 };
enum { ARGUMENT_BINDING = 1, BINDING_NAME = 1, BINDING_VALUE = 2 };
enum { NAMED_NAME = 1, NAMED_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_LIST = 2, TYPE_DICTIONARY = 4 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_RANK = 2, TENSOR_TYPE_DIMENSION = 3 };
enum { LIST_TYPE_ELEMENT = 1, LIST_TYPE_LENGTH = 2 };
enum { DICTIONARY_TYPE_KEY = 1, DICTIONARY_TYPE_VALUE = 2 };
enum { DIMENSION_CONSTANT = 1, DIMENSION_SIZE = 1 };
enum { VALUE_TYPE = 2, VALUE_IMMEDIATE = 3, VALUE_BLOB = 5, BLOB_FILE = 1, BLOB_OFFSET = 2 };
enum { IMMEDIATE_TENSOR = 1, IMMEDIATE_LIST = 3, LIST_ITEM = 1 };
enum { TENSOR_FLOATS = 1, TENSOR_INTS = 2, TENSOR_BOOLS = 3, TENSOR_STRINGS = 4, TENSOR_BYTES = 7 };
enum { REPEATED_VALUES = 1 };

// coremltools puts a tensor in the blob from this many elements on, and a smaller one in the text.
enum { SMALLEST_IN_BLOB = 10 };

static const char OPSET[] = "CoreML5";
static const ane_shape SCALAR = {0};

// Each of the next functions returns a message, which the caller passes on or frees.

static ane_text dimension(int size) {
    ane_text constant = {0};
    ane_protobuf_integer(&constant, DIMENSION_SIZE, size);
    return ane_protobuf_wrap(DIMENSION_CONSTANT, constant);
}

static ane_text tensor_type(ane_coreml_type element, ane_shape shape) {
    ane_text tensor = {0};
    ane_protobuf_integer(&tensor, TENSOR_TYPE_ELEMENT, element);
    ane_protobuf_integer(&tensor, TENSOR_TYPE_RANK, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        ane_protobuf_message(&tensor, TENSOR_TYPE_DIMENSION, dimension(shape.dims[axis]));
    return ane_protobuf_wrap(TYPE_TENSOR, tensor);
}

static ane_text named_type(const char *name, ane_text type) {
    ane_text named = {0};
    ane_protobuf_string(&named, NAMED_NAME, name);
    ane_protobuf_message(&named, NAMED_TYPE, type);
    return named;
}

// `elements` is the message that `field` of TensorValue holds.
static ane_text immediate_value(ane_coreml_type type, ane_shape shape, unsigned field,
                                ane_text elements) {
    ane_text value = ane_protobuf_wrap(VALUE_TYPE, tensor_type(type, shape));
    ane_protobuf_message(&value, VALUE_IMMEDIATE,
                         ane_protobuf_wrap(IMMEDIATE_TENSOR, ane_protobuf_wrap(field, elements)));
    return value;
}

static ane_text string_value(const char *text) {
    ane_text elements = {0};
    ane_protobuf_string(&elements, REPEATED_VALUES, text);
    return immediate_value(ANE_COREML_STRING, SCALAR, TENSOR_STRINGS, elements);
}

static ane_text string_list_value(const char *const *items, int count) {
    ane_text type = ane_protobuf_wrap(LIST_TYPE_ELEMENT, tensor_type(ANE_COREML_STRING, SCALAR));
    ane_protobuf_message(&type, LIST_TYPE_LENGTH, dimension(count));
    ane_text list = {0}, value = ane_protobuf_wrap(VALUE_TYPE, ane_protobuf_wrap(TYPE_LIST, type));
    for (int i = 0; i < count; i++) ane_protobuf_message(&list, LIST_ITEM, string_value(items[i]));
    ane_protobuf_message(&value, VALUE_IMMEDIATE, ane_protobuf_wrap(IMMEDIATE_LIST, list));
    return value;
}

// Starts an operation, to which the caller adds the outputs.
static ane_text operation(const char *op, const char *name, const ane_coreml_argument *arguments) {
    ane_text message = {0};
    ane_protobuf_string(&message, OPERATION_TYPE, op);
    while (arguments && arguments->parameter) {
        const char *parameter = arguments->parameter;
        ane_text bindings = {0};
        for (; arguments->parameter && strcmp(arguments->parameter, parameter) == 0; arguments++) {
            ane_text binding = {0};
            ane_protobuf_string(&binding, BINDING_NAME, arguments->value.name);
            ane_protobuf_message(&bindings, ARGUMENT_BINDING, binding);
        }
        ane_protobuf_map_entry(&message, OPERATION_INPUT, parameter, bindings);
    }
    ane_protobuf_map_entry(&message, OPERATION_ATTRIBUTE, "name", string_value(name));
    return message;
}

// A NULL name is generated.
static ane_coreml_value new_value(ane_coreml_program *program, const char *name,
                                  ane_coreml_type type, ane_shape shape) {
    ane_coreml_value value = {.type = type, .shape = shape};
    if (name)
        snprintf(value.name, sizeof value.name, "%s", name);
    else
        snprintf(value.name, sizeof value.name, "_v%d", program->generated_names++);
    return value;
}

static ane_coreml_value put_operation(ane_coreml_program *program, ane_text message,
                                      ane_coreml_value result) {
    ane_protobuf_message(&message, OPERATION_OUTPUT,
                         named_type(result.name, tensor_type(result.type, result.shape)));
    ane_protobuf_message(&program->block, BLOCK_OPERATION, message);
    return result;
}

static ane_coreml_value put_constant(ane_coreml_program *program, ane_coreml_type type,
                                     ane_shape shape, ane_text value) {
    ane_coreml_value result = new_value(program, NULL, type, shape);
    ane_text message = operation("const", result.name, NULL);
    ane_protobuf_map_entry(&message, OPERATION_ATTRIBUTE, "val", value);
    return put_operation(program, message, result);
}

ane_coreml_value ane_coreml_operation(ane_coreml_program *program, const char *op,
                                      ane_coreml_type type, ane_shape shape,
                                      const ane_coreml_argument *arguments) {
    ane_coreml_value result = new_value(program, NULL, type, shape);
    return put_operation(program, operation(op, result.name, arguments), result);
}

ane_coreml_value ane_coreml_cast(ane_coreml_program *program, ane_coreml_value x,
                                 ane_coreml_type type) {
    if (x.type == type) return x;
    const char *name = type == ANE_COREML_INT32  ? "int32"
                       : type == ANE_COREML_FP16 ? "fp16"
                                                 : "fp32";
    return ane_coreml_operation(
        program, "cast", type, x.shape,
        ANE_COREML_ARGUMENTS({"x", x}, {"dtype", ane_coreml_string(program, name)}));
}

// Both types are stored little-endian, which is how every supported CPU holds them.
static void convert_floats(const float *values, size_t count, ane_coreml_type type, void *out) {
    if (type == ANE_COREML_FP16)
        ane_floats_to_halves(values, out, count, 1);
    else
        memcpy(out, values, count * sizeof *values);
}

ane_coreml_value ane_coreml_floats(ane_coreml_program *program, const float *values,
                                   ane_coreml_type type, ane_shape shape) {
    bool half = type == ANE_COREML_FP16;
    size_t count = ane_shape_count(shape), record = 0;
    size_t bytes = count * (half ? sizeof(ane_half) : sizeof(float));
    if (count < SMALLEST_IN_BLOB) {
        union {
            float floats[SMALLEST_IN_BLOB];
            ane_half halves[SMALLEST_IN_BLOB];
        } converted;
        convert_floats(values, count, type, &converted);
        ane_text elements = {0};
        ane_protobuf_bytes(&elements, REPEATED_VALUES, &converted, bytes);
        return put_constant(
            program, type, shape,
            immediate_value(type, shape, half ? TENSOR_BYTES : TENSOR_FLOATS, elements));
    }
    if (ane_mil_blob_add(&program->weights, half ? ANE_MIL_BLOB_FP16 : ANE_MIL_BLOB_FP32, bytes,
                         &record))
        program->block.failed = true;
    else
        convert_floats(values, count, type, ane_mil_blob_data(&program->weights, record));
    ane_text blob = {0}, value = ane_protobuf_wrap(VALUE_TYPE, tensor_type(type, shape));
    ane_protobuf_string(&blob, BLOB_FILE, "@model_path/weights/weight.bin");
    ane_protobuf_integer(&blob, BLOB_OFFSET, (int64_t)record);
    ane_protobuf_message(&value, VALUE_BLOB, blob);
    return put_constant(program, type, shape, value);
}

ane_coreml_value ane_coreml_float(ane_coreml_program *program, float value, ane_coreml_type type) {
    return ane_coreml_floats(program, &value, type, SCALAR);
}

static ane_coreml_value put_integers(ane_coreml_program *program, const int *values, int count,
                                     ane_coreml_type type, ane_shape shape) {
    ane_text elements = {0};
    for (int i = 0; i < count; i++) ane_protobuf_integer(&elements, REPEATED_VALUES, values[i]);
    unsigned field = type == ANE_COREML_BOOL ? TENSOR_BOOLS : TENSOR_INTS;
    return put_constant(program, type, shape, immediate_value(type, shape, field, elements));
}

ane_coreml_value ane_coreml_integers(ane_coreml_program *program, const int *values, int count) {
    return put_integers(program, values, count, ANE_COREML_INT32, ANE_SHAPE(count));
}

ane_coreml_value ane_coreml_integer(ane_coreml_program *program, int value) {
    return put_integers(program, &value, 1, ANE_COREML_INT32, SCALAR);
}

ane_coreml_value ane_coreml_bool(ane_coreml_program *program, bool value) {
    return put_integers(program, (int[]){value}, 1, ANE_COREML_BOOL, SCALAR);
}

ane_coreml_value ane_coreml_string(ane_coreml_program *program, const char *value) {
    return put_constant(program, ANE_COREML_STRING, SCALAR, string_value(value));
}

ane_coreml_value ane_coreml_input(ane_coreml_program *program, const char *name,
                                  ane_coreml_type type, ane_shape shape) {
    ane_protobuf_message(&program->inputs, FUNCTION_INPUT,
                         named_type(name, tensor_type(type, shape)));
    return new_value(program, name, type, shape);
}

void ane_coreml_output(ane_coreml_program *program, const char *name, ane_coreml_value value) {
    put_operation(program, operation("identity", name, ANE_COREML_ARGUMENTS({"x", value})),
                  new_value(program, name, value.type, value.shape));
    ane_protobuf_string(&program->block, BLOCK_OUTPUT, name);
}

void ane_coreml_classify(ane_coreml_program *program, ane_coreml_value probabilities,
                         const char *const *classes, const char *label_name,
                         const char *probabilities_name) {
    ane_text message =
        operation("classify", label_name, ANE_COREML_ARGUMENTS({"probabilities", probabilities}));
    ane_text list = string_list_value(classes, (int)ane_shape_count(probabilities.shape));
    ane_protobuf_map_entry(
        &message, OPERATION_INPUT, "classes",
        ane_protobuf_wrap(ARGUMENT_BINDING, ane_protobuf_wrap(BINDING_VALUE, list)));

    ane_text dictionary =
        ane_protobuf_wrap(DICTIONARY_TYPE_KEY, tensor_type(ANE_COREML_STRING, SCALAR));
    ane_protobuf_message(&dictionary, DICTIONARY_TYPE_VALUE, tensor_type(ANE_COREML_FP64, SCALAR));
    ane_protobuf_message(&message, OPERATION_OUTPUT,
                         named_type(label_name, tensor_type(ANE_COREML_STRING, SCALAR)));
    ane_protobuf_message(
        &message, OPERATION_OUTPUT,
        named_type(probabilities_name, ane_protobuf_wrap(TYPE_DICTIONARY, dictionary)));
    ane_protobuf_message(&program->block, BLOCK_OPERATION, message);
    ane_protobuf_string(&program->block, BLOCK_OUTPUT, label_name);
    ane_protobuf_string(&program->block, BLOCK_OUTPUT, probabilities_name);
}

ane_status ane_coreml_finish(ane_coreml_program *program, ane_text *out) {
    ane_text function = program->inputs;
    ane_protobuf_string(&function, FUNCTION_OPSET, OPSET);
    ane_protobuf_map_entry(&function, FUNCTION_BLOCK, OPSET, program->block);
    program->inputs = program->block = (ane_text){0};
    ane_protobuf_integer(out, PROGRAM_VERSION, 1);
    ane_protobuf_map_entry(out, PROGRAM_FUNCTION, "main", function);
    return ane_text_status(out);
}

void ane_coreml_program_free(ane_coreml_program *program) {
    ane_text_free(&program->inputs);
    ane_text_free(&program->block);
    ane_mil_blob_free(&program->weights);
}
