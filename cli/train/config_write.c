#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/config_file.h"

const char *cli_config_key(const cli_option *option) {
    char *key = cli_format("%s", option->name);
    for (char *dash = key; (dash = strchr(dash, '-'));) *dash = '_';
    return key;
}

static bool is_saved(const cli_option *option) {
    static const char *const left_out[] = {"config", "out", "resume", "overwrite"};
    for (size_t i = 0; i < ANE_LENGTH(left_out); i++)
        if (strcmp(option->name, left_out[i]) == 0) return false;
    const ane_config *config = &cli_settings.config;
    if (option->target == &config->epochs) return !config->steps;
    if (option->target == &config->steps) return config->steps != 0;
    return !option->hidden && cli_option_text(option);
}

// Says whether a value is the path of a file. A keyword such as "sample" never is, even if a file
// has that name. A label is a path only if it names an array of targets.
static bool names_file(const cli_option *option, const char *value) {
    const char *word;
    for (int i = 0; (word = cli_word(option->value, i)); i++)
        if (cli_is_keyword(word) && strcmp(word, value) == 0) return false;
    bool names_array = strstr(option->name, "label") && strpbrk(value, "./-");
    return (option->type == CLI_PATH || names_array) && ane_path_exists(value);
}

static cJSON *value_of(const cli_option *option) {
    const char *text = cli_option_text(option);
    switch (option->type) {
        case CLI_FLAG: return cJSON_CreateBool(*(const bool *)option->target);
        case CLI_INT:
        case CLI_INT64:
        case CLI_FLOAT:
            return strcmp(text, "auto") == 0 ? cJSON_CreateString(text) : cJSON_CreateRaw(text);
        case CLI_SEED:  // A seed is a string, because most readers of JSON would round a large one.
        case CLI_CHOICE:
        case CLI_LIST: return cJSON_CreateString(text);
        case CLI_TEXT:
        case CLI_PATH:
            if (names_file(option, text)) text = cli_keep_string(ane_path_absolute(text));
            return cJSON_CreateString(text);
    }
    return NULL;
}

static cJSON *list_settings(bool only_given) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "version", CLI_CONFIG_VERSION);
    CLI_EACH_OPTION(option, &cli_train_command) {
        if (is_saved(option) && (!only_given || cli_given(option->target)))
            cJSON_AddItemToObject(json, cli_config_key(option), value_of(option));
    }
    return json;
}

cJSON *cli_config_json(void) {
    return list_settings(false);
}

static cli_status write_settings(const char *path, bool only_given) {
    cJSON *json = list_settings(only_given);
    char *printed = cli_json_print(json, true);
    const char *text = cli_format("%s\n", printed);
    cli_status status = cli_check(ane_file_replace(path, text, strlen(text)));
    free(printed);
    cJSON_Delete(json);
    return status;
}

cli_status cli_config_write(const char *path) {
    return write_settings(path, false);
}

cli_status cli_config_write_given(const char *path) {
    return write_settings(path, true);
}
