// strptime() is not used, because it takes one format at a time, and because macOS and glibc differ
// in what they accept.
#include "datasets/tables/dates.h"

#include <math.h>
#include <string.h>

enum { LONGEST_DATE = 63, SECONDS_IN_A_DAY = 86400 };

// A field is a number or a month's name. A name has 0 digits.
typedef struct {
    int value, digits;
} field;

// Reads a number of up to `most` digits, and returns false if there is no digit.
static bool take_digits(const char **at, int most, field *out) {
    *out = (field){0};
    for (; out->digits < most && ane_data_is_digit(**at); ++*at, out->digits++)
        out->value = out->value * 10 + (**at - '0');
    return out->digits > 0;
}

static bool take_character(const char **at, const char *choices) {
    if (!**at || !strchr(choices, **at)) return false;
    ++*at;
    return true;
}

// Reads a word that is one of `names`, or at least its first `shortest` letters. Returns its
// position from 1, or 0 if it is none of them.
static int take_name(const char **at, const char *const *names, size_t shortest) {
    size_t length = strspn(*at, "abcdefghijklmnopqrstuvwxyz");
    for (int i = 0; length >= shortest && names[i]; i++) {
        if (strncmp(*at, names[i], length) != 0) continue;
        *at += length;
        return i + 1;
    }
    return 0;
}

static bool take_field(const char **at, field *out) {
    static const char *const months[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    static const char *const ordinals[] = {"st", "nd", "rd", "th", NULL};
    if (take_digits(at, 4, out)) {
        take_name(at, ordinals, 2);
        return !ane_data_is_digit(**at) && **at != ':';
    }
    out->value = take_name(at, months, 3);
    return out->value > 0;
}

// Counts days from 1 January 1970 in the Gregorian calendar. Returns false if there is no such day.
static bool count_days(field year, field month, field day, double *days) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    enum { DAYS_BEFORE_1970 = 719162 };  // They are counted from 1 January of the year 1.
    if (year.digits != 2 && year.digits != 4) return false;
    // As in POSIX, the years 69 to 99 are in the 1900s, and the others in the 2000s.
    int y = year.value + (year.digits == 4 ? 0 : year.value >= 69 ? 1900 : 2000), m = month.value;
    bool leap = y % 4 == 0 && (y % 100 != 0 || y % 400 == 0);
    if (y < 1000 || m < 1 || m > 12 || month.digits > 2 || day.digits < 1 || day.digits > 2 ||
        day.value < 1 || day.value > lengths[m - 1] + (m == 2 && leap))
        return false;
    y--;
    int count = 365 * y + y / 4 - y / 100 + y / 400 + (m > 2 && leap) + day.value - 1;
    for (int i = 0; i < m - 1; i++) count += lengths[i];
    *days = count - DAYS_BEFORE_1970;
    return true;
}

static bool take_date(const char **at, ane_date_order order, double *days) {
    static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                           "friday", "saturday", "sunday",    NULL};
    if (take_name(at, weekdays, 3)) *at += strspn(*at, "., ");
    field f[3];
    if (strspn(*at, "0123456789") == 8 && (*at)[8] == 't') {
        // This is the compact form of ISO 8601, as in 20240131T0930.
        for (int i = 0; i < 3; i++) take_digits(at, i ? 2 : 4, &f[i]);
        return count_days(f[0], f[1], f[2], days);
    }
    int count = 0;
    for (; count < 3 && **at; count++) {
        if (count) *at += strspn(*at, "-/., ");
        if (!take_field(at, &f[count])) return false;
    }
    if (count < 2) return false;
    if (count == 2) {
        // A month and a year stand for the month's first day.
        int year = f[1].digits == 4;
        return f[year].digits == 4 && count_days(f[year], f[!year], (field){1, 1}, days);
    }
    if (f[0].digits == 4) return count_days(f[0], f[1], f[2], days);
    bool day_first = f[0].digits && (!f[1].digits || order == ANE_DATES_DAY_FIRST);
    return count_days(f[2], f[day_first], f[!day_first], days);
}

// Reads a zone such as Z, UTC or +01:00, if there is one, and returns its seconds ahead of UTC.
static int take_zone(const char **at) {
    static const char *const universal[] = {"utc", "gmt", NULL};
    take_character(at, " ");
    if (!take_name(at, universal, 3)) take_character(at, "z");
    int sign = **at == '-' ? -1 : 1;
    field hours, minutes;
    if (!take_character(at, "+-") || !take_digits(at, 2, &hours)) return 0;
    take_character(at, ":");
    take_digits(at, 2, &minutes);
    return sign * (hours.value * 3600 + minutes.value * 60);
}

// Reads a time such as 13:45, 1:45:30.25 pm or, if it may be `compact`, 134530.
static bool take_time(const char **at, bool compact, double *seconds) {
    static const char *const halves[] = {"am", "pm", NULL};
    field hour, minute, second = {0}, fraction = {0};
    if (!take_digits(at, 2, &hour) || !(take_character(at, ":") || compact)) return false;
    if (!take_digits(at, 2, &minute) || minute.digits != 2) return false;
    if (take_character(at, ":") || compact) take_digits(at, 2, &second);
    if (take_character(at, ".,")) take_digits(at, 9, &fraction);
    take_character(at, " ");
    int half = take_name(at, halves, 2);
    if (half && hour.value > 12) return false;
    if (half) hour.value = hour.value % 12 + 12 * (half - 1);
    *seconds = hour.value * 3600 + minute.value * 60 + second.value - take_zone(at) +
               fraction.value / pow(10, fraction.digits);
    return minute.value < 60 && second.value <= 60;
}

bool ane_table_cell_date(ane_table_cell cell, ane_date_order order, double *days) {
    if (cell.length > LONGEST_DATE) return false;
    char text[LONGEST_DATE + 1] = "";
    for (size_t i = 0; i < cell.length; i++) text[i] = ane_data_lower(cell.text[i]);
    const char *at = text;
    double seconds = 0;
    *days = 0;
    bool has_date = text[strspn(text, "0123456789")] != ':';
    if (has_date && !take_date(&at, order, days)) return false;
    bool compact = take_character(&at, "t");
    at += strspn(at, ", ");
    if (*at && !take_time(&at, compact, &seconds)) return false;
    *days += seconds / SECONDS_IN_A_DAY;
    return !*at;
}

double ane_table_cycle_days(ane_schema_cycle cycle) {
    static const double lengths[] = {
        [ANE_SCHEMA_DAY] = 1, [ANE_SCHEMA_WEEK] = 7, [ANE_SCHEMA_YEAR] = 365.2425};
    return lengths[cycle];
}

double ane_table_date_phase(double days, ane_schema_cycle cycle) {
    double turns = days / ane_table_cycle_days(cycle);
    return turns - floor(turns);
}
