// Reads the JSON files of a pretrained model's folder.
#pragma once

#include "ane_train/base/json.h"

// Reads the object in the file `name`. If there is no such file, this succeeds and *out is NULL.
// The caller frees *out with cJSON_Delete().
ane_status ane_json_read_in(const char *folder, const char *name, cJSON **out);

// Returns an object's member, or NULL if that is absent or null. `object` may be NULL.
const cJSON *ane_json_member(const cJSON *object, const char *key);
// Returns the member's text, or NULL if it is not a string.
const char *ane_json_text(const cJSON *object, const char *key);
// Returns whether the member is this string.
bool ane_json_text_is(const cJSON *object, const char *key, const char *text);
// Reads a member that is true or false. *out keeps its value if the member is absent.
ane_status ane_json_flag(const cJSON *object, const char *key, bool *out);
// Returns the value if it is a whole number from 0 to `count` - 1, and otherwise -1.
int32_t ane_json_index(const cJSON *value, size_t count);
// Fails, saying that the setting `name` has a value that is not supported. `value` may be NULL.
ane_status ane_json_refuse(const char *name, const cJSON *value);
