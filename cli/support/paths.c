#include "cli/support/paths.h"

#include <string.h>
#include <sys/stat.h>

const char *cli_join(const char *folder, const char *name) {
    return cli_keep_string(ane_path_join(folder, name));
}

bool cli_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *cli_quoted(const char *path) {
    if (!strpbrk(path, " \t\n'\"\\$`!*?[]{}()<>|&;#~")) return cli_safe(path);
    ane_text quoted = {0};
    ane_text_printf(&quoted, "'");
    for (; *path; path++) ane_text_printf(&quoted, *path == '\'' ? "'\\%c'" : "%c", *path);
    ane_text_printf(&quoted, "'");
    return cli_safe(cli_keep(&quoted));
}
