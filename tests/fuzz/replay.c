// Runs a fuzz target without libFuzzer.
//
//   fuzz_NAME                 its seeds, their prefixes, and the same mutations of them each time
//   fuzz_NAME FILE...         just these inputs
//   fuzz_NAME --seeds FOLDER  writes the seeds there
#include "ane_train/base/file.h"
#include "ane_train/base/random.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/harness.h"

enum { MUTANTS = 3000, PREFIXES = 64, MOST_CHANGES = 4, LONGEST_RUN = 32 };

static size_t below(size_t bound) {
    static uint64_t draws;
    return bound ? (size_t)(ane_random(0, draws++) % bound) : 0;
}

// From a block of exactly its size, so that a sanitizer sees any overrun.
static void try_input(const uint8_t *data, size_t size) {
    uint8_t *copy = malloc(ANE_MAX(size, 1));
    fuzz_check(copy);
    LLVMFuzzerTestOneInput(memcpy(copy, data, size), size);
    free(copy);
}

// `data` has room for LONGEST_RUN more bytes. Gives the new size.
static size_t change(uint8_t *data, size_t size) {
    static const uint8_t edges[] = {0, 1, 0x7F, 0x80, 0xFF, '0', '9', '-', '"', ',', '\n', '('};
    const ane_bytes *other = &fuzz_seed_list[below(fuzz_seed_count)];
    size_t at = below(size), from = below(other->size), run = 1 + below(LONGEST_RUN);
    switch (size ? below(5) : 4) {
        case 0: data[at] ^= (uint8_t)(1 << below(8)); return size;
        case 1: data[at] = edges[below(sizeof edges)]; return size;
        case 2: data[at] = data[below(size)]; return size;
        case 3:
            run = ANE_MIN(run, size - at);
            memmove(data + at, data + at + run, size - at - run);
            return size - run;
        default:
            run = ANE_MIN(run, other->size - from);
            memmove(data + at + run, data + at, size - at);
            memcpy(data + at, other->data + from, run);
            return size + run;
    }
}

static void try_seed(const ane_bytes *seed, size_t mutants) {
    try_input(seed->data, seed->size);
    size_t prefixes = ANE_MIN(seed->size, PREFIXES);
    for (size_t i = 0; i < prefixes; i++) try_input(seed->data, i * seed->size / prefixes);
    uint8_t *mutant = malloc(seed->size + MOST_CHANGES * LONGEST_RUN);
    fuzz_check(mutant);
    for (size_t i = 0; i < mutants; i++) {
        size_t size = seed->size;
        memcpy(mutant, seed->data, size);
        for (size_t changes = 1 + below(MOST_CHANGES); changes; changes--)
            size = change(mutant, size);
        try_input(mutant, size);
    }
    free(mutant);
}

static void write_seeds(const char *folder) {
    fuzz_check(!ane_folder_create(folder));
    for (size_t i = 0; i < fuzz_seed_count; i++) {
        char path[2048];
        snprintf(path, sizeof path, "%s/seed-%zu", folder, i);
        fuzz_check(!ane_file_replace(path, fuzz_seed_list[i].data, fuzz_seed_list[i].size));
    }
}

static void try_file(const char *path) {
    ane_bytes file;
    fuzz_check(!ane_file_read(path, INT32_MAX, &file));
    try_input(file.data, file.size);
    ane_bytes_free(&file);
}

int main(int argc, char **argv) {
    fuzz_seeds();
    fuzz_check(fuzz_seed_count > 0);
    if (argc == 3 && strcmp(argv[1], "--seeds") == 0) {
        write_seeds(argv[2]);
    } else if (argc > 1) {
        for (int i = 1; i < argc; i++) try_file(argv[i]);
    } else {
        for (size_t i = 0; i < fuzz_seed_count; i++)
            try_seed(&fuzz_seed_list[i], MUTANTS / fuzz_seed_count);
    }
    return 0;
}
