// Writes a Core ML program: the operations of one function, in the protocol buffers of MIL.proto
// and the operation set CoreML5, and a blob for the weights.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/mil/blob.h"

// These are the codes of MIL.proto's DataType.
typedef enum {
    ANE_COREML_BOOL = 1,
    ANE_COREML_STRING = 2,
    ANE_COREML_FP16 = 10,
    ANE_COREML_FP32 = 11,
    ANE_COREML_FP64 = 12,
    ANE_COREML_INT32 = 23,
} ane_coreml_type;

// Generated names start with an underscore, so that they differ from those of inputs and outputs.
typedef struct {
    char name[64];
    ane_coreml_type type;
    ane_shape shape;
} ane_coreml_value;

// A list of arguments ends at a NULL parameter. A parameter that takes several values is repeated.
typedef struct {
    const char *parameter;
    ane_coreml_value value;
} ane_coreml_argument;

#define ANE_COREML_ARGUMENTS(...) ((const ane_coreml_argument[]){__VA_ARGS__, {0}})

// A program starts as {0}. It remembers a failed allocation, which ane_coreml_finish() reports.
typedef struct {
    ane_text inputs;  // These are fields of the message Function.
    ane_text block;   // These are the fields of the message Block.
    ane_mil_blob weights;
    int generated_names;
} ane_coreml_program;

ane_coreml_value ane_coreml_input(ane_coreml_program *program, const char *name,
                                  ane_coreml_type type, ane_shape shape);
void ane_coreml_output(ane_coreml_program *program, const char *name, ane_coreml_value value);
// Makes two outputs of `probabilities`: the likeliest of `classes`, and a dictionary from each
// class to its probability.
void ane_coreml_classify(ane_coreml_program *program, ane_coreml_value probabilities,
                         const char *const *classes, const char *label_name,
                         const char *probabilities_name);

// These add constants. `type` is ANE_COREML_FP16 or ANE_COREML_FP32.
ane_coreml_value ane_coreml_floats(ane_coreml_program *program, const float *values,
                                   ane_coreml_type type, ane_shape shape);
ane_coreml_value ane_coreml_float(ane_coreml_program *program, float value, ane_coreml_type type);
ane_coreml_value ane_coreml_integers(ane_coreml_program *program, const int *values, int count);
ane_coreml_value ane_coreml_integer(ane_coreml_program *program, int value);
ane_coreml_value ane_coreml_bool(ane_coreml_program *program, bool value);
ane_coreml_value ane_coreml_string(ane_coreml_program *program, const char *value);

// Adds an operation whose result has this type and shape.
ane_coreml_value ane_coreml_operation(ane_coreml_program *program, const char *op,
                                      ane_coreml_type type, ane_shape shape,
                                      const ane_coreml_argument *arguments);
// Converts x to fp16, fp32 or int32, unless it has that type.
ane_coreml_value ane_coreml_cast(ane_coreml_program *program, ane_coreml_value x,
                                 ane_coreml_type type);

// Appends the message Program to `out`, which the caller frees whatever the status.
ane_status ane_coreml_finish(ane_coreml_program *program, ane_text *out);
void ane_coreml_program_free(ane_coreml_program *program);
