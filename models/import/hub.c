// Finds pretrained models on this machine.
#include "models/import/hub.h"

#include <string.h>

#include "ane_train/base/file.h"

enum { LONGEST_PART = 96 };

const char *ane_hub_setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

// Returns the length of the plain name that `text` starts with, or 0. A plain name means itself
// both in a path and in a URL.
static size_t plain_name_length(const char *text) {
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return *text == '.' || *text == '-' || length > LONGEST_PART ? 0 : length;
}

static bool is_plain_name(const char *text) {
    return *text && !text[plain_name_length(text)];
}

bool ane_hub_is_name(const char *text) {
    // The hub forbids "--", which stands for the slash in the names of cache folders.
    if (strstr(text, "--") || strstr(text, "..")) return false;
    size_t owner = plain_name_length(text);
    return is_plain_name(owner && text[owner] == '/' ? text + owner + 1 : text);
}

// Returns `prefix` and then the model's name with "--" for its slash. The caller frees the result.
static char *folder_name(const char *prefix, const char *name) {
    const char *slash = strchr(name, '/');
    if (!slash) return ane_format("%s%s", prefix, name);
    return ane_format("%s%.*s--%s", prefix, (int)(slash - name), name, slash + 1);
}

ane_status ane_hub_cache_folder(const char *name, char **out) {
    *out = NULL;
    if (!ane_hub_is_name(name))
        return ane_fail(ANE_E_ARGUMENT, "%s is not a model's name, such as distilbert/distilgpt2",
                        ane_data_quote(name, strlen(name)).text);
    char *inside = folder_name("models/", name);
    ane_status status = inside ? ane_cache_path(inside, out) : ANE_E_MEMORY;
    free(inside);
    return status;
}

static ane_status has_file(const char *folder, const char *name, bool *out) {
    char *path = ane_path_join(folder, name);
    if (!path) return ANE_E_MEMORY;
    *out = ane_is_file(path);
    free(path);
    return ANE_OK;
}

static ane_status list_shards(const cJSON *index, ane_names *out) {
    const cJSON *map = ane_json_member(index, "weight_map");
    if (!cJSON_IsObject(map) || !map->child) return ane_fail(ANE_E_FORMAT, "it has no weight_map");
    for (const cJSON *tensor = map->child; tensor; tensor = tensor->next) {
        const char *file = cJSON_IsString(tensor) ? tensor->valuestring : "";
        const char *ending = strrchr(file, '.');
        if (!is_plain_name(file) || !ending || strcmp(ending, ".safetensors") != 0)
            return ane_fail(ANE_E_FORMAT, "%s is not the name of a .safetensors file in its folder",
                            ane_data_quote(file, strlen(file)).text);
        ANE_TRY(ane_names_add(out, file, strlen(file), NULL));
    }
    return ANE_OK;
}

ane_status ane_hub_weight_files(const char *folder, ane_names *out) {
    bool single;
    ANE_TRY(has_file(folder, ANE_HUB_WEIGHTS, &single));
    if (single) return ane_names_add(out, ANE_HUB_WEIGHTS, strlen(ANE_HUB_WEIGHTS), NULL);
    cJSON *index;
    ANE_TRY(ane_json_read_in(folder, ANE_HUB_INDEX, &index));
    if (!index)
        return ane_fail(ANE_E_IO, "%s has neither " ANE_HUB_WEIGHTS " nor " ANE_HUB_INDEX, folder);
    ane_status status = list_shards(index, out);
    cJSON_Delete(index);
    return status ? ane_fail(status, "%s/" ANE_HUB_INDEX ": %s", folder, ane_last_error()) : ANE_OK;
}

// Gives the model's folder in the cache of Hugging Face's client, or NULL if no variable places
// that cache. The variables are in the order in which the client tries them.
static ane_status client_folder(const char *name, char **out) {
    static const struct {
        const char *variable, *inside;
    } places[] = {{"HF_HUB_CACHE", ""},
                  {"HUGGINGFACE_HUB_CACHE", ""},
                  {"HF_HOME", "/hub"},
                  {"XDG_CACHE_HOME", "/huggingface/hub"},
                  {"HOME", "/.cache/huggingface/hub"}};
    *out = NULL;
    for (size_t i = 0; i < ANE_LENGTH(places); i++) {
        const char *root = ane_hub_setting(places[i].variable);
        if (!root) continue;
        char *model = folder_name("models--", name);
        if (model) *out = ane_format("%s%s/%s", root, places[i].inside, model);
        free(model);
        return *out ? ANE_OK : ANE_E_MEMORY;
    }
    return ANE_OK;
}

// Gives the snapshot of the commit that the client's file refs/main names, or NULL if there is
// none.
static ane_status main_snapshot(const char *model, char **out) {
    enum { LONGEST_REFERENCE = 256 };
    *out = NULL;
    char *path = ane_path_join(model, "refs/main");
    if (!path) return ANE_E_MEMORY;
    ane_bytes reference = {0};
    ane_status status =
        ane_is_file(path) ? ane_file_read(path, LONGEST_REFERENCE, &reference) : ANE_OK;
    const char *commit = (const char *)reference.data;
    if (commit && plain_name_length(commit)) {
        *out = ane_format("%s/snapshots/%.*s", model, (int)plain_name_length(commit), commit);
        if (!*out) status = ANE_E_MEMORY;
    }
    ane_bytes_free(&reference);
    free(path);
    return status;
}

// Tells whether a folder has a configuration and all its weights. The client fetches files one by
// one, so its snapshot may lack them.
static ane_status is_complete(const char *folder, bool *out) {
    ANE_TRY(has_file(folder, "config.json", out));
    ane_names files = {0};
    ane_status status = ane_hub_weight_files(folder, &files);
    if (status == ANE_E_IO) {
        *out = false;
        status = ANE_OK;
    }
    for (size_t i = 0; !status && *out && i < files.count; i++)
        status = has_file(folder, files.items[i], out);
    ane_names_free(&files);
    return status;
}

// Gives the model's snapshot in the client's cache, or NULL if that lacks the model or a part.
static ane_status find_in_client_cache(const char *name, char **out) {
    char *model, *snapshot = NULL;
    bool complete = false;
    ane_status status = client_folder(name, &model);
    if (model) status = main_snapshot(model, &snapshot);
    if (snapshot) status = is_complete(snapshot, &complete);
    free(model);
    *out = !status && complete ? snapshot : NULL;
    if (!*out) free(snapshot);
    return status;
}

ane_status ane_hub_find(const char *source, char **folder) {
    ANE_REQUIRE(folder);
    *folder = NULL;
    ANE_REQUIRE(source);
    if (ane_is_folder(source)) {
        *folder = ane_strdup(source);
        return *folder ? ANE_OK : ANE_E_MEMORY;
    }
    if (!ane_hub_is_name(source))
        return ane_fail(ANE_E_IO, "%s is neither a folder nor a model's name", source);
    ANE_TRY(ane_hub_cache_folder(source, folder));
    if (ane_is_folder(*folder)) return ANE_OK;
    free(*folder);
    ANE_TRY(find_in_client_cache(source, folder));
    if (*folder) return ANE_OK;
    return ane_fail(ANE_E_IO,
                    "%s is neither a folder nor a model in the cache. If it is a model on "
                    "huggingface.co, run `ane-train model fetch %s`",
                    source, source);
}
