// Reads a table's rows one at a time, and deals with encodings, line endings, quotes and stray
// spaces.
#pragma once

#include "ane_train/base/unicode.h"
#include "datasets/files/stream.h"

typedef struct {
    const char *text;  // It is UTF-8 or Windows-1252, with no quotes or spaces around it.
    size_t length;
} ane_table_cell;

typedef struct {
    ane_data_stream *stream;
    char delimiter;  // A space stands for any run of spaces and tabs.
    bool arff;       // Cells may have single quotes and backslash escapes, and never span lines.

    char *row;  // This is the current row as the file has it, or NULL at the end.
    size_t row_length;
    size_t line;            // The row starts on this line, counted from 1.
    ane_table_cell *cells;  // These are set once the row is split.
    size_t count, capacity;

    ane_encoding encoding;
    char newline;
    ane_text buffer;
    size_t start, next_line;
    uint8_t *chunk;
    size_t held;  // This many bytes at the start of `chunk` are half of a UTF-16 character.
    bool started, ended;
} ane_table_records;

// Goes to the top of the file. Before the first call, set `records` to {.stream = stream}.
void ane_table_records_rewind(ane_table_records *records, char delimiter);
// Moves to the next row, which quotes may carry over several lines.
ane_status ane_table_records_next(ane_table_records *records);
// Splits the current row into cells, in place.
ane_status ane_table_records_split(ane_table_records *records);
// Moves to the next row that has something in a cell, and splits it.
ane_status ane_table_records_next_cells(ane_table_records *records);
void ane_table_records_free(ane_table_records *records);

// Returns the number of cells up to the last that is not empty.
size_t ane_table_cells_used(const ane_table_cell *cells, size_t count);
