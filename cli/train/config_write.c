#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/files.h"
#include "cli/train/config_file.h"

const char *cli_config_key(const cli_option *option) {
    char *key = cli_format("%s", option->name);
    for (char *dash = key; (dash = strchr(dash, '-'));) *dash = '_';
    return key;
}

static bool is_saved(const cli_option *option) {
    static const char *const left_out[] = {"config", "out", "resume", "overwrite"};
    for (size_t i = 0; i < CLI_COUNT(left_out); i++)
        if (strcmp(option->name, left_out[i]) == 0) return false;
    const ane_config *config = &cli_settings.config;
    if (option->target == &config->epochs) return !config->steps;
    if (option->target == &config->steps) return config->steps != 0;
    return !option->hidden && cli_option_text(option);
}

// A word such as "sample" means the built-in data even beside a file of that name.
static bool names_file(const cli_option *option, const char *value) {
    const char *word;
    for (int i = 0; (word = cli_word(option->value, i)); i++)
        if (cli_is_keyword(word) && strcmp(word, value) == 0) return false;
    bool names_array = strstr(option->name, "label") && strpbrk(value, "./-");
    return (option->type == CLI_PATH || names_array) && cli_exists(value);
}

static cJSON *value_of(const cli_option *option) {
    const char *text = cli_option_text(option);
    switch (option->type) {
        case CLI_FLAG: return cJSON_CreateBool(*(const bool *)option->target);
        case CLI_INT:
        case CLI_INT64:
        case CLI_FLOAT:
            return strcmp(text, "auto") == 0 ? cJSON_CreateString(text) : cJSON_CreateRaw(text);
        default:  // A seed too: most readers of JSON would round a large one.
            return cJSON_CreateString(names_file(option, text) ? cli_absolute(text) : text);
    }
}

cJSON *cli_config_json(void) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "version", CLI_CONFIG_VERSION);
    CLI_EACH_OPTION(option, &cli_train_command) {
        if (is_saved(option)) cJSON_AddItemToObject(json, cli_config_key(option), value_of(option));
    }
    return json;
}

cli_status cli_config_write(const char *path) {
    cJSON *json = cli_config_json();
    char *printed = cli_json_print(json, true);
    cli_text text = {0};
    cli_add(&text, "%s\n", printed);
    cli_status status = cli_replace_file(path, &text);
    free(text.data);
    free(printed);
    cJSON_Delete(json);
    return status;
}
