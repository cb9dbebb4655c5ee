// Writes a MIL program as text, the way that Apple's own compiler spells it: floats are
// hexadecimal, and every argument that is not a variable becomes a named constant.
//
//     ane_mil_writer writer = {0};
//     ane_mil_write_input(&writer, "x", ANE_SHAPE(1, 1, 32, 64));
//     ane_mil_write_op(&writer, "y", ANE_SHAPE(1, 1, 32, 64), "softmax",
//                      ANE_MIL_ARGS(ane_mil_int("axis", -1), ane_mil_variable("x", "x")));
//     ane_mil_write_output(&writer, "y");
//     status = ane_mil_writer_finish(&writer, &text);
//     ane_mil_writer_free(&writer);
//
// The writer checks nothing, because some probes need programs that break the rules.
#pragma once

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"

typedef struct {
    char text[32];
} ane_mil_name;

typedef enum {
    ANE_MIL_ARG_BOOL,
    ANE_MIL_ARG_INT,
    ANE_MIL_ARG_INTS,
    ANE_MIL_ARG_FP16,
    ANE_MIL_ARG_STRING,
    ANE_MIL_ARG_VARIABLE,
    ANE_MIL_ARG_TUPLE,
} ane_mil_arg_kind;

enum { ANE_MIL_MAX_INTS = 8 };

// A named argument of an op. Make one with the functions below. It borrows its strings.
typedef struct {
    const char *key;
    ane_mil_arg_kind kind;
    int count;  // The number of `ints` or of `names`.
    int ints[ANE_MIL_MAX_INTS];
    float number;
    const char *text;
    const char *const *names;
} ane_mil_arg;

ane_mil_arg ane_mil_bool(const char *key, bool value);
ane_mil_arg ane_mil_int(const char *key, int value);
// `count` is from 1 to ANE_MIL_MAX_INTS.
ane_mil_arg ane_mil_ints(const char *key, const int *values, int count);
// `value` is rounded to fp16, where it must be finite.
ane_mil_arg ane_mil_fp16(const char *key, float value);
ane_mil_arg ane_mil_string(const char *key, const char *value);
ane_mil_arg ane_mil_variable(const char *key, const char *name);
// Several variables, such as the `values` of concat.
ane_mil_arg ane_mil_tuple(const char *key, const char *const *names, int count);
bool ane_mil_arg_equal(const ane_mil_arg *a, const ane_mil_arg *b);

// Expands to an array of arguments and its length.
#define ANE_MIL_ARGS(...) \
    (ane_mil_arg[]){__VA_ARGS__}, (int)ANE_LENGTH(((ane_mil_arg[]){__VA_ARGS__}))

// A writer starts as {0}, or with its options set. It remembers a failed allocation, which
// ane_mil_writer_finish() reports.
typedef struct {
    bool old_dialect;  // Writes program(1.0) for ios16, in place of program(1.3) for ios18.
    bool fp32;         // Tensors that are written while this is set are fp32, not fp16.
    const char *more_functions;  // If not NULL, this text follows the main function.

    ane_text inputs, body, outputs;
    ane_mil_arg *constants;  // Constant number i is named k<i>.
    size_t constant_count, constant_capacity;
} ane_mil_writer;

// Inputs and outputs appear in the order of these calls.
void ane_mil_write_input(ane_mil_writer *writer, const char *name, ane_shape shape);
void ane_mil_write_output(ane_mil_writer *writer, const char *name);
// Returns the name of a constant that holds `value`, and declares it if no equal one exists.
// `value` is not a variable or a tuple, and its strings must outlive the writer.
ane_mil_name ane_mil_write_constant(ane_mil_writer *writer, ane_mil_arg value);
// Declares a constant whose data is at `record` in the blob file `path`.
void ane_mil_write_weight(ane_mil_writer *writer, const char *name, ane_shape shape,
                          const char *path, size_t record);
// Writes `name = op(arguments)`, after the constants that the arguments need. Arguments keep their
// order, so sort them by key, as Apple's compiler does.
void ane_mil_write_op(ane_mil_writer *writer, const char *name, ane_shape shape, const char *op,
                      const ane_mil_arg *arguments, int count);
// Appends the whole program to `text`.
ane_status ane_mil_writer_finish(const ane_mil_writer *writer, ane_text *text);
void ane_mil_writer_free(ane_mil_writer *writer);
