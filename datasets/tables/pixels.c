// Reads tables of pixels, such as Kaggle's MNIST. They are large, so they are read in one pass, as
// bytes.
#include <string.h>

#include "datasets/images/rows.h"
#include "datasets/tables/table.h"

typedef struct {
    ane_table *table;
    size_t first, count;  // These columns are read as bytes.
    bool label_unknown;   // If so, the label is the first or the last of those columns.
    uint8_t *rows;
    size_t capacity;
    ane_table_labels labels;
    bool not_bytes;
} pixel_reader;

// Reads `count` cells as bytes. Returns the text after them, or NULL unless each is 0 to 255 in
// plain digits.
static const char *read_bytes(const char *at, char delimiter, size_t count, uint8_t *out) {
    for (size_t i = 0; i < count; i++) {
        unsigned value = (unsigned)(*at++ - '0');
        if (value > 9) return NULL;
        for (; ane_data_is_digit(*at); at++) {
            value = value * 10 + (unsigned)(*at - '0');
            if (value > UINT8_MAX) return NULL;
        }
        out[i] = (uint8_t)value;
        if (!*at) return i + 1 == count ? at : NULL;
        if (*at++ != delimiter) return NULL;
    }
    return at;
}

// Reads a row without splitting it first, and returns false if that fails. It works for the usual
// row, which has no spaces, and no quotes but around its row number.
static bool read_plain_row(const pixel_reader *reader, uint8_t *out, ane_table_cell *label,
                           ane_table_cell *id) {
    const ane_table *table = reader->table;
    const char *at = table->records.row, delimiter[] = {table->records.delimiter, '\0'};
    for (size_t column = 0; at && column < table->width; column++) {
        if (column == reader->first) {
            at = read_bytes(at, *delimiter, reader->count, out);
            column += reader->count - 1;
            continue;
        }
        size_t length = strcspn(at, delimiter);
        if (!length) return false;
        if (column == table->label) {
            if (strspn(at, "0123456789") != length) return false;
            *label = (ane_table_cell){at, length};
        }
        if (column == table->id) {
            size_t quotes = length > 1 && *at == '"' && at[length - 1] == '"';
            *id = (ane_table_cell){at + quotes, length - 2 * quotes};
        }
        at += length + (at[length] != '\0');
    }
    return at && !*at;
}

static bool read_split_row(const pixel_reader *reader, uint8_t *out, ane_table_cell *label,
                           ane_table_cell *id) {
    const ane_table *table = reader->table;
    const ane_table_cell *cells = table->records.cells;
    if (table->label != ANE_TABLE_NO_COLUMN) *label = cells[table->label];
    if (table->id != ANE_TABLE_NO_COLUMN) *id = cells[table->id];
    for (size_t i = 0; i < reader->count; i++) {
        double value;
        if (!ane_table_cell_any_number(cells[reader->first + i], &value)) return false;
        if (value < 0 || value > UINT8_MAX || value != (int)value) return false;
        out[i] = (uint8_t)value;
    }
    return true;
}

static ane_status read_rows(pixel_reader *reader, const ane_data *data) {
    ane_table *table = reader->table;
    for (ane_table_rewind(table); !reader->not_bytes;) {
        ANE_TRY(ane_table_next_row(table));
        if (!table->records.row) break;
        size_t row = reader->labels.count;
        ANE_TRY(ane_reserve(&reader->rows, &reader->capacity, row + 1, reader->count));
        uint8_t *out = reader->rows + row * reader->count;
        ane_table_cell label = {"", 0}, id = label;
        bool blank = false;
        if (!read_plain_row(reader, out, &label, &id)) {
            ANE_TRY(ane_table_split(table, &blank));
            reader->not_bytes = !blank && !read_split_row(reader, out, &label, &id);
        }
        if (!blank && !reader->not_bytes)
            ANE_TRY(ane_table_labels_add(&reader->labels, table, label, id, data));
    }
    return ANE_OK;
}

// Scores how much a column at one end is like a pixel. A corner pixel mostly equals its neighbour,
// or else goes over 127. A label does neither.
static double likeness_to_pixel(const pixel_reader *reader, size_t column, size_t neighbour) {
    size_t rows = reader->labels.count, equal = 0;
    bool bright = false;
    for (size_t i = 0; i < rows; i++) {
        const uint8_t *row = reader->rows + i * reader->count;
        equal += row[column] == row[neighbour];
        bright = bright || row[column] > INT8_MAX;
    }
    return bright + (double)equal / (double)rows;
}

static void take_label_from_an_end(pixel_reader *reader) {
    size_t pixels = reader->count - 1;
    bool last = likeness_to_pixel(reader, pixels, pixels - 1) < likeness_to_pixel(reader, 0, 1);
    reader->table->label = reader->first + (last ? pixels : 0);
    for (size_t i = 0; i < reader->labels.count; i++) {
        const uint8_t *row = reader->rows + i * reader->count;
        reader->labels.values[i] = row[last ? pixels : 0];
        reader->labels.is_text[i] = false;
        memmove(reader->rows + i * pixels, row + !last, pixels);
    }
    reader->count = pixels;
}

// Without a name to go by, a word at either end of the first row is the label.
static ane_status find_word_label(ane_table *table, size_t first, size_t last) {
    ane_table_rewind(table);
    ANE_TRY(ane_table_next(table));
    if (!table->records.row) return ANE_OK;
    size_t ends[] = {first, last};
    for (size_t i = 0; i < ANE_LENGTH(ends); i++)
        if (!ane_table_cell_is_number(table->records.cells[ends[i]])) table->label = ends[i];
    return ANE_OK;
}

static bool is_image_size(const ane_data *data, size_t count) {
    if (!data->schema_given) return ane_image_square_side(count) != 0;
    return data->schema.images && count == ane_shape_count(data->schema.shape);
}

// Chooses the columns to read as pixels. It leaves `count` 0 unless they could be an image, with a
// label at one end.
static ane_status plan(pixel_reader *reader, const ane_data *data) {
    static const char *const numbering[] = {"id", "index", "ImageId", NULL};
    ane_table *table = reader->table;
    size_t first = table->first_column;
    const char *name = table->names.items[first];
    if (first != table->label && ane_data_among_words(name, strlen(name), numbering)) first++;
    if (first) table->id = first - 1;
    size_t end = table->width;
    while (first < end && table->ignored[first]) first++;
    while (first < end && table->ignored[end - 1]) end--;
    for (size_t column = first; column < end; column++)
        if (table->ignored[column]) return ANE_OK;
    size_t columns = end - first;
    bool labelled = columns > 1 && is_image_size(data, columns - 1);
    if (labelled && table->label == ANE_TABLE_NO_COLUMN)
        ANE_TRY(find_word_label(table, first, end - 1));
    reader->label_unknown = labelled && table->label == ANE_TABLE_NO_COLUMN;
    reader->first = first + (table->label == first);
    if (table->label == ANE_TABLE_NO_COLUMN &&
        (labelled || (data->for_prediction && is_image_size(data, columns))))
        reader->count = columns;
    else if (labelled && (table->label == first || table->label == end - 1))
        reader->count = columns - 1;
    return ANE_OK;
}

// Returns whether any value is over 127. If none is, the columns are counts or flags, which are
// better standardised.
static bool has_bright_pixel(const pixel_reader *reader) {
    for (size_t i = 0; i < reader->labels.count * reader->count; i++)
        if (reader->rows[i] > INT8_MAX) return true;
    return false;
}

static ane_status make_samples(pixel_reader *reader, const ane_data_options *options,
                               ane_data *data) {
    const ane_table *table = reader->table;
    if (reader->label_unknown) take_label_from_an_end(reader);
    data->element = ANE_U8;
    data->x = reader->rows;
    reader->rows = NULL;
    data->info.samples = reader->labels.count;
    ANE_TRY(ane_data_shape_rows(data, table->source, ANE_SHAPE((int)reader->count), options));
    ane_data_note(data, "The %zu columns of bytes are taken as images of %s.", reader->count,
                  ane_data_shape_phrase(data->schema.shape).text);
    if (reader->label_unknown)
        ane_data_note(data, "The label is taken from column %zu.", table->label + 1);
    return ane_table_labels_apply(&reader->labels, table, options->task, data);
}

ane_status ane_table_read_pixels(ane_table *table, const ane_data_options *options, ane_data *data,
                                 bool *done) {
    pixel_reader reader = {.table = table};
    size_t named_label = table->label;
    ane_status status = plan(&reader, data);
    if (!status && reader.count) status = read_rows(&reader, data);
    *done = !status && reader.labels.count && !reader.not_bytes &&
            (data->schema_given || has_bright_pixel(&reader));
    if (*done) {
        status = make_samples(&reader, options, data);
    } else {
        table->label = named_label;
        table->id = ANE_TABLE_NO_COLUMN;
    }
    ane_table_labels_free(&reader.labels);
    free(reader.rows);
    return status;
}
