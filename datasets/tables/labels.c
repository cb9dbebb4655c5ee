// Finds a table's label column, and turns its cells into targets.
#include <math.h>
#include <string.h>

#include "datasets/tables/table.h"

int ane_table_label_rank(const char *text, size_t length) {
    static const char *const names[] = {"label",   "labels",    "target",   "class",   "digit",
                                        "outcome", "diagnosis", "survived", "species", "y"};
    for (size_t i = 0; i < ANE_LENGTH(names); i++)
        if (ane_data_same_word(text, length, names[i])) return (int)i;
    return -1;
}

static void find_by_usual_name(ane_table *table) {
    int best = -1;
    for (size_t column = table->first_column; column < table->width; column++) {
        const char *name = table->names.items[column];
        int rank = ane_table_label_rank(name, strlen(name));
        // Between other columns, one called y is more likely a coordinate.
        bool inner = column != table->first_column && column + 1 != table->width;
        if (rank < 0 || (inner && !name[1]) || (best >= 0 && rank >= best)) continue;
        best = rank;
        table->label = column;
    }
}

static ane_status find_as_told(ane_table *table, const char *label) {
    int32_t named = table->header ? ane_names_match(&table->names, label, strlen(label)) : -1;
    size_t digits = strspn(label, "0123456789");
    size_t position = digits && !label[digits] ? strtoul(label, NULL, 10) : 0;
    if (named < 0 && (position < 1 || position > table->width))
        return ane_fail(ANE_E_ARGUMENT,
                        "%s: there is no column %s to take as the label; give a position from 1 to "
                        "%zu%s%s",
                        table->source, ane_quote(label, strlen(label)).text, table->width,
                        table->header ? " or one of " : ", as the table has no header",
                        table->header ? ane_names_phrase(&table->names).text : "");
    table->label = named >= 0 ? (size_t)named : position - 1;
    table->first_column = ANE_MIN(table->first_column, table->label);
    return ANE_OK;
}

ane_status ane_table_find_label(ane_table *table, const ane_data_options *options,
                                const ane_schema *schema) {
    if (options->label) return find_as_told(table, options->label);
    if (schema->label && schema->header && table->header) {
        int32_t named = ane_names_match(&table->names, schema->label, strlen(schema->label));
        if (named >= (int32_t)table->first_column) table->label = (size_t)named;
        if (named >= 0 || schema->columns) return ANE_OK;
    } else if (schema->label && table->width - table->first_column == (size_t)schema->table_width &&
               (schema->columns || !table->header)) {
        if (schema->label_position < schema->table_width)
            table->label = table->first_column + (size_t)schema->label_position;
        return ANE_OK;
    }
    if (table->header && !schema->columns) find_by_usual_name(table);
    return ANE_OK;
}

static ane_status make_room(ane_table_labels *labels) {
    size_t needed = labels->count + 1, *capacities = labels->capacities;
    if (needed > ANE_DATA_MAX_SAMPLES)
        return ane_fail(ANE_E_FORMAT, "the table is over the limit of %d rows",
                        ANE_DATA_MAX_SAMPLES);
    ANE_TRY(ane_reserve(&labels->values, &capacities[0], needed, sizeof *labels->values));
    ANE_TRY(ane_reserve(&labels->is_text, &capacities[1], needed, sizeof *labels->is_text));
    return ane_reserve(&labels->lines, &capacities[2], needed, sizeof *labels->lines);
}

ane_status ane_table_labels_add(ane_table_labels *labels, const ane_table *table,
                                ane_table_cell cell, const ane_data *data) {
    ANE_TRY(make_room(labels));
    size_t row = labels->count++, line = table->records.line;
    labels->lines[row] = line;
    if (table->label == ANE_TABLE_NO_COLUMN) return ANE_OK;
    labels->is_text[row] = !ane_table_cell_number(cell, table->mark, &labels->values[row]);
    if (!labels->is_text[row]) return ANE_OK;
    labels->incomplete = labels->incomplete || ane_table_cell_is_missing(cell);
    if (labels->incomplete && !data->for_prediction)
        return ane_table_fail(table, line, table->label, cell,
                              cell.length ? "is a missing label; fill it in, or remove the row"
                                          : "is empty, but should hold the label");
    int32_t position;
    ANE_TRY(ane_table_cell_add(cell, &labels->words, &position, &labels->merged));
    labels->values[row] = position;
    labels->texts++;
    return ANE_OK;
}

void ane_table_labels_free(ane_table_labels *labels) {
    free(labels->values);
    free(labels->is_text);
    free(labels->lines);
    ane_names_free(&labels->words);
}

bool ane_table_mixed_is_text(size_t numbers, size_t texts, size_t distinct_texts) {
    enum { REPEATS = 10, SHARE = 6 };
    return texts > numbers || (texts >= REPEATS * distinct_texts && texts * SHARE >= numbers);
}

static ane_status fail_on_first_word(const ane_table_labels *labels, const ane_table *table,
                                     const ane_data *data) {
    size_t row = 0;
    while (!labels->is_text[row]) row++;
    const char *word = labels->words.items[0];
    return ane_table_fail(table, data->positions[row], table->label,
                          ((ane_table_cell){word, strlen(word)}),
                          "is not a number, though the targets are; correct it, or set the task "
                          "to classes");
}

static ane_status apply_words(ane_table_labels *labels, const ane_table *table, ane_data *data) {
    data->labels = ane_alloc(labels->count, sizeof *data->labels);
    if (!data->labels) return ANE_E_MEMORY;
    for (size_t i = 0; i < labels->count; i++) {
        if (labels->is_text[i]) {
            data->labels[i] = (int32_t)labels->values[i];
        } else {
            ane_data_phrase name = ane_data_number_name(labels->values[i]);
            ANE_TRY(ane_names_add(&labels->words, name.text, strlen(name.text), &data->labels[i]));
        }
    }
    if (!data->schema_given && labels->words.count == 1 && labels->count > 2)
        return ane_fail(ANE_E_FORMAT,
                        "%s: the label column %s has the same value in every row; name another",
                        table->source, ane_table_column_phrase(table, table->label).text);
    if (labels->merged)
        ane_data_note(data, "Labels that differ only in letter case are one class.");
    return ane_data_name_classes(data, table->source, &labels->words);
}

static ane_status apply_numbers(const ane_table_labels *labels, const ane_table *table,
                                ane_task task, ane_data *data) {
    if (task == ANE_TASK_AUTO) {
        task = ane_data_guess_task(labels->values, labels->count);
        if (!data->schema.images)
            ane_data_note(data, "The targets are taken as %s; set the task if they are not.",
                          task == ANE_TASK_CLASSES ? "classes" : "numbers to predict");
    }
    if (task == ANE_TASK_CLASSES) {
        if (data->schema.images)
            ANE_TRY(ane_data_count_classes(data, labels->values, labels->count));
        return ane_data_set_classes(data, table->source, labels->values);
    }
    const char *name = table->names.items[table->label];
    if (!data->schema_given) ANE_TRY(ane_names_add(&data->schema.names, name, strlen(name), NULL));
    return ane_data_set_numbers(data, table->source, labels->values, 1);
}

ane_status ane_table_labels_apply(ane_table_labels *labels, const ane_table *table, ane_task wanted,
                                  ane_data *data) {
    data->positions = labels->lines;
    data->origin = ANE_DATA_ORIGIN_LINE;
    labels->lines = NULL;
    ane_task task = ane_data_choose_task(data, wanted, ANE_TASK_AUTO);
    if (data->schema_given && task == ANE_TASK_AUTO) return ANE_OK;
    if (data->for_prediction && (table->label == ANE_TABLE_NO_COLUMN || labels->incomplete))
        return ANE_OK;
    if (table->label == ANE_TABLE_NO_COLUMN) {
        const char *label = data->schema.label ? data->schema.label : "label";
        return ane_fail(ANE_E_FORMAT, "%s: it has no column %s with the targets", table->source,
                        ane_quote(label, strlen(label)).text);
    }
    if (!labels->texts) return apply_numbers(labels, table, task, data);
    if (task == ANE_TASK_CLASSES ||
        (task == ANE_TASK_AUTO && ane_table_mixed_is_text(labels->count - labels->texts,
                                                          labels->texts, labels->words.count)))
        return apply_words(labels, table, data);
    return data->for_prediction ? ANE_OK : fail_on_first_word(labels, table, data);
}
