#include "ane_train/mil/tree.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/memory.h"

static const char *const family_names[] = {[MIL_FLOAT] = "fp",
                                           [MIL_INT] = "int",
                                           [MIL_UINT] = "uint",
                                           [MIL_BOOL] = "bool",
                                           [MIL_STRING] = "string"};
static const char *const type_keywords[] = {[MIL_TENSOR] = "tensor",
                                            [MIL_DICT] = "dict",
                                            [MIL_LIST] = "list",
                                            [MIL_TUPLE] = "tuple",
                                            [MIL_STATE] = "state"};

const char *ane_mil_type_keyword(mil_type_kind kind) {
    return type_keywords[kind];
}

bool ane_mil_type_kind_parse(const char *word, size_t length, mil_type_kind *out) {
    for (mil_type_kind kind = 0; kind < ANE_LENGTH(type_keywords); kind++) {
        const char *keyword = type_keywords[kind];
        if (strlen(keyword) != length || memcmp(word, keyword, length) != 0) continue;
        *out = kind;
        return true;
    }
    return false;
}

void ane_mil_tree_free(mil_tree *tree) {
    ane_mil_arena_free(&tree->arena);
    *tree = (mil_tree){0};
}

mil_phrase ane_mil_element_name(mil_element element) {
    mil_phrase name;
    // A precision of 0 prints nothing for 0.
    snprintf(name.text, sizeof name.text, "%s%.0d", family_names[element.family], element.bits);
    return name;
}

mil_phrase ane_mil_shape_name(const mil_shape *shape) {
    mil_phrase name = {"["};
    for (int i = 0; i < shape->rank; i++) {
        size_t used = strlen(name.text), room = sizeof name.text - used - 1;
        const char *comma = i ? ", " : "";
        if (shape->dims[i] == MIL_UNKNOWN)
            snprintf(name.text + used, room, "%s?", comma);
        else
            snprintf(name.text + used, room, "%s%" PRId64, comma, shape->dims[i]);
    }
    name.text[strlen(name.text)] = ']';
    return name;
}

mil_phrase ane_mil_type_name(const mil_type *type) {
    mil_phrase name;
    if (type->kind != MIL_TENSOR) {
        snprintf(name.text, sizeof name.text, "a %s", type_keywords[type->kind]);
        return name;
    }
    mil_phrase element = ane_mil_element_name(type->element);
    if (type->shape.rank == 0) return element;
    snprintf(name.text, sizeof name.text, "tensor<%.8s, %.100s>", element.text,
             ane_mil_shape_name(&type->shape).text);
    return name;
}

// Reads a number of bits from 1 to 64, such as the 16 of fp16. Gives 0 for anything else.
static int parse_bits(const char *digits, size_t length) {
    if (length > 2 || (length && digits[0] == '0')) return 0;
    int bits = 0;
    for (size_t i = 0; i < length; i++) {
        if (digits[i] < '0' || digits[i] > '9') return 0;
        bits = bits * 10 + digits[i] - '0';
    }
    return bits <= 64 ? bits : 0;
}

bool ane_mil_element_parse(const char *word, size_t length, mil_element *out) {
    for (mil_family family = 0; family < ANE_LENGTH(family_names); family++) {
        size_t prefix = strlen(family_names[family]);
        if (length < prefix || memcmp(word, family_names[family], prefix) != 0) continue;
        *out = (mil_element){family, parse_bits(word + prefix, length - prefix)};
        if (family == MIL_FLOAT) return out->bits == 16 || out->bits == 32 || out->bits == 64;
        return family == MIL_BOOL || family == MIL_STRING ? length == prefix : out->bits != 0;
    }
    return false;
}

double ane_mil_shape_count(const mil_shape *shape) {
    double count = 1;
    for (int i = 0; i < shape->rank; i++) count *= (double)shape->dims[i];
    return count;
}

bool ane_mil_shape_is_static(const mil_shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] == MIL_UNKNOWN) return false;
    return true;
}

bool ane_mil_shape_equal(const mil_shape *a, const mil_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

const mil_value *ane_mil_attribute(const mil_attribute *attributes, const char *name) {
    for (; attributes; attributes = attributes->next)
        if (strcmp(attributes->name, name) == 0) return attributes->value;
    return NULL;
}

const mil_function *ane_mil_main(const mil_tree *tree) {
    for (const mil_function *function = tree->functions; function; function = function->next)
        if (strcmp(function->name, "main") == 0) return function;
    return tree->functions;
}

bool ane_mil_path_is_inside(const char *path) {
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (length == 0 || (length == 2 && strncmp(part, "..", 2) == 0)) return false;
        part += length;
        if (!*part) return true;
    }
}

const char *ane_mil_blob_path(const mil_value *value) {
    static const char prefix[] = "@model_path/";
    const char *path = value->path->literal->text;
    if (strncmp(path, prefix, strlen(prefix)) != 0) return NULL;
    return ane_mil_path_is_inside(path + strlen(prefix)) ? path + strlen(prefix) : NULL;
}
