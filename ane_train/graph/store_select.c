// Finds the parameters that a user's list of names covers.
#include <fnmatch.h>
#include <string.h>

#include "ane_train/base/memory.h"
#include "ane_train/base/text.h"
#include "ane_train/graph/store.h"

static ane_status select_name(const ane_store *store, const char *name, int length,
                              bool *selected) {
    char *itself = ane_format("%.*s", length, name), *under = ane_format("%.*s.*", length, name);
    ane_status status = itself && under ? ANE_OK : ANE_E_MEMORY;
    bool any = false;
    for (size_t i = 0; !status && i < store->count; i++) {
        const char *full = store->parameters[i].info.name;
        if (strcmp(itself, full) == 0 || fnmatch(itself, full, 0) == 0 ||
            fnmatch(under, full, 0) == 0)
            any = selected[i] = true;
    }
    if (!status && !any)
        status = ane_fail(ANE_E_ARGUMENT, "no parameter is, or is under, \"%s\"", itself);
    free(itself);
    free(under);
    return status;
}

ane_status ane_store_select(const ane_store *store, const char *list, bool *selected) {
    if (!list[strspn(list, ", ")])
        return ane_fail(ANE_E_ARGUMENT, "the list of parameters is empty");
    while (*(list += strspn(list, ", "))) {
        size_t length = strcspn(list, ", ");
        ANE_TRY(select_name(store, list, (int)length, selected));
        list += length;
    }
    return ANE_OK;
}
