// Works out a table's delimiter, titles, header and row numbers from its first rows.
#include <string.h>

#include "datasets/tables/table.h"

enum { HEAD_ROWS = 48, HEAD_BYTES = 1 << 20, LEAST_HEAD_ROWS = 6 };

typedef struct {
    size_t line, count, used;
    ane_table_cell *cells;  // Their text follows them in the same block.
} head_row;

typedef struct {
    head_row rows[HEAD_ROWS];
    size_t count;
    const head_row *typical;  // This is the last row with `width` cells.
    // The commonest number of cells is `width`, and `agreeing` rows have it.
    size_t width, agreeing;
} head;

static void head_free(head *top) {
    for (size_t i = 0; i < top->count; i++) free(top->rows[i].cells);
    *top = (head){0};
}

static ane_status keep_row(const ane_table_records *records, head *top) {
    size_t count = records->count;
    ane_table_cell *cells = ane_alloc(1, count * sizeof *cells + records->row_length);
    if (!cells) return ANE_E_MEMORY;
    const char *text = memcpy(cells + count, records->row, records->row_length);
    for (size_t i = 0; i < count; i++)
        cells[i] = (ane_table_cell){text + (records->cells[i].text - records->row),
                                    records->cells[i].length};
    top->rows[top->count++] =
        (head_row){records->line, count, ane_table_cells_used(cells, count), cells};
    return ANE_OK;
}

static void find_width(head *top) {
    for (size_t i = 0; i < top->count; i++) {
        size_t width = top->rows[i].count, agreeing = 0;
        for (size_t j = 0; j < top->count; j++) agreeing += top->rows[j].count == width;
        if (width < 2 || agreeing <= top->agreeing) continue;
        top->width = width;
        top->agreeing = agreeing;
    }
    for (size_t i = 0; i < top->count; i++)
        if (top->rows[i].count == top->width) top->typical = &top->rows[i];
}

static bool is_comment(const head_row *row) {
    ane_table_cell cell = row->cells[0];
    return cell.length && cell.text[0] == '#' && (cell.length == 1 || strchr(" #\t", cell.text[1]));
}

// Keeps only the latest lines of a long comment at the top, so that it cannot fill the head.
static void shorten_comment(head *top) {
    enum { KEPT = 3 };
    if (top->count != KEPT + 1) return;
    for (size_t i = 0; i < top->count; i++)
        if (!is_comment(&top->rows[i])) return;
    free(top->rows[0].cells);
    memmove(top->rows, top->rows + 1, --top->count * sizeof *top->rows);
}

static ane_status read_head(ane_table_records *records, char delimiter, head *top) {
    head_free(top);
    ane_table_records_rewind(records, delimiter);
    ane_status status = ANE_OK;
    size_t bytes = 0;
    while (top->count < HEAD_ROWS && (bytes < HEAD_BYTES || top->count < LEAST_HEAD_ROWS)) {
        status = ane_table_records_next_cells(records);
        if (!status && records->row) status = keep_row(records, top);
        if (status || !records->row) break;
        bytes += records->row_length;
        shorten_comment(top);
    }
    find_width(top);
    return status;
}

// Picks the first of tab, semicolon, bar and comma that splits most rows into equally many cells,
// and leaves those rows in `top`. Commas come late because they may be decimal marks. Spaces are
// the last resort.
static ane_status choose_delimiter(ane_table_records *records, head *top) {
    static const char delimiters[] = "\t;|,";
    size_t scores[sizeof delimiters - 1], best = 0, chosen = 0, rows = 0;
    for (size_t i = 0; i < ANE_LENGTH(scores); i++) {
        ane_status status = read_head(records, delimiters[i], top);
        // Quotes may not pair up under the wrong delimiter.
        if (status && status != ANE_E_FORMAT) return status;
        scores[i] = top->agreeing;
        best = ANE_MAX(best, scores[i]);
        rows = ANE_MAX(rows, top->count);
    }
    while (scores[chosen] * 4 < best * 3) chosen++;
    if (best * 3 < rows) {
        ANE_TRY(read_head(records, ' ', top));
        if (top->agreeing > best) return ANE_OK;
    }
    return read_head(records, best ? delimiters[chosen] : ',', top);
}

// Returns whether the cell starts with two numbers that have spaces between them.
static bool holds_several_numbers(ane_table_cell cell) {
    if (ane_table_cell_is_number(cell)) return false;
    size_t at = 0;
    for (int i = 0; i < 2; i++) {
        while (at < cell.length && cell.text[at] == ' ') at++;
        size_t start = at;
        while (at < cell.length && cell.text[at] != ' ') at++;
        if (!ane_table_cell_is_number((ane_table_cell){cell.text + start, at - start}))
            return false;
    }
    return true;
}

// Some tables have spaces between most cells and a tab between others. If `top` was split at tabs
// and is such a table, this splits it at both.
static ane_status split_at_spaces_too(ane_table_records *records, head *top,
                                      const ane_schema *schema) {
    // Release 1.0 split such a table at its tabs alone, and its schemas must go on doing so.
    if (records->delimiter != '\t' || (size_t)schema->table_width == top->width) return ANE_OK;
    size_t rows = 0, agreeing = top->agreeing, width = top->width;
    for (size_t i = 0; i < top->count; i++) {
        bool several = false;
        for (size_t column = 0; column < top->rows[i].count; column++)
            several = several || holds_several_numbers(top->rows[i].cells[column]);
        rows += several;
    }
    if (rows * 2 < top->count) return ANE_OK;
    ane_status status = read_head(records, ' ', top);
    if (status && status != ANE_E_FORMAT) return status;
    if (!status && top->agreeing >= agreeing && top->width > width + 1) return ANE_OK;
    return read_head(records, '\t', top);
}

static ane_table_cell cell_at(const head_row *row, size_t column) {
    return column < row->count ? row->cells[column] : (ane_table_cell){"", 0};
}

static bool is_word(ane_table_cell cell) {
    return !ane_table_cell_is_missing(cell) && !ane_table_cell_is_number(cell);
}

static bool same_cells(ane_table_cell a, ane_table_cell b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

static bool holds_numbers(const head *top, size_t first, size_t column) {
    size_t numbers = 0, words = 0;
    for (size_t i = first; i < top->count; i++) {
        numbers += ane_table_cell_is_number(cell_at(&top->rows[i], column));
        words += is_word(cell_at(&top->rows[i], column));
    }
    return numbers > words;
}

// pandas names columns 0, 1, 2 and so on when they have no names.
static bool counts_columns(const head_row *row) {
    size_t counted = 0;
    for (size_t i = 0; i < row->used; i++) {
        ane_data_phrase expected = ane_data_number_name((double)counted);
        bool next = ane_data_same_word(row->cells[i].text, row->cells[i].length, expected.text);
        if (!next && ane_table_cell_is_number(row->cells[i])) return false;
        counted += next;
    }
    return counted >= 3 || (counted && !row->cells[0].length);
}

static bool names_a_column(ane_table_cell cell, const char *label, const ane_schema *schema) {
    if (!is_word(cell)) return false;
    if (label && ane_data_same_word(cell.text, cell.length, label)) return true;
    return schema->header && ane_names_match(&schema->column_names, cell.text, cell.length) >= 0;
}

// A header has words above numbers or, where there are no numbers, words that never recur.
static bool is_header(const head *top, size_t index, const char *label, const ane_schema *schema) {
    const head_row *row = &top->rows[index];
    size_t numeric = 0, named = 0, words = 0, recurring = 0, numbers = 0;
    for (size_t column = 0; column < row->used; column++) {
        ane_table_cell cell = row->cells[column];
        bool word = is_word(cell), recurs = false;
        for (size_t i = index + 1; word && i < top->count; i++)
            recurs = recurs || same_cells(cell, cell_at(&top->rows[i], column));
        bool over_numbers = cell.length && holds_numbers(top, index + 1, column);
        if (!recurs && names_a_column(cell, label, schema)) return true;
        if (!recurs && cell.length > 1 && ane_table_label_rank(cell.text, cell.length) >= 0)
            return true;
        numeric += over_numbers;
        named += over_numbers && word;
        words += word;
        recurring += recurs;
        numbers += ane_table_cell_is_number(cell);
    }
    if (counts_columns(row) &&
        (words || !row->cells[0].length || !schema->shape.rank || schema->header || schema->images))
        return index + 1 < top->count && (!recurring || !row->cells[0].length);
    if (numeric) return named * 2 > numeric;
    if (!words || numbers || recurring) return false;
    return !schema->shape.rank || (schema->header && index + 1 < top->count);
}

static bool is_title(const head *top, const head_row *row) {
    size_t filled = 0, numbers = 0;
    for (size_t i = 0; i < row->used; i++) {
        filled += row->cells[i].length > 0;
        numbers += ane_table_cell_is_number(row->cells[i]);
    }
    if (numbers && numbers * 2 >= filled && !is_word(row->cells[0])) return false;
    const head_row *last = top->typical;
    if (row->count != top->width) return row->used != last->used;
    return row != last && (filled * 2 < last->used || (row->used == 1 && last->used > 1));
}

ane_status ane_table_name_column(ane_table *table, ane_table_cell cell) {
    size_t number = table->names.count + 1;
    ane_text name = {0};
    ane_utf8_repair(cell.text, cell.length, &name);
    if (!cell.length) ane_text_printf(&name, "column %zu", number);
    while (!name.failed && ane_names_find(&table->names, name.data, name.length) >= 0)
        ane_text_printf(&name, " (column %zu)", number);
    ane_status status = ane_text_status(&name);
    if (!status) status = ane_names_add(&table->names, name.data, name.length, NULL);
    ane_text_free(&name);
    return status;
}

// Returns whether this is a heading that pandas or R gives to the row numbers that it writes.
static bool names_row_numbers(ane_table_cell cell) {
    static const char *const names[] = {"", "...1", "rownames", "row.names", "#", NULL};
    return ane_data_among_words(cell.text, cell.length, names) ||
           (cell.length > 8 && ane_data_same_word(cell.text, 8, "Unnamed:"));
}

// `shift` is 1 where the header has no cell for the row numbers, as in R's write.table.
static ane_status take_header(ane_table *table, const head_row *row, size_t shift) {
    for (size_t column = 0; column < table->width; column++) {
        ane_table_cell cell =
            row && column >= shift ? cell_at(row, column - shift) : (ane_table_cell){"", 0};
        if (row && column == table->first_column && column + 1 < table->width &&
            names_row_numbers(cell))
            table->first_column++;
        // NumPy's savetxt writes its header as a comment.
        if (!column && cell.length > 2 && memcmp(cell.text, "# ", 2) == 0)
            cell = (ane_table_cell){cell.text + 2, cell.length - 2};
        ANE_TRY(ane_table_name_column(table, cell));
    }
    return ANE_OK;
}

// R's write.table gives the rows' names no heading, and splits cells by spaces unless told.
static bool lacks_row_name_cell(const head *top, const head_row *row, char delimiter) {
    for (size_t i = 0; i < row->used; i++)
        if (!is_word(row->cells[i])) return false;
    if (row->used + 1 != top->width) return false;
    if (delimiter == ' ') return true;
    size_t number = 1;
    for (row++; row < top->rows + top->count && number <= 3; row++, number++)
        if (!ane_data_same_word(row->cells->text, row->cells->length,
                                ane_data_number_name((double)number).text))
            return false;
    return true;
}

// Returns whether rows of words are a table's. Unlike clauses of prose, its cells have few spaces,
// and a column of it repeats a few values.
static bool has_categories(const head *top, size_t first, size_t width) {
    size_t rows = top->count - first, spaced = 0;
    bool repeats = false;
    for (size_t column = 0; column < width; column++) {
        size_t distinct = 0;
        for (size_t i = first; i < top->count; i++) {
            ane_table_cell cell = cell_at(&top->rows[i], column);
            spaced += !cell.length || memchr(cell.text, ' ', cell.length);
            size_t same = first;
            while (!same_cells(cell, cell_at(&top->rows[same], column))) same++;
            distinct += same == i;
        }
        repeats = repeats || distinct * 2 <= rows;
    }
    return repeats && spaced * 2 <= rows * width;
}

// Returns whether the rows from `first` on are like a table's, and not like prose or verse.
static bool is_regular(const ane_table *table, const head *top, size_t first, size_t shift) {
    if (top->agreeing < 2 || top->agreeing * 10 < (top->count - first - shift) * 9 ||
        first * 2 >= top->count)
        return false;
    size_t numeric = 0;
    for (size_t column = 0; column < table->width; column++)
        numeric += holds_numbers(top, first, column);
    if (table->records.delimiter != ' ') return numeric || has_categories(top, first, table->width);
    return numeric * 2 >= table->width || (numeric >= 2 && numeric * 4 >= table->width);
}

static ane_status lay_out(ane_table *table, const head *top, const char *label,
                          const ane_schema *schema) {
    if (!top->count) return ane_fail(ANE_E_FORMAT, "%s: it holds no rows", table->source);
    size_t first = 0, shift = 0;
    while (top->typical && first + 1 < top->count && is_title(top, &top->rows[first])) first++;
    table->header = is_header(top, first, label, schema);
    if (!table->header && first && top->rows[first - 1].used > 1) {
        // Check whether the last title is really a header of the wrong width, so that it is either
        // used or reported.
        shift = lacks_row_name_cell(top, &top->rows[first - 1], table->records.delimiter);
        table->header = is_header(top, first - 1, label, schema) || shift;
        first -= table->header;
    }
    const head_row *row = &top->rows[first];
    table->title_line = first ? row[-1].line : 0;
    table->first_line = row->line + table->header;
    table->width = row->used + shift;
    for (size_t i = first; i < top->count; i++)
        if (top->rows[i].count == row->count)
            table->width = ANE_MAX(table->width, top->rows[i].used);
    table->regular = is_regular(table, top, first, shift);
    return take_header(table, table->header ? row : NULL, shift);
}

static bool agrees_with(const ane_table *table, const ane_schema *schema) {
    if (!schema->shape.rank) return true;
    if (table->header != schema->header) return false;
    if (!table->header || !schema->columns) return true;
    const char *name = schema->column_names.items[0];
    return ane_names_match(&table->names, name, strlen(name)) >= 0;
}

// Lays the table out without the schema first, so that the training file is always read as it was.
// The schema's names serve as hints only if that result disagrees with it.
static ane_status lay_out_under(ane_table *table, const head *top, const char *label,
                                const ane_schema *schema) {
    ANE_TRY(lay_out(table, top, label, &(ane_schema){0}));
    if (agrees_with(table, schema)) return ANE_OK;
    ane_names_free(&table->names);
    table->first_column = 0;
    return lay_out(table, top, label || !schema->header ? label : schema->label, schema);
}

// A file for a model with one input may have that column alone, with spaces inside its cells.
static bool is_lone_column(const head *top, const ane_schema *schema) {
    if (schema->column_names.count != 1 || !top->count || top->rows->count != 1) return false;
    ane_table_cell heading = top->rows->cells[0];
    return ane_names_match(&schema->column_names, heading.text, heading.length) >= 0;
}

ane_status ane_table_open(ane_data_stream *stream, const ane_data_options *options,
                          const ane_schema *schema, ane_table *table) {
    *table = (ane_table){.source = ane_data_stream_name(stream),
                         .records = {.stream = stream},
                         .label = ANE_TABLE_NO_COLUMN,
                         .id = ANE_TABLE_NO_COLUMN,
                         .mark = '.'};
    ANE_TRY(ane_table_read_arff_header(table));
    if (table->records.arff) return ANE_OK;
    head top = {0};
    ane_status status = choose_delimiter(&table->records, &top);
    if (!status) status = split_at_spaces_too(&table->records, &top, schema);
    if (!status && table->records.delimiter == ' ' && is_lone_column(&top, schema))
        status = read_head(&table->records, '\t', &top);
    if (!status) status = lay_out_under(table, &top, options->label, schema);
    head_free(&top);
    return status;
}
