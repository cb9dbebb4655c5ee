#include "datasets/tables/choose_inputs.h"

#include <math.h>
#include <string.h>

#include "datasets/tables/dates.h"

// A candidate is a column that is neither the label nor ignored, on its way to becoming an input.
typedef struct {
    size_t column;
    const ane_table_column_statistics *cells;
    ane_schema_column input;
    ane_table_spelling spelling;
    bool named_as_id;

    // A second pass over the rows finds these, for dates and for numbers with a unit.
    ane_data_moments values;
    ane_data_moments times_of_day;
    unsigned weekdays;  // Each day of the week that occurs sets a bit.

    const char *why_left_out;  // It is NULL for a column to learn from.
    bool counts_rows;
} candidate;

static ane_schema_column_kind kind_of(const ane_table *table, const candidate *c) {
    const ane_table_column_statistics *cells = c->cells;
    const char *name = table->names.items[c->column];
    if (ane_names_find(&table->nominal, name, strlen(name)) >= 0) return ANE_SCHEMA_WORDS;
    if (cells->words && cells->dates == cells->words && cells->numbers.count == 0)
        return ANE_SCHEMA_DATES;
    if (ane_table_column_has_unit(cells)) return ANE_SCHEMA_NUMBERS;
    // One number among gaps is a flag, which filling the gaps with the mean would erase.
    bool flag =
        (cells->missing || cells->placeholders) && cells->numbers.lowest == cells->numbers.highest;
    return cells->words || flag ? ANE_SCHEMA_WORDS : ANE_SCHEMA_NUMBERS;
}

// Whole numbers under a name such as "id" are collected as words are, to see whether they repeat.
static bool collects_words(const candidate *c) {
    return c->input.kind == ANE_SCHEMA_WORDS ||
           (c->named_as_id && !c->cells->words && !c->cells->fractions);
}

static ane_status collect_cell(candidate *c, ane_table_cell cell, bool *merged) {
    double value;
    if (collects_words(c)) {
        ane_names *found = &c->input.categories;
        if (found->count > ANE_DATA_MAX_CATEGORIES || ane_table_cell_is_missing(cell))
            return ANE_OK;
        int32_t position;
        return ane_table_cell_add(cell, true, found, &position, merged);
    }
    if (!c->cells->words || !ane_table_read_value(cell, &c->input, c->spelling, &value))
        return ANE_OK;
    ane_data_moments_add(&c->values, value);
    if (c->input.kind == ANE_SCHEMA_DATES) {
        ane_data_moments_add(&c->times_of_day, ane_table_date_phase(value, ANE_SCHEMA_DAY));
        c->weekdays |= 1U << (int)(7 * ane_table_date_phase(floor(value) + 0.5, ANE_SCHEMA_WEEK));
    }
    return ANE_OK;
}

static ane_status collect_values(ane_table *table, candidate *candidates, size_t count,
                                 ane_data *data) {
    bool needed = false, merged = false;
    for (size_t i = 0; i < count; i++)
        needed = needed || candidates[i].cells->words || collects_words(&candidates[i]);
    while (needed) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row) break;
        for (size_t i = 0; i < count; i++)
            ANE_TRY(
                collect_cell(&candidates[i], table->records.cells[candidates[i].column], &merged));
    }
    if (merged) ane_data_note(data, "Words that differ only in letter case are one category.");
    return ANE_OK;
}

// A row counter is whole numbers that only rise or only fall, with few gaps, or all of 0 to n - 1
// or 1 to n in any order. Under a name such as "id", any gaps will do. Years are no counter.
static bool counts_rows(const candidate *c, size_t rows) {
    enum { FEWEST_ROWS = 10, FIRST_YEAR = 1500, LAST_YEAR = 2200 };
    const ane_data_moments *numbers = &c->cells->numbers;
    double n = (double)rows, span = numbers->highest - numbers->lowest + 1;
    if (numbers->count != n || c->cells->fractions || rows <= 2) return false;
    bool ordered = !c->cells->not_rising || !c->cells->not_falling;
    if (ordered && c->named_as_id) return true;
    if (rows < FEWEST_ROWS || (numbers->lowest >= FIRST_YEAR && numbers->highest <= LAST_YEAR))
        return false;
    if (ordered) return span < 2 * n;
    // The squared distances of n consecutive numbers from their mean add up to n (n^2 - 1) / 12.
    return span == n && (numbers->lowest == 0 || numbers->lowest == 1) &&
           fabs(numbers->squares / (n * (n * n - 1) / 12) - 1) < 1e-9;
}

static const char *reason_to_leave_out(const candidate *c, size_t rows) {
    enum { FEW_WORDS = 20, FEWEST_UNIQUE = 10 };
    size_t present = rows - c->cells->missing, distinct = c->input.categories.count;
    if (!present) return "it is empty";
    if (c->counts_rows) return "it numbers the rows";
    if (!collects_words(c)) return NULL;
    bool hardly_repeats = (distinct > FEW_WORDS && distinct * 2 > present) ||
                          (distinct >= FEWEST_UNIQUE && distinct == present);
    bool too_many = distinct > ANE_DATA_MAX_CATEGORIES;
    if (c->named_as_id && (hardly_repeats || too_many)) return "it holds ids";
    if (c->input.kind != ANE_SCHEMA_WORDS) return NULL;
    if (distinct == 1 && present == rows && rows > 2) return "it never changes";
    if (too_many) return "it has over 1,000 different words";
    return hardly_repeats ? "its words hardly repeat" : NULL;
}

static ane_status choose_left_out(const ane_table *table, candidate *candidates, size_t count,
                                  size_t rows) {
    candidate *counter = NULL;
    bool any_input = false;
    for (candidate *c = candidates; c < candidates + count; c++) {
        c->counts_rows = counts_rows(c, rows);
        c->why_left_out = reason_to_leave_out(c, rows);
        any_input = any_input || !c->why_left_out;
        if (c->counts_rows && !c->named_as_id) counter = c;
    }
    // If there is nothing else, then the counter is the x of a function to learn.
    if (!any_input && counter) counter->why_left_out = NULL;
    if (any_input || counter) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: it has no column to learn from, besides its label%s%s%s%s",
                    table->source, count ? "; the column " : "",
                    count ? ane_table_column_phrase(table, candidates->column).text : "",
                    count ? " is left out because " : "", count ? candidates->why_left_out : "");
}

// The rows' ids are in the first unused column with a name such as "id". Failing that they are a
// row counter, or a first column of words that hardly repeat, or else the unnamed row numbers.
static size_t choose_id(const ane_table *table, const candidate *candidates, size_t count) {
    for (size_t column = 0; column < table->width; column++)
        if (table->ignored[column] && ane_table_names_id(table->names.items[column])) return column;
    for (const candidate *c = candidates; c < candidates + count; c++)
        if (c->why_left_out && c->named_as_id) return c->column;
    for (const candidate *c = candidates; c < candidates + count; c++) {
        bool names = c->column == table->first_column && c->input.categories.count > 1;
        if (c->why_left_out && (c->counts_rows || names)) return c->column;
    }
    return table->first_column ? 0 : ANE_TABLE_NO_COLUMN;
}

// A cycle is used if the dates fall at different points of it and span it several times, so that a
// model can tell it from a trend. The week and the year also need enough rows, since they often
// mean nothing, and a model of a small table fits noise with every input that it is given.
static void choose_cycles(candidate *c) {
    enum { FEWEST_ROWS = 200, FEWEST_WEEKS = 8, FEWEST_MONTHS = 35, MONTH = 30 };
    double span = c->values.highest - c->values.lowest, spacing = span / c->values.count;
    bool *cycles = c->input.cycles, several_weekdays = c->weekdays & (c->weekdays - 1);
    cycles[ANE_SCHEMA_DAY] = c->times_of_day.highest - c->times_of_day.lowest > 0.1;
    if (c->values.count < FEWEST_ROWS) return;
    cycles[ANE_SCHEMA_WEEK] = several_weekdays && spacing < 7 && span >= FEWEST_WEEKS * 7;
    cycles[ANE_SCHEMA_YEAR] = spacing < 2 * MONTH && span >= FEWEST_MONTHS * MONTH;
}

static void finish_input(candidate *c, const char *name, ane_data *data) {
    ane_schema_column *input = &c->input;
    if (input->kind == ANE_SCHEMA_WORDS) {
        ane_names_sort(&input->categories);
        ane_data_note(data, "The column %s is text, and gives an input for each of %s.", name,
                      ane_names_phrase(&input->categories).text);
        return;
    }
    ane_names_free(&input->categories);
    input->scaling = ane_data_moments_scaling(c->cells->words ? &c->values : &c->cells->numbers);
    if (*input->unit.text)
        ane_data_note(data, "The column %s holds numbers in %s.", name,
                      ane_data_quote(input->unit.text, strlen(input->unit.text)).text);
    if (input->kind != ANE_SCHEMA_DATES) return;
    input->date_order = c->spelling.order;
    choose_cycles(c);
    ane_data_note(data,
                  "The column %s holds dates or times, and gives these inputs: the time that has "
                  "passed%s%s%s.",
                  name, input->cycles[ANE_SCHEMA_DAY] ? ", the time of day" : "",
                  input->cycles[ANE_SCHEMA_WEEK] ? ", the day of the week" : "",
                  input->cycles[ANE_SCHEMA_YEAR] ? ", the time of year" : "");
}

// A mistake in a column of numbers or dates makes it one of words, so the note says where to look.
static void note_mixture(const candidate *c, const char *name, ane_data *data) {
    const ane_table_column_statistics *cells = c->cells;
    if (c->input.kind != ANE_SCHEMA_WORDS || !cells->words) return;
    if (cells->numbers.count > (double)cells->words)
        ane_data_note(data,
                      "The column %s is taken as words, since it mixes numbers with words such as "
                      "%s on line %zu.",
                      name, ane_data_quote(cells->word, strlen(cells->word)).text,
                      cells->word_line);
    else if (cells->dates > 2 && cells->other_line)
        ane_data_note(data, "The column %s is taken as words, since line %zu holds no date there.",
                      name, cells->other_line);
}

static ane_status add_inputs(const ane_table *table, candidate *candidates, size_t count,
                             ane_data *data, size_t *sources) {
    ane_schema *schema = &data->schema;
    size_t numeric = 0;
    for (candidate *c = candidates; c < candidates + count; c++) {
        ane_data_phrase quoted = ane_table_column_phrase(table, c->column);
        note_mixture(c, quoted.text, data);
        if (c->why_left_out) {
            ane_data_note(data, "The column %s is left out: %s.", quoted.text, c->why_left_out);
            continue;
        }
        finish_input(c, quoted.text, data);
        size_t position = schema->column_names.count;
        const char *name = table->names.items[c->column];
        ANE_TRY(ane_names_add(&schema->column_names, name, strlen(name), NULL));
        schema->columns[position] = c->input;
        c->input.categories = (ane_names){0};
        sources[position] = c->column;
        numeric += c->input.kind == ANE_SCHEMA_NUMBERS;
    }
    if (numeric) ane_data_note(data, "Columns of numbers are standardised (%zu of them).", numeric);
    return ANE_OK;
}

ane_status ane_table_choose_inputs(ane_table *table, const ane_table_statistics *statistics,
                                   ane_date_order date_order, ane_data *data, size_t *sources) {
    data->schema.columns = ane_alloc(table->width, sizeof *data->schema.columns);
    candidate *candidates =
        data->schema.columns ? ane_alloc(table->width, sizeof *candidates) : NULL;
    if (!candidates) return ANE_E_MEMORY;
    size_t count = 0;
    for (size_t column = table->first_column; column < table->width; column++) {
        if (column == table->label || table->ignored[column]) continue;
        candidate *c = &candidates[count++];
        c->column = column;
        c->cells = &statistics->columns[column];
        c->named_as_id = ane_table_names_id(table->names.items[column]);
        c->input.position = (int)(column - table->first_column);
        c->input.kind = kind_of(table, c);
        if (c->input.kind == ANE_SCHEMA_NUMBERS) c->input.unit = c->cells->unit;
        c->spelling =
            ane_table_find_spelling(table, statistics, column, &c->input, date_order, data);
    }
    ane_table_rewind(table);
    ane_status status = collect_values(table, candidates, count, data);
    if (!status) status = choose_left_out(table, candidates, count, statistics->rows);
    if (!status) table->id = choose_id(table, candidates, count);
    if (!status) status = add_inputs(table, candidates, count, data, sources);
    for (size_t i = 0; i < count; i++) ane_names_free(&candidates[i].input.categories);
    free(candidates);
    return status;
}
