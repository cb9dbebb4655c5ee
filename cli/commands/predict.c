// `ane-train predict`: a saved model's answers for pictures and for rows of a table.
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/picture.h"
#include "cli/support/samples.h"

enum { MOST_PICTURES_SHOWN = 10, SHOWN_SIDE = 38 };

static struct {
    int top;
    bool show, csv;
} flags = {.top = 1};

static const cli_group predict_options = {
    "Predictions",
    (const cli_option[]){
        {"top", CLI_INT, &flags.top, "N", .help = "Give the N likeliest classes", .least = 1},
        {"show", CLI_FLAG, &flags.show, .help = "Draw each picture as the model gets it"},
        {"csv", CLI_FLAG, &flags.csv, .help = "Print the predictions as CSV"},
        {"batch", CLI_INT, &cli_settings.config.batch, "N", .help = "Samples in a batch",
         .least = 1},
        {0},
    },
};

typedef struct {
    ane_model *model;
    const ane_model_info *info;
    int top;
    cli_table table;        // This holds the answers, for a terminal or for CSV.
    const char *id_column;  // This is NULL until a file has ids.
    cJSON *predictions, *notes;
    const char *file;  // This file, with the data below, is being answered.
    const ane_data *data;
    float *row;  // This has room for one sample's predictions.
} predictor;

// A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
static void print_csv_cell(const char *text, char ending) {
    char *end;
    strtod(text, &end);
    const char *start = text + strspn(text, " ");
    const char *guard = *start && strchr("=+-@", *start) && *end ? "'" : "";
    const char *quote = strpbrk(text, ",;\"") || start != text ? "\"" : "";
    ane_text cell = {0};
    ane_text_printf(&cell, "%s%s", quote, guard);
    for (; *text; text++) ane_text_printf(&cell, *text == '"' ? "\"%c" : "%c", *text);
    cli_print("%s%s%c", cli_string(&cell), quote, ending);
    free(cell.data);
}

// Every row ends in a cell for its id. This names that column, or removes it if no file had ids.
static void settle_id_column(cli_table *table, const char *name) {
    size_t columns = strlen(table->align), kept = 0;
    if (name) {
        table->cells[columns - 1] = cli_safe(name);
        return;
    }
    for (size_t i = 0; i < table->count; i++)
        if ((i + 1) % columns) table->cells[kept++] = table->cells[i];
    table->count = kept;
    table->align = cli_format("%.*s", (int)columns - 1, table->align);
}

static void print_answers(cli_table *table) {
    size_t columns = strlen(table->align);
    if (!flags.csv && table->count > columns) {
        cli_table_print(table);
        return;
    }
    for (size_t i = 0; flags.csv && i < table->count; i++)
        print_csv_cell(table->cells[i], (i + 1) % columns ? ',' : '\n');
    free(table->cells);
}

static void start_table(predictor *p) {
    ane_text align = {0};
    ane_text_printf(&align, "l");
    cli_table_cell(&p->table, "input");
    for (int i = 0; p->info->task == ANE_TASK_NUMBERS && i < p->info->outputs; i++) {
        ane_text_printf(&align, "r");
        cli_table_cell(&p->table, "%s", cli_output_name(p->info, i));
    }
    for (int i = 0; p->info->task == ANE_TASK_CLASSES && i < p->top; i++) {
        const char *suffix = i ? cli_format("_%d", i + 1) : "";
        ane_text_printf(&align, "lr");
        cli_table_cell(&p->table, "label%s", suffix);
        cli_table_cell(&p->table, "probability%s", suffix);
    }
    // The id comes last, so that the other columns have the same positions with it and without.
    ane_text_printf(&align, "l");
    cli_table_cell(&p->table, "id");
    p->table.align = cli_keep(&align);
}

static void answer_numbers(predictor *p, const float *values, cJSON *item) {
    cJSON_AddNumberToObject(item, "label", cli_short(values[0]));
    cJSON_AddNullToObject(item, "probability");
    cJSON *list = cJSON_AddArrayToObject(item, "values");
    for (int i = 0; i < p->info->outputs; i++) {
        cJSON_AddItemToArray(list, cJSON_CreateNumber(cli_short(values[i])));
        cli_table_cell(&p->table, "%.*g", flags.csv ? 9 : 7, cli_short(values[i]));
    }
}

static void describe_class(const predictor *p, int index, float probability, cJSON *item) {
    cli_json_text(item, "label", cli_output_name(p->info, index));
    cJSON_AddNumberToObject(item, "probability", cli_short(probability));
    cJSON_AddNumberToObject(item, "index", index);
}

static int largest_at(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

// This overwrites `probabilities`.
static void answer_classes(predictor *p, float *probabilities, cJSON *item) {
    for (int rank = 0; rank < p->top; rank++) {
        int best = largest_at(probabilities, p->info->outputs);
        float probability = probabilities[best];
        probabilities[best] = -1;
        if (!rank) describe_class(p, best, probability, item);
        if (!rank && flags.top > 1) item = cJSON_AddArrayToObject(item, "top");
        if (flags.top > 1) describe_class(p, best, probability, cli_json_item(item));
        cli_table_cell(&p->table, "%s", cli_output_name(p->info, best));
        cli_table_cell(&p->table, flags.csv ? "%.6g" : "%.2f%%",
                       (flags.csv ? 1 : 100) * (double)probability);
    }
}

static const char *input_name(const char *file, const ane_data *data, size_t index) {
    const ane_data_info *info = ane_data_describe(data);
    const char *name = cli_sample_name(data, index);
    if (strstr(name, file)) return name;
    return info->samples == 1 && info->images ? file : cli_format("%s: %s", file, name);
}

static cli_status explain(predictor *p, const char *file, const ane_data *data) {
    const ane_data_info *info = ane_data_describe(data);
    cli_note_lines(cli_format("%s: ", cli_safe(file)), info->notes);
    if (info->notes && *info->notes) {
        cJSON *item = cli_json_item(p->notes);
        cli_json_text(item, "file", file);
        cli_json_text(item, "text", info->notes);
    }
    if (!flags.show) return CLI_DONE;
    if (!info->images) cli_warn("%s holds no pictures to show", cli_safe(file));
    for (size_t i = 0; info->images && i < info->samples && i < MOST_PICTURES_SHOWN; i++) {
        cli_picture picture;
        CLI_TRY(cli_check(cli_picture_read(data, i, SHOWN_SIDE, &picture)));
        cli_print("%s, as the model gets it:\n", cli_safe(input_name(file, data, i)));
        cli_picture_print(&picture);
    }
    return CLI_DONE;
}

static ane_status answer_batch(void *context, size_t first, size_t samples,
                               const float *predictions) {
    predictor *p = context;
    size_t outputs = (size_t)p->info->outputs;
    for (size_t sample = first; sample < first + samples; sample++, predictions += outputs) {
        const char *input = input_name(p->file, p->data, sample),
                   *id = ane_data_id(p->data, sample);
        cJSON *item = cli_output.json ? cli_json_item(p->predictions) : NULL;
        cli_json_text(item, "input", input);
        cli_json_text(item, "id", id);
        cli_table_cell(&p->table, "%s", input);
        if (p->info->task == ANE_TASK_CLASSES)
            answer_classes(p, memcpy(p->row, predictions, outputs * sizeof *p->row), item);
        else
            answer_numbers(p, predictions, item);
        cli_table_cell(&p->table, "%s", id ? id : "");
    }
    return ANE_OK;
}

static cli_status answer(predictor *p, const char *file, const ane_data *data) {
    const char *id_column = ane_data_describe(data)->id_column;
    if (id_column && !p->id_column) p->id_column = cli_format("%s", id_column);
    p->file = file;
    p->data = data;
    return cli_check(ane_model_predict_batches(p->model, data, answer_batch, p));
}

static cli_status predict_file(predictor *p, const char *file) {
    cli_settings.reading.for_prediction = true;
    ane_data *data = NULL;
    cli_status status = cli_open_held_out(file, p->info->schema, cli_settings.reading.label, &data);
    if (!status) status = explain(p, file, data);
    if (!status) status = answer(p, file, data);
    ane_data_free(data);
    return status;
}

static cli_status predict(ane_model *model, const cli_call *call) {
    const ane_model_info *info = ane_model_describe(model);
    if (info->task == ANE_TASK_TEXT)
        return cli_usage("this model writes text: use `ane-train sample`");
    predictor p = {model, info, .top = flags.top < info->outputs ? flags.top : info->outputs,
                   .predictions = cJSON_AddArrayToObject(call->result, "predictions"),
                   .notes = cJSON_AddArrayToObject(call->result, "notes")};
    p.row = cli_alloc((size_t)info->outputs, sizeof *p.row);
    start_table(&p);
    // One bad file does not cost the answers for the others.
    cli_status status = CLI_DONE;
    for (int i = 1; i < call->count; i++)
        if (predict_file(&p, call->operands[i])) status = CLI_FAILED;
    free(p.row);
    settle_id_column(&p.table, p.id_column);
    print_answers(&p.table);
    cli_json_backend(call->result, ane_session_describe(ane_model_session(model)));
    return status;
}

static cli_status run(const cli_call *call) {
    if (flags.csv && (cli_output.json || flags.show))
        return cli_usage("give --csv or %s, not both", flags.show ? "--show" : "--json");
    ane_model *model = NULL;
    cli_status status = cli_run_open_model(call->operands[0], &model);
    if (!status) status = predict(model, call);
    ane_model_free(model);
    return status;
}

const cli_command cli_predict_command = {
    .name = "predict",
    .operands = "RUN FILE...",
    .summary = "Ask a model about pictures or the rows of a table",
    .details =
        "RUN may also be a pretrained model's folder or name. Each file is read as the training "
        "data was. A picture is made to look like the "
        "training pictures, and what was done to it is said on standard error.",
    .examples =
        "ane-train predict digits photo.jpg --show\n"
        "ane-train predict flowers new-rows.csv --csv > answers.csv",
    .groups = {&predict_options, &cli_backend_options, &cli_reading_options},
    .set_defaults = cli_run_inference_defaults,
    .run = run,
};
