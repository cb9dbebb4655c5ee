#include "datasets/tables/statistics.h"

#include <math.h>
#include <string.h>

// 1,234 reads under either mark, so the table's other numbers must decide.
typedef struct {
    bool settled, changed;
    size_t line, column;  // Of the first doubtful number, or 0.
    char text[32];
} mark_evidence;

static void weigh_mark(ane_table *table, size_t column, mark_evidence *evidence) {
    ane_table_cell cell = table->records.cells[column];
    bool point = memchr(cell.text, '.', cell.length), comma = memchr(cell.text, ',', cell.length);
    if (!point && !comma) return;
    double value;
    bool as_point = ane_table_cell_number(cell, '.', &value),
         as_comma = ane_table_cell_number(cell, ',', &value);
    if (as_point != as_comma) {
        char mark = as_point ? '.' : ',';
        evidence->settled = true;
        evidence->changed = mark != table->mark;
        table->mark = mark;
    } else if (as_point && !evidence->line && point == (table->mark == ',')) {
        // The mark that the delimiter suggests would make this a number of thousands.
        evidence->line = table->records.line;
        evidence->column = column;
        memcpy(evidence->text, cell.text, ANE_MIN(cell.length, sizeof evidence->text - 1));
    }
}

static void measure_cell(ane_table_column_statistics *column, ane_table_cell cell, char mark) {
    double value;
    if (ane_table_cell_number(cell, mark, &value)) {
        if (value != floor(value) ||
            (column->numbers.count > 0 && value <= column->numbers.highest))
            column->unordered = true;
        ane_data_moments_add(&column->numbers, value);
    } else if (!cell.length) {
        column->empty++;
    } else if (!ane_table_cell_is_missing(cell) && !ane_table_cell_is_number(cell)) {
        column->words++;
    }
}

static ane_status measure_rows(ane_table *table, ane_table_statistics *statistics,
                               mark_evidence *evidence) {
    statistics->rows = 0;
    memset(statistics->columns, 0, table->width * sizeof *statistics->columns);
    evidence->changed = false;
    for (ane_table_rewind(table); !evidence->changed; statistics->rows++) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row) break;
        for (size_t column = table->first_column; column < table->width; column++) {
            if (!evidence->settled) weigh_mark(table, column, evidence);
            measure_cell(&statistics->columns[column], table->records.cells[column], table->mark);
        }
    }
    return ANE_OK;
}

ane_status ane_table_measure(ane_table *table, ane_table_statistics *out) {
    out->columns = ane_alloc(table->width, sizeof *out->columns);
    if (!out->columns) return ANE_E_MEMORY;
    table->mark = table->records.delimiter == ';' ? ',' : '.';
    mark_evidence evidence = {0};
    do ANE_TRY(measure_rows(table, out, &evidence));
    while (evidence.changed);
    if (!out->rows)
        return ane_fail(ANE_E_FORMAT, "%s: it has a header, but no rows", table->source);
    table->commas = evidence.settled && table->mark == ',';
    if (evidence.settled || !evidence.line) return ANE_OK;
    ane_table_cell cell = {evidence.text, strlen(evidence.text)};
    return ane_table_fail(
        table, evidence.line, evidence.column, cell,
        "may be thousands or a decimal, and no other number tells which; save the "
        "table with commas between cells, decimal points and no thousands marks");
}

static bool names_identifier(const char *name) {
    static const char *const names[] = {"id", "index", "idx", "row", "no", "nr", NULL};
    size_t length = strlen(name);
    if (ane_data_among_words(name, length, names)) return true;
    if (length < 3 || !ane_data_same_word(name + length - 2, 2, "id")) return false;
    // As in user_id and PassengerId, but not in paid.
    char before = name[length - 3];
    return strchr("_ .", before) || (name[length - 2] == 'I' && before == ane_data_lower(before));
}

static ane_status collect_categories(ane_table *table, const ane_table_statistics *statistics,
                                     ane_names *found, ane_data *data) {
    bool any = false, merged = false;
    for (size_t column = 0; column < table->width; column++)
        any = any || (statistics->columns[column].words && column != table->label);
    for (ane_table_rewind(table); any;) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row) break;
        for (size_t column = 0; column < table->width; column++) {
            int32_t position;
            ane_table_cell cell = table->records.cells[column];
            if (statistics->columns[column].words && column != table->label && cell.length &&
                found[column].count <= ANE_DATA_MAX_CATEGORIES)
                ANE_TRY(ane_table_cell_add(cell, &found[column], &position, &merged));
        }
    }
    if (merged) ane_data_note(data, "Words that differ only in letter case are one category.");
    return ANE_OK;
}

// Such as "12.5 kg".
static bool has_unit(const char *text) {
    size_t digits = strspn(text, "-0123456789.,");
    const char *unit = text + digits + strspn(text + digits, " ");
    return *unit && !strpbrk(unit, "0123456789 ") &&
           ane_table_cell_is_number((ane_table_cell){text, digits});
}

static bool is_text(const ane_table_column_statistics *column, const ane_names *found) {
    enum { FEW_CATEGORIES = 12 };
    size_t numbers = (size_t)column->numbers.count, words = 0, measures = 0;
    for (size_t i = 0; i < found->count; i++) {
        words +=
            !ane_table_cell_is_number((ane_table_cell){found->items[i], strlen(found->items[i])});
        measures += has_unit(found->items[i]);
    }
    // Measurements are to be refused as numbers, not passed over as words.
    if (measures == found->count && measures > FEW_CATEGORIES) return false;
    if (column->words <= numbers && found->count > FEW_CATEGORIES) return false;
    return column->words && ane_table_mixed_is_text(numbers, column->words, words);
}

// NULL for a column to learn from.
static const char *reason_to_leave_out(const ane_table *table,
                                       const ane_table_statistics *statistics, size_t column,
                                       const ane_names *found) {
    enum { SOME_CATEGORIES = 20 };
    const ane_table_column_statistics *cells = &statistics->columns[column];
    if (cells->empty == statistics->rows) return "it is empty";
    if (is_text(cells, found)) {
        if (found->count == 1 && !cells->empty && statistics->rows > 2) return "it never changes";
        if (found->count > ANE_DATA_MAX_CATEGORIES) return "it has over 1,000 different words";
        bool unique = found->count > SOME_CATEGORIES && found->count * 2 > statistics->rows;
        return unique ? "its words hardly repeat" : NULL;
    }
    bool counts = !cells->unordered && cells->numbers.count == (double)statistics->rows;
    return counts && statistics->rows > 2 && names_identifier(table->names.items[column])
               ? "it numbers the rows"
               : NULL;
}

static ane_status choose_columns(const ane_table *table, const ane_table_statistics *statistics,
                                 ane_names *found, ane_data *data, size_t *sources) {
    ane_schema *schema = &data->schema;
    size_t numeric = 0;
    for (size_t column = table->first_column; column < table->width; column++) {
        if (column == table->label) continue;
        ane_data_phrase quoted = ane_table_column_phrase(table, column);
        const char *reason = reason_to_leave_out(table, statistics, column, &found[column]);
        if (reason) {
            ane_data_note(data, "The column %s is left out: %s.", quoted.text, reason);
            continue;
        }
        const char *name = table->names.items[column];
        ane_schema_column *input = &schema->columns[schema->column_names.count];
        sources[schema->column_names.count] = column;
        ANE_TRY(ane_names_add(&schema->column_names, name, strlen(name), NULL));
        input->position = (int)(column - table->first_column);
        if (is_text(&statistics->columns[column], &found[column])) {
            input->categories = found[column];
            found[column] = (ane_names){0};
            ane_names_sort(&input->categories);
            ane_data_note(data, "The column %s is text, and gives an input for each of %s.",
                          quoted.text, ane_names_phrase(&input->categories).text);
        } else {
            input->scaling = ane_data_moments_scaling(&statistics->columns[column].numbers);
            numeric++;
        }
    }
    if (numeric) ane_data_note(data, "Columns of numbers are standardised (%zu of them).", numeric);
    if (schema->column_names.count) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: it has no column to learn from, besides its label",
                    table->source);
}

ane_status ane_table_fit_columns(ane_table *table, const ane_table_statistics *statistics,
                                 ane_data *data, size_t *sources) {
    data->schema.columns = ane_alloc(table->width, sizeof *data->schema.columns);
    if (!data->schema.columns) return ANE_E_MEMORY;
    ane_names *found = ane_alloc(table->width, sizeof *found);
    if (!found) return ANE_E_MEMORY;
    ane_status status = collect_categories(table, statistics, found, data);
    if (!status) status = choose_columns(table, statistics, found, data, sources);
    for (size_t column = 0; column < table->width; column++) ane_names_free(&found[column]);
    free(found);
    return status;
}
