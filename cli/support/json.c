#include "cli/support/json.h"

#include <stdio.h>

#include "cli/support/text.h"

void cli_json_text(cJSON *object, const char *key, const char *text) {
    if (text)
        cJSON_AddStringToObject(object, key, text);
    else
        cJSON_AddNullToObject(object, key);
}

double cli_json_number(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

cJSON *cli_json_item(cJSON *array) {
    cJSON *item = array ? cJSON_CreateObject() : NULL;
    cJSON_AddItemToArray(array, item);
    return item;
}

double cli_short(float value) {
    for (int digits = 6; digits <= 9; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, (double)value);
        if (strtof(text, NULL) == value) return strtod(text, NULL);
    }
    return value;
}

char *cli_json_print(const cJSON *json, bool indented) {
    char *raw = indented ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
    ane_text text = {0};
    // cJSON escapes ASCII's control characters in strings, and passes all other bytes through.
    for (const char *at = raw ? raw : "null"; *at;) {
        bool follows_key = text.length && text.data[text.length - 1] == ':';
        uint32_t code = cli_next_character(&at);
        if (code == '\t')
            ane_text_printf(&text, follows_key ? " " : "  ");
        else if (code >= CLI_INVALID_BYTE)
            ane_text_printf(&text, "\\ufffd");
        else if (code != '\n' && cli_is_control(code))
            ane_text_printf(&text, "\\u%04x", (unsigned)code);
        else
            ane_utf8_append(&text, code);
    }
    cJSON_free(raw);
    return cli_string(&text);
}
