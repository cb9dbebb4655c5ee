#include "datasets/files/libdeflate.h"

#include <pthread.h>

#include "ane_train/base/memory.h"
#include "datasets/files/library.h"

static bool present;
static void *(*create)(void);
static void (*destroy)(void *decompressor);
static int (*gunzip)(void *decompressor, const void *in, size_t in_size, void *out, size_t out_size,
                     size_t *in_used, size_t *out_used);

static void load(void) {
#ifdef __APPLE__
    static const char *const paths[] = {"/opt/homebrew/lib/libdeflate.0.dylib",
                                        "/usr/local/lib/libdeflate.0.dylib", NULL};
#else
    static const char *const paths[] = {"libdeflate.so.0", NULL};
#endif
    const ane_import imports[] = {{"libdeflate_alloc_decompressor", &create},
                                  {"libdeflate_free_decompressor", &destroy},
                                  {"libdeflate_gzip_decompress_ex", &gunzip}};
    present = ane_import_functions(paths, imports, ANE_LENGTH(imports));
}

bool ane_libdeflate_present(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return present;
}

bool ane_libdeflate_gunzip(const void *packed, size_t packed_size, void *out, size_t size) {
    void *decompressor = ane_libdeflate_present() ? create() : NULL;
    if (!decompressor) return false;
    size_t used = 0;
    int result = gunzip(decompressor, packed, packed_size, out, size, &used, NULL);
    destroy(decompressor);
    return result == 0 && used == packed_size;
}
