// Building and printing the JSON that --json gives.
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

// Adds an empty object to an array, and returns it. Returns NULL if the array is NULL.
cJSON *cli_json_item(cJSON *array);
// Adds a string to an object, or null if `text` is NULL.
void cli_json_text(cJSON *object, const char *key, const char *text);
// Returns the number under `key`, or NaN if there is none or `object` is NULL.
double cli_json_number(const cJSON *object, const char *key);
// Returns the double that prints as briefly as this float does: 0.001, not 0.0010000000474974513.
double cli_short(float value);
// Prints JSON as valid UTF-8 with no raw control characters, whatever its strings hold. The caller
// frees the result.
char *cli_json_print(const cJSON *json, bool indented);
