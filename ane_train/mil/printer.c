#include <inttypes.h>
#include <string.h>

#include "ane_train/mil/tree.h"

typedef struct {
    ane_text *text;
    mil_dialect dialect;
} printer;

static void put(const printer *p, const char *text) {
    ane_text_append(p->text, text, strlen(text));
}

#define PRINT_LIST(p, T, head, print_item)                      \
    do {                                                        \
        for (const T *item = (head); item; item = item->next) { \
            print_item(p, item);                                \
            if (item->next) put(p, ", ");                       \
        }                                                       \
    } while (0)

static void print_type(const printer *p, const mil_type *type) {
    if (type->kind == MIL_TENSOR && type->shape.rank == 0 && p->dialect == MIL_DIALECT_1_3) {
        put(p, ane_mil_element_name(type->element).text);
        return;
    }
    ane_text_printf(p->text, "%s<", ane_mil_type_keyword(type->kind));
    PRINT_LIST(p, mil_type, type->members, print_type);
    if (type->kind == MIL_TENSOR)
        ane_text_printf(p->text, "%s, %s", ane_mil_element_name(type->element).text,
                        ane_mil_shape_name(&type->shape).text);
    else if (type->kind == MIL_LIST && type->shape.dims[0] == MIL_UNKNOWN)
        put(p, ", ?");
    else if (type->kind == MIL_LIST)
        ane_text_printf(p->text, ", %" PRId64, type->shape.dims[0]);
    put(p, ">");
}

static void print_literal(const printer *p, const mil_literal *literal) {
    static const char *const around[][2] = {
        [MIL_LITERAL_NUMBER] = {"", ""},  [MIL_LITERAL_STRING] = {"\"", "\""},
        [MIL_LITERAL_BOOL] = {"", ""},    [MIL_LITERAL_ARRAY] = {"[", "]"},
        [MIL_LITERAL_TUPLE] = {"(", ")"}, [MIL_LITERAL_BRACES] = {"{", "}"}};
    put(p, around[literal->kind][0]);
    if (literal->text) put(p, literal->text);
    PRINT_LIST(p, mil_literal, literal->items, print_literal);
    put(p, around[literal->kind][1]);
}

static void print_value(const printer *p, const mil_value *value) {
    print_type(p, value->type);
    put(p, "(");
    if (value->literal) {
        print_literal(p, value->literal);
    } else {
        put(p, "BLOBFILE(path = ");
        print_value(p, value->path);
        put(p, ", offset = ");
        print_value(p, value->offset);
        put(p, ")");
    }
    put(p, ")");
}

static void print_attribute(const printer *p, const mil_attribute *attribute) {
    ane_text_printf(p->text, "%s = ", attribute->name);
    print_value(p, attribute->value);
}

static void print_attributes(const printer *p, const char *before, const mil_attribute *list) {
    if (!list) return;
    ane_text_printf(p->text, "%s[", before);
    PRINT_LIST(p, mil_attribute, list, print_attribute);
    put(p, "]");
}

static void print_declaration(const printer *p, const mil_variable *variable) {
    print_type(p, variable->type);
    ane_text_printf(p->text, " %s", variable->name);
}

static void print_operand(const printer *p, const mil_operand *operand) {
    if (operand->name)
        put(p, operand->name);
    else
        print_value(p, operand->variable->value);
}

static void print_argument(const printer *p, const mil_argument *argument) {
    ane_text_printf(p->text, "%s = %s", argument->name, argument->is_tuple ? "(" : "");
    PRINT_LIST(p, mil_operand, argument->operands, print_operand);
    if (argument->is_tuple) put(p, ")");
}

static void new_line(const printer *p, int indent) {
    ane_text_printf(p->text, "\n%*s", 4 * indent, "");
}

static void print_statement(const printer *p, const mil_statement *statement, int indent);

// Prints a block's inputs, statements and results. `indent` is that of the closing brace.
static void print_block(const printer *p, const mil_block *block, const mil_attribute *attributes,
                        int indent) {
    put(p, "(");
    PRINT_LIST(p, mil_variable, block->inputs, print_declaration);
    put(p, ")");
    print_attributes(p, " ", attributes);
    put(p, " {");
    for (const mil_statement *each = block->statements; each; each = each->next)
        print_statement(p, each, indent + 1);
    new_line(p, indent);
    put(p, "} -> (");
    PRINT_LIST(p, mil_operand, block->results, print_operand);
    put(p, ")");
}

static void print_statement(const printer *p, const mil_statement *statement, int indent) {
    new_line(p, indent);
    PRINT_LIST(p, mil_variable, statement->results, print_declaration);
    ane_text_printf(p->text, "%s%s(", statement->results ? " = " : "", statement->op);
    PRINT_LIST(p, mil_argument, statement->arguments, print_argument);
    put(p, ")");
    print_attributes(p, "", statement->attributes);
    for (const mil_block *block = statement->blocks; block; block = block->next) {
        new_line(p, indent + 1);
        print_block(p, block, NULL, indent + 1);
    }
    put(p, ";");
}

// Apple has written 1.0 with ios15 to ios17, and 1.3 with ios17 and ios18. Any other opset becomes
// the one that has run on an ANE with that dialect.
static const char *opset_for(const printer *p, const char *opset) {
    bool is_old = strcmp(opset, "ios15") == 0 || strcmp(opset, "ios16") == 0;
    if (p->dialect == MIL_DIALECT_1_3) return is_old ? "ios18" : opset;
    return is_old || strcmp(opset, "ios17") == 0 ? opset : "ios16";
}

ane_status ane_mil_print(const mil_tree *tree, mil_dialect dialect, ane_text *out) {
    const printer p = {out, dialect};
    put(&p, dialect == MIL_DIALECT_1_0 ? "program(1.0)" : "program(1.3)");
    print_attributes(&p, "\n", tree->attributes);
    put(&p, "\n{");
    for (const mil_function *function = tree->functions; function; function = function->next) {
        new_line(&p, 1);
        ane_text_printf(out, "func %s<%s>", function->name, opset_for(&p, function->opset));
        print_block(&p, &function->body, function->attributes, 2);
        put(&p, ";");
    }
    put(&p, "\n}\n");
    return ane_text_status(out);
}
