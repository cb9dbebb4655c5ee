// Checks that every name is defined once, and before it is used.
#include <string.h>

#include "ane_train/base/hash.h"
#include "ane_train/base/memory.h"
#include "ane_train/mil/check.h"

typedef struct {
    const mil_variable *variable;
    bool visible;  // A name is visible until its block ends.
} entry;

// A hash table with open addressing, never more than half full.
typedef struct {
    entry *entries;
    size_t capacity;
    mil_findings *findings;
} scope;

static entry *find(const scope *names, const char *name) {
    size_t at = (size_t)ane_hash_bytes((ane_hash){0}, name, strlen(name)).low;
    for (;; at++) {
        entry *slot = &names->entries[at % names->capacity];
        if (!slot->variable || strcmp(slot->variable->name, name) == 0) return slot;
    }
}

static bool is_reserved(const char *name) {
    static const char *const words[] = {"const", "func",  "program", "tensor", "list",    "dict",
                                        "tuple", "state", "true",    "false",  "BLOBFILE"};
    for (size_t i = 0; i < ANE_LENGTH(words); i++)
        if (strcmp(name, words[i]) == 0) return true;
    mil_element element;
    return ane_mil_element_parse(name, strlen(name), &element);
}

static void define(const scope *names, const mil_variable *variables) {
    for (const mil_variable *each = variables; each; each = each->next) {
        entry *slot = find(names, each->name);
        if (slot->visible)
            ane_mil_flag(names->findings, MIL_RULE_NAME, each->place,
                         "%s is already defined on line %d", each->name,
                         slot->variable->place.line);
        if (is_reserved(each->name))
            ane_mil_flag(names->findings, MIL_RULE_RESERVED_NAME, each->place,
                         "%s is a keyword or a type", each->name);
        *slot = (entry){each, true};
    }
}

static void hide(const scope *names, const mil_variable *variables) {
    for (const mil_variable *each = variables; each; each = each->next)
        find(names, each->name)->visible = false;
}

static void resolve(const scope *names, mil_operand *operands) {
    for (mil_operand *each = operands; each; each = each->next) {
        if (!each->name) continue;
        const entry *slot = find(names, each->name);
        if (slot->visible)
            each->variable = slot->variable;
        else
            ane_mil_flag(names->findings, MIL_RULE_NAME, each->place, "%s is not defined here",
                         each->name);
    }
}

static void check_block(const scope *names, mil_block *block) {
    define(names, block->inputs);
    for (mil_statement *each = block->statements; each; each = each->next) {
        for (mil_argument *argument = each->arguments; argument; argument = argument->next)
            resolve(names, argument->operands);
        for (mil_block *inner = each->blocks; inner; inner = inner->next) check_block(names, inner);
        define(names, each->results);
    }
    resolve(names, block->results);
    hide(names, block->inputs);
    for (mil_statement *each = block->statements; each; each = each->next)
        hide(names, each->results);
}

ane_status ane_mil_check_names(mil_checked *checked) {
    scope names = {.capacity = 2 * checked->tree.variable_count + 1,
                   .findings = &checked->findings};
    names.entries = ane_alloc(names.capacity, sizeof *names.entries);
    if (!names.entries) return ANE_E_MEMORY;
    for (mil_function *function = checked->tree.functions; function; function = function->next)
        check_block(&names, &function->body);
    free(names.entries);
    return ANE_OK;
}
