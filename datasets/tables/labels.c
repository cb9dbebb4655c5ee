// Finds a table's label column, and turns its cells into targets.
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
        if (rank < 0 || table->ignored[column] || (inner && !name[1]) ||
            (best >= 0 && rank >= best))
            continue;
        best = rank;
        table->label = column;
    }
}

static ane_status find_as_told(ane_table *table, const char *label, const ane_schema *schema) {
    ANE_TRY(ane_table_find_column(table, label, strlen(label), &table->label));
    if (table->label == ANE_TABLE_NO_COLUMN)
        return ane_table_fail_no_column(table, label, strlen(label), "to take as the label");
    if (table->ignored[table->label] && !schema->shape.rank)
        return ane_fail(ANE_E_ARGUMENT, "%s: the column %s cannot be both the label and ignored",
                        table->source, ane_table_column_phrase(table, table->label).text);
    table->first_column = ANE_MIN(table->first_column, table->label);
    return ANE_OK;
}

ane_status ane_table_find_label(ane_table *table, const ane_data_options *options,
                                const ane_schema *schema) {
    if (options->label) return find_as_told(table, options->label, schema);
    if (schema->label && schema->header && table->header) {
        int32_t named;
        ANE_TRY(ane_names_look_up(&table->names, schema->label, strlen(schema->label), &named));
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

static ane_status add_id(ane_table_labels *labels, ane_table_cell id) {
    ANE_TRY(ane_reserve(&labels->id_offsets, &labels->capacities[3], labels->count + 1,
                        sizeof *labels->id_offsets));
    labels->id_offsets[labels->count] = labels->ids.length;
    ane_utf8_repair(id.text, id.length, &labels->ids);
    ane_text_append(&labels->ids, "", 1);
    return ane_text_status(&labels->ids);
}

ane_status ane_table_labels_add(ane_table_labels *labels, const ane_table *table,
                                ane_table_cell label, ane_table_cell id, const ane_data *data) {
    ANE_TRY(make_room(labels));
    if (table->id != ANE_TABLE_NO_COLUMN) ANE_TRY(add_id(labels, id));
    size_t row = labels->count++;
    labels->lines[row] = table->records.line;
    if (table->label == ANE_TABLE_NO_COLUMN) return ANE_OK;
    labels->is_text[row] = !ane_table_cell_number_in(label, &data->schema.label_unit, table->mark,
                                                     &labels->values[row]);
    if (!labels->is_text[row]) return ANE_OK;
    labels->incomplete = labels->incomplete || ane_table_cell_is_missing(label);
    // A given schema may have classes that differ only in how their accents are encoded.
    int32_t position;
    ANE_TRY(ane_table_cell_add(label, !data->targets_given, &labels->words, &position,
                               &labels->merged));
    labels->values[row] = position;
    labels->texts++;
    return ANE_OK;
}

void ane_table_labels_free(ane_table_labels *labels) {
    free(labels->values);
    free(labels->is_text);
    free(labels->lines);
    free(labels->id_offsets);
    ane_text_free(&labels->ids);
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
    if (!data->schema_given && labels->words.count == labels->count && labels->count > 20)
        ane_data_note(data, "No label occurs twice, so %s may be the wrong column.",
                      ane_table_column_phrase(table, table->label).text);
    if (labels->merged)
        ane_data_note(data, "Labels that differ only in letter case are one class.");
    return ane_data_name_classes(data, table->source, &labels->words);
}

static ane_status apply_numbers(const ane_table_labels *labels, const ane_table *table,
                                ane_task task, ane_data *data) {
    if (task == ANE_TASK_AUTO) {
        task = ane_data_guess_task(labels->values, labels->count);
        if (!data->schema.images) ane_data_note_task(data, task);
    }
    if (task == ANE_TASK_CLASSES) {
        if (data->schema.images)
            ANE_TRY(ane_data_count_classes(data, labels->values, labels->count));
        return ane_data_set_classes(data, table->source, labels->values);
    }
    const char *name = table->names.items[table->label];
    if (!data->targets_given) ANE_TRY(ane_names_add(&data->schema.names, name, strlen(name), NULL));
    return ane_data_set_numbers(data, table->source, labels->values, 1);
}

static ane_status move_ids(ane_table_labels *labels, const ane_table *table, ane_data *data) {
    if (table->id == ANE_TABLE_NO_COLUMN) return ANE_OK;
    data->ids = labels->ids;
    data->id_offsets = labels->id_offsets;
    labels->ids = (ane_text){0};
    labels->id_offsets = NULL;
    data->id_column = ane_strdup(table->names.items[table->id]);
    return data->id_column ? ANE_OK : ANE_E_MEMORY;
}

ane_status ane_table_labels_apply(ane_table_labels *labels, const ane_table *table, ane_task wanted,
                                  ane_data *data) {
    data->positions = labels->lines;
    data->origin = ANE_DATA_ORIGIN_LINE;
    labels->lines = NULL;
    ANE_TRY(move_ids(labels, table, data));
    ane_task task = ane_data_choose_task(data, wanted, ANE_TASK_AUTO);
    if (data->targets_given && task == ANE_TASK_AUTO) return ANE_OK;
    if (data->for_prediction && (table->label == ANE_TABLE_NO_COLUMN || labels->incomplete))
        return ANE_OK;
    if (table->label == ANE_TABLE_NO_COLUMN) {
        const char *label = data->schema.label ? data->schema.label : "label";
        return ane_fail(ANE_E_FORMAT, "%s: it has no column %s with the targets", table->source,
                        ane_data_quote(label, strlen(label)).text);
    }
    const char *name = table->names.items[table->label];
    if (task == ANE_TASK_AUTO && ane_names_find(&table->nominal, name, strlen(name)) >= 0)
        task = ANE_TASK_CLASSES;
    if (task == ANE_TASK_AUTO && *data->schema.label_unit.text) task = ANE_TASK_NUMBERS;
    if (!labels->texts) return apply_numbers(labels, table, task, data);
    if (task == ANE_TASK_CLASSES ||
        (task == ANE_TASK_AUTO && ane_table_mixed_is_text(labels->count - labels->texts,
                                                          labels->texts, labels->words.count)))
        return apply_words(labels, table, data);
    return data->for_prediction ? ANE_OK : fail_on_first_word(labels, table, data);
}
