// Turns an array of labels, one-hot rows or numbers into a data set's targets.
#include "datasets/targets.h"

#include "datasets/arrays/pair.h"

// Each of `count` samples has `length` numbers in `values`.
typedef struct {
    double *values;
    size_t count, length;
} target_list;

// Turns rows that each hold a single 1 into that position.
static bool collapse_one_hot(target_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        double ones = 0;
        for (size_t j = 0; j < list->length; j++) {
            double value = list->values[i * list->length + j];
            if (value != 0 && value != 1) return false;
            ones += value;
        }
        if (ones != 1) return false;
    }
    for (size_t i = 0; i < list->count; i++) {
        size_t position = 0;
        while (list->values[i * list->length + position] == 0) position++;
        list->values[i] = (double)position;
    }
    list->length = 1;
    return true;
}

// Integers are classes by the rule for tables. So that there may be many classes with few samples
// each, they are also classes if they count from 0 or 1 and over half of those positions occur.
static ane_status guess_task(const ane_array_file *y, const target_list *list, ane_task *out) {
    *out = y->item_size == 1 ? ANE_TASK_CLASSES : ane_data_guess_task(list->values, list->count);
    if (*out == ANE_TASK_CLASSES || y->kind == 'f') return ANE_OK;
    ane_data_moments all = {0};
    for (size_t i = 0; i < list->count; i++) ane_data_moments_add(&all, list->values[i]);
    if (all.lowest < 0 || all.lowest > 1 || all.highest >= 2 * all.count) return ANE_OK;
    bool *seen = ane_alloc((size_t)all.highest + 1, sizeof *seen);
    if (!seen) return ANE_E_MEMORY;
    double distinct = 0;
    for (size_t i = 0; i < list->count; i++) {
        distinct += !seen[(size_t)list->values[i]];
        seen[(size_t)list->values[i]] = true;
    }
    free(seen);
    if (2 * distinct > all.highest) *out = ANE_TASK_CLASSES;
    return ANE_OK;
}

static ane_status fail_length(const ane_array_file *y, size_t length) {
    return ane_fail(ANE_E_FORMAT, "%s: expected one label for each sample, found %zu values",
                    y->name, length);
}

static ane_status set_targets(const ane_array_file *y, target_list *list, ane_task task,
                              ane_data *data) {
    size_t length = list->length;
    if (length > 1 && task != ANE_TASK_NUMBERS && collapse_one_hot(list)) {
        task = ANE_TASK_CLASSES;
        if (!data->targets_given) ANE_TRY(ane_names_add_range(&data->schema.names, 0, (int)length));
    }
    if (task == ANE_TASK_AUTO && length == 1) {
        ANE_TRY(guess_task(y, list, &task));
        // Bytes are always classes, and floats that are numbers surprise nobody.
        if (y->item_size > 1 && (y->kind != 'f' || task == ANE_TASK_CLASSES))
            ane_data_note_task(data, task);
    }
    if (task != ANE_TASK_CLASSES) return ane_data_set_numbers(data, y->name, list->values, length);
    if (list->length > 1) return fail_length(y, length);
    ANE_TRY(ane_data_count_classes(data, list->values, list->count));
    return ane_data_set_classes(data, y->name, list->values);
}

static ane_status read_numbers(const ane_array_file *y, ane_task task, ane_data *data) {
    size_t samples = (size_t)y->dims[0];
    target_list list = {ane_alloc(y->count, sizeof *list.values), samples, y->count / samples};
    ane_status status = list.values ? ANE_OK : ANE_E_MEMORY;
    for (size_t i = 0; !status && i < y->count; i++)
        status = ane_array_read_finite(y, i, &list.values[i]);
    if (!status) status = set_targets(y, &list, task, data);
    free(list.values);
    return status;
}

static ane_status read_words(const ane_array_file *y, ane_task task, ane_data *data) {
    if (y->count != y->dims[0]) return fail_length(y, y->count / (size_t)y->dims[0]);
    if (task == ANE_TASK_NUMBERS && !data->targets_given)
        return ane_fail(ANE_E_FORMAT, "%s: expected numbers to predict, found strings", y->name);
    data->labels = ane_alloc(y->count, sizeof *data->labels);
    ane_status status = data->labels ? ANE_OK : ANE_E_MEMORY;
    ane_names found = {0};
    ane_text word = {0};
    for (size_t i = 0; !status && i < y->count && found.count <= ANE_DATA_MAX_OUTPUTS; i++) {
        word.length = 0;
        ane_array_file_word(y, i, &word);
        status = ane_text_status(&word);
        if (!status) status = ane_names_add(&found, word.data, word.length, &data->labels[i]);
    }
    if (!status) status = ane_data_name_classes(data, y->name, &found);
    ane_text_free(&word);
    ane_names_free(&found);
    return status;
}

ane_status ane_array_read_targets(ane_data_stream *input, ane_array_file *y, ane_task wanted,
                                  ane_data *data) {
    ane_task task = ane_data_choose_task(data, wanted, ANE_TASK_AUTO);
    if (data->targets_given && task == ANE_TASK_AUTO) return ANE_OK;
    ane_status status = ane_array_file_load(input, y);
    if (!status)
        status =
            ane_array_file_holds_words(y) ? read_words(y, task, data) : read_numbers(y, task, data);
    ane_bytes_free(&y->items);
    return status;
}
