// What every test uses.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <ane_train.h>
#include <cmocka.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// cmocka jumps out of a failed test, which analysers cannot see.
#ifdef __clang_analyzer__
#undef assert_non_null
#undef assert_true
#undef fail
#undef skip
#define assert_non_null(pointer) ((pointer) ? (void)0 : abort())
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define fail() abort()
#define skip() abort()
#endif

#define assert_ok(call)                                                    \
    do {                                                                   \
        if ((call) != ANE_OK) fail_msg("%s: %s", #call, ane_last_error()); \
    } while (0)

#define assert_contains(text, part)                                                  \
    do {                                                                             \
        const char *whole_text = (text);                                             \
        if (!whole_text || !strstr(whole_text, part))                                \
            fail_msg("\"%s\" lacks \"%s\"", whole_text ? whole_text : "NULL", part); \
    } while (0)

// The call gives `status`, with a message that contains `part`.
#define assert_fails(call, status, part)         \
    do {                                         \
        assert_int_equal(call, status);          \
        assert_contains(ane_last_error(), part); \
    } while (0)

#define assert_near(actual, expected, tolerance)                                                \
    do {                                                                                        \
        double near_a = (actual), near_b = (expected), near_limit = (tolerance);                \
        if (!(fabs(near_a - near_b) <= near_limit))                                             \
            fail_msg("%s is %.9g, not within %g of %.9g", #actual, near_a, near_limit, near_b); \
    } while (0)

// Both ends are included. This stands in for assert_in_range, which cmocka 2 deprecates.
#define assert_between(actual, low, high)                                                      \
    do {                                                                                       \
        double between_value = (actual), between_low = (low), between_high = (high);           \
        if (!(between_value >= between_low && between_value <= between_high))                  \
            fail_msg("%s is %.9g, not from %.9g to %.9g", #actual, between_value, between_low, \
                     between_high);                                                            \
    } while (0)

// The norm of the difference over the norm of `expected` (or over 1, if that is 0).
double relative_error(const float *actual, const float *expected, size_t count);
#define assert_close(actual, expected, count, tolerance) \
    assert_near(relative_error(actual, expected, count), 0, tolerance)

// Seeded values from -bound to bound.
void fill_uniform(float *values, size_t count, uint64_t seed, float bound);

// Whether ANE_TRAIN_THOROUGH asks for the longer versions of the tests.
bool is_thorough_run(void);

// Gives the interpreter that ANE_TRAIN_PYTHON names, or skips the test if there is none.
const char *python_or_skip(void);
// Does the same for a test that downloads models, and also skips unless ANE_TRAIN_REAL_MODELS is 1.
const char *real_models_python_or_skip(void);

// A path in a folder that is removed when the test program ends. The cache folder is inside it.
// This and shared_path() return strings that are valid until then.
const char *temp_path(const char *name);
// A path in the folder of reference material beside the checkout. Skips the test if it is absent.
const char *shared_path(const char *name);

void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
// Returns the file's bytes with a NUL after them. `size` may be NULL. The caller frees the result.
char *read_file(const char *path, size_t *size);

typedef struct {
    int status;  // The exit status, or 128 plus the signal.
    char *out, *err;
} command_result;

// Runs a shell command and captures what it prints. The strings live until the program ends.
command_result run_command(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define ANE_TRAIN "'" BUILD_DIR "/ane-train'"
