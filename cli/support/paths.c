#include "cli/support/paths.h"

#include <string.h>

const char *cli_join(const char *folder, const char *name) {
    return cli_keep_string(ane_path_join(folder, name));
}

const char *cli_quoted(const char *path) {
    if (!strpbrk(path, " \t\n'\"\\$`!*?[]{}()<>|&;#~")) return cli_safe(path);
    ane_text quoted = {0};
    ane_text_printf(&quoted, "'");
    for (; *path; path++) ane_text_printf(&quoted, *path == '\'' ? "'\\%c'" : "%c", *path);
    ane_text_printf(&quoted, "'");
    return cli_safe(cli_keep(&quoted));
}
