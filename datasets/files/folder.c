#include "datasets/files/folder.h"

#include <string.h>

static bool is_clutter(const char *name) {
    static const char *const clutter[] = {"__MACOSX",    "__pycache__", "Thumbs.db",
                                          "desktop.ini", "Icon\r",      NULL};
    return *name == '.' || ane_data_among_words(name, strlen(name), clutter);
}

static ane_status add_entry(void *context, const char *name, bool is_folder) {
    ane_data_listing *listing = context;
    if (is_clutter(name)) return ANE_OK;
    return ane_names_add(is_folder ? &listing->folders : &listing->files, name, strlen(name), NULL);
}

ane_status ane_data_list_folder(const char *path, ane_data_listing *out) {
    *out = (ane_data_listing){0};
    ane_status status = ane_folder_visit(path, add_entry, out);
    if (status) ane_data_listing_free(out);
    ane_names_sort(&out->files);
    ane_names_sort(&out->folders);
    return status;
}

void ane_data_listing_free(ane_data_listing *listing) {
    ane_names_free(&listing->files);
    ane_names_free(&listing->folders);
}

static bool ends_in(const char *text, size_t length, const char *ending) {
    size_t size = strlen(ending);
    return length >= size && ane_data_same_word(text + length - size, size, ending);
}

bool ane_data_has_ending(const char *path, const char *const *endings) {
    size_t length = strlen(path);
    if (ends_in(path, length, ".gz")) length -= strlen(".gz");
    for (; *endings; endings++)
        if (ends_in(path, length, *endings)) return true;
    return false;
}
