// Declares what a fuzz target defines, and what it may call.
//
// Each fuzz_NAME.c in this folder is built twice: with replay.c as the quick, seeded test
// fuzz/NAME, and by scripts/fuzz.sh under libFuzzer. When a run finds a fault, add its input as a
// seed.
#pragma once

#include <ane_train.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Tries one input, and returns 0.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
// Gives a few small, valid inputs to fuzz_seed() or fuzz_seed_text().
void fuzz_seeds(void);

void fuzz_seed(const void *data, size_t size);
void fuzz_seed_text(const char *text);

// Writes the bytes to a temporary file called `name`, and gives its path until the next call.
const char *fuzz_file(const char *name, const void *data, size_t size);
// Returns a copy with a NUL after it, which the caller frees.
char *fuzz_string(const uint8_t *data, size_t size);

// Aborts unless the condition holds, which it must for any input.
#define fuzz_check(condition)                                                           \
    do {                                                                                \
        if (!(condition)) {                                                             \
            fprintf(stderr, "%s:%d: failed: %s (%s)\n", __FILE__, __LINE__, #condition, \
                    ane_last_error());                                                  \
            abort();                                                                    \
        }                                                                               \
    } while (0)

// Opens a data set and, if that works, checks all that it gives, and that it reads the same again
// under its own schema.
void fuzz_data_set(const char *path, ane_data_options options);
