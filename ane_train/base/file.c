#include "ane_train/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/unicode.h"

enum { LARGEST_TRANSFER = 1 << 30 };  // macOS refuses a read or a write of 2 GiB.

static ane_status fail_system(const char *action, const char *path) {
    return ane_fail(ANE_E_IO, "cannot %s %s: %s", action, path, strerror(errno));
}

// Reads until the file ends. `expected` is only a hint, because a pipe has no size.
static ane_status read_to_end(int file, const char *path, size_t expected, size_t limit,
                              ane_bytes *out) {
    size_t capacity = 0;
    for (;;) {
        size_t known = ANE_MAX(out->size, expected);
        if (known > limit)
            return ane_fail(ANE_E_FORMAT, "%s: larger than the limit of %zu bytes", path, limit);
        ANE_TRY(ane_reserve(&out->data, &capacity, known + 2, 1));
        ssize_t got =
            read(file, out->data + out->size, ANE_MIN(capacity - out->size - 1, LARGEST_TRANSFER));
        if (got == 0) break;
        if (got > 0) out->size += (size_t)got;
        if (got < 0 && errno != EINTR) return fail_system("read", path);
    }
    out->data[out->size] = 0;
    return ANE_OK;
}

ane_status ane_file_read(const char *path, size_t limit, ane_bytes *out) {
    *out = (ane_bytes){0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return fail_system("open", path);
    struct stat info;
    bool sized = fstat(file, &info) == 0 && S_ISREG(info.st_mode);
    ane_status status = read_to_end(file, path, sized ? (size_t)info.st_size : 0, limit, out);
    close(file);
    if (status) ane_bytes_free(out);
    return status;
}

ane_status ane_file_read_text(const char *path, size_t limit, ane_text *out) {
    *out = (ane_text){0};
    ane_bytes bytes;
    ANE_TRY(ane_file_read(path, limit, &bytes));
    ane_utf8_from_file_bytes(bytes.data, bytes.size, out);
    ane_bytes_free(&bytes);
    ane_status status = ane_text_status(out);
    if (status) ane_text_free(out);
    return status;
}

bool ane_file_write_all(int file, const void *bytes, size_t size) {
    const uint8_t *data = bytes;
    while (size) {
        ssize_t written = write(file, data, ANE_MIN(size, LARGEST_TRANSFER));
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

static bool flush_to_disk(int file) {
#ifdef F_FULLFSYNC
    // On macOS fsync leaves the data in the drive's cache. F_FULLFSYNC does not, but some
    // file systems lack it.
    if (fcntl(file, F_FULLFSYNC) == 0) return true;
#endif
    return fsync(file) == 0;
}

// Flushes the folder that holds `path`, so that a rename survives a power cut where the file system
// allows it. This overwrites the file's name in `path`.
static void flush_parent(char *path) {
    char *slash = strrchr(path, '/');
    if (slash) slash[1] = '\0';
    int folder = open(slash ? path : ".", O_RDONLY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

ane_status ane_file_replace(const char *path, const void *data, size_t size) {
    return ane_file_replace_with_header(path, NULL, 0, data, size);
}

ane_status ane_file_replace_with_header(const char *path, const void *header, size_t header_size,
                                        const void *data, size_t size) {
    static atomic_uint serial;
    char *beside = ane_format("%s.%ld-%u.tmp", path, (long)getpid(), atomic_fetch_add(&serial, 1));
    if (!beside) return ANE_E_MEMORY;
    ane_status status = ANE_OK;
    int file = open(beside, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file < 0 || !ane_file_write_all(file, header, header_size) ||
        !ane_file_write_all(file, data, size) || !flush_to_disk(file))
        status = fail_system("write", path);
    if (file >= 0 && close(file) != 0 && !status) status = fail_system("write", path);
    if (!status && rename(beside, path) != 0) status = fail_system("replace", path);
    if (status)
        unlink(beside);
    else
        flush_parent(beside);
    free(beside);
    return status;
}

ane_status ane_file_replace_in(const char *folder, const char *name, const void *data,
                               size_t size) {
    char *path = ane_path_join(folder, name);
    ane_status status = path ? ane_file_replace(path, data, size) : ANE_E_MEMORY;
    free(path);
    return status;
}

ane_status ane_folder_create(const char *path) {
    char *partial = ane_strdup(path);
    if (!partial) return ANE_E_MEMORY;
    // A parent that cannot be made shows as a failure of the last mkdir.
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, 0777);
        *slash = '/';
    }
    free(partial);
    if (mkdir(path, 0777) == 0) return ANE_OK;
    if (errno == EEXIST && ane_is_folder(path)) return ANE_OK;
    return fail_system("create the folder", path);
}

static bool entry_is_folder(DIR *folder, const struct dirent *entry) {
    if (entry->d_type != DT_UNKNOWN && entry->d_type != DT_LNK) return entry->d_type == DT_DIR;
    struct stat info;
    return fstatat(dirfd(folder), entry->d_name, &info, 0) == 0 && S_ISDIR(info.st_mode);
}

static ane_status fail_listing(const char *path) {
    if (errno == ENOMEM) return ane_fail_memory();
    return fail_system("list", path);
}

static ane_status visit_entries(DIR *folder, const char *path, ane_folder_visitor visit,
                                void *context) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) return errno ? fail_listing(path) : ANE_OK;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        ANE_TRY(visit(context, entry->d_name, entry_is_folder(folder, entry)));
    }
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void ane_folder_remove(const char *path) {
    enum { MOST_OPEN_FOLDERS = 8 };
    nftw(path, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

ane_status ane_folder_replace(const char *staged, const char *path) {
    char *old = ane_format("%s.%ld.old", path, (long)getpid());
    if (!old) return ANE_E_MEMORY;
    bool moved = rename(path, old) == 0;
    ane_status status = moved || errno == ENOENT ? ANE_OK : fail_system("replace", path);
    if (!status && rename(staged, path) != 0) status = fail_system("create", path);
    if (moved && status) rename(old, path);
    if (moved && !status) ane_folder_remove(old);
    if (!status) flush_parent(old);
    free(old);
    return status;
}

ane_status ane_folder_visit(const char *path, ane_folder_visitor visit, void *context) {
    DIR *folder = opendir(path);
    if (!folder) return fail_listing(path);
    ane_status status = visit_entries(folder, path, visit, context);
    closedir(folder);
    return status;
}

bool ane_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool ane_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool ane_is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool ane_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

char *ane_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    return ane_format("%s%s%s", folder, !length || folder[length - 1] == '/' ? "" : "/", name);
}

const char *ane_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *ane_path_absolute(const char *path) {
    if (*path == '/') return ane_strdup(path);
    const char *name = ane_path_name(path);
    char *folder = ane_format("%.*s.", (int)(name - path), path), resolved[PATH_MAX];
    if (!folder) return NULL;
    bool found = realpath(folder, resolved) != NULL;
    free(folder);
    return found ? ane_path_join(resolved, name) : ane_strdup(path);
}

static const char *environment_value(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

ane_status ane_cache_path(const char *name, char **out) {
#ifdef __APPLE__
    const char *caches = NULL, *in_home = "Library/Caches";
#else
    const char *caches = environment_value("XDG_CACHE_HOME"), *in_home = ".cache";
#endif
    const char *chosen = environment_value("ANE_TRAIN_CACHE"), *home = environment_value("HOME");
    *out = NULL;
    if (chosen)
        *out = ane_format("%s/%s", chosen, name);
    else if (caches)
        *out = ane_format("%s/ane-train/%s", caches, name);
    else if (home)
        *out = ane_format("%s/%s/ane-train/%s", home, in_home, name);
    else
        return ane_fail(ANE_E_IO, "no cache folder: set ANE_TRAIN_CACHE or HOME");
    return *out ? ANE_OK : ANE_E_MEMORY;
}
