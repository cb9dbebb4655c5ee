#include "ane_train/runtime/rung_record.h"

#include <inttypes.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/text.h"
#include "ane_train/devices/route_record.h"

static const char PASSED[] = "passed", FAILED[] = "failed";

// Returns NULL if there is no such path. The caller frees it.
static char *record_path(const char *machine, const char *kind, ane_hash key, bool create_folder) {
    char *folder = NULL, *path = NULL;
    key = ane_hash_bytes(key, ane_version(), strlen(ane_version()));
    if (machine && !ane_device_records_folder(machine, &folder) &&
        !(create_folder && ane_folder_create(folder)))
        path = ane_format("%s/%s-%016" PRIx64, folder, kind, key.low);
    free(folder);
    return path;
}

// Returns an empty text if there is no readable record.
static ane_rung_text read_record(const char *machine, const char *kind, ane_hash key) {
    ane_rung_text record = {""};
    ane_bytes file = {0};
    char *path = record_path(machine, kind, key, false);
    if (path && !ane_file_read(path, sizeof record.text - 1, &file))
        memcpy(record.text, file.data, file.size);
    ane_bytes_free(&file);
    free(path);
    return record;
}

static void write_record(const char *machine, const char *kind, ane_hash key, const char *text) {
    char *path = record_path(machine, kind, key, true);
    if (path) (void)ane_file_replace(path, text, strlen(text));
    free(path);
}

static ane_hash probe_key(ane_route route, ane_rung rung) {
    const unsigned key[] = {route, rung & (ANE_RUNG_OLD_DIALECT | ANE_RUNG_CHANNEL_PORTS)};
    return ane_hash_bytes((ane_hash){0}, key, sizeof key);
}

ane_runtime_probe_record ane_runtime_read_probe(const char *machine, ane_route route,
                                                ane_rung rung) {
    ane_rung_text record = read_record(machine, "probe", probe_key(route, rung));
    if (strcmp(record.text, PASSED) == 0) return ANE_RUNTIME_PROBE_PASSED;
    return strcmp(record.text, FAILED) == 0 ? ANE_RUNTIME_PROBE_FAILED : ANE_RUNTIME_PROBE_UNTRIED;
}

void ane_runtime_record_probe(const char *machine, ane_route route, ane_rung rung, bool passed) {
    write_record(machine, "probe", probe_key(route, rung), passed ? PASSED : FAILED);
}

ane_rung ane_runtime_read_rung(const char *machine, ane_hash programs) {
    ane_rung rung;
    if (ane_rung_parse(read_record(machine, "rung", programs).text, &rung)) return 0;
    return rung & ~(ane_rung)ANE_RUNG_PROBED;
}

void ane_runtime_record_rung(const char *machine, ane_hash programs, ane_rung rung) {
    write_record(machine, "rung", programs, ane_rung_print(rung & ~(ane_rung)ANE_RUNG_PROBED).text);
}
