#include "datasets/targets.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void ane_data_moments_add(ane_data_moments *moments, double value) {
    if (moments->count == 0 || value < moments->lowest) moments->lowest = value;
    if (moments->count == 0 || value > moments->highest) moments->highest = value;
    double gap = value - moments->mean;
    moments->count++;
    moments->mean += gap / moments->count;
    moments->squares += gap * (value - moments->mean);
}

ane_data_scaling ane_data_moments_scaling(const ane_data_moments *moments) {
    double deviation = sqrt(moments->squares / moments->count);
    return (ane_data_scaling){moments->mean, deviation >= ANE_DATA_SMALLEST_SCALE ? deviation : 1};
}

float ane_data_scaled(ane_data_scaling scaling, double value) {
    double scaled = (value - scaling.mean) / scaling.scale;
    return (float)ANE_MAX(ANE_MIN(scaled, ANE_DATA_LARGEST_VALUE), -ANE_DATA_LARGEST_VALUE);
}

ane_data_phrase ane_data_number_name(double value) {
    ane_data_phrase name;
    if (fabs(value) < 1e18 && value == floor(value)) {
        snprintf(name.text, sizeof name.text, "%lld", (long long)value);
    } else {
        locale_t previous = ane_c_locale_enter();
        snprintf(name.text, sizeof name.text, "%.15g", value);
        ane_c_locale_leave(previous);
    }
    return name;
}

ane_task ane_data_guess_task(const double *values, size_t count) {
    // A few whole numbers that repeat are classes. Many are classes only if they count up from 0 or
    // 1, which ages and prices do not.
    enum { FEW = 20, MANY = 1000, REPEATS = 3 };
    double distinct[MANY], lowest = INFINITY, highest = -INFINITY;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i] != floor(values[i])) return ANE_TASK_NUMBERS;
        size_t at = 0;
        while (at < found && distinct[at] != values[i]) at++;
        if (at == MANY) return ANE_TASK_NUMBERS;
        distinct[at] = values[i];
        found = ANE_MAX(found, at + 1);
        lowest = fmin(lowest, values[i]);
        highest = fmax(highest, values[i]);
    }
    bool digits = lowest >= -1 && highest <= 9, repeats = count >= REPEATS * found;
    bool counted = (lowest == 0 || lowest == 1) && highest - lowest + 1 == (double)found;
    return digits || (repeats && (found <= FEW || counted)) ? ANE_TASK_CLASSES : ANE_TASK_NUMBERS;
}

ane_task ane_data_choose_task(const ane_data *data, ane_task wanted, ane_task guess) {
    if (data->targets_given) return data->schema.task;
    return wanted == ANE_TASK_AUTO ? guess : wanted;
}

void ane_data_note_task(ane_data *data, ane_task task) {
    ane_data_note(data, "The targets are taken as %s; set the task if they are not.",
                  task == ANE_TASK_CLASSES ? "classes" : "numbers to predict");
}

void ane_data_restart_targets(ane_data *data) {
    ane_schema *schema = &data->schema;
    if (!data->targets_given) return;
    if (schema->task == ANE_TASK_CLASSES)
        data->earlier_classes = schema->names;
    else
        ane_names_free(&schema->names);
    schema->names = (ane_names){0};
    free(schema->target_scalings);
    schema->target_scalings = NULL;
    schema->label_unit = (ane_schema_unit){""};
    data->targets_given = false;
}

static void drop_labels(ane_data *data) {
    free(data->labels);
    data->labels = NULL;
}

static ane_status fail_unknown_class(const ane_data *data, const char *source, size_t sample,
                                     const char *name) {
    const ane_names *classes = &data->schema.names;
    const char *near = ane_names_nearest(classes, name);
    return ane_fail(ANE_E_FORMAT,
                    "%s: %s has the label %s, which is not among the %zu classes of the training "
                    "data: %s%s%s",
                    source, ane_data_place(data, sample).text,
                    ane_data_quote(name, strlen(name)).text, classes->count,
                    ane_names_phrase(classes).text, near ? "; the nearest is " : "",
                    near ? ane_data_quote(near, strlen(near)).text : "");
}

// Replaces each label, a position in `found`, by classes[label]. An entry of -1 means that the
// schema lacks the class.
static ane_status relabel(ane_data *data, const char *source, const ane_names *found,
                          const int32_t *classes) {
    for (size_t i = 0; found->items && i < data->info.samples; i++) {
        const char *name = found->items[data->labels[i]];
        data->labels[i] = classes[data->labels[i]];
        if (data->labels[i] >= 0) continue;
        drop_labels(data);
        if (data->for_prediction) return ANE_OK;
        return fail_unknown_class(data, source, i, name);
    }
    return ANE_OK;
}

// Names that differ only in how their accents are encoded become one class.
static ane_status add_classes(ane_names *classes, const ane_names *found) {
    ane_text name = {0};
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < found->count; i++) {
        name.length = 0;
        ane_data_clean_text(found->items[i], strlen(found->items[i]), &name);
        status = ane_text_status(&name);
        if (!status) status = ane_names_add(classes, name.data, name.length, NULL);
    }
    ane_text_free(&name);
    ane_names_sort(classes);
    return status;
}

// If the data shares a class with the earlier schema, the earlier classes keep their positions and
// the data's others follow them. `added` receives those others.
static ane_status keep_earlier_classes(ane_data *data, ane_names *added) {
    ane_names *own = &data->schema.names, *earlier = &data->earlier_classes;
    for (size_t i = 0; i < own->count; i++) {
        int32_t position;
        ANE_TRY(ane_names_look_up(earlier, own->items[i], strlen(own->items[i]), &position));
        if (position < 0) ANE_TRY(ane_names_add(added, own->items[i], strlen(own->items[i]), NULL));
    }
    bool same_classes = !added->count && own->count == earlier->count;
    if (data->schema.fixed_classes && !same_classes) {
        ane_data_note(data, "These classes replace the pretrained model's: %s.",
                      ane_names_phrase(own).text);
        return ANE_OK;
    }
    if (added->count == own->count) {
        ane_data_note(data, "The classes are all new, and replace the model's targets: %s.",
                      ane_names_phrase(own).text);
        return ANE_OK;
    }
    if (added->count)
        ane_data_note(data, "These classes are new, and are added to the model's %zu: %s.",
                      earlier->count, ane_names_phrase(added).text);
    ane_names_free(own);
    *own = *earlier;
    *earlier = (ane_names){0};
    return ane_names_add_all(own, added);
}

static ane_status choose_classes(ane_data *data, const ane_names *found) {
    data->schema.task = ANE_TASK_CLASSES;
    if (!data->schema.names.count) ANE_TRY(add_classes(&data->schema.names, found));
    ane_names added = {0};
    ane_status status = data->extending ? keep_earlier_classes(data, &added) : ANE_OK;
    ane_names_free(&added);
    return status;
}

ane_status ane_data_name_classes(ane_data *data, const char *source, const ane_names *found) {
    ane_schema *schema = &data->schema;
    if (data->extending) ane_data_restart_targets(data);
    if (data->targets_given && schema->task != ANE_TASK_CLASSES) {
        drop_labels(data);
        if (data->for_prediction || schema->task == ANE_TASK_AUTO) return ANE_OK;
        return ane_fail(ANE_E_FORMAT, "%s: it has classes, but the training data had %s", source,
                        ane_data_task_word(schema->task));
    }
    if (!data->targets_given) ANE_TRY(choose_classes(data, found));
    if (ANE_MAX(found->count, schema->names.count) > ANE_DATA_MAX_OUTPUTS)
        return ane_fail(ANE_E_FORMAT, "%s: it has more than the limit of %d classes", source,
                        ANE_DATA_MAX_OUTPUTS);
    int32_t *classes = ane_alloc(found->count, sizeof *classes);
    if (!classes) return ANE_E_MEMORY;
    ane_status status = ANE_OK;
    for (size_t i = 0; !status && i < found->count; i++)
        status = ane_names_look_up(&schema->names, found->items[i], strlen(found->items[i]),
                                   &classes[i]);
    if (!status) status = relabel(data, source, found, classes);
    free(classes);
    return status;
}

ane_status ane_data_count_classes(ane_data *data, const double *labels, size_t count) {
    enum { POSITIONS = 1024 };
    if (data->targets_given || data->schema.names.count) return ANE_OK;
    bool seen[POSITIONS] = {false};
    int highest = 0, distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(labels[i] >= 0 && labels[i] < POSITIONS) || labels[i] != (int)labels[i])
            return ANE_OK;
        int label = (int)labels[i];
        distinct += !seen[label];
        seen[label] = true;
        highest = ANE_MAX(highest, label);
    }
    int first = !seen[0] && distinct == highest;
    int classes = highest + 1 - first;
    if (first) ane_data_note(data, "The labels start at 1, so output 0 stands for label 1.");
    if (distinct < classes)
        ane_data_note(data, "The labels go up to %d, but %d of those classes have no samples.",
                      highest, classes - distinct);
    return ane_names_add_range(&data->schema.names, first, classes);
}

static ane_status number_labels(ane_data *data, const double *labels, ane_names *found) {
    int32_t small[256];  // Remembering labels up to 255 saves spelling each one out.
    memset(small, -1, sizeof small);
    for (size_t i = 0; i < data->info.samples && found->count <= ANE_DATA_MAX_OUTPUTS; i++) {
        bool usual = labels[i] >= 0 && labels[i] <= UINT8_MAX && labels[i] == (int)labels[i];
        int32_t other = -1, *position = usual ? &small[(int)labels[i]] : &other;
        if (*position < 0) {
            ane_data_phrase name = ane_data_number_name(labels[i]);
            ANE_TRY(ane_names_add(found, name.text, strlen(name.text), position));
        }
        data->labels[i] = *position;
    }
    return ANE_OK;
}

ane_status ane_data_set_classes(ane_data *data, const char *source, const double *labels) {
    data->labels = ane_alloc(data->info.samples, sizeof *data->labels);
    if (!data->labels) return ANE_E_MEMORY;
    ane_names found = {0};
    ane_status status = number_labels(data, labels, &found);
    if (!status) status = ane_data_name_classes(data, source, &found);
    ane_names_free(&found);
    return status;
}

// Returns whether the targets are probabilities or flags. Those are not standardised, because
// binary cross-entropy needs them between 0 and 1.
static bool are_shares(const double *numbers, size_t count) {
    ane_data_moments all = {0};
    for (size_t i = 0; i < count; i++) ane_data_moments_add(&all, numbers[i]);
    return all.lowest >= 0 && all.highest <= 1 && all.highest - all.lowest >= 0.5;
}

static ane_status fit_numbers(ane_data *data, const double *numbers, size_t outputs) {
    ane_schema *schema = &data->schema;
    schema->task = ANE_TASK_NUMBERS;
    if (data->extending) ane_data_note(data, "The targets are new, and replace the model's.");
    if (!schema->names.count) ANE_TRY(ane_names_add_range(&schema->names, 0, (int)outputs));
    if (are_shares(numbers, data->info.samples * outputs)) return ANE_OK;
    schema->target_scalings = ane_alloc(outputs, sizeof *schema->target_scalings);
    if (!schema->target_scalings) return ANE_E_MEMORY;
    for (size_t output = 0; output < outputs; output++) {
        ane_data_moments moments = {0};
        for (size_t i = 0; i < data->info.samples; i++)
            ane_data_moments_add(&moments, numbers[i * outputs + output]);
        schema->target_scalings[output] = ane_data_moments_scaling(&moments);
    }
    ane_data_note(data, "The targets are standardised; predictions are in the file's units.");
    return ANE_OK;
}

ane_status ane_data_set_numbers(ane_data *data, const char *source, const double *numbers,
                                size_t outputs) {
    const ane_schema *schema = &data->schema;
    if (!outputs || outputs > ANE_DATA_MAX_OUTPUTS)
        return ane_fail(ANE_E_FORMAT, "%s: %zu targets for each sample are over the limit of %d",
                        source, outputs, ANE_DATA_MAX_OUTPUTS);
    if (data->extending && outputs != schema->names.count) ane_data_restart_targets(data);
    if (!data->targets_given) ANE_TRY(fit_numbers(data, numbers, outputs));
    if (outputs != schema->names.count)
        return ane_fail(ANE_E_FORMAT, "%s: a sample has %zu targets, but in the training data %zu",
                        source, outputs, schema->names.count);
    data->numbers = ane_alloc(data->info.samples, outputs * sizeof *data->numbers);
    if (!data->numbers) return ANE_E_MEMORY;
    for (size_t i = 0; i < data->info.samples * outputs; i++)
        data->numbers[i] = schema->target_scalings
                               ? ane_data_scaled(schema->target_scalings[i % outputs], numbers[i])
                               : (float)numbers[i];
    return ANE_OK;
}
