#include "cli/support/table.h"

#include <string.h>

#include "cli/support/options.h"

void cli_table_cell(cli_table *table, const char *format, ...) {
    ane_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(&text, format, arguments);
    va_end(arguments);
    table->cells = cli_grow(table->cells, table->count, sizeof *table->cells);
    table->cells[table->count++] = cli_safe(cli_string(&text));
    free(text.data);
}

void cli_table_head(cli_table *table, const char *words) {
    const char *word;
    for (int i = 0; (word = cli_word(words, i)); i++) cli_table_cell(table, "%s", word);
}

static void print_row(const cli_table *table, size_t first, const int *widths) {
    ane_text line = {0};
    for (size_t column = 0; table->align[column] && first + column < table->count; column++) {
        const char *cell = table->cells[first + column];
        int gap = widths[column] - cli_width(cell);
        int left = table->align[column] == 'r' ? gap : 0;
        ane_text_printf(&line, "%*s%s%*s  ", left, "", cell, gap - left, "");
    }
    const char *row = cli_string(&line);
    while (line.length && row[line.length - 1] == ' ') line.length--;
    if (!first) cli_style(CLI_BOLD);
    cli_print("%.*s", (int)line.length, row);
    if (!first) cli_style(CLI_PLAIN);
    cli_print("\n");
    free(line.data);
}

void cli_table_print(cli_table *table) {
    size_t columns = strlen(table->align);
    int *widths = cli_alloc(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        int width = cli_width(table->cells[i]);
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    for (size_t i = 0; i < table->count; i += columns) print_row(table, i, widths);
    free(widths);
    free(table->cells);
    *table = (cli_table){.align = table->align};
}
