// Linked into a copy of the command, this takes the place of the calls that change files.
//
// With FAULT_CALL=rename and FAULT_AT=3, the third rename() fails as on a full disk. If FAULT_KILL
// is also set, the process is killed just before that call. Either way it prints "injected".
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static bool fails(const char *call) {
    static long calls;
    const char *chosen = getenv("FAULT_CALL"), *at = getenv("FAULT_AT");
    if (!chosen || !at || strcmp(chosen, call) != 0 || ++calls != strtol(at, NULL, 10))
        return false;
    fputs("injected\n", stderr);
    if (getenv("FAULT_KILL")) raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t write(int file, const void *bytes, size_t size) {
    if (file > STDERR_FILENO && fails("write")) return -1;
    return writev(file, &(struct iovec){(void *)bytes, size}, 1);
}

int rename(const char *from, const char *to) {
    return fails("rename") ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
    return fails("unlink") ? -1 : unlinkat(AT_FDCWD, path, 0);
}

int mkdir(const char *path, mode_t mode) {
    return fails("mkdir") ? -1 : mkdirat(AT_FDCWD, path, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
