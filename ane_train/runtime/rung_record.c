#include "ane_train/runtime/rung_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/hash.h"

static const char FOLDER[] = "rungs";
static const char *const MODES[] = {
    [ANE_WEIGHTS_INPUTS] = "inputs", [ANE_WEIGHTS_BAKED] = "baked", [ANE_WEIGHTS_MIXED] = "mixed"};

static ane_status record_path(const char *machine, ane_weights weights, char **out) {
    char name[64];
    ane_hash key = ane_hash_bytes((ane_hash){0}, machine, strlen(machine));
    snprintf(name, sizeof name, "%s/%016" PRIx64 "-%s", FOLDER, key.low, MODES[weights]);
    return ane_cache_path(name, out);
}

ane_rung ane_runtime_read_rung(const char *machine, ane_weights weights) {
    char *path = NULL;
    ane_bytes file = {0};
    ane_rung rung = 0;
    if (!machine || record_path(machine, weights, &path) ||
        ane_file_read(path, sizeof(ane_rung_text), &file) ||
        ane_rung_parse((const char *)file.data, &rung))
        rung = 0;
    ane_bytes_free(&file);
    free(path);
    return rung;
}

void ane_runtime_record_rung(const char *machine, ane_weights weights, ane_rung rung) {
    char *folder = NULL, *path = NULL;
    ane_rung_text name = ane_rung_print(rung);
    if (machine && !ane_cache_path(FOLDER, &folder) && !ane_folder_create(folder) &&
        !record_path(machine, weights, &path))
        (void)ane_file_replace(path, name.text, strlen(name.text));
    free(path);
    free(folder);
}
