// Samples and a model's outputs, as the command shows them to people.
#pragma once

#include <ane_train.h>

// Says where a sample came from, or else gives its number. Both of these return kept strings.
const char *cli_sample_name(const ane_data *data, size_t index);
// Gives the name of a class or a target, or else its number.
const char *cli_output_name(const ane_model_info *model, int index);
// Turns the first number that ane_data_read() gave as a target back into the file's units.
double cli_first_target(const ane_data_info *data, const float *target);
// Gives a count of the data's samples, such as "9 samples", "9 characters" or "9 tokens".
const char *cli_count_samples(const ane_data_info *data, size_t count);
// Gives the model's spec, or a phrase for a model that has none.
const char *cli_model_name(const ane_model_info *model);
