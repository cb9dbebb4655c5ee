#include "datasets/names.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/hash.h"
#include "ane_train/base/unicode.h"

enum { QUOTED_BYTES = 40, LISTED_NAMES = 12, MOST_SEARCHED = 2048 };

// Returns the hash table's slot that holds the name, or the empty one where it belongs.
static int32_t *slot_of(const ane_names *names, const char *text, size_t length) {
    size_t mask = names->slot_count - 1;
    size_t at = (size_t)ane_hash_bytes((ane_hash){0}, text, length).low & mask;
    for (; names->slots[at]; at = (at + 1) & mask) {
        const char *item = names->items[names->slots[at] - 1];
        if (strnlen(item, length + 1) == length && memcmp(item, text, length) == 0) break;
    }
    return &names->slots[at];
}

static void fill_slots(ane_names *names) {
    memset(names->slots, 0, names->slot_count * sizeof *names->slots);
    for (size_t i = 0; i < names->count; i++)
        *slot_of(names, names->items[i], strlen(names->items[i])) = (int32_t)i + 1;
}

static ane_status make_room(ane_names *names) {
    ANE_TRY(ane_reserve(&names->items, &names->capacity, names->count + 1, sizeof *names->items));
    if (names->count * 2 < names->slot_count) return ANE_OK;
    size_t slot_count = ANE_MAX(names->slot_count * 2, 8);
    int32_t *slots = ane_alloc(slot_count, sizeof *slots);
    if (!slots) return ANE_E_MEMORY;
    free(names->slots);
    names->slots = slots;
    names->slot_count = slot_count;
    fill_slots(names);
    return ANE_OK;
}

int32_t ane_names_find(const ane_names *names, const char *text, size_t length) {
    return names->count ? *slot_of(names, text, length) - 1 : -1;
}

int32_t ane_names_match(const ane_names *names, const char *text, size_t length) {
    int32_t position = ane_names_find(names, text, length);
    for (size_t i = 0; position < 0 && i < ANE_MIN(names->count, MOST_SEARCHED); i++)
        if (ane_data_same_word(text, length, names->items[i])) position = (int32_t)i;
    return position;
}

bool ane_data_is_ascii(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (text[i] & 0x80) return false;
    return true;
}

void ane_data_clean_text(const char *text, size_t length, ane_text *out) {
    ane_text valid = {0};
    ane_utf8_repair(text, length, &valid);
    if (valid.failed)
        out->failed = true;
    else
        ane_utf8_compose(valid.data, valid.length, out);
    ane_text_free(&valid);
}

ane_status ane_names_look_up(const ane_names *names, const char *text, size_t length,
                             int32_t *position) {
    *position = ane_names_match(names, text, length);
    if (*position >= 0 || ane_data_is_ascii(text, length)) return ANE_OK;
    static void (*const spell[])(const char *, size_t, ane_text *) = {
        ane_utf8_repair, ane_utf8_compose, ane_utf8_decompose};
    ane_text spelling = {0};
    for (size_t i = 0; i < ANE_LENGTH(spell) && *position < 0 && !spelling.failed; i++) {
        ane_text next = {0};
        spell[i](i ? spelling.data : text, i ? spelling.length : length, &next);
        ane_text_free(&spelling);
        spelling = next;
        if (!next.failed) *position = ane_names_match(names, next.data, next.length);
    }
    ane_status status = ane_text_status(&spelling);
    ane_text_free(&spelling);
    return status;
}

const char *ane_names_nearest(const ane_names *names, const char *text) {
    enum { FURTHEST = 2 };
    const char *nearest = NULL;
    size_t length = strlen(text), least = FURTHEST + 1;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        size_t size = strlen(name), shorter = ANE_MIN(size, length), start = 0, end = 0;
        while (start < shorter && ane_data_lower(name[start]) == ane_data_lower(text[start]))
            start++;
        while (start + end < shorter && name[size - 1 - end] == text[length - 1 - end]) end++;
        size_t distance = ANE_MAX(size, length) - start - end;
        if (distance >= least || distance >= start + end) continue;
        least = distance;
        nearest = name;
    }
    return nearest;
}

ane_status ane_names_add(ane_names *names, const char *text, size_t length, int32_t *position) {
    int32_t found = ane_names_find(names, text, length);
    if (found < 0) {
        ANE_TRY(make_room(names));
        char *copy = ane_strndup(text, length);
        if (!copy) return ANE_E_MEMORY;
        found = (int32_t)names->count;
        *slot_of(names, text, length) = found + 1;
        names->items[names->count++] = copy;
    }
    if (position) *position = found;
    return ANE_OK;
}

ane_status ane_names_add_range(ane_names *names, int first, int count) {
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", first + i);
        ANE_TRY(ane_names_add(names, name, strlen(name), NULL));
    }
    return ANE_OK;
}

ane_status ane_names_add_all(ane_names *names, const ane_names *more) {
    for (size_t i = 0; i < more->count; i++)
        ANE_TRY(ane_names_add(names, more->items[i], strlen(more->items[i]), NULL));
    return ANE_OK;
}

// Compares the runs of digits at *a and *b by value, and steps past them.
static int compare_digits(const char **a, const char **b) {
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t a_length = strspn(*a, "0123456789"), b_length = strspn(*b, "0123456789");
    int order = a_length == b_length ? memcmp(*a, *b, a_length) : a_length < b_length ? -1 : 1;
    *a += a_length;
    *b += b_length;
    return order;
}

static int compare_words(const char *a, const char *b) {
    int order = 0;
    while (!order && (*a || *b)) {
        if (ane_data_is_digit(*a) && ane_data_is_digit(*b))
            order = compare_digits(&a, &b);
        else
            order = (uint8_t)ane_data_lower(*a++) - (uint8_t)ane_data_lower(*b++);
    }
    return order;
}

static bool read_number(const char *text, double *value) {
    if (!ane_data_is_digit(text[*text == '-'])) return false;
    char *end;
    *value = ane_strtod(text, &end);
    return !*end;
}

static int compare_names(const void *first, const void *second) {
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    double a_value = 0, b_value = 0;
    bool a_number = read_number(a, &a_value), b_number = read_number(b, &b_value);
    if (a_number != b_number) return a_number ? -1 : 1;
    if (a_number && a_value != b_value) return a_value < b_value ? -1 : 1;
    int order = compare_words(a, b);
    return order ? order : strcmp(a, b);
}

void ane_names_sort(ane_names *names) {
    if (!names->count) return;
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    fill_slots(names);
}

void ane_names_free(ane_names *names) {
    for (size_t i = 0; i < names->count; i++) free(names->items[i]);
    free(names->items);
    free(names->slots);
    *names = (ane_names){0};
}

ane_data_phrase ane_data_quote(const char *text, size_t length) {
    ane_data_phrase phrase = {"\""};
    size_t at = 0, used = 1;
    while (at < length && at < QUOTED_BYTES) {
        uint32_t code = 0;
        size_t size = ane_utf8_decode(text + at, length - at, &code);
        bool control = code < ' ' || (code >= 0x7F && code < 0xA0);
        used += ane_utf8_encode(!size || control ? '?' : code, phrase.text + used);
        at += ANE_MAX(size, 1);
    }
    snprintf(phrase.text + used, sizeof phrase.text - used, "%s\"", at < length ? "..." : "");
    return phrase;
}

ane_data_phrase ane_names_phrase(const ane_names *names) {
    enum { ROOM_FOR_THE_REST = 40 };
    ane_data_phrase phrase = {""};
    size_t used = 0, i = 0;
    for (; i < names->count && i < LISTED_NAMES; i++) {
        ane_data_phrase name = ane_data_quote(names->items[i], strlen(names->items[i]));
        if (used + strlen(name.text) + ROOM_FOR_THE_REST > sizeof phrase.text) break;
        used += (size_t)snprintf(phrase.text + used, sizeof phrase.text - used, "%s%.100s",
                                 i ? ", " : "", name.text);
    }
    if (i < names->count)
        snprintf(phrase.text + used, sizeof phrase.text - used, " and %zu more", names->count - i);
    return phrase;
}

bool ane_data_same_word(const char *text, size_t length, const char *word) {
    for (size_t i = 0; i < length; i++)
        if (!word[i] || ane_data_lower(text[i]) != ane_data_lower(word[i])) return false;
    return !word[length];
}

bool ane_data_among_words(const char *text, size_t length, const char *const *words) {
    for (; *words; words++)
        if (ane_data_same_word(text, length, *words)) return true;
    return false;
}
