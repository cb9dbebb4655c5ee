#include "cli/support/download.h"

#include <string.h>

bool cli_show_download(void *context, const char *file, uint64_t done, uint64_t total) {
    cli_download_display *display = context;
    if (!done) return true;  // The server may not have the file.
    if (!display->file || strcmp(display->file, file) != 0) {
        display->file = cli_format("%s", file);
        cJSON_AddItemToArray(display->downloaded, cJSON_CreateString(file));
        cli_note("Downloading %s", file);
    }
    if (total && cli_now() - display->drawn_at > 0.1) {
        display->drawn_at = cli_now();
        cli_bar("", (double)done / (double)total, "%.1f of %.1f MB", (double)done / 1e6,
                (double)total / 1e6);
    }
    return true;
}
