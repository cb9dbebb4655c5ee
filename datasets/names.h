// Keeps an ordered set of strings, such as classes, categories, columns or files.
#pragma once

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"

// Start it as {0}.
typedef struct {
    char **items;
    size_t count, capacity;
    int32_t *slots;  // This hash table holds positions plus 1, and 0 where it is empty.
    size_t slot_count;
} ane_names;

// Returns the position of the name, or -1.
int32_t ane_names_find(const ane_names *names, const char *text, size_t length);
// Does the same but, failing that, returns the first name that differs only in the case of ASCII
// letters. That second search covers only the start of a very long list.
int32_t ane_names_match(const ane_names *names, const char *text, size_t length);
// Looks up text from a user's file as ane_names_match() does, and gives its position or -1. The
// text may be Windows-1252, and its accents may be composed or not, whichever the names' are.
ane_status ane_names_look_up(const ane_names *names, const char *text, size_t length,
                             int32_t *position);
// Returns the name that differs from `text` by at most two bytes in one place, or NULL.
const char *ane_names_nearest(const ane_names *names, const char *text);
// Appends a copy unless the name is there. `position` may be NULL.
ane_status ane_names_add(ane_names *names, const char *text, size_t length, int32_t *position);
// Appends `count` whole numbers, from `first` upwards.
ane_status ane_names_add_range(ane_names *names, int first, int count);
ane_status ane_names_add_all(ane_names *names, const ane_names *more);
// Sorts as people would: without regard to case, and with numbers by value.
void ane_names_sort(ane_names *names);
void ane_names_free(ane_names *names);

typedef struct {
    char text[200];
} ane_data_phrase;

// Lists the first few names, for a message.
ane_data_phrase ane_names_phrase(const ane_names *names);
// Quotes the start of a user's text for a message, as one line of valid UTF-8.
ane_data_phrase ane_data_quote(const char *text, size_t length);

// These two ignore the locale.
static inline bool ane_data_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline char ane_data_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool ane_data_is_ascii(const char *text, size_t length);
// Appends text from a user's file as valid UTF-8 with composed accents.
void ane_data_clean_text(const char *text, size_t length, ane_text *out);
// Returns whether the `length` bytes are `word`, but for the case of ASCII letters.
bool ane_data_same_word(const char *text, size_t length, const char *word);
// Does the same for a list of words that ends in NULL.
bool ane_data_among_words(const char *text, size_t length, const char *const *words);
