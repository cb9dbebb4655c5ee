#include "ane_train/devices/ane/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/file.h"

// A load holds the lock for a moment, and a compile for much longer. No event can be sent from
// here, so a wait of more than this many seconds is left to the caller, which announces it.
static const double LOCK_TIMEOUT = 0.5, LOCK_POLL = 0.005;

static ane_status fail_on(const char *action, const char *path) {
    return ane_fail(ANE_E_IO, "cannot %s %s for Apple's compiler: %s", action, path,
                    strerror(errno));
}

static ane_status join(const char *parent, const char *name, char path[PATH_MAX]) {
    size_t length = strlen(parent);
    const char *slash = length && parent[length - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", parent, slash, name) < PATH_MAX) return ANE_OK;
    return ane_fail(ANE_E_IO, "the path of %s in %s is too long", name, parent);
}

ane_status ane_bridge_folder_name(ane_bridge_folder *folder, const char *parent, const char *name) {
    const char *allowed = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (!*name || name[strspn(name, allowed)])
        return ane_fail(ANE_E_DEVICE, "the identifier \"%s\" cannot name a folder", name);
    return join(parent, name, folder->path);
}

// Returns whether the open folder is still the one at its path. Another process may have removed or
// replaced it.
static bool is_current(const ane_bridge_folder *folder) {
    struct stat held, named;
    return fstat(folder->descriptor, &held) == 0 && lstat(folder->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

// Tries once to lock the folder. If this succeeds but leaves `locked` false, try again.
static ane_status try_lock(ane_bridge_folder *folder) {
    if (mkdir(folder->path, 0777) != 0 && errno != EEXIST) return fail_on("create", folder->path);
    folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->descriptor < 0) return errno == ENOENT ? ANE_OK : fail_on("open", folder->path);
    // Any other error means that the file system has no locks. A single process still works there.
    bool busy = flock(folder->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    folder->locked = !busy && is_current(folder);
    if (!folder->locked) close(folder->descriptor);
    return ANE_OK;
}

ane_status ane_bridge_folder_lock(ane_bridge_folder *folder) {
    if (folder->locked && is_current(folder)) return ANE_OK;
    ane_bridge_folder_unlock(folder, false);
    for (int tries = 0; tries * LOCK_POLL < LOCK_TIMEOUT; tries++) {
        ANE_TRY(try_lock(folder));
        if (folder->locked) return ANE_OK;
        ane_sleep(LOCK_POLL);
    }
    return ane_fail(ANE_E_UNAVAILABLE, "another process holds the folder %s", folder->path);
}

static bool holds(const char *path, const void *data, size_t size) {
    struct stat info;
    if (lstat(path, &info) != 0 || !S_ISREG(info.st_mode) || (size_t)info.st_size != size)
        return false;
    ane_bytes found;
    if (ane_file_read(path, size, &found)) return false;
    bool same = found.size == size && (!size || memcmp(found.data, data, size) == 0);
    ane_bytes_free(&found);
    return same;
}

// Writes the file unless it has these contents already. It is not flushed to the disk, which would
// take longer than the compile. A partly written file is simply rewritten next time.
static ane_status put(const char *path, const void *data, size_t size) {
    if (holds(path, data, size)) return ANE_OK;
    unlink(path);
    FILE *file = fopen(path, "wbx");
    if (!file) return fail_on("write", path);
    bool written = !size || fwrite(data, 1, size, file) == size;
    return fclose(file) == 0 && written ? ANE_OK : fail_on("write", path);
}

static ane_status put_weights(const ane_bridge_folder *folder, const ane_mil_weight_file *file) {
    if (file->path[0] == '/' || strstr(file->path, ".."))
        return ane_fail(ANE_E_ARGUMENT, "the weight file %s is outside its program's folder",
                        file->path);
    char path[PATH_MAX];
    ANE_TRY(join(folder->path, file->path, path));
    char *slash = strrchr(path, '/');
    *slash = '\0';
    ANE_TRY(ane_folder_create(path));
    *slash = '/';
    return put(path, file->data, file->size);
}

ane_status ane_bridge_folder_fill(ane_bridge_folder *folder, const ane_device_source *source) {
    ANE_TRY(ane_bridge_folder_lock(folder));
    char path[PATH_MAX];
    ANE_TRY(join(folder->path, "model.mil", path));
    ANE_TRY(put(path, source->text, source->text_size));
    // The weights folder is made even if it stays empty, as no report shows a compile without it.
    ANE_TRY(join(folder->path, "weights", path));
    if (mkdir(path, 0777) != 0 && errno != EEXIST) return fail_on("create", path);
    for (size_t i = 0; i < source->file_count; i++) ANE_TRY(put_weights(folder, &source->files[i]));
    return ANE_OK;
}

void ane_bridge_folder_unlock(ane_bridge_folder *folder, bool remove_folder) {
    if (!folder->locked) return;
    if (remove_folder && is_current(folder)) ane_folder_remove(folder->path);
    close(folder->descriptor);
    folder->locked = false;
}
