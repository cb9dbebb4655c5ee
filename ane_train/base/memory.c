#include "ane_train/base/memory.h"

#include <string.h>
#include <sys/mman.h>

// This is Apple silicon's cache line, and a multiple of other CPUs'.
enum { CACHE_LINE = 128 };

// Huge pages speed up filling a data set and reading it in shuffled order. Some Linux systems use
// them only when asked.
static void prefer_huge_pages(uint8_t *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    const size_t huge = (size_t)2 << 20, lead = -(uintptr_t)memory % huge;
    if (size >= 2 * huge) madvise(memory + lead, (size - lead) / huge * huge, MADV_HUGEPAGE);
#else
    (void)memory, (void)size;
#endif
}

static void *checked(void *memory, size_t size) {
    if (memory)
        prefer_huge_pages(memory, size);
    else
        (void)ane_fail_memory();
    return memory;
}

static bool too_large(size_t count, size_t size) {
    return size && count > PTRDIFF_MAX / size;
}

void *ane_alloc(size_t count, size_t size) {
    return checked(too_large(count, size) ? NULL : calloc(ANE_MAX(count * size, 1), 1),
                   count * size);
}

void *ane_alloc_aligned(size_t count, size_t size) {
    void *memory = NULL;
    if (too_large(count, size) || posix_memalign(&memory, CACHE_LINE, ANE_MAX(count * size, 1)))
        return checked(NULL, 0);
    return memset(checked(memory, count * size), 0, count * size);
}

char *ane_strndup(const char *text, size_t length) {
    char *copy = ane_alloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *ane_strdup(const char *text) {
    return ane_strndup(text, strlen(text));
}

ane_status ane_reserve(void *items, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return ANE_OK;
    size_t grown = ANE_MAX(needed, *capacity + *capacity / 2 + 8);
    if (too_large(grown, size)) return ane_fail_memory();
    void *array;
    memcpy(&array, items, sizeof array);
    array = realloc(array, ANE_MAX(grown * size, 1));
    if (!array) return ane_fail_memory();
    *capacity = grown;
    memcpy(items, &array, sizeof array);
    return ANE_OK;
}

void ane_bytes_free(ane_bytes *bytes) {
    free(bytes->data);
    *bytes = (ane_bytes){0};
}
