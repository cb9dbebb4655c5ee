#include "cli/support/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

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

static void make_room(cli_text *text, size_t more) {
    if (text->data && text->length + more < text->capacity) return;
    text->capacity = 2 * (text->length + more) + 16;
    text->data = or_exit(realloc(text->data, text->capacity));
}

void cli_append(cli_text *text, const void *bytes, size_t length) {
    make_room(text, length);
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void cli_add_list(cli_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    make_room(text, 0);
    size_t room = text->capacity - text->length;
    int printed = vsnprintf(text->data + text->length, room, format, arguments);
    size_t length = printed > 0 ? (size_t)printed : 0;
    if (length >= room) {
        make_room(text, length);
        vsnprintf(text->data + text->length, length + 1, format, again);
    }
    text->length += length;
    text->data[text->length] = '\0';
    va_end(again);
}

void cli_add(cli_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cli_add_list(text, format, arguments);
    va_end(arguments);
}

void cli_add_character(cli_text *text, uint32_t code) {
    static const uint8_t first_byte[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4];
    for (size_t i = more; i > 0; i--, code >>= 6) bytes[i] = (uint8_t)(0x80 | (code & 0x3f));
    bytes[0] = (uint8_t)(first_byte[more] | code);
    cli_append(text, bytes, more + 1);
}

static char **kept;
static size_t kept_count;

char *cli_keep(cli_text *text) {
    cli_append(text, "", 0);
    kept = cli_grow(kept, kept_count, sizeof *kept);
    kept[kept_count] = text->data;
    *text = (cli_text){0};
    return kept[kept_count++];
}

cli_mark cli_kept_mark(void) {
    return kept_count;
}

void cli_release_kept(cli_mark mark) {
    while (kept_count > mark) free(kept[--kept_count]);
}

char *cli_format(const char *format, ...) {
    cli_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    cli_add_list(&text, format, arguments);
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
    cli_text text = {0};
    cli_add(&text, "%s", "");
    for (int i = 0; i < shape.rank; i++) cli_add(&text, "%s%d", i ? "x" : "", shape.dims[i]);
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

uint32_t cli_next_character(const char **text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)(*text)++;
    if (bytes[0] < 0x80) return bytes[0];
    uint32_t broken = CLI_BROKEN + (uint32_t)bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4) return broken;
    int more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x3fu >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return broken;
        code = code << 6 | (bytes[i] & 0x3fu);
    }
    if (code < least[more] || code >= CLI_BROKEN || (code >= 0xd800 && code < 0xe000))
        return broken;
    *text += more;
    return code;
}

bool cli_is_control(uint32_t code) {
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders;
}

void cli_add_safe(cli_text *text, const char *raw, bool keep_lines) {
    cli_append(text, "", 0);
    while (*raw) {
        uint32_t code = cli_next_character(&raw);
        if (code >= CLI_BROKEN)
            cli_add(text, "\\x%02x", (unsigned)(code - CLI_BROKEN));
        else if (!cli_is_control(code) || (keep_lines && (code == '\n' || code == '\t')))
            cli_add_character(text, code);
        else if (code == '\n' || code == '\t' || code == '\r')
            cli_add(text, "\\%c", code == '\n' ? 'n' : code == '\t' ? 't' : 'r');
        else
            cli_add(text, code < 0x80 ? "\\x%02x" : "\\u%04x", (unsigned)code);
    }
}

const char *cli_safe(const char *text) {
    cli_text safe = {0};
    cli_add_safe(&safe, text ? text : "", false);
    return cli_keep(&safe);
}

// The process stays in the C locale, so that numbers read and print the same everywhere.
static int character_width(uint32_t code) {
    static locale_t unicode;
    if (code < 0x80) return 1;
    if (!unicode) unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode) unicode = newlocale(LC_CTYPE_MASK, "en_US.UTF-8", (locale_t)0);
    if (!unicode) return 1;
    locale_t previous = uselocale(unicode);
    int width = wcwidth((wchar_t)code);
    uselocale(previous);
    return width < 0 ? 1 : width;
}

int cli_width(const char *text) {
    int width = 0;
    while (*text) width += character_width(cli_next_character(&text));
    return width;
}

static int folded(char letter) {
    return letter == '_' || letter == ' ' ? '-' : tolower((unsigned char)letter);
}

static size_t common_start(const char *a, const char *b) {
    size_t length = 0;
    while (a[length] && folded(a[length]) == folded(b[length])) length++;
    return length;
}

bool cli_same_name(const char *a, const char *b) {
    size_t length = common_start(a, b);
    return !a[length] && !b[length];
}

enum { LONGEST_WORD = 40 };

static int lesser(int a, int b) {
    return a < b ? a : b;
}

// Counts insertions, deletions, changes and swaps of neighbours.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) cost[i][0] = i;
    for (int j = 0; j <= b_length; j++) cost[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int best = cost[i - 1][j - 1] + (folded(a[i - 1]) != folded(b[j - 1]));
            best = lesser(best, lesser(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = lesser(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

bool cli_guess_offer(cli_guess *guess, const char *candidate) {
    size_t typed = strlen(guess->typed), offered = strlen(candidate);
    if (typed > LONGEST_WORD || offered > LONGEST_WORD) return false;
    int distance = edit_distance(guess->typed, (int)typed, candidate, (int)offered);
    size_t shared = common_start(guess->typed, candidate);
    bool extends = shared >= 3 && (shared == typed || shared == offered);  // "batch-size"
    if (!extends && distance > (typed < 3 ? 0 : typed < 6 ? 1 : 2)) return false;
    if (guess->best && distance >= guess->distance) return false;
    guess->best = candidate;
    guess->distance = distance;
    return true;
}
