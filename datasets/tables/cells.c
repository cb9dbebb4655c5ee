#include "datasets/tables/cells.h"

#include <math.h>
#include <string.h>

#include "datasets/dataset.h"

enum { LONGEST_NUMBER = 80, EXACT_DIGITS = 15 };

static bool take(ane_table_cell *cell, const char *prefix) {
    if (!cell->length || *cell->text != *prefix) return false;
    size_t size = strlen(prefix);
    if (size > cell->length || memcmp(cell->text, prefix, size) != 0) return false;
    cell->text += size;
    cell->length -= size;
    return true;
}

static bool take_any(ane_table_cell *cell, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (take(cell, *prefixes)) return true;
    return false;
}

static bool take_space(ane_table_cell *cell) {
    static const char *const spaces[] = {" ", "\u00A0", "\u202F", "\u2009", "\xA0", NULL};
    return take_any(cell, spaces);
}

static bool take_currency(ane_table_cell *cell) {
    static const char *const signs[] = {"$", "\u20AC", "\u00A3", "\u00A5", "\x80", "\xA3", NULL};
    return take_any(cell, signs);
}

static bool take_minus(ane_table_cell *cell) {
    static const char *const signs[] = {"-", "\u2212", "\u2013", NULL};
    return take_any(cell, signs);
}

// This holds a number in the spelling that strtod() reads.
typedef struct {
    char text[LONGEST_NUMBER + 8];
    size_t length;
} spelling;

static size_t take_digits(ane_table_cell *cell, spelling *plain) {
    size_t count = 0;
    for (; cell->length && ane_data_is_digit(*cell->text); cell->length--, count++)
        plain->text[plain->length++] = *cell->text++;
    return count;
}

static void take_groups(ane_table_cell *cell, char mark, spelling *plain) {
    for (;;) {
        ane_table_cell rest = *cell;
        size_t length = plain->length;
        bool separated = take(&rest, mark == '.' ? "," : ".") || take(&rest, "'") ||
                         take(&rest, "\u2019") || take_space(&rest);
        if (!separated || take_digits(&rest, plain) != 3) {
            plain->length = length;
            return;
        }
        *cell = rest;
    }
}

static bool take_magnitude(ane_table_cell *cell, char mark, double *out) {
    spelling plain;
    plain.length = 0;
    size_t digits = take_digits(cell, &plain);
    if (digits >= 1 && digits <= 3 && plain.text[0] != '0') take_groups(cell, mark, &plain);
    if (take(cell, mark == '.' ? "." : ",")) {
        plain.text[plain.length++] = '.';
        digits += take_digits(cell, &plain);
    }
    if (digits && (take(cell, "e") || take(cell, "E"))) {
        plain.text[plain.length++] = 'e';
        if (!take(cell, "+") && take_minus(cell)) plain.text[plain.length++] = '-';
        if (!take_digits(cell, &plain)) return false;
    }
    plain.text[plain.length] = '\0';
    *out = ane_strtod(plain.text, NULL);
    return digits > 0;
}

// Reads a plain number of up to 15 digits, which most cells are. Its digits and the power of ten
// are both exact as doubles, so one division gives the correctly rounded value.
static bool read_short(ane_table_cell cell, char mark, double *out) {
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    size_t start = *cell.text == '-', decimals = 0;
    if (cell.length - start > EXACT_DIGITS || !ane_data_is_digit(cell.text[cell.length - 1]))
        return false;
    int64_t whole = 0;
    for (size_t i = start; i < cell.length; i++) {
        if (ane_data_is_digit(cell.text[i]))
            whole = whole * 10 + (cell.text[i] - '0');
        else if (cell.text[i] == mark && !decimals)
            decimals = cell.length - 1 - i;
        else
            return false;
    }
    *out = (double)(start ? -whole : whole) / powers[decimals];
    return true;
}

bool ane_table_cell_number(ane_table_cell cell, char mark, double *out) {
    if (!cell.length || cell.length > LONGEST_NUMBER) return false;
    if (read_short(cell, mark, out)) return true;
    take(&cell, "'");  // An apostrophe keeps a spreadsheet from reformatting it.
    bool bracketed = take(&cell, "("), negative = !take(&cell, "+") && take_minus(&cell);
    if (take_currency(&cell)) {
        take_space(&cell);
        negative = negative || take_minus(&cell);
    }
    if (!take_magnitude(&cell, mark, out)) return false;
    take_space(&cell);
    if (!take_currency(&cell) && take(&cell, "%")) *out /= 100;
    if (bracketed && (negative || !take(&cell, ")"))) return false;
    if (bracketed || negative) *out = 0 - *out;
    return !cell.length && fabs(*out) <= ANE_DATA_LARGEST_VALUE;
}

bool ane_table_cell_any_number(ane_table_cell cell, double *out) {
    return ane_table_cell_number(cell, '.', out) || ane_table_cell_number(cell, ',', out);
}

bool ane_table_cell_is_number(ane_table_cell cell) {
    double value;
    return ane_table_cell_any_number(cell, &value);
}

bool ane_table_cell_is_missing(ane_table_cell cell) {
    static const char *const words[] = {"",     "NA",      "N/A",     "NaN",   "null",   "?",
                                        "<NA>", "#N/A",    "#DIV/0!", "#NUM!", "#NAME?", "#REF!",
                                        "Inf",  "#VALUE!", "-Inf",    NULL};
    return ane_data_among_words(cell.text, cell.length, words);
}

bool ane_table_cell_is_placeholder(ane_table_cell cell) {
    static const char *const words[] = {
        "None", "nil", "missing", "unknown", "n.a.", "n.a", "n/d", "NaT",      "\\N",       "-",
        "--",   "---", "\u2013",  "\u2014",  ".",    "..",  "??",  "Infinity", "-Infinity", NULL};
    return ane_data_among_words(cell.text, cell.length, words);
}

bool ane_table_cell_split_unit(ane_table_cell cell, ane_table_cell *number, ane_schema_unit *unit) {
    enum { LONGEST_UNIT = sizeof unit->text / 3 - 1 };  // A byte may take three as UTF-8.
    size_t length = 0;
    while (length < cell.length && strchr("+-0123456789.,", cell.text[length])) length++;
    *number = (ane_table_cell){cell.text, length};
    ane_table_cell rest = {cell.text + length, cell.length - length};
    take_space(&rest);
    if (!rest.length || rest.length > LONGEST_UNIT || !ane_table_cell_is_number(*number))
        return false;
    // The only digit that a unit may have is a last 2 or 3, as in m2.
    for (size_t i = 0; i < rest.length; i++)
        if (ane_data_is_digit(rest.text[i]) &&
            (!i || i + 1 < rest.length || !strchr("23", rest.text[i])))
            return false;
    *unit = (ane_schema_unit){""};
    if (ane_utf8_valid(rest.text, rest.length)) {
        memcpy(unit->text, rest.text, rest.length);
        return true;
    }
    ane_text valid = {0};
    ane_utf8_repair(rest.text, rest.length, &valid);
    if (!valid.failed) memcpy(unit->text, valid.data, valid.length);
    ane_text_free(&valid);
    return *unit->text != '\0';
}

bool ane_table_cell_number_in(ane_table_cell cell, const ane_schema_unit *unit, char mark,
                              double *out) {
    if (ane_table_cell_number(cell, mark, out)) return true;
    ane_table_cell number;
    ane_schema_unit found;
    return *unit->text && ane_table_cell_split_unit(cell, &number, &found) &&
           strcmp(found.text, unit->text) == 0 && ane_table_cell_number(number, mark, out);
}

ane_status ane_table_cell_add(ane_table_cell cell, bool compose, ane_names *names,
                              int32_t *position, bool *merged) {
    *position = ane_names_find(names, cell.text, cell.length);
    if (*position >= 0) return ANE_OK;
    ane_text spare = {0};
    if (!ane_data_is_ascii(cell.text, cell.length)) {
        (compose ? ane_data_clean_text : ane_utf8_repair)(cell.text, cell.length, &spare);
        cell = (ane_table_cell){spare.data, spare.length};
    }
    ane_status status = ane_text_status(&spare);
    // Letters and short codes, such as the genotypes Aa and AA, may differ by case alone.
    bool word = !status && (cell.length > 2 || ane_data_same_word(cell.text, cell.length, "no"));
    if (word) *position = ane_names_match(names, cell.text, cell.length);
    if (*position >= 0 && ane_names_find(names, cell.text, cell.length) < 0) *merged = true;
    if (!status && *position < 0) status = ane_names_add(names, cell.text, cell.length, position);
    ane_text_free(&spare);
    return status;
}
