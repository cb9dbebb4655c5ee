// Parses an option's value from text, and prints it as text.
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/support/options.h"
#include "cli/support/paths.h"

static const void **given;
static size_t given_count;

bool cli_given(const void *target) {
    for (size_t i = 0; i < given_count; i++)
        if (given[i] == target) return true;
    return false;
}

static void mark_given(const void *target) {
    given = cli_grow(given, given_count, sizeof *given);
    given[given_count++] = target;
}

const char *cli_word(const char *words, int index) {
    for (; words && index > 0; index--) {
        words = strchr(words, '|');
        if (words) words++;
    }
    return words ? cli_format("%.*s", (int)strcspn(words, "|"), words) : NULL;
}

bool cli_is_keyword(const char *word) {
    return *word >= 'a' && *word <= 'z';
}

// Returns -1 if `text` is none of the words.
static int word_position(const char *words, const char *text) {
    const char *word;
    for (int i = 0; (word = cli_word(words, i)); i++)
        if (cli_same_name(word, text)) return i;
    return -1;
}

static bool takes_auto(const cli_option *option) {
    return word_position(option->value, "auto") >= 0;
}

static const char *set_flag(const cli_option *option, const char *text) {
    int position = word_position("false|true|no|yes|off|on|0|1", text);
    if (position < 0) return cli_format("must be true or false, not \"%s\"", cli_safe(text));
    *(bool *)option->target = position % 2;
    return NULL;
}

static const char *set_choice(const cli_option *option, const char *text) {
    int position = word_position(option->value, text);
    if (position >= 0) {
        memcpy(option->target, &position, sizeof position);
        return NULL;
    }
    cli_guess guess = {.typed = text};
    ane_text message = {0};
    ane_text_printf(&message, "must be ");
    const char *word;
    for (int i = 0; (word = cli_word(option->value, i)); i++) {
        ane_text_printf(&message, "%s%s",
                        !i                               ? ""
                        : cli_word(option->value, i + 1) ? ", "
                                                         : " or ",
                        word);
        cli_guess_offer(&guess, word);
    }
    ane_text_printf(&message, ", not \"%s\"", cli_safe(text));
    if (guess.best) ane_text_printf(&message, "; did you mean %s?", guess.best);
    return cli_keep(&message);
}

static const char *set_seed(const cli_option *option, const char *text) {
    char *end;
    errno = 0;
    uint64_t seed = strtoull(text, &end, 10);
    bool zero_fraction = *end == '.' && !end[1 + strspn(end + 1, "0")];
    if (*text < '0' || *text > '9' || errno || (*end && !zero_fraction))
        return cli_format("must be a whole number from 0 to %" PRIu64 ", not \"%s\"", UINT64_MAX,
                          cli_safe(text));
    *(uint64_t *)option->target = seed;
    return NULL;
}

static double largest(const cli_option *option) {
    if (option->most != 0) return option->most;
    return option->type == CLI_INT ? INT_MAX : option->type == CLI_INT64 ? 1e15 : FLT_MAX;
}

static const char *set_number(const cli_option *option, const char *text) {
    bool whole = option->type != CLI_FLOAT;
    if (!whole && takes_auto(option) && cli_same_name(text, "auto")) {
        *(float *)option->target = ANE_AUTO;
        return NULL;
    }
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || isnan(number) || (whole && number != floor(number)))
        return cli_format("must be a %snumber, not \"%s\"%s", whole ? "whole " : "", cli_safe(text),
                          *end == ',' && !whole ? "; write decimals with a point" : "");
    if (number < option->least)
        return cli_format("must be at least %.15g, not %s", option->least, cli_safe(text));
    if (number > largest(option))
        return cli_format("must be at most %.15g, not %s", largest(option), cli_safe(text));
    if (option->type == CLI_INT) *(int *)option->target = (int)number;
    if (option->type == CLI_INT64) *(int64_t *)option->target = (int64_t)number;
    if (option->type == CLI_FLOAT) *(float *)option->target = (float)number;
    return NULL;
}

static const char *set_text(const cli_option *option, const char *text) {
    const char **target = option->target;
    if (option->type == CLI_PATH && !*text) return "must not be empty";
    int word = option->type == CLI_PATH ? word_position(option->value, text) : -1;
    // A keyword may be typed in any letter case, as "MNIST", unless a file has that name.
    if (word >= 0 && cli_is_keyword(cli_word(option->value, word)) && !ane_path_exists(text))
        text = cli_word(option->value, word);
    bool extends = option->type == CLI_LIST && cli_given(target) && **target;
    *target = extends ? cli_format("%s,%s", *target, text) : cli_format("%s", text);
    return NULL;
}

static const char *set(const cli_option *option, const char *text) {
    switch (option->type) {
        case CLI_FLAG: return set_flag(option, text);
        case CLI_CHOICE: return set_choice(option, text);
        case CLI_SEED: return set_seed(option, text);
        case CLI_INT:
        case CLI_INT64:
        case CLI_FLOAT: return set_number(option, text);
        case CLI_TEXT:
        case CLI_PATH:
        case CLI_LIST: return set_text(option, text);
    }
    return "has an unknown type";
}

const char *cli_option_set(const cli_option *option, const char *text) {
    const char *problem = set(option, text);
    if (!problem) mark_given(option->target);
    return problem;
}

const char *cli_option_text(const cli_option *option) {
    const void *target = option->target;
    switch (option->type) {
        case CLI_FLAG: return *(const bool *)target ? "true" : "false";
        case CLI_CHOICE: return cli_word(option->value, *(const int *)target);
        case CLI_SEED: return cli_format("%" PRIu64, *(const uint64_t *)target);
        case CLI_INT: return cli_format("%d", *(const int *)target);
        case CLI_INT64: return cli_format("%" PRId64, *(const int64_t *)target);
        case CLI_FLOAT:
            if (takes_auto(option) && *(const float *)target == ANE_AUTO) return "auto";
            return cli_format("%.9g", cli_short(*(const float *)target));
        case CLI_TEXT:
        case CLI_PATH:
        case CLI_LIST: return *(const char *const *)target;
    }
    return NULL;
}
