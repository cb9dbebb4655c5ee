// An ordered set of strings: classes, categories, columns, files.
#pragma once

#include "ane_train/base/memory.h"

// Starts as {0}.
typedef struct {
    char **items;
    size_t count, capacity;
    int32_t *slots;  // A hash table of positions plus 1.
    size_t slot_count;
} ane_names;

// The position of the name, or -1.
int32_t ane_names_find(const ane_names *names, const char *text, size_t length);
// The same, but failing that the first that differs only in the case of ASCII letters. A very long
// list is searched that way only at its start.
int32_t ane_names_match(const ane_names *names, const char *text, size_t length);
// Appends a copy unless the name is there. `position` may be NULL.
ane_status ane_names_add(ane_names *names, const char *text, size_t length, int32_t *position);
// Appends `count` whole numbers, from `first` upwards.
ane_status ane_names_add_range(ane_names *names, int first, int count);
ane_status ane_names_add_all(ane_names *names, const ane_names *more);
// As people would: without regard to case, and with numbers by value.
void ane_names_sort(ane_names *names);
void ane_names_free(ane_names *names);

typedef struct {
    char text[200];
} ane_data_phrase;

// The first few names, for a message.
ane_data_phrase ane_names_phrase(const ane_names *names);
// The start of a user's text in quotes, for a message: one line of valid UTF-8.
ane_data_phrase ane_quote(const char *text, size_t length);

// These follow no locale.
static inline bool ane_data_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline char ane_data_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

// Whether the `length` bytes are `word`, but for the case of ASCII letters.
bool ane_data_same_word(const char *text, size_t length, const char *word);
// The same, for any of a list of words that ends in NULL.
bool ane_data_among_words(const char *text, size_t length, const char *const *words);
