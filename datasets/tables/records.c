#include "datasets/tables/records.h"

#include <string.h>

#include "datasets/size_limits.h"

enum { CHUNK = 1 << 16 };

void ane_table_records_rewind(ane_table_records *records, char delimiter) {
    ane_data_stream_rewind(records->stream);
    records->delimiter = delimiter;
    records->row = NULL;
    records->buffer.length = 0;
    records->start = 0;
    records->held = 0;
    records->next_line = 1;
    records->started = false;
    records->ended = false;
}

void ane_table_records_free(ane_table_records *records) {
    ane_text_free(&records->buffer);
    free(records->cells);
    free(records->chunk);
}

static ane_status fail_row(const ane_table_records *records, const char *why) {
    return ane_fail(ANE_E_FORMAT, "%s: line %zu: %s", ane_data_stream_name(records->stream),
                    records->next_line, why);
}

// Returns the character that ends lines. Older versions of Excel for Mac use a carriage return
// alone.
static char choose_newline(const ane_text *text) {
    size_t feeds = 0, lone_returns = 0;
    for (size_t i = 0; i < text->length; i++) {
        feeds += text->data[i] == '\n';
        lone_returns += text->data[i] == '\r' && !strchr("\r\n", text->data[i + 1]);
    }
    return lone_returns > feeds ? '\r' : '\n';
}

// Drops the rows that are done with, and appends more of the file.
static ane_status refill(ane_table_records *records) {
    ane_text *buffer = &records->buffer;
    buffer->length -= records->start;
    if (records->start) memmove(buffer->data, buffer->data + records->start, buffer->length);
    records->start = 0;
    if (buffer->length > ANE_DATA_MAX_ROW_BYTES)
        return fail_row(records, "the row is over the limit of 32 MB, or a quote is never closed");
    if (!records->chunk && !(records->chunk = ane_alloc(CHUNK, 1))) return ANE_E_MEMORY;
    uint8_t *chunk = records->chunk;
    size_t size, used = 0, kept = buffer->length;
    ANE_TRY(
        ane_data_stream_read(records->stream, chunk + records->held, CHUNK - records->held, &size));
    size += records->held;
    records->ended = size < CHUNK;
    if (!records->started) records->encoding = ane_encoding_detect(chunk, size, &used);
    bool plain = records->encoding == ANE_UTF8;
    ane_text_append(buffer, chunk + used, plain ? size - used : 0);
    used += plain ? size - used
                  : ane_utf16_convert(chunk + used, size - used, records->encoding, buffer);
    ANE_TRY(ane_text_status(buffer));
    records->held = size - used;
    memmove(chunk, chunk + used, records->held);
    if (!records->started) records->newline = choose_newline(buffer);
    records->started = true;
    const char *zero = memchr(buffer->data + kept, 0, buffer->length - kept);
    if (!zero) return ANE_OK;
    for (const char *at = buffer->data; at < zero; at++)
        records->next_line += *at == records->newline;
    return fail_row(records, "expected text, found binary data");
}

static bool is_delimiter(const ane_table_records *records, char c) {
    return c == records->delimiter || (records->delimiter == ' ' && c == '\t');
}

// A quote counts only at the start of a cell, so that 5" is plain text.
typedef enum { CELL_START, UNQUOTED, QUOTED, AFTER_QUOTE } quote_state;

static quote_state follow_quotes(const ane_table_records *records, const char *text, size_t length,
                                 quote_state state) {
    if (records->arff || (state != QUOTED && !memchr(text, '"', length))) return state;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (state == QUOTED)
            state = c == '"' ? AFTER_QUOTE : QUOTED;
        else if (is_delimiter(records, c))
            state = CELL_START;
        else if (c == '"' && state != UNQUOTED)
            state = QUOTED;
        else if (state != CELL_START || (c != ' ' && c != '\t'))
            state = UNQUOTED;
    }
    return state;
}

// Extends *length to the end of the line. *last says whether the file ends there.
static ane_status find_line_end(ane_table_records *records, size_t *length, bool *last) {
    for (;;) {
        size_t available = records->buffer.length - records->start;
        if (*length < available) {
            const char *row = records->buffer.data + records->start;
            const char *end = memchr(row + *length, records->newline, available - *length);
            *length = end ? (size_t)(end - row) : available;
        }
        *last = *length == available;
        if (!*last || records->ended) return ANE_OK;
        ANE_TRY(refill(records));
    }
}

ane_status ane_table_records_next(ane_table_records *records) {
    records->row = NULL;
    quote_state state = CELL_START;
    size_t length = 0, lines = 1;
    bool last;
    for (;; length++, lines++) {
        size_t from = length;
        ANE_TRY(find_line_end(records, &length, &last));
        const char *line = records->buffer.data + records->start + from;
        state = follow_quotes(records, line, length - from, state);
        if (state != QUOTED) break;
        if (last) return fail_row(records, "a quote is opened and never closed");
    }
    if (last && !length) return ANE_OK;
    char *row = records->row = records->buffer.data + records->start;
    records->start += length + !last;
    // Ctrl-Z ends the files of some old programs.
    while (length && (row[length - 1] == '\r' || row[length - 1] == '\x1A')) length--;
    row[length] = '\0';
    records->row_length = length;
    records->line = records->next_line;
    records->next_line += lines;
    return ANE_OK;
}

// Returns the size in bytes of the space, visible or not, that `text` starts or ends with.
static size_t space_at(const char *text, size_t length, bool at_end) {
    static const char *const spaces[] = {
        " ", "\t", "\r", "\n", "\xC2\xA0", "\xEF\xBB\xBF", "\xE2\x80\x8B", "\xE2\x80\xAF"};
    if (!length) return 0;
    uint8_t edge = (uint8_t)text[at_end ? length - 1 : 0];
    if (edge > ' ' && edge < 0x80) return 0;
    for (size_t i = 0; i < ANE_LENGTH(spaces); i++) {
        size_t size = strlen(spaces[i]);
        if (size <= length && memcmp(at_end ? text + length - size : text, spaces[i], size) == 0)
            return size;
    }
    return 0;
}

static ane_table_cell trimmed(const char *text, size_t length) {
    for (size_t size; (size = space_at(text, length, false)); length -= size) text += size;
    for (size_t size; (size = space_at(text, length, true));) length -= size;
    return (ane_table_cell){text, length};
}

// Reads one cell, removing its quotes in place, and leaves *at on the delimiter or NUL after it.
static ane_table_cell take_cell(const ane_table_records *records, char **at) {
    char *from = *at;
    while ((*from == ' ' || *from == '\t') && !is_delimiter(records, *from)) from++;
    char *start = from, *to = from;
    if (records->arff && (*from == '"' || *from == '\'')) {
        char quote = *from++;
        for (; *from && *from != quote; *to++ = *from++)
            if (*from == '\\' && from[1]) from++;
        if (*from) from++;
    } else if (*from == '"') {
        for (from++; *from && (*from != '"' || *++from == '"'); from++) *to++ = *from;
    }
    while (*from && !is_delimiter(records, *from)) *to++ = *from++;
    *at = from;
    return trimmed(start, (size_t)(to - start));
}

ane_status ane_table_records_split(ane_table_records *records) {
    char *at = records->row;
    records->count = 0;
    do {
        if (records->delimiter == ' ') at += strspn(at, " \t");
        if (records->delimiter == ' ' && !*at) break;
        if (records->count == ANE_DATA_MAX_COLUMNS)
            return ane_fail(ANE_E_FORMAT, "%s: line %zu has more than the limit of %d columns",
                            ane_data_stream_name(records->stream), records->line,
                            ANE_DATA_MAX_COLUMNS);
        if (records->count == records->capacity)
            ANE_TRY(ane_reserve(&records->cells, &records->capacity, records->count + 1,
                                sizeof *records->cells));
        records->cells[records->count++] = take_cell(records, &at);
    } while (*at++);
    return ANE_OK;
}

size_t ane_table_cells_used(const ane_table_cell *cells, size_t count) {
    while (count && !cells[count - 1].length) count--;
    return count;
}

ane_status ane_table_records_next_cells(ane_table_records *records) {
    do {
        ANE_TRY(ane_table_records_next(records));
        if (!records->row) return ANE_OK;
        ANE_TRY(ane_table_records_split(records));
    } while (!ane_table_cells_used(records->cells, records->count));
    return ANE_OK;
}
