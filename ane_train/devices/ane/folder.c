#include "ane_train/devices/ane/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ane_train/base/clock.h"
#include "ane_train/base/file.h"

// The holder is compiling, which has been seen to take 79 s. Longer, and it is stopped or hung.
static const double LOCK_PATIENCE = 120, LOCK_POLL = 0.005;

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

ane_status ane_stage_name(ane_program_folder *stage, const char *parent, const char *name) {
    const char *allowed = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (!*name || name[strspn(name, allowed)])
        return ane_fail(ANE_E_DEVICE, "the identifier \"%s\" cannot name a folder", name);
    return join(parent, name, stage->path);
}

// False once someone has removed the folder that is open, whether or not another took its place.
static bool is_current(const ane_program_folder *stage) {
    struct stat held, named;
    return fstat(stage->descriptor, &held) == 0 && lstat(stage->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

// Succeeds without `locked` if it is worth trying again.
static ane_status try_lock(ane_program_folder *stage) {
    if (mkdir(stage->path, 0777) != 0 && errno != EEXIST) return fail_on("create", stage->path);
    stage->descriptor = open(stage->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (stage->descriptor < 0) return errno == ENOENT ? ANE_OK : fail_on("open", stage->path);
    // Any other failure is a file system without locks, where one process alone still works.
    bool busy = flock(stage->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    stage->locked = !busy && is_current(stage);
    if (!stage->locked) close(stage->descriptor);
    return ANE_OK;
}

ane_status ane_stage_lock(ane_program_folder *stage) {
    if (stage->locked && is_current(stage)) return ANE_OK;
    ane_stage_unlock(stage, false);
    double deadline = ane_seconds() + LOCK_PATIENCE;
    while (ane_seconds() < deadline) {
        ANE_TRY(try_lock(stage));
        if (stage->locked) return ANE_OK;
        ane_sleep(LOCK_POLL);
    }
    return ane_fail(ANE_E_IO, "another process has held %s for %g s", stage->path, LOCK_PATIENCE);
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

// Not flushed to the disk, which would take longer than the compile: a torn file is rewritten.
static ane_status put(const char *path, const void *data, size_t size) {
    if (holds(path, data, size)) return ANE_OK;
    unlink(path);
    FILE *file = fopen(path, "wbx");
    if (!file) return fail_on("write", path);
    bool written = !size || fwrite(data, 1, size, file) == size;
    return fclose(file) == 0 && written ? ANE_OK : fail_on("write", path);
}

static ane_status put_weights(const ane_program_folder *stage, const ane_mil_weight_file *file) {
    if (file->path[0] == '/' || strstr(file->path, ".."))
        return ane_fail(ANE_E_ARGUMENT, "the weight file %s is outside its program's folder",
                        file->path);
    char path[PATH_MAX];
    ANE_TRY(join(stage->path, file->path, path));
    char *slash = strrchr(path, '/');
    *slash = '\0';
    ANE_TRY(ane_folder_create(path));
    *slash = '/';
    return put(path, file->data, file->size);
}

ane_status ane_stage_fill(ane_program_folder *stage, const ane_program_source *source) {
    ANE_TRY(ane_stage_lock(stage));
    char path[PATH_MAX];
    ANE_TRY(join(stage->path, "model.mil", path));
    ANE_TRY(put(path, source->text, source->text_size));
    // Even with nothing to put in it: no one has reported a compile without it.
    ANE_TRY(join(stage->path, "weights", path));
    if (mkdir(path, 0777) != 0 && errno != EEXIST) return fail_on("create", path);
    for (size_t i = 0; i < source->file_count; i++) ANE_TRY(put_weights(stage, &source->files[i]));
    return ANE_OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void ane_stage_unlock(ane_program_folder *stage, bool remove_folder) {
    if (!stage->locked) return;
    if (remove_folder && is_current(stage))
        nftw(stage->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    close(stage->descriptor);
    stage->locked = false;
}
