// MIL's syntax tree. Lists are linked through `next`, and all nodes live in the tree's arena.
#pragma once

#include "ane_train/base/text.h"
#include "ane_train/mil/arena.h"

enum {
    MIL_MAX_TEXT = 64 << 20,
    MIL_MAX_TREE = 512 << 20,  // This limits the bytes of all nodes.
    MIL_MAX_DEPTH = 32,        // This limits the nesting of types, literals and blocks.
    MIL_MAX_RANK = 8,
    MIL_UNKNOWN = -1,  // This stands for the dimension `?`.
};

typedef struct {
    int line, column;  // Both count from 1, and columns count bytes.
} mil_place;

typedef struct {
    int rank;
    int64_t dims[MIL_MAX_RANK];  // Each is at most INT32_MAX.
} mil_shape;

typedef enum { MIL_TENSOR, MIL_DICT, MIL_LIST, MIL_TUPLE, MIL_STATE } mil_type_kind;
typedef enum { MIL_FLOAT, MIL_INT, MIL_UINT, MIL_BOOL, MIL_STRING } mil_family;

typedef struct {
    mil_family family;
    int bits;  // This is 0 for bool and string.
} mil_element;

typedef struct mil_type {
    mil_type_kind kind;
    // A tensor has an element type and a shape. A scalar is a tensor of rank 0.
    mil_element element;
    mil_shape shape;           // A list keeps its length here.
    struct mil_type *members;  // These are the types inside a dict, list, tuple or state.
    struct mil_type *next;
} mil_type;

typedef enum {
    MIL_LITERAL_NUMBER,
    MIL_LITERAL_STRING,
    MIL_LITERAL_BOOL,
    MIL_LITERAL_ARRAY,   // [a, b]
    MIL_LITERAL_TUPLE,   // (a, b)
    MIL_LITERAL_BRACES,  // {a, b}: a dict, or one of its pairs.
} mil_literal_kind;

typedef struct mil_literal {
    mil_literal_kind kind;
    double number;     // A bool is 0 or 1.
    const char *text;  // A string without its quotes, or a number or bool as it was written.
    struct mil_literal *items, *next;
} mil_literal;

// `type(literal)`, or `type(BLOBFILE(path, offset))`.
typedef struct mil_value {
    mil_place place;
    mil_type *type;
    mil_literal *literal;  // This is NULL for a BLOBFILE.
    struct mil_value *path, *offset;
    struct mil_value *next_blob;
} mil_value;

typedef struct mil_attribute {
    const char *name;
    mil_value *value;
    struct mil_attribute *next;
} mil_attribute;

typedef struct mil_variable {
    const char *name;  // This is NULL for an inline operand.
    mil_place place;
    mil_type *type;
    size_t index;                    // This is less than the tree's variable_count.
    struct mil_statement *producer;  // This is NULL for an input or an inline operand.
    const mil_value *value;          // Only a constant or an inline operand has a value.
    struct mil_variable *next;
} mil_variable;

typedef struct mil_operand {
    const char *name;  // This is NULL if the operand is inline.
    mil_place place;
    // For a named operand, the checker sets this if the name is defined.
    const mil_variable *variable;
    struct mil_operand *next;
} mil_operand;

typedef struct mil_argument {
    const char *name;
    mil_place place;
    bool is_tuple;
    mil_operand *operands;
    struct mil_argument *next;
} mil_argument;

typedef struct mil_block {
    mil_place place;
    mil_variable *inputs;
    struct mil_statement *statements;
    mil_operand *results;
    struct mil_block *next;
} mil_block;

typedef struct mil_statement {
    const char *op;
    mil_place place;
    mil_variable *results;
    mil_argument *arguments;
    mil_attribute *attributes;
    mil_block *blocks;
    // The checker sets this if it knows the op and the statement is valid.
    const struct mil_call *call;
    struct mil_statement *next;
} mil_statement;

typedef struct mil_function {
    const char *name, *opset;
    mil_attribute *attributes;
    mil_block body;
    struct mil_function *next;
} mil_function;

typedef struct {
    const char *version;
    mil_attribute *attributes;
    mil_function *functions;
    mil_value *blobs;  // Every BLOBFILE in the order written, linked through `next_blob`.
    size_t variable_count;
    // This is the first type that is written `int32`, and not `tensor<int32, []>`. Its line is 0 if
    // there is none.
    mil_place first_bare_scalar;
    mil_place first_comment;  // Its line is 0 if there is none. The tree keeps no comments.
    mil_arena arena;
} mil_tree;

// Parses a text. A syntax error is ANE_E_FORMAT, with its cause as the message and its place in
// *where. Free the tree either way.
ane_status ane_mil_parse(const char *text, size_t size, mil_tree *out, mil_place *where);
void ane_mil_tree_free(mil_tree *tree);

typedef enum { MIL_DIALECT_1_0, MIL_DIALECT_1_3 } mil_dialect;

// Appends the program, laid out as Apple's compiler does.
ane_status ane_mil_print(const mil_tree *tree, mil_dialect dialect, ane_text *out);

// Small questions about nodes

// Gives the word that opens a type of this kind, such as "tensor".
const char *ane_mil_type_keyword(mil_type_kind kind);
// Finds the kind of type that a word opens. Gives false if it opens none.
bool ane_mil_type_kind_parse(const char *word, size_t length, mil_type_kind *out);

// A short text for a message. It is a struct so that a function can return it by value, and
// `f().text` can be passed straight to printf.
typedef struct {
    char text[128];
} mil_phrase;

mil_phrase ane_mil_element_name(mil_element element);
mil_phrase ane_mil_shape_name(const mil_shape *shape);
mil_phrase ane_mil_type_name(const mil_type *type);
// Reads an element type such as fp16. Gives false if `word` spells none.
bool ane_mil_element_parse(const char *word, size_t length, mil_element *out);

// Gives the number of elements of a static shape. A double is inexact beyond 2^53, but cannot
// overflow.
double ane_mil_shape_count(const mil_shape *shape);
bool ane_mil_shape_is_static(const mil_shape *shape);
bool ane_mil_shape_equal(const mil_shape *a, const mil_shape *b);
const mil_value *ane_mil_attribute(const mil_attribute *attributes, const char *name);
// Gives the function `main`, or the first function if there is none of that name.
const mil_function *ane_mil_main(const mil_tree *tree);
// Tells whether a path is relative and stays inside its folder.
bool ane_mil_path_is_inside(const char *path);
// Gives a BLOBFILE's path without "@model_path/", or NULL if the path is not inside that folder.
const char *ane_mil_blob_path(const mil_value *value);

static inline bool mil_is(const mil_type *type, mil_family family) {
    return type->kind == MIL_TENSOR && type->element.family == family;
}

static inline bool mil_is_fp16(const mil_type *type) {
    return mil_is(type, MIL_FLOAT) && type->element.bits == 16;
}

static inline bool mil_is_fp32(const mil_type *type) {
    return mil_is(type, MIL_FLOAT) && type->element.bits == 32;
}

static inline bool mil_is_int8(const mil_type *type) {
    return mil_is(type, MIL_INT) && type->element.bits == 8;
}

static inline bool mil_same_element(mil_element a, mil_element b) {
    return a.family == b.family && a.bits == b.bits;
}

// Gives the size of an axis counted from the end, where 1 is the last. Missing axes have size 1.
static inline int64_t mil_dim_from_end(const mil_shape *shape, int back) {
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}
