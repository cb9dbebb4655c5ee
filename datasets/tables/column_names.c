// Finds columns by their names: those that the user leaves out, and the one that identifies the
// rows.
#include <string.h>

#include "datasets/tables/table.h"

ane_status ane_table_find_column(const ane_table *table, const char *text, size_t length,
                                 size_t *out) {
    int32_t named;
    ANE_TRY(ane_names_look_up(&table->names, text, length, &named));
    size_t position = length && strspn(text, "0123456789") == length ? strtoul(text, NULL, 10) : 0;
    *out = position >= 1 && position <= table->width ? position - 1 : ANE_TABLE_NO_COLUMN;
    if (named >= 0) *out = (size_t)named;
    return ANE_OK;
}

ane_status ane_table_fail_no_column(const ane_table *table, const char *text, size_t length,
                                    const char *purpose) {
    return ane_fail(ANE_E_ARGUMENT,
                    "%s: there is no column %s %s; give a position from 1 to %zu%s%s",
                    table->source, ane_data_quote(text, length).text, purpose, table->width,
                    table->header ? " or one of " : ", as the table has no header",
                    table->header ? ane_names_phrase(&table->names).text : "");
}

// Finds the column that starts a list with commas between its items, and sets *length to the bytes
// that name it. A name may hold commas itself, so the longest one that fits is taken.
static ane_status find_first_listed(const ane_table *table, const char *list, size_t *length,
                                    size_t *out) {
    enum { MAX_COMMAS = 8 };
    *out = ANE_TABLE_NO_COLUMN;
    *length = strcspn(list, ",");
    for (size_t end = *length, commas = 0; commas <= MAX_COMMAS; commas++) {
        size_t column;
        ANE_TRY(ane_table_find_column(table, list, end, &column));
        if (column != ANE_TABLE_NO_COLUMN) {
            *out = column;
            *length = end;
        }
        if (!list[end]) break;
        end += 1 + strcspn(list + end + 1, ",");
    }
    return ANE_OK;
}

// A table that is read under a schema may lack the columns that the training table had to ignore.
static ane_status ignore_listed(ane_table *table, const char *list, ane_data *data) {
    for (size_t length; *(list += strspn(list, ", ")); list += length) {
        size_t column;
        ANE_TRY(find_first_listed(table, list, &length, &column));
        if (column == ANE_TABLE_NO_COLUMN && data->schema_given) continue;
        if (column == ANE_TABLE_NO_COLUMN)
            return ane_table_fail_no_column(table, list, length, "to ignore");
        table->ignored[column] = true;
        const char *name = table->names.items[column];
        ANE_TRY(ane_names_add(&data->schema.ignored, name, strlen(name), NULL));
    }
    return ANE_OK;
}

ane_status ane_table_find_ignored(ane_table *table, const ane_data_options *options,
                                  ane_data *data) {
    const ane_schema *schema = &data->schema;
    table->ignored = ane_alloc(table->width, sizeof *table->ignored);
    if (!table->ignored) return ANE_E_MEMORY;
    // Without a header, a name such as "column 3" means the same only in a table as wide.
    bool same_names =
        table->header || table->width - table->first_column == (size_t)schema->table_width;
    for (size_t i = 0; same_names && i < schema->ignored.count; i++) {
        int32_t column;
        const char *name = schema->ignored.items[i];
        ANE_TRY(ane_names_look_up(&table->names, name, strlen(name), &column));
        if (column >= 0) table->ignored[column] = true;
    }
    // A schema has settled the columns of test data, whose positions may differ from the list's.
    bool settled = data->schema_given && !data->extending;
    return options->ignore && !settled ? ignore_listed(table, options->ignore, data) : ANE_OK;
}

bool ane_table_names_id(const char *name) {
    static const char *const names[] = {"id", "index", "idx", "row", "no", "nr", "uuid", NULL};
    size_t length = strlen(name);
    if (ane_data_among_words(name, length, names)) return true;
    if (length < 3 || !ane_data_same_word(name + length - 2, 2, "id")) return false;
    // This accepts user_id and PassengerId, but not paid.
    char before = name[length - 3];
    return strchr("_ .", before) || (name[length - 2] == 'I' && before == ane_data_lower(before));
}

ane_status ane_table_find_id(ane_table *table, const ane_schema *schema, const bool *is_input) {
    size_t width = table->width - table->first_column, all = (size_t)schema->table_width;
    size_t found = ANE_TABLE_NO_COLUMN;
    if (schema->id && schema->header && table->header) {
        int32_t named;
        ANE_TRY(ane_names_look_up(&table->names, schema->id, strlen(schema->id), &named));
        if (named >= 0) found = (size_t)named;
    } else if (schema->id && (width == all || width + 1 == all)) {
        // A table that is one column short lacks the label.
        int shift = width < all && schema->id_position > schema->label_position;
        found = table->first_column + (size_t)(schema->id_position - shift);
    }
    if (found >= table->width || is_input[found]) found = ANE_TABLE_NO_COLUMN;
    for (size_t column = 0; found == ANE_TABLE_NO_COLUMN && column < table->width; column++)
        if (!is_input[column] && column != table->label &&
            ane_table_names_id(table->names.items[column]))
            found = column;
    table->id = found == ANE_TABLE_NO_COLUMN && table->first_column ? 0 : found;
    return ANE_OK;
}
