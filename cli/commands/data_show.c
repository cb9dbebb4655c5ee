// `ane-train data show`: what was understood of a data set, with a preview.
#include <stdlib.h>
#include <string.h>

#include "cli/commands/data.h"
#include "cli/support/picture.h"
#include "cli/support/samples.h"

enum { LISTED_CLASSES = 40, SHOWN_SIDE = 38, SHOWN_INPUTS = 6, SHOWN_CHARACTERS = 300 };
enum { USUAL_PICTURES = 2, USUAL_ROWS = 5 };

static int preview;

static const cli_group show_options = {
    "Showing",
    (const cli_option[]){
        {"preview", CLI_INT, &preview, "N", .help = "Samples to show (default 2 images or 5 rows)"},
        CLI_IGNORE_OPTION,
        CLI_TOKENIZER_OPTION,
        {0},
    },
};

static const char *task_name(ane_task task) {
    static const char *const names[] = {"none", "classes", "numbers", "text"};
    return names[task];
}

static void describe_in_json(const ane_data_info *info, cJSON *result) {
    cli_json_text(result, "format", info->format);
    cJSON_AddNumberToObject(result, "samples", (double)info->samples);
    cJSON_AddItemToObject(result, "shape",
                          cJSON_CreateIntArray(info->shape.dims, info->shape.rank));
    cJSON_AddBoolToObject(result, "images", info->images);
    cli_json_text(result, "task", task_name(info->task));
    cli_json_text(result, "label", info->label);
    cli_json_text(result, "id_column", info->id_column);
    cJSON_AddNumberToObject(result, "outputs", info->outputs);
    cJSON *classes = cJSON_AddArrayToObject(result, "classes");
    for (int i = 0; info->class_counts && i < info->outputs; i++) {
        cJSON *item = cli_json_item(classes);
        cli_json_text(item, "name", info->class_names[i]);
        cJSON_AddNumberToObject(item, "samples", (double)info->class_counts[i]);
    }
    cli_json_text(result, "fingerprint",
                  cli_format("%016llx", (unsigned long long)info->fingerprint));
    cli_json_text(result, "notes", info->notes);
}

static void print_summary(const char *source, const ane_data_info *info, size_t tests) {
    bool text = info->task == ANE_TASK_TEXT;
    cli_print("%s (%s): %s", cli_safe(source), info->format,
              cli_count_samples(info, info->samples));
    if (tests) cli_print(" for training and %s for testing", cli_count((int64_t)tests));
    cli_print("\n");
    if (text)
        cli_print("Different %s: %d\n", info->tokenized ? "tokens" : "characters", info->outputs);
    if (!text)
        cli_print("Each sample: %s %s\n", cli_shape(info->shape),
                  info->images ? "(channels, height, width)" : "inputs");
    if (info->label) cli_print("Label column: %s\n", cli_safe(info->label));
    if (info->task == ANE_TASK_NUMBERS)
        cli_print("To predict: %s\n", cli_plural(info->outputs, "number"));
    if (info->task == ANE_TASK_CLASSES) cli_print("Classes: %d\n", info->outputs);
    if (info->task == ANE_TASK_AUTO) cli_print("No targets: this is for prediction only\n");
    if (*info->notes) cli_print("\n%s", info->notes);
}

static void print_classes(const ane_data_info *info) {
    cli_table table = {.align = "lrr"};
    cli_table_head(&table, "class|samples|share");
    for (int i = 0; i < info->outputs && i < LISTED_CLASSES; i++) {
        cli_table_cell(&table, "%s", info->class_names[i]);
        cli_table_cell(&table, "%s", cli_count((int64_t)info->class_counts[i]));
        cli_table_cell(&table, "%s",
                       cli_percent((double)info->class_counts[i] / (double)info->samples));
    }
    cli_print("\n");
    cli_table_print(&table);
    if (info->outputs > LISTED_CLASSES) cli_print("and %d more\n", info->outputs - LISTED_CLASSES);
}

static const char *target_text(const ane_data_info *info, const float *target) {
    if (info->task == ANE_TASK_AUTO) return "-";
    if (info->task != ANE_TASK_NUMBERS) return info->class_names[(int)*target];
    return cli_format("%.6g%s", cli_first_target(info, target), info->outputs > 1 ? " ..." : "");
}

static cli_status preview_text(const ane_data *data, size_t count) {
    char *text;
    CLI_TRY(cli_check(ane_data_text(data, 0, count, &text)));
    cli_print("\n%s\n", text);
    free(text);
    return CLI_DONE;
}

// Picks the `nth` of `count` samples that are spread evenly, since data is often sorted by class.
static size_t sample_to_show(const ane_data *data, size_t nth, size_t count) {
    return nth * ane_data_describe(data)->samples / count;
}

static cli_status preview_images(const ane_data *data, size_t count, float *target) {
    for (size_t i = 0; i < count; i++) {
        size_t sample = sample_to_show(data, i, count);
        cli_picture picture;
        CLI_TRY(cli_check(ane_data_read(data, sample, NULL, target)));
        CLI_TRY(cli_check(cli_picture_read(data, sample, SHOWN_SIDE, &picture)));
        cli_print("\n%s: %s\n", cli_safe(cli_sample_name(data, sample)),
                  cli_safe(target_text(ane_data_describe(data), target)));
        cli_picture_print(&picture);
    }
    return CLI_DONE;
}

static cli_status preview_rows(const ane_data *data, size_t count, float *x, float *target) {
    const ane_data_info *info = ane_data_describe(data);
    size_t length = ane_shape_count(info->shape);
    cli_table table = {.align = "lll"};
    cli_table_head(&table, "sample|target|inputs, as a model gets them");
    cli_status status = CLI_DONE;
    for (size_t i = 0; i < count; i++) {
        size_t sample = sample_to_show(data, i, count);
        status = cli_check(ane_data_read(data, sample, x, target));
        if (status) break;
        ane_text inputs = {0};
        for (size_t j = 0; j < length && j < SHOWN_INPUTS; j++)
            ane_text_printf(&inputs, "%7.3f ", (double)x[j]);
        cli_table_cell(&table, "%s", cli_sample_name(data, sample));
        cli_table_cell(&table, "%s", target_text(info, target));
        cli_table_cell(&table, "%s%s", cli_keep(&inputs), length > SHOWN_INPUTS ? "..." : "");
    }
    cli_print("\n");
    cli_table_print(&table);
    return status;
}

static cli_status print_preview(const ane_data *data) {
    const ane_data_info *info = ane_data_describe(data);
    bool text = info->task == ANE_TASK_TEXT;
    size_t count = text ? SHOWN_CHARACTERS : info->images ? USUAL_PICTURES : USUAL_ROWS;
    if (cli_given(&preview)) count = (size_t)preview;
    if (count > info->samples) count = info->samples;
    if (!count) return CLI_DONE;
    if (text) return preview_text(data, count);
    size_t length = ane_shape_count(info->shape);
    float *x = cli_alloc(length + (size_t)info->outputs + 1, sizeof *x);
    cli_status status = info->images ? preview_images(data, count, x + length)
                                     : preview_rows(data, count, x, x + length);
    free(x);
    return status;
}

static cli_status open_source(const char *source, ane_data **out) {
    CLI_TRY(cli_find_tokenizer());
    ane_data_options options = cli_settings.reading;
    ane_status status = ane_data_open_with(source, &options, out);
    if (!status) return CLI_DONE;
    // Images without labels are still worth seeing.
    const char *reason = cli_format("%s", ane_last_error());
    options.for_prediction = true;
    if (status == ANE_E_FORMAT && !ane_data_open_with(source, &options, out) &&
        strcmp(ane_data_describe(*out)->format, "images") == 0)
        return CLI_DONE;
    return status == ANE_E_ARGUMENT ? cli_usage("%s", reason) : cli_fail("%s", reason);
}

static cli_status describe(const char *source, const ane_data *data, cJSON *result) {
    const ane_data_info *info = ane_data_describe(data);
    describe_in_json(info, result);
    ane_data *test = NULL;
    if (info->has_test_split)
        CLI_TRY(cli_open_held_out(source, info->schema, cli_settings.reading.label, &test));
    size_t tests = test ? ane_data_describe(test)->samples : 0;
    ane_data_free(test);
    cJSON_AddNumberToObject(result, "test_samples", (double)tests);
    if (cli_output.json) return CLI_DONE;
    print_summary(source, info, tests);
    if (info->task == ANE_TASK_CLASSES) print_classes(info);
    return print_preview(data);
}

static cli_status show(const cli_call *call) {
    ane_data *data = NULL;
    cli_status status = open_source(call->operands[0], &data);
    if (!status) status = describe(call->operands[0], data, call->result);
    ane_data_free(data);
    return status;
}

const cli_command cli_data_show_command = {
    .name = "show",
    .operands = "PATH",
    .summary = "Say what was understood of a data set, with a preview",
    .details =
        "PATH is what train's --data takes: sample, mnist, fashion-mnist, a table, an array, "
        "a text or a folder.",
    .examples =
        "ane-train data show sample\n"
        "ane-train data show flowers.csv --label species",
    .groups = {&show_options, &cli_reading_options},
    .run = show,
};
