#include "datasets/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "ane_train/base/text.h"

static bool is_clutter(const char *name) {
    static const char *const clutter[] = {"__MACOSX",    "__pycache__", "Thumbs.db",
                                          "desktop.ini", "Icon\r",      NULL};
    return *name == '.' || ane_among_words(name, strlen(name), clutter);
}

static bool names_folder(DIR *folder, const struct dirent *entry) {
    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK) return entry->d_type == DT_DIR;
    struct stat info;
    return fstatat(dirfd(folder), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode);
}

static ane_status fail_listing(const char *path) {
    if (errno == ENOMEM) return ane_fail_memory();
    return ane_fail(ANE_E_IO, "cannot list %s: %s", path, strerror(errno));
}

static ane_status read_entries(DIR *folder, const char *path, ane_listing *out) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) return errno ? fail_listing(path) : ANE_OK;
        if (is_clutter(entry->d_name)) continue;
        ane_names *list = names_folder(folder, entry) ? &out->folders : &out->files;
        ANE_TRY(ane_names_add(list, entry->d_name, strlen(entry->d_name), NULL));
    }
}

ane_status ane_folder_list(const char *path, ane_listing *out) {
    *out = (ane_listing){0};
    DIR *folder = opendir(path);
    if (!folder) return fail_listing(path);
    ane_status status = read_entries(folder, path, out);
    closedir(folder);
    if (status) ane_listing_free(out);
    ane_names_sort(&out->files);
    ane_names_sort(&out->folders);
    return status;
}

void ane_listing_free(ane_listing *listing) {
    ane_names_free(&listing->files);
    ane_names_free(&listing->folders);
}

bool ane_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool ane_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

char *ane_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    return ane_format("%s%s%s", folder, !length || folder[length - 1] == '/' ? "" : "/", name);
}

const char *ane_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool ends_in(const char *text, size_t length, const char *ending) {
    size_t size = strlen(ending);
    return length >= size && ane_same_word(text + length - size, size, ending);
}

bool ane_path_has_ending(const char *path, const char *const *endings) {
    size_t length = strlen(path);
    if (ends_in(path, length, ".gz")) length -= strlen(".gz");
    for (; *endings; endings++)
        if (ends_in(path, length, *endings)) return true;
    return false;
}
