// Keeps personal paths out of the doctor's record, which users paste into public bug reports.
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "cli/doctor/doctor.h"

enum { MAX_BUNDLES = 32 };

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// A path ends at a space, unless that is in a folder which the environment names.
static size_t path_length(const char *path) {
    static const char *const variables[] = {"HOME", "TMPDIR", "ANE_TRAIN_CACHE", "XDG_CACHE_HOME"};
    size_t known = 0;
    for (size_t i = 0; i < ANE_LENGTH(variables); i++) {
        const char *folder = getenv(variables[i]);
        if (folder && strlen(folder) > known && starts_with(path, folder)) known = strlen(folder);
    }
    return known + strcspn(path + known, " \"'(),;:");
}

const char *cli_without_paths(const char *text) {
    ane_text clean = {0};
    ane_text_append(&clean, "", 0);
    for (const char *at = text; *at;) {
        bool is_path = *at == '/' && (at == text || strchr(" \"'(=:", at[-1]));
        size_t length = is_path ? path_length(at) : 1;
        if (length > 1 && !starts_with(at, "/System/") && !starts_with(at, "/usr/lib/"))
            ane_text_printf(&clean, "<path>");
        else
            ane_text_append(&clean, at, length);
        at += length;
    }
    return cli_keep(&clean);
}

static void list_matches(cJSON *list, const char *root, const char *shown, const char *pattern) {
    glob_t found = {0};
    if (glob(cli_format("%s%s", root, pattern), 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc && cJSON_GetArraySize(list) < MAX_BUNDLES; i++) {
            if (!starts_with(found.gl_pathv[i], root)) continue;
            const char *path = cli_format("%s%s", shown, found.gl_pathv[i] + strlen(root));
            cJSON_AddItemToArray(list, cJSON_CreateString(path));
        }
    }
    globfree(&found);
}

// Other programs' folders are left out, since their names say what the user runs.
cJSON *cli_doctor_bundles(void) {
    cJSON *list = cJSON_CreateArray();
    const char *home = getenv("HOME");
    if (home && *home) {
        list_matches(list, home, "~", "/Library/Caches/ane-train/com.apple.e5rt.e5bundlecache/*/*");
        list_matches(list, home, "~", "/Library/Caches/com.apple.e5rt.e5bundlecache/*/*");
    }
    list_matches(list, "", "", "/Library/Caches/com.apple.aned/*/*/ane-train*/*");
    return list;
}
