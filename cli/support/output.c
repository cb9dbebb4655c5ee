#include "cli/support/output.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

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

ANE_PRINTF(3, 0)
static void print_safely(FILE *stream, const char *ending, const char *format, va_list arguments) {
    ane_text raw = {0}, safe = {0};
    ane_text_vprintf(&raw, format, arguments);
    cli_add_safe(&safe, cli_string(&raw), true);
    ane_text_printf(&safe, "%s", ending);
    cli_bar_erase();
    // Flushing keeps the lines in order when both streams go to one file.
    if (stream == stderr) fflush(stdout);
    fputs(cli_string(&safe), stream);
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

void cli_style(cli_font font) {
    static const int codes[] = {0, 1, 2, 31, 32, 33};
    const char *no_colour = getenv("NO_COLOR");
    if (is_capable_terminal(result_stream()) && !(no_colour && *no_colour))
        fprintf(result_stream(), "\033[%dm", codes[font]);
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
    ane_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(&text, format, arguments);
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
    for (size_t i = 0; i < ANE_LENGTH(variables); i++) {
        const char *locale = getenv(variables[i]);
        if (locale && *locale) return strcasestr(locale, "utf") != NULL;
    }
    return false;
}

static void add_bar(ane_text *line, int length, double done) {
    bool unicode = terminal_takes_unicode();
    int filled = (int)lround(fmin(fmax(done, 0), 1) * length);
    for (int i = 0; i < length; i++)
        ane_text_printf(line, "%s", i < filled ? (unicode ? "█" : "#") : (unicode ? "░" : "-"));
}

void cli_bar(const char *before, double done, const char *format, ...) {
    enum { STRIDE = 10, LONGEST = 30 };
    if (!cli_has_bar()) return;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int columns = (window.ws_col ? window.ws_col : 80) - 1;
    ane_text after = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(&after, format, arguments);
    va_end(arguments);
    cli_add_safe(&line, before, false);
    int room = columns - cli_width(cli_string(&line)) - cli_width(cli_string(&after)) - 2;
    ane_text_printf(&line, " ");
    // The bar's length is a multiple of STRIDE, so that it holds still while the figures beside it
    // change in width.
    add_bar(&line, room < LONGEST ? room / STRIDE * STRIDE : LONGEST, done);
    ane_text_printf(&line, " ");
    cli_add_safe(&line, after.data, false);
    // A line that wraps cannot be redrawn, so whole characters are cut from its end until it fits.
    while (cli_width(cli_string(&line)) > columns) {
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
