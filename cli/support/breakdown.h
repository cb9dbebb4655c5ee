// Where a model is right and wrong on a data set, for `eval` and the report.
#pragma once

#include <ane_train.h>

enum { CLI_WORST = 24, CLI_MOST_CONFUSED_CLASSES = 1000, CLI_MOST_POINTS = 1000 };

typedef struct {
    size_t sample;
    int actual, predicted;  // Classes. Of numbers, both are the output that is furthest off.
    float value;            // The predicted class's probability, or the predicted number.
    float target;           // The actual class's probability, or the actual number.
    double badness;
} cli_mistake;

typedef struct {
    size_t actual, predicted, correct;  // Samples of a class.
    double precision, recall, f1;       // NaN where there is nothing to divide by.
    double mae, rmse, r2;               // Of a number.
} cli_output_figures;

typedef struct {
    ane_task task;
    int outputs;
    size_t samples;
    cli_output_figures *figures;  // For each output. NULL for text.
    size_t *confusion;            // [actual][predicted]. NULL for very many classes.
    cli_mistake worst[CLI_WORST];
    int worst_count;
    float points[CLI_MOST_POINTS][2];  // Actual and predicted values of the first number.
    int point_count;
} cli_breakdown;

ane_status cli_breakdown_make(ane_model *model, const ane_data *data, cli_breakdown *out);
void cli_breakdown_free(cli_breakdown *breakdown);

int cli_largest_at(const float *values, int count);
// Where a sample came from, or else its number.
const char *cli_sample_name(const ane_data *data, size_t index);
const char *cli_output_name(const ane_model_info *model, int index);
