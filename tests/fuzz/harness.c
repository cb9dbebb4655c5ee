#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

ane_bytes *fuzz_seed_list;
size_t fuzz_seed_count;

char *fuzz_string(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1);
    fuzz_check(text);
    return size ? memcpy(text, data, size) : text;
}

void fuzz_seed(const void *data, size_t size) {
    static size_t capacity;
    fuzz_check(!ane_reserve(&fuzz_seed_list, &capacity, fuzz_seed_count + 1, sizeof(ane_bytes)));
    fuzz_seed_list[fuzz_seed_count++] = (ane_bytes){(uint8_t *)fuzz_string(data, size), size};
}

void fuzz_seed_text(const char *text) {
    fuzz_seed(text, strlen(text));
}

const char *fuzz_file(const char *name, const void *data, size_t size) {
    static const char *folder;
    static char path[2048];
    if (!folder) folder = temp_path("");
    snprintf(path, sizeof path, "%s%s", folder, name);
    // Without O_TRUNC, after which some file systems flush on closing.
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    fuzz_check(file >= 0 && write(file, data, size) == (ssize_t)size);
    fuzz_check(ftruncate(file, (off_t)size) == 0 && close(file) == 0);
    return path;
}
