#pragma once

#include <cjson/cJSON.h>

#include "ane_train/base/error.h"

// Runs cJSON's parser in the C locale, and tells damaged text from a lack of memory. Only white
// space may follow the value. The caller frees *out with cJSON_Delete().
ane_status ane_json_parse(const char *text, size_t length, cJSON **out);
