#include "cli/support/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/support/output.h"

static void *or_exit(void *memory) {
    if (memory) return memory;
    fputs("ane-train: out of memory\n", stderr);
    if (cli_output.json) puts("{\"error\": \"out of memory\"}");
    exit(CLI_FAILED);
}

void *cli_alloc(size_t count, size_t size) {
    return or_exit(calloc(count ? count : 1, size ? size : 1));
}

void *cli_grow(void *items, size_t count, size_t size) {
    bool full = (count & (count - 1)) == 0;  // The capacity is the next power of two.
    return or_exit(full ? realloc(items, (count ? 2 * count : 1) * size) : items);
}

char *cli_string(ane_text *text) {
    ane_text_append(text, "", 0);
    return or_exit(text->failed ? NULL : text->data);
}

static char **kept;
static size_t kept_count;

char *cli_keep_string(char *allocated) {
    kept = cli_grow(kept, kept_count, sizeof *kept);
    kept[kept_count] = or_exit(allocated);
    return kept[kept_count++];
}

char *cli_keep(ane_text *text) {
    char *string = cli_keep_string(cli_string(text));
    *text = (ane_text){0};
    return string;
}

cli_mark cli_kept_mark(void) {
    return kept_count;
}

void cli_release_kept(cli_mark mark) {
    while (kept_count > mark) free(kept[--kept_count]);
}

char *cli_format(const char *format, ...) {
    ane_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    ane_text_vprintf(&text, format, arguments);
    va_end(arguments);
    return cli_keep(&text);
}

const char *cli_count(int64_t count) {
    if (count < 1000) return cli_format("%" PRId64, count);
    return cli_format("%s,%03d", cli_count(count / 1000), (int)(count % 1000));
}

const char *cli_plural(int64_t count, const char *noun) {
    const char *ending = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    return cli_format("%s %s%s", cli_count(count), noun, count == 1 ? "" : ending);
}

const char *cli_figure(double value) {
    if (!(fabs(value) >= 1e4 && fabs(value) < 1e15)) return cli_format("%.5g", value);
    return cli_format("%s%s", value < 0 ? "-" : "", cli_count(llround(fabs(value))));
}

const char *cli_shape(ane_shape shape) {
    ane_text text = {0};
    for (int i = 0; i < shape.rank; i++)
        ane_text_printf(&text, "%s%d", i ? "x" : "", shape.dims[i]);
    return cli_keep(&text);
}

const char *cli_percent(double share) {
    return isnan(share) ? "-" : cli_format("%.2f%%", 100 * share);
}

const char *cli_duration(double seconds) {
    if (seconds < 0.9995e-3) return cli_format("%.0f us", seconds * 1e6);
    if (seconds < 0.9995) return cli_format("%.3g ms", seconds * 1e3);
    if (seconds < 59.5) return cli_format("%.*f s", seconds < 9.95, seconds);
    double whole = round(seconds), minutes = floor(whole / 60);
    if (minutes < 60) return cli_format("%.0f min %02.0f s", minutes, fmod(whole, 60));
    return cli_format("%.0f h %02.0f min", floor(minutes / 60), fmod(minutes, 60));
}

const char *cli_amount(double amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    size_t at = 0;
    for (; amount >= 999.5 && at + 1 < ANE_LENGTH(prefixes); at++) amount /= 1000;
    return cli_format("%.3g %s%s", amount, prefixes[at], unit);
}

uint32_t cli_next_character(const char **text) {
    uint32_t code;
    size_t size = ane_utf8_decode(*text, 1 + strnlen(*text, ANE_UTF8_LONGEST - 1), &code);
    *text += size ? size : 1;
    return size ? code : CLI_INVALID_BYTE + code;
}

bool cli_is_control(uint32_t code) {
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

void cli_add_safe(ane_text *text, const char *raw, bool keep_lines) {
    while (*raw) {
        uint32_t code = cli_next_character(&raw);
        if (code >= CLI_INVALID_BYTE)
            ane_text_printf(text, "\\x%02x", (unsigned)(code - CLI_INVALID_BYTE));
        else if (!cli_is_control(code) || (keep_lines && (code == '\n' || code == '\t')))
            ane_utf8_append(text, code);
        else if (code == '\n' || code == '\t' || code == '\r')
            ane_text_printf(text, "\\%c", code == '\n' ? 'n' : code == '\t' ? 't' : 'r');
        else
            ane_text_printf(text, code < 0x80 ? "\\x%02x" : "\\u%04x", (unsigned)code);
    }
}

const char *cli_safe(const char *text) {
    ane_text safe = {0};
    cli_add_safe(&safe, text ? text : "", false);
    return cli_keep(&safe);
}

int cli_width(const char *text) {
    return (int)ane_utf8_width(text, strlen(text));
}
