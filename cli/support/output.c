#include "cli/support/output.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/support/options.h"

cli_output_flags cli_output;
static const char *first_error;
static bool bar_shown;

static bool is_capable_terminal(FILE *stream) {
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static FILE *result_stream(void) {
    return cli_output.json ? stderr : stdout;
}

CLI_PRINTF(3, 0)
static void print_safely(FILE *stream, const char *ending, const char *format, va_list arguments) {
    cli_text raw = {0}, safe = {0};
    cli_add_list(&raw, format, arguments);
    cli_add_safe(&safe, raw.data, true);
    cli_add(&safe, "%s", ending);
    cli_bar_erase();
    if (stream == stderr) fflush(stdout);  // Keeps the order when both go to one place.
    fputs(safe.data, stream);
    free(raw.data);
    free(safe.data);
}

void cli_print(const char *format, ...) {
    if (cli_output.json && cli_output.quiet) return;
    va_list arguments;
    va_start(arguments, format);
    print_safely(result_stream(), "", format, arguments);
    va_end(arguments);
}

void cli_style(cli_look look) {
    static const int codes[] = {0, 1, 2, 31, 32, 33};
    const char *no_colour = getenv("NO_COLOR");
    if (is_capable_terminal(result_stream()) && !(no_colour && *no_colour))
        fprintf(result_stream(), "\033[%dm", codes[look]);
}

void cli_note(const char *format, ...) {
    if (cli_output.quiet) return;
    va_list arguments;
    va_start(arguments, format);
    print_safely(stderr, "\n", format, arguments);
    va_end(arguments);
}

void cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_safely(stderr, "\n", format, arguments);
    va_end(arguments);
}

void cli_set_error(const char *format, ...) {
    cli_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    cli_add_list(&text, format, arguments);
    va_end(arguments);
    const char *message = cli_keep(&text);
    if (!first_error) first_error = message;
    cli_warn("ane-train: %s", message);
}

bool cli_has_bar(void) {
    return !cli_output.quiet && is_capable_terminal(stderr);
}

static bool terminal_takes_unicode(void) {
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < CLI_COUNT(variables); i++) {
        const char *locale = getenv(variables[i]);
        if (locale && *locale) return strcasestr(locale, "utf") != NULL;
    }
    return false;
}

static void add_bar(cli_text *line, int length, double done) {
    bool unicode = terminal_takes_unicode();
    int filled = (int)lround(fmin(fmax(done, 0), 1) * length);
    for (int i = 0; i < length; i++)
        cli_add(line, "%s", i < filled ? (unicode ? "█" : "#") : (unicode ? "░" : "-"));
}

void cli_bar(const char *before, double done, const char *format, ...) {
    enum { STRIDE = 10, LONGEST = 30 };
    if (!cli_has_bar()) return;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = (window.ws_col ? window.ws_col : 80) - 1;
    cli_text after = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    cli_add_list(&after, format, arguments);
    va_end(arguments);
    cli_add_safe(&line, before, false);
    int room = columns - cli_width(line.data) - cli_width(after.data) - 2;
    cli_add(&line, " ");
    // In strides, so that the bar keeps its length while the figures beside it vary.
    add_bar(&line, room < LONGEST ? room / STRIDE * STRIDE : LONGEST, done);
    cli_add(&line, " ");
    cli_add_safe(&line, after.data, false);
    // A line that wraps cannot be redrawn.
    while (cli_width(line.data) > columns) {
        while ((line.data[--line.length] & 0xc0) == 0x80) continue;
        line.data[line.length] = '\0';
    }
    fflush(stdout);
    fprintf(stderr, "\r%s\033[K", line.data);
    bar_shown = true;
    free(after.data);
    free(line.data);
}

void cli_bar_erase(void) {
    if (bar_shown) fputs("\r\033[K", stderr);
    bar_shown = false;
}

void cli_table_cell(cli_table *table, const char *format, ...) {
    cli_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    cli_add_list(&text, format, arguments);
    va_end(arguments);
    table->cells = cli_grow(table->cells, table->count, sizeof *table->cells);
    table->cells[table->count++] = cli_safe(text.data);
    free(text.data);
}

void cli_table_head(cli_table *table, const char *words) {
    const char *word;
    for (int i = 0; (word = cli_word(words, i)); i++) cli_table_cell(table, "%s", word);
}

static void print_row(const cli_table *table, size_t first, const int *widths) {
    cli_text line = {0};
    cli_append(&line, "", 0);
    for (size_t column = 0; table->align[column] && first + column < table->count; column++) {
        const char *cell = table->cells[first + column];
        int gap = widths[column] - cli_width(cell);
        int left = table->align[column] == 'r' ? gap : 0;
        cli_add(&line, "%*s%s%*s  ", left, "", cell, gap - left, "");
    }
    while (line.length && line.data[line.length - 1] == ' ') line.length--;
    if (!first) cli_style(CLI_BOLD);
    cli_print("%.*s", (int)line.length, line.data);
    if (!first) cli_style(CLI_PLAIN);
    cli_print("\n");
    free(line.data);
}

void cli_table_print(cli_table *table) {
    size_t columns = strlen(table->align);
    int *widths = cli_alloc(columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        int width = cli_width(table->cells[i]);
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    for (size_t i = 0; i < table->count; i += columns) print_row(table, i, widths);
    free(widths);
    free(table->cells);
    *table = (cli_table){.align = table->align};
}

void cli_json_text(cJSON *object, const char *key, const char *text) {
    if (text)
        cJSON_AddStringToObject(object, key, text);
    else
        cJSON_AddNullToObject(object, key);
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
    cli_text text = {0};
    // cJSON escapes ASCII's control characters in strings, and passes all other bytes through.
    for (const char *at = raw ? raw : "null"; *at;) {
        bool follows_key = text.length && text.data[text.length - 1] == ':';
        uint32_t code = cli_next_character(&at);
        if (code == '\t')
            cli_add(&text, follows_key ? " " : "  ");
        else if (code >= CLI_BROKEN)
            cli_add(&text, "\\ufffd");
        else if (code != '\n' && cli_is_control(code))
            cli_add(&text, "\\u%04x", (unsigned)code);
        else
            cli_add_character(&text, code);
    }
    cJSON_free(raw);
    return text.data;
}

cli_status cli_output_finish(cli_status status, cJSON *result) {
    cli_bar_erase();
    if (cli_output.json) {
        if (status && first_error) cJSON_AddStringToObject(result, "error", first_error);
        char *text = cli_json_print(result, isatty(STDOUT_FILENO));
        puts(text);
        free(text);
    }
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    return cli_fail("cannot write to standard output: %s", strerror(errno));
}
