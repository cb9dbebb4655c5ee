// cJSON reads each key and each value. The object around them is walked here, which gives every
// error a place, keeps all the digits of a 64-bit seed, and allows comments and a last comma.
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/train/config_file.h"

enum { LARGEST_CONFIG = 1 << 20 };

typedef struct {
    const char *path, *text, *at;
    bool note_changes;
    bool length_given;  // --epochs or --steps was given. Either overrides both keys in the file.
    cJSON *seen;        // This object has the keys that were read so far.
} reader;

static cli_status fail_at(const reader *r, const char *place, const char *problem) {
    int line = 1, column = 1;
    for (const char *at = r->text; at < place; column++) {
        uint32_t code = cli_next_character(&at);
        if (code == '\n' || (code == '\r' && *at != '\n')) {
            line++;
            column = 0;
        }
    }
    return cli_usage("%s: line %d, column %d: %s", cli_safe(r->path), line, column, problem);
}

static cli_status fail_expecting(const reader *r, const char *expected) {
    const char *next = r->at;
    if (!*next) return fail_at(r, r->at, cli_format("expected %s, but the file ends", expected));
    uint32_t code = cli_next_character(&next);
    bool wrong_quote = code == '\'' || (code >= 0x2018 && code <= 0x201e);
    int length = wrong_quote ? 0 : (int)strcspn(next, " \t\r\n,:}");
    const char *found =
        cli_format("%.*s", (int)(next - r->at) + (length < 20 ? length : 20), r->at);
    return fail_at(r, r->at,
                   cli_format("expected %s, found %s%s", expected, cli_safe(found),
                              wrong_quote ? "; JSON takes straight double quotes (\")" : ""));
}

static void skip_blanks(reader *r) {
    for (;;) {
        r->at += strspn(r->at, " \t\r\n");
        const char *comment_end = strncmp(r->at, "/*", 2) == 0 ? strstr(r->at + 2, "*/") : NULL;
        if (comment_end)
            r->at = comment_end + 2;
        else if (*r->at == '#' || strncmp(r->at, "//", 2) == 0)
            r->at += strcspn(r->at, "\r\n");
        else if (strncmp(r->at, "\xc2\xa0", 2) == 0)  // Web pages paste in no-break spaces.
            r->at += 2;
        else
            return;
    }
}

static bool take(reader *r, char mark) {
    skip_blanks(r);
    if (*r->at != mark) return false;
    r->at++;
    skip_blanks(r);
    return true;
}

static const char *trimmed(const char *text) {
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && strchr(" \t", text[length - 1])) length--;
    return cli_format("%.*s", (int)length, text);
}

// Gives a string's contents, the source of a number or of true or false, and NULL for null.
static cli_status read_scalar(reader *r, const char **out) {
    const char *start = r->at, *end = NULL;
    if (*start == '{' || *start == '[') return fail_expecting(r, "a single value");
    cJSON *value = cJSON_ParseWithOpts(start, &end, false);
    if (!value && *start == '"')
        return fail_at(r, start,
                       "this string is not closed, or has a backslash that is not doubled");
    if (!value) return fail_expecting(r, "a number, true, false or a string in double quotes");
    if (cJSON_IsString(value))
        *out = trimmed(value->valuestring);
    else
        *out = cJSON_IsNull(value) ? NULL : cli_format("%.*s", (int)(end - start), start);
    bool decimal_comma = cJSON_IsNumber(value) && end[0] == ',' && end[1] >= '0' && end[1] <= '9';
    cJSON_Delete(value);
    r->at = end;
    if (!decimal_comma) return CLI_DONE;
    return fail_at(r, start, "a number cannot hold a comma; write decimals with a point");
}

static cli_status read_value(reader *r, bool list_allowed, const char **out) {
    if (!list_allowed || !take(r, '[')) return read_scalar(r, out);
    *out = NULL;
    while (!take(r, ']')) {
        const char *item = NULL;
        CLI_TRY(read_scalar(r, &item));
        if (item) *out = *out ? cli_format("%s,%s", *out, item) : item;
        if (!take(r, ',') && *r->at != ']') return fail_expecting(r, "a comma or ]");
    }
    return CLI_DONE;
}

// An input that is not in the working folder may be beside the config file.
static const char *locate(const reader *r, const cli_option *option, const char *path) {
    const char *slash = strrchr(r->path, '/'), *home = getenv("HOME");
    if (home && strncmp(path, "~/", 2) == 0) return cli_join(home, path + 2);
    if (!slash || !*path || *path == '/' || ane_path_exists(path) || !strcmp(option->name, "out"))
        return path;
    const char *beside = cli_format("%.*s/%s", (int)(slash - r->path), r->path, path);
    return ane_path_exists(beside) ? beside : path;
}

static bool is_length(const cli_option *option) {
    return option->target == &cli_settings.config.epochs ||
           option->target == &cli_settings.config.steps;
}

// Sets the option from the file, unless a flag has set it. In that case the value is only checked,
// by parsing it into a scratch variable. Returns NULL, or what is wrong with the value.
static const char *apply(const reader *r, const cli_option *option, const char *value) {
    if (option->type == CLI_PATH) value = locate(r, option, value);
    if (!(is_length(option) ? r->length_given : cli_given(option->target)))
        return cli_option_set(option, value);
    static union {
        const char *text;
        uint64_t number;
    } scratch;
    cli_option overridden = *option;
    overridden.target = &scratch;
    scratch.text = "";
    const char *problem = cli_option_set(&overridden, value);
    if (problem || !r->note_changes || option->type == CLI_PATH || !cli_given(option->target))
        return problem;
    const char *before = cli_option_text(&overridden), *now = cli_option_text(option);
    if (strcmp(before, now) != 0)
        cli_note("--%s was %s, and is now %s", option->name, cli_safe(before), cli_safe(now));
    return NULL;
}

static cli_status read_version(reader *r) {
    const char *place = r->at, *version = NULL;
    CLI_TRY(read_scalar(r, &version));
    if (!version || strtod(version, NULL) == (double)CLI_CONFIG_VERSION) return CLI_DONE;
    return fail_at(r, place,
                   cli_format("ane-train %s reads version %d of this file, not version %s",
                              ane_version(), CLI_CONFIG_VERSION, cli_safe(version)));
}

static cli_status find_key(const reader *r, const char *place, const char *key, bool *negated,
                           const cli_option **out) {
    const char *name = key + strspn(key, "-");
    *negated = cli_same_name(cli_format("%.3s", name), "no-");
    const cli_option *option = cli_find_option(&cli_train_command, *negated ? name + 3 : name);
    if (!option || option->hidden || (*negated && option->type != CLI_FLAG)) {
        const cli_option *near = cli_nearest_option(&cli_train_command, name);
        const char *advice = near ? cli_format("did you mean \"%s\"?", cli_config_key(near))
                                  : "the keys are the options in `ane-train train --help`";
        return fail_at(r, place, cli_format("unknown key \"%s\"; %s", cli_safe(key), advice));
    }
    if (option->target == &cli_settings.config_file)
        return fail_at(r, place, "one config file cannot name another");
    if (cJSON_HasObjectItem(r->seen, option->name))
        return fail_at(r, place, cli_format("\"%s\" is set twice", cli_safe(key)));
    cJSON_AddTrueToObject(r->seen, option->name);
    *out = option;
    return CLI_DONE;
}

static cli_status read_member(reader *r) {
    const char *place = r->at, *key = NULL, *value = NULL;
    if (*r->at != '"') return fail_expecting(r, "a key in double quotes");
    CLI_TRY(read_scalar(r, &key));
    if (!key || !take(r, ':')) return fail_expecting(r, "a colon");
    if (cli_same_name(key, "version")) return read_version(r);
    const cli_option *option = NULL;
    bool negated = false;
    CLI_TRY(find_key(r, place, key, &negated, &option));
    place = r->at;
    CLI_TRY(read_value(r, option->type == CLI_LIST, &value));
    if (!value) return CLI_DONE;
    bool overridden = cli_given(option->target);
    const char *problem = apply(r, option, value);
    if (problem) return fail_at(r, place, cli_format("\"%s\" %s", cli_safe(key), problem));
    if (negated && !overridden) *(bool *)option->target = !*(bool *)option->target;
    return CLI_DONE;
}

static cli_status read_object(reader *r) {
    if (!take(r, '{')) return fail_expecting(r, "a JSON object, such as {\"lr\": 0.01}");
    while (!take(r, '}')) {
        CLI_TRY(read_member(r));
        if (!take(r, ',') && *r->at != '}') return fail_expecting(r, "a comma or }");
    }
    return *r->at ? fail_expecting(r, "the end of the file") : CLI_DONE;
}

cli_status cli_config_read(const char *path, bool note_changes) {
    ane_text file = {0};
    cli_status status = cli_check(ane_file_read_text(path, LARGEST_CONFIG, &file));
    if (!status) {
        const char *text = cli_string(&file);
        const ane_config *config = &cli_settings.config;
        reader r = {.path = path,
                    .text = text,
                    .at = text,
                    .note_changes = note_changes,
                    .length_given = cli_given(&config->epochs) || cli_given(&config->steps),
                    .seen = cJSON_CreateObject()};
        status = read_object(&r);
        cJSON_Delete(r.seen);
    }
    free(file.data);
    return status;
}
