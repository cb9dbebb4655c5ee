// Parses MIL by recursive descent, with one token of look-ahead beyond the current one.
#include <stdlib.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/mil/lexer.h"

typedef struct {
    mil_lexer lexer;
    mil_token token, following;
    mil_tree *tree;
    mil_value **last_blob;
    int depth;
} parser;

// Tokens

static void advance(parser *p) {
    p->token = p->following;
    p->following = ane_mil_next_token(&p->lexer);
}

static bool spells(const mil_token *token, const char *text) {
    return token->length == strlen(text) && memcmp(token->start, text, token->length) == 0;
}

static bool at(const parser *p, const char *text) {
    return spells(&p->token, text);
}

static bool take(parser *p, const char *text) {
    if (!at(p, text)) return false;
    advance(p);
    return true;
}

static mil_phrase describe(const mil_token *token) {
    if (token->kind == MIL_TOKEN_END) return (mil_phrase){"the end of the text"};
    if (token->kind == MIL_TOKEN_BAD && token->start[0] == '"')
        return (mil_phrase){"a string that is never closed"};
    mil_phrase phrase = {"'"};
    size_t length = ANE_MIN(token->length, 40);
    for (size_t i = 0; i < length; i++) {
        char c = token->start[i];
        if (c < ' ' || c > '~') return (mil_phrase){"a byte that is not printable ASCII"};
        phrase.text[i + 1] = c;
    }
    phrase.text[length + 1] = '\'';
    return phrase;
}

#define unexpected(p, wanted) \
    ane_fail(ANE_E_FORMAT, "expected %s, found %s", wanted, describe(&(p)->token).text)

static ane_status expect(parser *p, const char *text) {
    if (take(p, text)) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "expected '%s', found %s", text, describe(&p->token).text);
}

// Nodes

static ane_status allocate(parser *p, size_t bytes, void *pointer) {
    if (p->tree->arena.bytes > MIL_MAX_TREE)
        return ane_fail(ANE_E_FORMAT,
                        "the program is too large to parse; put weights in a BLOBFILE");
    void *node = ane_mil_arena_alloc(&p->tree->arena, bytes);
    memcpy(pointer, &node, sizeof node);
    return node ? ANE_OK : ANE_E_MEMORY;
}

#define NEW(p, pointer) ANE_TRY(allocate(p, sizeof **(pointer), pointer))

// Copies the current token, without any quotes, and moves on.
static ane_status take_text(parser *p, const char **out) {
    size_t quote = p->token.kind == MIL_TOKEN_STRING;
    *out =
        ane_mil_arena_strndup(&p->tree->arena, p->token.start + quote, p->token.length - 2 * quote);
    advance(p);
    return *out ? ANE_OK : ANE_E_MEMORY;
}

static ane_status parse_name(parser *p, const char *wanted, const char **out) {
    if (p->token.kind != MIL_TOKEN_WORD) return unexpected(p, wanted);
    return take_text(p, out);
}

static ane_status descend(parser *p) {
    if (++p->depth <= MIL_MAX_DEPTH) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "nested more than %d deep", MIL_MAX_DEPTH);
}

static ane_status ascend(parser *p, const char *closer) {
    p->depth--;
    return expect(p, closer);
}

// Reads `item {"," item}` into the list at `head`. `parse_item` takes the parser and a link.
#define PARSE_LIST(p, head, parse_item)   \
    do {                                  \
        __typeof__(head) tail = (head);   \
        do {                              \
            ANE_TRY(parse_item(p, tail)); \
            tail = &(*tail)->next;        \
        } while (take(p, ","));           \
    } while (0)

// Types

static ane_status parse_whole(parser *p, const char *wanted, int64_t limit, int64_t *out) {
    if (p->token.kind != MIL_TOKEN_NUMBER) return unexpected(p, wanted);
    *out = 0;
    for (size_t i = 0; i < p->token.length; i++) {
        int digit = p->token.start[i] - '0';
        if (digit < 0 || digit > 9 || *out > (limit - digit) / 10) return unexpected(p, wanted);
        *out = *out * 10 + digit;
    }
    advance(p);
    return ANE_OK;
}

static ane_status parse_dim(parser *p, mil_shape *shape) {
    if (shape->rank == MIL_MAX_RANK)
        return ane_fail(ANE_E_FORMAT, "a tensor has more than %d axes", MIL_MAX_RANK);
    int64_t *dim = &shape->dims[shape->rank++];
    *dim = MIL_UNKNOWN;
    return take(p, "?") ? ANE_OK : parse_whole(p, "a dimension below 2^31", INT32_MAX, dim);
}

static ane_status parse_element(parser *p, const char *wanted, mil_element *out) {
    if (!ane_mil_element_parse(p->token.start, p->token.length, out)) return unexpected(p, wanted);
    advance(p);
    return ANE_OK;
}

static ane_status parse_tensor(parser *p, mil_type *type) {
    ANE_TRY(parse_element(p, "an element type such as fp16", &type->element));
    ANE_TRY(expect(p, ","));
    ANE_TRY(expect(p, "["));
    if (take(p, "]")) return ANE_OK;
    do {
        ANE_TRY(parse_dim(p, &type->shape));
    } while (take(p, ","));
    return expect(p, "]");
}

static ane_status parse_type(parser *p, mil_type **out);

static ane_status parse_members(parser *p, mil_type *type) {
    if (type->kind == MIL_TENSOR) return parse_tensor(p, type);
    if (type->kind == MIL_TUPLE) {
        PARSE_LIST(p, &type->members, parse_type);
        return ANE_OK;
    }
    ANE_TRY(parse_type(p, &type->members));
    if (type->kind == MIL_STATE) return ANE_OK;
    ANE_TRY(expect(p, ","));
    return type->kind == MIL_LIST ? parse_dim(p, &type->shape)
                                  : parse_type(p, &type->members->next);
}

static ane_status parse_type(parser *p, mil_type **out) {
    NEW(p, out);
    if (ane_mil_type_kind_parse(p->token.start, p->token.length, &(*out)->kind)) {
        advance(p);
        ANE_TRY(descend(p));
        ANE_TRY(expect(p, "<"));
        ANE_TRY(parse_members(p, *out));
        return ascend(p, ">");
    }
    if (!p->tree->first_bare_scalar.line) p->tree->first_bare_scalar = p->token.place;
    return parse_element(p, "a type", &(*out)->element);
}

// Values

static ane_status parse_literal(parser *p, mil_literal **out);

static ane_status parse_items(parser *p, mil_literal_kind kind, const char *closer,
                              mil_literal *literal) {
    literal->kind = kind;
    ANE_TRY(descend(p));
    if (kind == MIL_LITERAL_TUPLE || !at(p, closer)) PARSE_LIST(p, &literal->items, parse_literal);
    return ascend(p, closer);
}

static ane_status parse_literal(parser *p, mil_literal **out) {
    NEW(p, out);
    mil_literal *literal = *out;
    if (take(p, "[")) return parse_items(p, MIL_LITERAL_ARRAY, "]", literal);
    if (take(p, "(")) return parse_items(p, MIL_LITERAL_TUPLE, ")", literal);
    if (take(p, "{")) return parse_items(p, MIL_LITERAL_BRACES, "}", literal);
    if (at(p, "true") || at(p, "false")) {
        literal->kind = MIL_LITERAL_BOOL;
        literal->number = at(p, "true");
    } else if (p->token.kind == MIL_TOKEN_STRING) {
        literal->kind = MIL_LITERAL_STRING;
    } else if (p->token.kind != MIL_TOKEN_NUMBER && !at(p, "inf") && !at(p, "nan")) {
        return unexpected(p, "a value");
    }
    ANE_TRY(take_text(p, &literal->text));
    if (literal->kind == MIL_LITERAL_NUMBER) literal->number = ane_strtod(literal->text, NULL);
    return ANE_OK;
}

// Reads a value's type and the opening parenthesis after it.
static ane_status start_value(parser *p, mil_value **out) {
    NEW(p, out);
    (*out)->place = p->token.place;
    ANE_TRY(parse_type(p, &(*out)->type));
    return expect(p, "(");
}

static ane_status parse_blob_field(parser *p, const char *name, mil_token_kind kind,
                                   mil_value **out) {
    ANE_TRY(expect(p, name));
    ANE_TRY(expect(p, "="));
    ANE_TRY(start_value(p, out));
    if (p->token.kind != kind)
        return unexpected(p, kind == MIL_TOKEN_STRING ? "a path in quotes" : "an offset");
    ANE_TRY(parse_literal(p, &(*out)->literal));
    return expect(p, ")");
}

static ane_status parse_blob(parser *p, mil_value *value) {
    ANE_TRY(expect(p, "("));
    ANE_TRY(parse_blob_field(p, "path", MIL_TOKEN_STRING, &value->path));
    ANE_TRY(expect(p, ","));
    ANE_TRY(parse_blob_field(p, "offset", MIL_TOKEN_NUMBER, &value->offset));
    *p->last_blob = value;
    p->last_blob = &value->next_blob;
    return expect(p, ")");
}

static ane_status parse_value(parser *p, mil_value **out) {
    ANE_TRY(start_value(p, out));
    ANE_TRY(take(p, "BLOBFILE") ? parse_blob(p, *out) : parse_literal(p, &(*out)->literal));
    return expect(p, ")");
}

static ane_status parse_attribute(parser *p, mil_attribute **out) {
    NEW(p, out);
    ANE_TRY(parse_name(p, "an attribute's name", &(*out)->name));
    ANE_TRY(expect(p, "="));
    return parse_value(p, &(*out)->value);
}

static ane_status parse_attributes(parser *p, mil_attribute **out) {
    if (!take(p, "[")) return ANE_OK;
    PARSE_LIST(p, out, parse_attribute);
    return expect(p, "]");
}

// Statements

static ane_status new_variable(parser *p, mil_variable **out) {
    NEW(p, out);
    (*out)->index = p->tree->variable_count++;
    (*out)->place = p->token.place;
    return ANE_OK;
}

static ane_status parse_declaration(parser *p, mil_variable **out) {
    ANE_TRY(new_variable(p, out));
    ANE_TRY(parse_type(p, &(*out)->type));
    return parse_name(p, "a variable's name", &(*out)->name);
}

static ane_status parse_reference(parser *p, mil_operand **out) {
    NEW(p, out);
    (*out)->place = p->token.place;
    return parse_name(p, "a variable's name", &(*out)->name);
}

static ane_status parse_operand(parser *p, mil_operand **out) {
    if (p->token.kind != MIL_TOKEN_WORD || at(p, "true") || at(p, "false"))
        return unexpected(p, "a variable, or a value with its type such as bool(true)");
    if (!spells(&p->following, "(") && !spells(&p->following, "<")) return parse_reference(p, out);
    mil_variable *variable;
    mil_value *value;
    NEW(p, out);
    ANE_TRY(new_variable(p, &variable));
    ANE_TRY(parse_value(p, &value));
    variable->type = value->type;
    variable->value = value;
    (*out)->place = variable->place;
    (*out)->variable = variable;
    return ANE_OK;
}

static ane_status parse_argument(parser *p, mil_argument **out) {
    NEW(p, out);
    mil_argument *argument = *out;
    argument->place = p->token.place;
    ANE_TRY(parse_name(p, "a parameter's name", &argument->name));
    ANE_TRY(expect(p, "="));
    argument->is_tuple = take(p, "(");
    if (!argument->is_tuple) return parse_operand(p, &argument->operands);
    PARSE_LIST(p, &argument->operands, parse_operand);
    return expect(p, ")");
}

static ane_status parse_inputs(parser *p, mil_block *block) {
    ANE_TRY(expect(p, "("));
    if (!at(p, ")")) PARSE_LIST(p, &block->inputs, parse_declaration);
    return expect(p, ")");
}

static ane_status parse_body(parser *p, mil_block *block);

static ane_status parse_statement(parser *p, mil_statement **out) {
    NEW(p, out);
    mil_statement *statement = *out;
    if (!spells(&p->following, "(")) {
        PARSE_LIST(p, &statement->results, parse_declaration);
        ANE_TRY(expect(p, "="));
    }
    statement->place = p->token.place;
    ANE_TRY(parse_name(p, "an op", &statement->op));
    ANE_TRY(expect(p, "("));
    if (!at(p, ")")) PARSE_LIST(p, &statement->arguments, parse_argument);
    ANE_TRY(expect(p, ")"));
    ANE_TRY(parse_attributes(p, &statement->attributes));
    for (mil_block **block = &statement->blocks; at(p, "("); block = &(*block)->next) {
        NEW(p, block);
        (*block)->place = p->token.place;
        ANE_TRY(parse_inputs(p, *block));
        ANE_TRY(parse_body(p, *block));
    }
    for (mil_variable *result = statement->results; result; result = result->next)
        result->producer = statement;
    if (statement->results && strcmp(statement->op, "const") == 0)
        statement->results->value = ane_mil_attribute(statement->attributes, "val");
    return expect(p, ";");
}

static ane_status parse_body(parser *p, mil_block *block) {
    ANE_TRY(descend(p));
    ANE_TRY(expect(p, "{"));
    for (mil_statement **tail = &block->statements; !take(p, "}"); tail = &(*tail)->next)
        ANE_TRY(parse_statement(p, tail));
    ANE_TRY(expect(p, "->"));
    ANE_TRY(expect(p, "("));
    if (!at(p, ")")) PARSE_LIST(p, &block->results, parse_reference);
    return ascend(p, ")");
}

static ane_status parse_function(parser *p, mil_function **out) {
    NEW(p, out);
    mil_function *function = *out;
    function->body.place = p->token.place;
    ANE_TRY(expect(p, "func"));
    ANE_TRY(parse_name(p, "a function's name", &function->name));
    ANE_TRY(expect(p, "<"));
    ANE_TRY(parse_name(p, "an opset such as ios18", &function->opset));
    ANE_TRY(expect(p, ">"));
    ANE_TRY(parse_inputs(p, &function->body));
    ANE_TRY(parse_attributes(p, &function->attributes));
    ANE_TRY(parse_body(p, &function->body));
    return expect(p, ";");
}

static ane_status parse_program(parser *p) {
    ANE_TRY(expect(p, "program"));
    ANE_TRY(expect(p, "("));
    if (p->token.kind != MIL_TOKEN_NUMBER || !memchr(p->token.start, '.', p->token.length))
        return unexpected(p, "a version such as 1.3");
    ANE_TRY(take_text(p, &p->tree->version));
    ANE_TRY(expect(p, ")"));
    ANE_TRY(parse_attributes(p, &p->tree->attributes));
    ANE_TRY(expect(p, "{"));
    mil_function **tail = &p->tree->functions;
    do {
        ANE_TRY(parse_function(p, tail));
        tail = &(*tail)->next;
    } while (at(p, "func"));
    ANE_TRY(expect(p, "}"));
    return p->token.kind == MIL_TOKEN_END ? ANE_OK : unexpected(p, "the end of the text");
}

ane_status ane_mil_parse(const char *text, size_t size, mil_tree *out, mil_place *where) {
    *out = (mil_tree){0};
    *where = (mil_place){1, 1};
    if (size > MIL_MAX_TEXT)
        return ane_fail(ANE_E_FORMAT, "the text is over the limit of %d MiB", MIL_MAX_TEXT >> 20);
    parser p = {.lexer = {.at = text, .end = text + size, .place = *where},
                .tree = out,
                .last_blob = &out->blobs};
    advance(&p);
    advance(&p);
    ane_status status = parse_program(&p);
    *where = p.token.place;
    out->first_comment = p.lexer.first_comment;
    return status;
}
