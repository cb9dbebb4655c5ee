// `ane-train eval`: a saved model's score on a data set.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/samples.h"
#include "cli/support/scores.h"

enum { MOST_CLASSES_IN_MATRIX = 26, MOST_CLASSES_IN_JSON_MATRIX = 1000 };

static const char *source;

static const cli_group data_options = {
    "Data",
    (const cli_option[]){
        {"data", CLI_PATH, &source, "sample|mnist|fashion-mnist|PATH",
         .help = "What to score on: its test split, or all of it if it has none"},
        {"batch", CLI_INT, &cli_settings.config.batch, "N", .help = "Samples in a batch",
         .least = 1},
        {"window", CLI_INT, &cli_settings.config.window, "N",
         .help = "Tokens in a sample of text, for a pretrained model"},
        {0},
    },
};

static void show_classes(const ane_model_info *model, const ane_metrics *metrics, cJSON *result) {
    cJSON *list = cJSON_AddArrayToObject(result, "classes");
    cli_table table = {.align = "lrrrr"};
    cli_table_head(&table, "class|samples|precision|recall|f1");
    for (int i = 0; i < model->outputs; i++) {
        const ane_class_metrics *f = ane_metrics_class(metrics, i);
        cJSON *item = cli_json_item(list);
        cli_json_text(item, "label", cli_output_name(model, i));
        cJSON_AddNumberToObject(item, "samples", (double)f->samples);
        cJSON_AddNumberToObject(item, "precision", f->precision);
        cJSON_AddNumberToObject(item, "recall", f->recall);
        cJSON_AddNumberToObject(item, "f1", f->f1);
        cli_table_cell(&table, "%s", cli_output_name(model, i));
        cli_table_cell(&table, "%s", cli_count((int64_t)f->samples));
        cli_table_cell(&table, "%s", cli_percent(f->precision));
        cli_table_cell(&table, "%s", cli_percent(f->recall));
        cli_table_cell(&table, "%s", cli_percent(f->f1));
    }
    cli_print("\n");
    cli_table_print(&table);
}

static void print_confusion(const ane_model_info *model, const ane_metrics *metrics) {
    char align[MOST_CLASSES_IN_MATRIX + 2] = "l";
    memset(align + 1, 'r', (size_t)model->outputs);
    cli_table table = {.align = align};
    // If the names would make the table too wide, the classes are numbered, and the columns are
    // headed by those numbers.
    int width = 0;
    for (int i = 0; i < model->outputs; i++)
        width += cli_width(cli_safe(cli_output_name(model, i))) + 2;
    bool numbered = width > 70 && width > 4 * model->outputs;
    cli_table_cell(&table, "%s", "");
    for (int i = 0; i < model->outputs; i++)
        cli_table_cell(&table, "%s",
                       numbered ? cli_format("(%d)", i + 1) : cli_output_name(model, i));
    for (int i = 0; i < model->outputs; i++) {
        cli_table_cell(&table, "%s%s", numbered ? cli_format("(%d) ", i + 1) : "",
                       cli_output_name(model, i));
        for (int j = 0; j < model->outputs; j++) {
            size_t count = ane_metrics_confusion(metrics, i, j);
            cli_table_cell(&table, "%s", count ? cli_format("%zu", count) : ".");
        }
    }
    cli_print("\nEach row is an actual class, and each column a predicted one:\n");
    cli_table_print(&table);
}

static void show_confusion(const ane_model_info *model, const ane_metrics *metrics, cJSON *result) {
    if (model->outputs > MOST_CLASSES_IN_JSON_MATRIX) {
        cJSON_AddNullToObject(result, "confusion");
        return;
    }
    cJSON *rows = cJSON_AddArrayToObject(result, "confusion");
    for (int i = 0; cli_output.json && i < model->outputs; i++) {
        cJSON *row = cJSON_CreateArray();
        for (int j = 0; j < model->outputs; j++)
            cJSON_AddItemToArray(row,
                                 cJSON_CreateNumber((double)ane_metrics_confusion(metrics, i, j)));
        cJSON_AddItemToArray(rows, row);
    }
    if (model->outputs <= MOST_CLASSES_IN_MATRIX)
        print_confusion(model, metrics);
    else if (!cli_output.json)
        cli_note("The confusion matrix is too wide to show here; --json gives it.");
}

static void show_numbers(const ane_model_info *model, const ane_metrics *metrics, cJSON *result) {
    cJSON *list = cJSON_AddArrayToObject(result, "targets");
    cli_table table = {.align = "lrrr"};
    cli_table_head(&table, "target|mean error|rmse|r2");
    for (int i = 0; i < model->outputs; i++) {
        const ane_target_metrics *f = ane_metrics_target(metrics, i);
        cJSON *item = cli_json_item(list);
        cli_json_text(item, "name", cli_output_name(model, i));
        cJSON_AddNumberToObject(item, "mae", f->mae);
        cJSON_AddNumberToObject(item, "rmse", f->rmse);
        cJSON_AddNumberToObject(item, "r2", f->r2);
        cli_table_cell(&table, "%s", cli_output_name(model, i));
        cli_table_cell(&table, "%s", cli_figure(f->mae));
        cli_table_cell(&table, "%s", cli_figure(f->rmse));
        cli_table_cell(&table, "%s", isnan(f->r2) ? "-" : cli_format("%.4f", f->r2));
    }
    cli_print("\n");
    cli_table_print(&table);
}

static cli_status evaluate(ane_model *model, const ane_data *data, cJSON *result) {
    const ane_model_info *info = ane_model_describe(model);
    cli_note_window("", data, info->window);
    const ane_score *score;
    CLI_TRY(cli_check(ane_model_evaluate(model, data, &score)));
    const ane_session_info *session = ane_session_describe(ane_model_session(model));
    cli_json_backend(result, session);
    cJSON_AddNumberToObject(result, "samples", (double)score->samples);
    cli_json_score(result, "", score, info->task);
    cli_print_score(cli_format("On %s", session->backend), score, ane_data_describe(data));
    ane_metrics *metrics = NULL;
    if (info->task != ANE_TASK_TEXT) CLI_TRY(cli_check(ane_metrics_create(model, data, &metrics)));
    cli_json_balance(result, "", metrics);
    cli_print_balance(info, metrics, false);
    cli_json_text(result, "notes", ane_data_describe(data)->notes);
    if (info->task == ANE_TASK_NUMBERS) show_numbers(info, metrics, result);
    if (info->task == ANE_TASK_CLASSES) {
        show_classes(info, metrics, result);
        show_confusion(info, metrics, result);
    }
    ane_metrics_free(metrics);
    return CLI_DONE;
}

static void explain(const ane_data_info *data) {
    cli_note_lines("", data->notes);
    if (data->task == ANE_TASK_TEXT && data->has_test_split)
        cli_note("--whole-text scores all of it.");
}

static cli_status run(const cli_call *call) {
    if (!source) return cli_usage("--data is missing: ane-train eval RUN --data PATH");
    ane_model *model = NULL;
    ane_data *data = NULL;
    cli_status status = cli_run_open_model(call->operands[0], &model);
    if (!status)
        status = cli_open_held_out(source, ane_model_describe(model)->schema,
                                   cli_settings.reading.label, &data);
    if (!status) explain(ane_data_describe(data));
    if (!status) status = evaluate(model, data, call->result);
    ane_model_free(model);
    ane_data_free(data);
    return status;
}

const cli_command cli_eval_command = {
    .name = "eval",
    .operands = "RUN",
    .summary = "Score a model on a data set, class by class",
    .details =
        "RUN is a run's folder, a model file, or a pretrained model's folder or name. The data is "
        "read as the training data was.",
    .examples =
        "ane-train eval digits --data mnist\n"
        "ane-train eval flowers --data more-flowers.csv --json",
    .groups = {&data_options, &cli_backend_options, &cli_reading_options},
    .set_defaults = cli_run_inference_defaults,
    .run = run,
};
