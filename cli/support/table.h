// Tables whose columns line up in a terminal.
#pragma once

#include "cli/support/text.h"

// Start from {.align = "lrr"}, which has a letter for each column: l for left, r for right. Cells
// are added row by row, and the first row is the heading.
typedef struct {
    const char *align;
    const char **cells;
    size_t count;
} cli_table;

void cli_table_cell(cli_table *table, const char *format, ...) ANE_PRINTF(2, 3);
// Adds a cell for each word of a list such as "class|samples".
void cli_table_head(cli_table *table, const char *words);
// Prints the table through cli_print(), and empties it.
void cli_table_print(cli_table *table);
