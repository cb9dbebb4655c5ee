#include "datasets/text/json_files.h"

#include <math.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "datasets/names.h"

enum { LARGEST_FILE = 64 << 20 };

static ane_status read_object(const char *path, cJSON **out) {
    ane_text text = {0};
    ANE_TRY(ane_file_read_text(path, LARGEST_FILE, &text));
    ane_status status = ane_json_parse(text.data ? text.data : "", text.length, out);
    ane_text_free(&text);
    if (status) return ane_fail(status, "%s: %s", path, ane_last_error());
    if (cJSON_IsObject(*out)) return ANE_OK;
    cJSON_Delete(*out);
    *out = NULL;
    return ane_fail(ANE_E_FORMAT, "%s: it is not a JSON object", path);
}

ane_status ane_json_read_in(const char *folder, const char *name, cJSON **out) {
    *out = NULL;
    char *path = ane_path_join(folder, name);
    if (!path) return ANE_E_MEMORY;
    ane_status status = ane_path_exists(path) ? read_object(path, out) : ANE_OK;
    free(path);
    return status;
}

const cJSON *ane_json_member(const cJSON *object, const char *key) {
    if (!cJSON_IsObject(object)) return NULL;
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(member) ? NULL : member;
}

const char *ane_json_text(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(ane_json_member(object, key));
}

bool ane_json_text_is(const cJSON *object, const char *key, const char *text) {
    const char *value = ane_json_text(object, key);
    return value && strcmp(value, text) == 0;
}

ane_status ane_json_flag(const cJSON *object, const char *key, bool *out) {
    const cJSON *member = ane_json_member(object, key);
    if (!member) return ANE_OK;
    if (!cJSON_IsBool(member)) return ane_fail(ANE_E_FORMAT, "%s must be true or false", key);
    *out = cJSON_IsTrue(member);
    return ANE_OK;
}

int32_t ane_json_index(const cJSON *value, size_t count) {
    double number = cJSON_GetNumberValue(value);
    return number >= 0 && number < (double)count && number == floor(number) ? (int32_t)number : -1;
}

ane_status ane_json_refuse(const char *name, const cJSON *value) {
    if (!value) return ane_fail(ANE_E_FORMAT, "%s is missing", name);
    if (!cJSON_IsString(value))
        return ane_fail(ANE_E_FORMAT, "the setting %s is not supported", name);
    return ane_fail(ANE_E_FORMAT, "%s %s is not supported", name,
                    ane_data_quote(value->valuestring, strlen(value->valuestring)).text);
}
