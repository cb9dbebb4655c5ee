#include "ane_train/mil/writer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"

// These are the two headers that others report to compile.
static const char HEADER[] =
    "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", \"3510.2.1\"}, "
    "{\"coremlc-version\", \"3505.4.1\"}, {\"coremltools-component-milinternal\", \"\"}, "
    "{\"coremltools-version\", \"9.0\"}})]\n{\n    func main<ios18>(";
static const char OLD_HEADER[] =
    "program(1.0)\n[buildInfo = dict<tensor<string, []>, tensor<string, []>>("
    "{{\"coremlc-version\", \"3505.4.1\"}})]\n{\n    func main<ios16>(";

// Arguments

ane_mil_arg ane_mil_bool(const char *key, bool value) {
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_BOOL, .ints = {value}};
}

ane_mil_arg ane_mil_int(const char *key, int value) {
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_INT, .ints = {value}};
}

ane_mil_arg ane_mil_ints(const char *key, const int *values, int count) {
    ane_mil_arg argument = {.key = key, .kind = ANE_MIL_ARG_INTS, .count = count};
    memcpy(argument.ints, values, (size_t)count * sizeof *values);
    return argument;
}

ane_mil_arg ane_mil_fp16(const char *key, float value) {
    float rounded = ane_half_to_float(ane_float_to_half(value));
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_FP16, .number = rounded};
}

ane_mil_arg ane_mil_string(const char *key, const char *value) {
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_STRING, .text = value};
}

ane_mil_arg ane_mil_variable(const char *key, const char *name) {
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_VARIABLE, .text = name};
}

ane_mil_arg ane_mil_tuple(const char *key, const char *const *names, int count) {
    return (ane_mil_arg){.key = key, .kind = ANE_MIL_ARG_TUPLE, .names = names, .count = count};
}

static bool same_value(const ane_mil_arg *a, const ane_mil_arg *b) {
    return a->kind == b->kind && a->count == b->count && a->number == b->number &&
           a->names == b->names && !memcmp(a->ints, b->ints, sizeof a->ints) &&
           (!a->text || !strcmp(a->text, b->text));
}

bool ane_mil_arg_equal(const ane_mil_arg *a, const ane_mil_arg *b) {
    return same_value(a, b) && !strcmp(a->key, b->key);
}

// Types and values

typedef struct {
    char text[128];
} phrase;

// The two dialects differ only in how they write a type of rank 0.
static phrase scalar_type(const ane_mil_writer *writer, const char *element) {
    phrase type;
    snprintf(type.text, sizeof type.text, writer->old_dialect ? "tensor<%s, []>" : "%s", element);
    return type;
}

// Gives a list such as "[1, 64]" between `before` and `after`.
static phrase integer_list(const char *before, const int *values, int count, const char *after) {
    phrase list;
    size_t used = (size_t)snprintf(list.text, sizeof list.text, "%s[", before);
    for (int i = 0; i < count; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, i ? ", %d" : "%d",
                                 values[i]);
    snprintf(list.text + used, sizeof list.text - used, "]%s", after);
    return list;
}

static phrase tensor_type(const ane_mil_writer *writer, ane_shape shape) {
    return integer_list(writer->fp32 ? "tensor<fp32, " : "tensor<fp16, ", shape.dims, shape.rank,
                        ">");
}

// Writes 1.5 as 0x1.8p+0. This avoids printf's %a, whose leading digit differs between C libraries
// and whose point follows the locale.
static void write_hex_float(ane_text *text, float value) {
    int exponent;
    float fraction = frexpf(fabsf(value), &exponent);
    char digits[8];
    int length = snprintf(digits, sizeof digits, ".%03x", (unsigned)(fraction * 0x2000) & 0xFFF);
    while (length > 0 && strchr(".0", digits[length - 1])) digits[--length] = '\0';
    if (fraction == 0)
        ane_text_printf(text, "0x0p+0");
    else
        ane_text_printf(text, "%s0x1%sp%+d", value < 0 ? "-" : "", digits, exponent - 1);
}

// Writes a constant's line up to its value. The caller adds the value and ")];".
static void start_constant(ane_mil_writer *writer, phrase type, const char *name) {
    ane_text_printf(&writer->body, "        %s %s = const()[name = %s(\"%s\"), val = %s(",
                    type.text, name, scalar_type(writer, "string").text, name, type.text);
}

static void declare_constant(ane_mil_writer *writer, const char *name, const ane_mil_arg *value) {
    ane_text *body = &writer->body;
    switch (value->kind) {
        case ANE_MIL_ARG_BOOL:
            start_constant(writer, scalar_type(writer, "bool"), name);
            ane_text_printf(body, "%s", value->ints[0] ? "true" : "false");
            break;
        case ANE_MIL_ARG_INT:
            start_constant(writer, scalar_type(writer, "int32"), name);
            ane_text_printf(body, "%d", value->ints[0]);
            break;
        case ANE_MIL_ARG_INTS:
            start_constant(writer, integer_list("tensor<int32, ", &value->count, 1, ">"), name);
            ane_text_printf(body, "%s", integer_list("", value->ints, value->count, "").text);
            break;
        case ANE_MIL_ARG_FP16:
            start_constant(writer, scalar_type(writer, "fp16"), name);
            write_hex_float(body, value->number);
            break;
        case ANE_MIL_ARG_STRING:
            start_constant(writer, scalar_type(writer, "string"), name);
            ane_text_printf(body, "\"%s\"", value->text);
            break;
        case ANE_MIL_ARG_VARIABLE:
        case ANE_MIL_ARG_TUPLE: return;  // These name what is declared already.
    }
    ane_text_printf(body, ")];\n");
}

// Statements

ane_mil_name ane_mil_write_constant(ane_mil_writer *writer, ane_mil_arg value) {
    size_t index = 0;
    while (index < writer->constant_count && !same_value(&writer->constants[index], &value))
        index++;
    ane_mil_name name;
    snprintf(name.text, sizeof name.text, "k%zu", index);
    if (index < writer->constant_count || writer->body.failed) return name;
    if (ane_reserve(&writer->constants, &writer->constant_capacity, index + 1, sizeof value)) {
        writer->body.failed = true;
        return name;
    }
    writer->constants[writer->constant_count++] = value;
    declare_constant(writer, name.text, &value);
    return name;
}

void ane_mil_write_weight(ane_mil_writer *writer, const char *name, ane_shape shape,
                          const char *path, size_t record) {
    start_constant(writer, tensor_type(writer, shape), name);
    ane_text_printf(&writer->body, "BLOBFILE(path = %s(\"@model_path/%s\"), offset = %s(%zu)))];\n",
                    scalar_type(writer, "string").text, path, scalar_type(writer, "uint64").text,
                    record);
}

static bool is_constant(const ane_mil_arg *argument) {
    return argument->kind != ANE_MIL_ARG_VARIABLE && argument->kind != ANE_MIL_ARG_TUPLE;
}

static void write_argument(ane_mil_writer *writer, const ane_mil_arg *argument) {
    ane_text *body = &writer->body;
    ane_text_printf(body, "%s = ", argument->key);
    if (is_constant(argument)) {
        ane_text_printf(body, "%s", ane_mil_write_constant(writer, *argument).text);
    } else if (argument->kind == ANE_MIL_ARG_VARIABLE) {
        ane_text_printf(body, "%s", argument->text);
    } else {
        for (int i = 0; i < argument->count; i++)
            ane_text_printf(body, "%s%s", i ? ", " : "(", argument->names[i]);
        ane_text_printf(body, ")");
    }
}

void ane_mil_write_op(ane_mil_writer *writer, const char *name, ane_shape shape, const char *op,
                      const ane_mil_arg *arguments, int count) {
    for (int i = 0; i < count; i++)
        if (is_constant(&arguments[i])) ane_mil_write_constant(writer, arguments[i]);
    ane_text *body = &writer->body;
    ane_text_printf(body, "        %s %s = %s(", tensor_type(writer, shape).text, name, op);
    for (int i = 0; i < count; i++) {
        if (i > 0) ane_text_printf(body, ", ");
        write_argument(writer, &arguments[i]);
    }
    ane_text_printf(body, ")[name = %s(\"%s\")];\n", scalar_type(writer, "string").text, name);
}

void ane_mil_write_input(ane_mil_writer *writer, const char *name, ane_shape shape) {
    ane_text_printf(&writer->inputs, "%s%s %s", writer->inputs.length ? ", " : "",
                    tensor_type(writer, shape).text, name);
}

void ane_mil_write_output(ane_mil_writer *writer, const char *name) {
    ane_text_printf(&writer->outputs, "%s%s", writer->outputs.length ? ", " : "", name);
}

static const char *or_empty(const char *text) {
    return text ? text : "";
}

ane_status ane_mil_writer_finish(const ane_mil_writer *writer, ane_text *text) {
    if (writer->inputs.failed || writer->body.failed || writer->outputs.failed)
        return ane_fail_memory();
    ane_text_printf(text, "%s%s) {\n%s    } -> (%s);\n%s}\n",
                    writer->old_dialect ? OLD_HEADER : HEADER, or_empty(writer->inputs.data),
                    or_empty(writer->body.data), or_empty(writer->outputs.data),
                    or_empty(writer->more_functions));
    return ane_text_status(text);
}

void ane_mil_writer_free(ane_mil_writer *writer) {
    ane_text_free(&writer->inputs);
    ane_text_free(&writer->body);
    ane_text_free(&writer->outputs);
    free(writer->constants);
}
