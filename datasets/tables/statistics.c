#include "datasets/tables/statistics.h"

#include <math.h>
#include <string.h>

#include "datasets/tables/dates.h"

// A cell such as 1,234 is a number under either decimal mark, so the table's other numbers decide.
typedef struct {
    bool settled, changed;
    size_t line, column;  // The first doubtful number is here. The line is 0 if there is none.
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

static void measure_number(ane_table_column_statistics *column, double value) {
    bool first = column->numbers.count == 0;
    if (value != floor(value)) column->fractions = true;
    if (!first && value <= column->numbers.highest) column->not_rising = true;
    if (!first && value >= column->numbers.lowest) column->not_falling = true;
    ane_data_moments_add(&column->numbers, value);
}

static void measure_date(ane_table_column_statistics *column, ane_table_cell cell, size_t line) {
    double one, other;
    bool day_first = ane_table_cell_date(cell, ANE_DATES_DAY_FIRST, &one);
    bool month_first = ane_table_cell_date(cell, ANE_DATES_MONTH_FIRST, &other);
    if (!day_first && !month_first) {
        column->other_line = line;
        return;
    }
    column->dates++;
    if (!day_first) column->not_day_first = true;
    if (!month_first) column->not_month_first = true;
    if (day_first && month_first && one != other) column->order_matters = true;
}

static void measure_unit(ane_table_column_statistics *column, ane_table_cell cell, char mark) {
    ane_table_cell number;
    ane_schema_unit unit;
    if (!ane_table_cell_split_unit(cell, &number, &unit)) return;
    if (column->with_unit && strcmp(unit.text, column->unit.text) != 0) return;
    column->with_unit++;
    column->unit = unit;
    double value;
    if (!ane_table_cell_number(number, mark, &value)) column->unit_has_other_mark = true;
}

static void measure_cell(const ane_table *table, ane_table_cell cell,
                         ane_table_column_statistics *column) {
    double value;
    if (ane_table_cell_number(cell, table->mark, &value)) {
        measure_number(column, value);
    } else if (ane_table_cell_is_missing(cell)) {
        column->missing++;
    } else if (ane_table_cell_is_placeholder(cell)) {
        column->placeholders++;
    } else if (!ane_table_cell_is_number(cell)) {
        if (!column->words) {
            column->word_line = table->records.line;
            memcpy(column->word, cell.text, ANE_MIN(cell.length, sizeof column->word - 1));
        }
        // One word of another kind settles it, so the later ones need not be parsed.
        if (column->dates == column->words) measure_date(column, cell, table->records.line);
        if (column->with_unit == column->words) measure_unit(column, cell, table->mark);
        column->words++;
    }
}

// Stops early, with `evidence->changed` set, if the decimal mark turns out to be the other one.
static ane_status measure_rows(ane_table *table, ane_table_statistics *statistics,
                               mark_evidence *evidence) {
    static const char *const totals[] = {"total", "totals",  "total:", "grand total",
                                         "sum",   "average", NULL};
    statistics->rows = 0;
    memset(statistics->columns, 0, table->width * sizeof *statistics->columns);
    evidence->changed = false;
    for (ane_table_rewind(table); !evidence->changed; statistics->rows++) {
        ANE_TRY(ane_table_next(table));
        if (!table->records.row) break;
        ane_table_cell first = table->records.cells[0];
        statistics->total_line =
            ane_data_among_words(first.text, first.length, totals) ? table->records.line : 0;
        for (size_t column = table->first_column; column < table->width; column++) {
            if (table->ignored[column] && column != table->label) continue;
            if (!evidence->settled) weigh_mark(table, column, evidence);
            measure_cell(table, table->records.cells[column], &statistics->columns[column]);
        }
    }
    return ANE_OK;
}

// Returns whether the labels are numbers, among which words such as "None" mark the missing ones.
// If those words are common among a few whole numbers, they are a class instead.
static bool has_placeholder_labels(const ane_table_column_statistics *labels) {
    enum { FEW_CLASSES = 20 };
    const ane_data_moments *numbers = &labels->numbers;
    if (!labels->placeholders) return false;
    if (labels->words || numbers->lowest == numbers->highest) return false;
    return labels->fractions || numbers->highest - numbers->lowest > FEW_CLASSES ||
           !ane_table_mixed_is_text((size_t)numbers->count, labels->placeholders, 1);
}

ane_status ane_table_measure(ane_table *table, const ane_data *data, ane_table_statistics *out) {
    out->columns = ane_alloc(table->width, sizeof *out->columns);
    if (!out->columns) return ANE_E_MEMORY;
    table->mark = table->records.delimiter == ';' ? ',' : '.';
    mark_evidence evidence = {0};
    do ANE_TRY(measure_rows(table, out, &evidence));
    while (evidence.changed);
    if (table->needs_labels && !data->targets_given && table->label != ANE_TABLE_NO_COLUMN &&
        has_placeholder_labels(&out->columns[table->label])) {
        // Measure again without the rows that have those labels.
        table->labels_are_numbers = true;
        ANE_TRY(measure_rows(table, out, &evidence));
    }
    if (!out->rows) return ane_table_fail_no_rows(table);
    table->commas = evidence.settled && table->mark == ',';
    if (evidence.settled || !evidence.line) return ANE_OK;
    ane_table_cell cell = {evidence.text, strlen(evidence.text)};
    return ane_table_fail(
        table, evidence.line, evidence.column, cell,
        "may be thousands or a decimal, and no other number tells which; save the "
        "table with commas between cells, decimal points and no thousands marks");
}

bool ane_table_column_has_unit(const ane_table_column_statistics *column) {
    return column->words && column->with_unit == column->words && column->numbers.lowest == 0 &&
           column->numbers.highest == 0;
}

static ane_date_order find_order(const ane_table *table, const ane_table_column_statistics *cells,
                                 size_t column, ane_date_order known, ane_data *data) {
    ane_data_phrase name = ane_table_column_phrase(table, column);
    if (cells->not_day_first != cells->not_month_first) {
        ane_date_order shown = cells->not_day_first ? ANE_DATES_MONTH_FIRST : ANE_DATES_DAY_FIRST;
        if (known != ANE_DATES_AUTO && known != shown)
            ane_data_note(data,
                          "The dates in %s are read with the %s, since some fit no other order.",
                          name.text, ane_schema_order_words[shown]);
        return shown;
    }
    if (known != ANE_DATES_AUTO || !(cells->order_matters || cells->not_day_first)) return known;
    // Where the month comes first, it is usually followed by a slash.
    bool slash = strchr(cells->word, '/');
    ane_date_order guess = slash ? ANE_DATES_MONTH_FIRST : ANE_DATES_DAY_FIRST;
    ane_data_note(data,
                  "The dates in %s, such as %s, do not show whether the day or the month comes "
                  "first. They are read with the %s; if that is wrong, give --dates %s.",
                  name.text, ane_data_quote(cells->word, strlen(cells->word)).text,
                  ane_schema_order_words[guess], slash ? "day-first" : "month-first");
    return guess;
}

ane_table_spelling ane_table_find_spelling(const ane_table *table,
                                           const ane_table_statistics *statistics, size_t column,
                                           const ane_schema_column *input, ane_date_order wanted,
                                           ane_data *data) {
    const ane_table_column_statistics *cells = &statistics->columns[column];
    ane_table_spelling spelling = {table->mark, ANE_DATES_AUTO};
    if (*input->unit.text && cells->unit_has_other_mark)
        spelling.mark = table->mark == '.' ? ',' : '.';
    if (input->kind == ANE_SCHEMA_DATES)
        spelling.order =
            find_order(table, cells, column, wanted ? wanted : input->date_order, data);
    return spelling;
}

bool ane_table_read_value(ane_table_cell cell, const ane_schema_column *input,
                          ane_table_spelling spelling, double *out) {
    if (input->kind == ANE_SCHEMA_DATES) return ane_table_cell_date(cell, spelling.order, out);
    return ane_table_cell_number_in(cell, &input->unit, spelling.mark, out);
}
