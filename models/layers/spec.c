#include "models/layers/spec.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/text.h"
#include "ane_train/graph/graph.h"

static void skip_spaces(const char **text) {
    *text += strspn(*text, " \t\r\n");
}

bool ane_spec_skip(const char **text, char mark) {
    skip_spaces(text);
    if (**text != mark) return false;
    if (mark) ++*text;
    return true;
}

static bool is_letter(char c) {
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

// Reads a word in lower case and without underscores, so that "Max_Pool" is "maxpool". A word that
// is too long is cut.
static bool read_word(const char **text, char word[ANE_SPEC_WORD]) {
    size_t length = 0;
    skip_spaces(text);
    for (; is_letter(**text) || (length && (**text == '_' || (**text >= '0' && **text <= '9')));
         ++*text)
        if (**text != '_' && length < ANE_SPEC_WORD - 1) word[length++] = (char)(**text | ' ');
    word[length] = '\0';
    return length > 0;
}

static bool expected(ane_graph *graph, const char *what, const char *text) {
    if (*text)
        ane_graph_fail(graph, ANE_E_ARGUMENT, "expected %s at \"%.24s\"", what, text);
    else
        ane_graph_fail(graph, ANE_E_ARGUMENT, "expected %s at its end", what);
    return false;
}

static bool read_value(const char **text, double *value) {
    const char *start = *text;
    char word[ANE_SPEC_WORD], *end;
    if (read_word(text, word)) {
        *value = strcmp(word, "true") == 0;
        if (*value != 0 || strcmp(word, "false") == 0) return true;
        *text = start;
        return false;
    }
    *value = ane_strtod(start, &end);
    *text = end;
    return end != start && isfinite(*value);
}

static bool read_argument(ane_spec_layer *layer, const char **text) {
    if (layer->count == ANE_SPEC_ARGUMENTS) return expected(layer->graph, "fewer arguments", *text);
    ane_spec_argument *argument = &layer->arguments[layer->count++];
    const char *start = *text;
    if (read_word(text, argument->key) && !ane_spec_skip(text, '='))
        return expected(layer->graph, "a number or KEY=NUMBER", start);
    start = *text;
    return read_value(text, &argument->value) || expected(layer->graph, "a number", start);
}

// After a comma, a number or KEY= cannot start a layer, so it is an argument of the current one.
static bool skip_to_argument(const char **text) {
    if (ane_spec_skip(text, ':')) return true;
    const char *after_comma = *text;
    if (!ane_spec_skip(&after_comma, ',')) return false;
    const char *ahead = after_comma;
    char word[ANE_SPEC_WORD];
    if (read_word(&ahead, word) ? !ane_spec_skip(&ahead, '=') : *ahead < '0' || *ahead > '9')
        return false;
    *text = after_comma;
    return true;
}

bool ane_spec_read_layer(ane_graph *graph, const char **text, ane_spec_layer *out) {
    *out = (ane_spec_layer){.graph = graph};
    if (!read_word(text, out->name)) return expected(graph, "a layer's name", *text);
    while (skip_to_argument(text))
        if (!read_argument(out, text)) return false;
    return true;
}

static int first_unused(const ane_spec_layer *layer, const char *key) {
    for (int i = 0; i < layer->count; i++)
        if (!layer->arguments[i].used && strcmp(layer->arguments[i].key, key) == 0) return i;
    return -1;
}

bool ane_spec_has_positional(const ane_spec_layer *layer) {
    return first_unused(layer, "") >= 0;
}

double ane_spec_number(ane_spec_layer *layer, const char *key, double fallback) {
    int found = first_unused(layer, key);
    if (found < 0) found = first_unused(layer, "");
    if (found < 0) return fallback;
    layer->arguments[found].used = true;
    return layer->arguments[found].value;
}

int ane_spec_integer(ane_spec_layer *layer, const char *key, int fallback, int least) {
    double value = ane_spec_number(layer, key, NAN);
    if (isnan(value) && fallback >= least) return fallback;
    if (value >= least && value <= INT32_MAX && value == floor(value)) return (int)value;
    ane_graph_fail(layer->graph, ANE_E_ARGUMENT, "%s needs a whole number from %d for \"%s\"",
                   layer->name, least, key);
    return least;
}

double ane_spec_keyed_number(ane_spec_layer *layer, const char *key, double fallback) {
    return first_unused(layer, key) < 0 ? fallback : ane_spec_number(layer, key, fallback);
}

bool ane_spec_flag(ane_spec_layer *layer, const char *key, bool fallback) {
    // A flag is never given by position, since "linear:256,10" is a mistake and not a bias.
    double value = ane_spec_keyed_number(layer, key, fallback);
    if (value != 0 && value != 1)
        ane_graph_fail(layer->graph, ANE_E_ARGUMENT, "%s: %s must be 0 or 1", layer->name, key);
    return value != 0;
}

void ane_spec_finish(const ane_spec_layer *layer) {
    for (int i = 0; i < layer->count; i++) {
        const ane_spec_argument *argument = &layer->arguments[i];
        if (argument->used) continue;
        if (*argument->key)
            ane_graph_fail(layer->graph, ANE_E_ARGUMENT,
                           "%s has no argument \"%s\", or has it twice", layer->name,
                           argument->key);
        else
            ane_graph_fail(layer->graph, ANE_E_ARGUMENT, "%s has too many arguments", layer->name);
    }
}
