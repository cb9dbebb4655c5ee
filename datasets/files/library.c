#include "datasets/files/library.h"

#include <dlfcn.h>
#include <string.h>

static bool import_all(void *library, const ane_import *imports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        void *symbol = dlsym(library, imports[i].name);
        if (!symbol) return false;
        memcpy(imports[i].function, &symbol, sizeof symbol);
    }
    return true;
}

bool ane_import_functions(const char *const *paths, const ane_import *imports, size_t count) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_LAZY | RTLD_LOCAL);
        if (!library) continue;
        if (import_all(library, imports, count)) return true;
        dlclose(library);
    }
    return false;
}
