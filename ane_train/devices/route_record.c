#include "ane_train/devices/route_record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "ane_train/base/file.h"
#include "ane_train/base/json.h"
#include "ane_train/base/text.h"
#include "ane_train/devices/rules.h"

enum { MAX_RECORD_BYTES = 1 << 16, FIRST_FAULT_EXPIRES_SECONDS = 3600 };

const char *ane_device_route_name(ane_route route) {
    return route == ANE_ROUTE_CLIENT ? "client" : "memory";
}

ane_status ane_device_records_folder(const char *machine, char **out) {
    char name[32];
    snprintf(name, sizeof name, "machines/%016" PRIx64,
             ane_hash_bytes((ane_hash){0}, machine, strlen(machine)).low);
    return ane_cache_path(name, out);
}

static ane_status record_path(const char *machine, ane_route route, char **out) {
    char *folder;
    ANE_TRY(ane_device_records_folder(machine, &folder));
    *out = ane_format("%s/route-%s.json", folder, ane_device_route_name(route));
    free(folder);
    return *out ? ANE_OK : ANE_E_MEMORY;
}

static const char *text_at(const cJSON *json, const char *key) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(json, key));
    return text ? text : "";
}

// One hang or failure may only mean that Apple's compiler was busy or restarting, so it is worth a
// second trial later. A record from another release is too, since this release may do better.
static bool is_outdated(const cJSON *json, const char *status, const char *path) {
    struct stat file;
    if (strcmp(text_at(json, "version"), ane_version()) != 0) return true;
    bool may_pass = strcmp(status, "hung") == 0 || strcmp(status, "failed") == 0;
    return may_pass && !cJSON_IsTrue(cJSON_GetObjectItem(json, "repeated")) &&
           stat(path, &file) == 0 &&
           difftime(time(NULL), file.st_mtime) > (double)FIRST_FAULT_EXPIRES_SECONDS;
}

static void fill_record(const cJSON *json, const char *path, ane_device_record *out) {
    snprintf(out->status, sizeof out->status, "%s", text_at(json, "status"));
    snprintf(out->summary, sizeof out->summary, "%s", text_at(json, "summary"));
    if (!*out->status) return;
    bool hung = strcmp(out->status, "hung") == 0;
    out->info = (ane_route_record){.status = out->status,
                                   .summary = out->summary,
                                   .fatal = hung || strcmp(out->status, "crashed") == 0,
                                   .outdated = is_outdated(json, out->status, path)};
}

ane_status ane_device_record_read(const char *machine, ane_route route, ane_device_record *out) {
    *out = (ane_device_record){0};
    char *path = NULL;
    ane_bytes file = {0};
    cJSON *json = NULL;
    ane_status status = record_path(machine, route, &path);
    if (!status) status = ane_file_read(path, MAX_RECORD_BYTES, &file);
    if (!status) status = ane_json_parse((const char *)file.data, file.size, &json);
    if (!status) fill_record(json, path, out);
    cJSON_Delete(json);
    ane_bytes_free(&file);
    free(path);
    return status == ANE_E_MEMORY ? status : ANE_OK;
}

// Returns NULL if memory runs out. The caller frees the text with cJSON_free().
static char *print_record(const char *machine, const char *status, const char *summary,
                          bool repeated) {
    cJSON *json = cJSON_CreateObject();
    bool complete = cJSON_AddStringToObject(json, "version", ane_version()) &&
                    cJSON_AddStringToObject(json, "machine", machine) &&
                    cJSON_AddStringToObject(json, "status", status) &&
                    cJSON_AddStringToObject(json, "summary", summary) &&
                    (!repeated || cJSON_AddTrueToObject(json, "repeated"));
    char *text = complete ? cJSON_Print(json) : NULL;
    cJSON_Delete(json);
    return text;
}

ane_status ane_device_record_write(const char *machine, ane_route route, const char *status,
                                   const char *summary) {
    ane_device_record previous;
    ANE_TRY(ane_device_record_read(machine, route, &previous));
    char *text = print_record(machine, status, summary, strcmp(previous.status, status) == 0);
    if (!text) return ane_fail_memory();
    char *folder = NULL, *path = NULL;
    ane_status result = ane_device_records_folder(machine, &folder);
    if (!result) result = ane_folder_create(folder);
    if (!result) result = record_path(machine, route, &path);
    if (!result) result = ane_file_replace(path, text, strlen(text));
    free(path);
    free(folder);
    cJSON_free(text);
    return result;
}

// An outdated record still counts here, because the library has no safe way to try a route again.
ane_status ane_device_choose_route(const ane_config *config, ane_route *route,
                                   char why[ANE_ERROR_CAPACITY]) {
    static const ane_route routes[] = {ANE_ROUTE_MEMORY, ANE_ROUTE_CLIENT};
    *route = config->route;
    *why = '\0';
    ane_device_identity device;
    ANE_TRY(ane_device_identify(config->backend, config->quirks, &device));
    if (!*device.machine) return ANE_OK;

    ane_route safe = ANE_ROUTE_AUTO;
    char cause[720] = "";
    for (size_t i = 0; i < ANE_LENGTH(routes); i++) {
        if (config->route != ANE_ROUTE_AUTO && config->route != routes[i]) continue;
        ane_device_record record;
        ANE_TRY(ane_device_record_read(device.machine, routes[i], &record));
        size_t used = strlen(cause);
        if (record.info.fatal)
            snprintf(cause + used, sizeof cause - used, "%sthe %s route %s (%.300s)",
                     used ? " and " : "", ane_device_route_name(routes[i]), record.status,
                     record.summary);
        else
            safe = routes[i];
    }
    if (!*cause) return ANE_OK;
    const char *advice = "`ane-train doctor` tries again";
    if (safe == ANE_ROUTE_AUTO)
        return ane_fail(ANE_E_UNAVAILABLE, "%s on %s; %s", cause, device.machine, advice);
    *route = safe;
    snprintf(why, ANE_ERROR_CAPACITY, "%s on %s, so using the %s route; %s", cause, device.machine,
             ane_device_route_name(safe), advice);
    ane_device_notify(config, ANE_EVENT_FALLBACK, why);
    return ANE_OK;
}
