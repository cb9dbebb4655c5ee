#include "cli/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool cli_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool cli_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

const char *cli_join(const char *folder, const char *name) {
    bool has_slash = *folder && folder[strlen(folder) - 1] == '/';
    return cli_format("%s%s%s", folder, has_slash ? "" : "/", name);
}

const char *cli_absolute(const char *path) {
    char here[PATH_MAX];
    // The last name is kept as it is, even of a link: its ending may tell the format.
    const char *slash = strrchr(path, '/');
    if (*path == '/' ||
        !realpath(slash ? cli_format("%.*s", (int)(slash - path), path) : ".", here))
        return path;
    return cli_join(here, slash ? slash + 1 : path);
}

const char *cli_quoted(const char *path) {
    if (!strpbrk(path, " \t\n'\"\\$`!*?[]{}()<>|&;#~")) return cli_safe(path);
    cli_text quoted = {0};
    cli_add(&quoted, "'");
    for (; *path; path++) cli_add(&quoted, *path == '\'' ? "'\\%c'" : "%c", *path);
    cli_add(&quoted, "'");
    return cli_safe(cli_keep(&quoted));
}

static cli_status fail_system(const char *action, const char *path) {
    const char *cause = strerror(errno);
    return cli_fail("cannot %s %s: %s", action, cli_safe(path), cause);
}

cli_status cli_make_folder(const char *path) {
    // A parent that cannot be made shows as a failure of the last mkdir.
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(cli_format("%.*s", (int)(slash - path), path), 0777);
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && cli_is_folder(path))) return CLI_DONE;
    return fail_system("create the folder", path);
}

cli_status cli_read_file(const char *path, size_t limit, cli_text *out) {
    *out = (cli_text){0};
    cli_append(out, "", 0);
    FILE *file = fopen(path, "rb");
    if (!file) return fail_system("open", path);
    while (out->length <= limit && !feof(file) && !ferror(file)) {
        char block[4096];
        cli_append(out, block, fread(block, 1, sizeof block, file));
    }
    cli_status status = ferror(file) ? fail_system("read", path) : CLI_DONE;
    fclose(file);
    if (status || out->length <= limit) return status;
    return cli_fail("%s: larger than the limit of %zu bytes", cli_safe(path), limit);
}

bool cli_write_all(int file, const char *data, size_t size) {
    while (size) {
        ssize_t written = write(file, data, size);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

cli_status cli_replace_file(const char *path, const cli_text *text) {
    const char *beside = cli_format("%s.%ld.tmp", path, (long)getpid());
    int file = open(beside, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file < 0) return fail_system("write", path);
    bool written = cli_write_all(file, text->data, text->length) && fsync(file) == 0;
    cli_status status = written ? CLI_DONE : fail_system("write", path);
    if (close(file) != 0 && !status) status = fail_system("write", path);
    if (!status && rename(beside, path) != 0) status = fail_system("replace", path);
    if (status) unlink(beside);
    return status;
}
