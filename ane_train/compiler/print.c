// Spells statements as MIL text, the way that Apple's own compiler does: hex floats, sorted
// arguments, and a named constant for every parameter.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/fp16.h"
#include "ane_train/compiler/code.h"

static const char HEADER[] =
    "program(1.3)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", \"3510.2.1\"}, "
    "{\"coremlc-version\", \"3505.4.1\"}, {\"coremltools-component-milinternal\", \"\"}, "
    "{\"coremltools-version\", \"9.0\"}})]\n{\n    func main<ios18>(";
static const char OLD_HEADER[] =
    "program(1.0)\n[buildInfo = dict<tensor<string, []>, tensor<string, []>>("
    "{{\"coremlc-version\", \"3505.4.1\"}})]\n{\n    func main<ios16>(";

typedef struct {
    char text[16];
} name;

typedef struct {
    char text[72];
} phrase;

typedef struct {
    phrase type, value;
} constant;

typedef struct {
    const ane_code *code;
    bool old_dialect;
    ane_text *text;
    name *names;  // Of each statement's result. Empty for one that nothing needs.
    constant *constants;
    size_t constant_count, constant_capacity;
    int variable_count;
} printer;

// The dialects differ only in how they write a type of rank 0.
static phrase scalar_type(const printer *p, const char *element) {
    phrase type;
    snprintf(type.text, sizeof type.text, p->old_dialect ? "tensor<%s, []>" : "%s", element);
    return type;
}

static phrase tensor_type(const int *shape) {
    phrase type;
    snprintf(type.text, sizeof type.text, "tensor<fp16, [%d, %d, %d, %d]>", shape[0], shape[1],
             shape[2], shape[3]);
    return type;
}

static name numbered(char letter, int number) {
    name made;
    snprintf(made.text, sizeof made.text, "%c%d", letter, number);
    return made;
}

// Up to the constant's value, which the caller adds and follows with ")];".
static void start_constant(const printer *p, phrase type, name variable) {
    ane_text_printf(p->text, "        %s %s = const()[name = %s(\"%s\"), val = %s(", type.text,
                    variable.text, scalar_type(p, "string").text, variable.text, type.text);
}

// Prints the constant on its first use.
static name parameter(printer *p, phrase type, const char *value) {
    for (size_t i = 0; i < p->constant_count; i++)
        if (!strcmp(p->constants[i].type.text, type.text) &&
            !strcmp(p->constants[i].value.text, value))
            return numbered('k', (int)i);
    name variable = numbered('k', (int)p->constant_count);
    if (ane_reserve(&p->constants, &p->constant_capacity, p->constant_count + 1,
                    sizeof *p->constants)) {
        p->text->failed = true;
        return variable;
    }
    constant *entry = &p->constants[p->constant_count++];
    entry->type = type;
    snprintf(entry->value.text, sizeof entry->value.text, "%s", value);
    start_constant(p, type, variable);
    ane_text_printf(p->text, "%s)];\n", value);
    return variable;
}

static name boolean(printer *p, bool value) {
    return parameter(p, scalar_type(p, "bool"), value ? "true" : "false");
}

static name integer(printer *p, int value) {
    phrase digits;
    snprintf(digits.text, sizeof digits.text, "%d", value);
    return parameter(p, scalar_type(p, "int32"), digits.text);
}

static name integers(printer *p, const int *values, int count) {
    phrase type, list = {"["};
    snprintf(type.text, sizeof type.text, "tensor<int32, [%d]>", count);
    for (int i = 0; i < count; i++) {
        size_t used = strlen(list.text);
        snprintf(list.text + used, sizeof list.text - used, "%d%s", values[i],
                 i + 1 < count ? ", " : "]");
    }
    return parameter(p, type, list.text);
}

// C libraries differ in how %a normalises, and its point follows the locale.
static name half(printer *p, float value) {
    int exponent;
    float fraction = frexpf(fabsf(ane_half_to_float(ane_float_to_half(value))), &exponent);
    char digits[8];
    int length = snprintf(digits, sizeof digits, ".%03x", (unsigned)(fraction * 0x2000) & 0xFFF);
    while (length > 0 && strchr(".0", digits[length - 1])) digits[--length] = '\0';
    phrase hex = {"0x0p+0"};
    if (fraction != 0)
        snprintf(hex.text, sizeof hex.text, "%s0x1%sp%+d", value < 0 ? "-" : "", digits,
                 exponent - 1);
    return parameter(p, scalar_type(p, "fp16"), hex.text);
}

static name weight(printer *p, const ane_statement *statement) {
    name variable = numbered('w', p->variable_count++);
    start_constant(p, tensor_type(statement->shape), variable);
    ane_text_printf(p->text, "BLOBFILE(path = %s(\"@model_path/%s\"), offset = %s(%zu)))];\n",
                    scalar_type(p, "string").text, ANE_BLOB_PATH, scalar_type(p, "uint64").text,
                    statement->record);
    return variable;
}

enum { MOST_ARGUMENTS = 7 };

typedef struct {
    int count;
    const char *keywords[MOST_ARGUMENTS];
    name values[MOST_ARGUMENTS];
} arguments;

static void pass(arguments *list, const char *keyword, name value) {
    list->keywords[list->count] = keyword;
    list->values[list->count++] = value;
}

static void pass_convolution(printer *p, arguments *list, name filters) {
    pass(list, "dilations", integers(p, (int[]){1, 1}, 2));
    pass(list, "groups", integer(p, 1));
    pass(list, "pad", integers(p, (int[]){0, 0, 0, 0}, 4));
    pass(list, "pad_type", parameter(p, scalar_type(p, "string"), "\"valid\""));
    pass(list, "strides", integers(p, (int[]){1, 1}, 2));
    pass(list, "weight", filters);
}

// All that come before the operands x and y.
static arguments parameters_of(printer *p, const ane_statement *statement) {
    arguments list = {0};
    const int *numbers = statement->numbers;
    switch (statement->op) {
        case ANE_CODE_RESHAPE: pass(&list, "shape", integers(p, statement->shape, 4)); break;
        case ANE_CODE_TRANSPOSE: pass(&list, "perm", integers(p, (int[]){0, 1, 3, 2}, 4)); break;
        case ANE_CODE_SOFTMAX: pass(&list, "axis", integer(p, -1)); break;
        case ANE_CODE_CONV: pass_convolution(p, &list, p->names[statement->arguments[1]]); break;
        case ANE_CODE_SLICE:
            pass(&list, "begin", integers(p, (int[]){0, numbers[0], 0, 0}, 4));
            pass(&list, "size", integers(p, statement->shape, 4));
            break;
        case ANE_CODE_CONCAT:
            pass(&list, "axis", integer(p, numbers[0]));
            pass(&list, "interleave", boolean(p, false));
            break;
        case ANE_CODE_SUM:
            pass(&list, "axes", integers(p, (int[]){numbers[0] == 3 ? -1 : numbers[0]}, 1));
            pass(&list, "keep_dims", boolean(p, true));
            break;
        case ANE_CODE_MATMUL:
            pass(&list, "transpose_x", boolean(p, numbers[0]));
            pass(&list, "transpose_y", boolean(p, numbers[1]));
            break;
        default: break;
    }
    return list;
}

static name port_name(const printer *p, int port) {
    name made;
    snprintf(made.text, sizeof made.text, "%s", p->code->ports[port].name);
    return made;
}

static name operation(printer *p, const ane_statement *statement) {
    static const char *const ops[ANE_CODE_OPS] = {
        [ANE_CODE_RESHAPE] = "reshape", [ANE_CODE_TRANSPOSE] = "transpose",
        [ANE_CODE_CONCAT] = "concat",   [ANE_CODE_SLICE] = "slice_by_size",
        [ANE_CODE_ADD] = "add",         [ANE_CODE_SUB] = "sub",
        [ANE_CODE_MUL] = "mul",         [ANE_CODE_POW] = "pow",
        [ANE_CODE_RELU] = "relu",       [ANE_CODE_TANH] = "tanh",
        [ANE_CODE_SIGMOID] = "sigmoid", [ANE_CODE_SOFTMAX] = "softmax",
        [ANE_CODE_SUM] = "reduce_sum",  [ANE_CODE_MATMUL] = "matmul",
        [ANE_CODE_CONV] = "conv"};
    arguments list = parameters_of(p, statement);
    name variable = statement->output ? port_name(p, p->code->input_count + statement->output - 1)
                                      : numbered('t', p->variable_count++);
    ane_text_printf(p->text, "        %s %s = %s(", tensor_type(statement->shape).text,
                    variable.text, ops[statement->op]);
    for (int i = 0; i < list.count; i++)
        ane_text_printf(p->text, "%s = %s, ", list.keywords[i], list.values[i].text);
    const char *x = p->names[statement->arguments[0]].text;
    const char *y = p->names[statement->arguments[1]].text;
    if (statement->op == ANE_CODE_CONCAT)
        ane_text_printf(p->text, "values = (%s, %s)", x, y);
    else if (statement->argument_count == 2 && statement->op != ANE_CODE_CONV)
        ane_text_printf(p->text, "x = %s, y = %s", x, y);
    else
        ane_text_printf(p->text, "x = %s", x);
    ane_text_printf(p->text, ")[name = %s(\"%s\")];\n", scalar_type(p, "string").text,
                    variable.text);
    return variable;
}

static name print_statement(printer *p, const ane_statement *statement) {
    switch (statement->op) {
        case ANE_CODE_INPUT: return port_name(p, statement->numbers[0]);
        case ANE_CODE_WEIGHT: return weight(p, statement);
        case ANE_CODE_SCALAR: return half(p, statement->scalar);
        default: return operation(p, statement);
    }
}

static void print_body(printer *p) {
    const ane_code *code = p->code;
    const name needed = {"?"};
    for (int id = code->statement_count - 1; id >= 0; id--) {
        const ane_statement *statement = &code->statements[id];
        if (statement->output) p->names[id] = needed;
        for (int i = 0; *p->names[id].text && i < statement->argument_count; i++)
            p->names[statement->arguments[i]] = needed;
    }
    for (int id = 0; id < code->statement_count; id++)
        if (*p->names[id].text) p->names[id] = print_statement(p, &code->statements[id]);
}

ane_status ane_code_print(const ane_code *code, bool old_dialect, ane_text *text) {
    printer p = {.code = code, .old_dialect = old_dialect, .text = text};
    p.names = ane_alloc((size_t)code->statement_count, sizeof *p.names);
    if (!p.names) return ANE_E_MEMORY;
    ane_text_printf(text, "%s", old_dialect ? OLD_HEADER : HEADER);
    for (int i = 0; i < code->input_count; i++) {
        const int *dims = code->ports[i].dims;
        ane_text_printf(text, "%s%s %s", i ? ", " : "",
                        tensor_type((int[]){1, dims[0], dims[1], dims[2]}).text,
                        code->ports[i].name);
    }
    ane_text_printf(text, ") {\n");
    print_body(&p);
    ane_text_printf(text, "    } -> (");
    for (int i = 0; i < code->output_count; i++)
        ane_text_printf(text, "%s%s", i ? ", " : "", code->ports[code->input_count + i].name);
    ane_text_printf(text, ");\n}\n");
    free(p.constants);
    free(p.names);
    return ane_text_status(text);
}
