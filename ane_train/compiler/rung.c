#include "ane_train/compiler/rung.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "ane_train/base/hash.h"

static const char TOP[] = "whole", FOLDER[] = "rungs";

// In the order of the flags.
static const char *const NAMES[] = {"dialect-1.0", "other-route",   "packed",  "host-softmax",
                                    "one-product", "products-only", "unbaked", "one-size"};

ane_rung_text ane_rung_print(ane_rung rung) {
    ane_rung_text name = {""};
    for (size_t i = 0; i < ANE_LENGTH(NAMES); i++) {
        size_t used = strlen(name.text);
        if (rung >> i & 1)
            snprintf(name.text + used, sizeof name.text - used, "%s%s", used ? "," : "", NAMES[i]);
    }
    if (!rung) snprintf(name.text, sizeof name.text, "%s", TOP);
    return name;
}

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && strncmp(word, name, length) == 0;
}

ane_status ane_rung_parse(const char *text, ane_rung *out) {
    static const char separators[] = ", \n";
    *out = 0;
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators), i = 0;
        while (i < ANE_LENGTH(NAMES) && !spells(text, length, NAMES[i])) i++;
        if (i < ANE_LENGTH(NAMES))
            *out |= 1u << i;
        else if (!spells(text, length, TOP))
            return ane_fail(ANE_E_ARGUMENT, "unknown rung \"%.*s\": give %s, or some of %s",
                            (int)ANE_MIN(length, 64), text, TOP, ane_rung_print(~0u).text);
        text += length;
    }
    return ANE_OK;
}

bool ane_rung_restrict(ane_rung *rung, ane_fault fault, ane_weights weights) {
    // A program that loads and will not run most likely has too many inputs.
    const ane_rung order[] = {
        fault == ANE_FAULT_EVALUATION ? ANE_RUNG_PACKED : 0,
        ANE_RUNG_HOST_SOFTMAX,
        ANE_RUNG_ONE_PRODUCT,
        ANE_RUNG_PRODUCTS_ONLY,
        weights == ANE_WEIGHTS_BAKED ? ANE_RUNG_UNBAKED : 0,
        ANE_RUNG_PACKED,
    };
    ane_rung taken = *rung;
    if (taken & ANE_RUNG_PRODUCTS_ONLY) taken |= ANE_RUNG_HOST_SOFTMAX | ANE_RUNG_ONE_PRODUCT;
    for (size_t i = 0; i < ANE_LENGTH(order); i++) {
        if (!(order[i] & ~taken)) continue;
        *rung |= order[i];
        return true;
    }
    return false;
}

static ane_status record_path(const char *machine, ane_weights weights, char **out) {
    char name[64];
    ane_hash key = ane_hash_bytes((ane_hash){0}, machine, strlen(machine));
    snprintf(name, sizeof name, "%s/%016" PRIx64 "-%s", FOLDER, key.low,
             weights == ANE_WEIGHTS_BAKED ? "baked" : "inputs");
    return ane_cache_path(name, out);
}

ane_rung ane_rung_recall(const char *machine, ane_weights weights) {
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

void ane_rung_remember(const char *machine, ane_weights weights, ane_rung rung) {
    char *folder = NULL, *path = NULL;
    ane_rung_text name = ane_rung_print(rung);
    if (machine && !ane_cache_path(FOLDER, &folder) && !ane_folder_create(folder) &&
        !record_path(machine, weights, &path))
        (void)ane_file_replace(path, name.text, strlen(name.text));
    free(path);
    free(folder);
}
