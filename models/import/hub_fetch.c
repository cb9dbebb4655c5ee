// Downloads a pretrained model. Its files go into a staging folder, which takes the model's name
// only once they are all there. So a folder in the cache is always whole.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "ane_train/base/file.h"
#include "datasets/files/download.h"
#include "models/import/hub.h"

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_NOT_FOUND = 404 };

typedef struct {
    const char *name, *endpoint, *token;
    char *staging;
    ane_download_fn progress;
    void *context;
} model_fetch;

typedef struct {
    const char *path;
    int descriptor;
} open_file;

static ane_status fail_system(const char *action, const char *path) {
    return ane_fail(ANE_E_IO, "cannot %s %s: %s", action, path, strerror(errno));
}

static ane_status write_bytes(void *destination, const void *bytes, size_t size) {
    const open_file *file = destination;
    return ane_file_write_all(file->descriptor, bytes, size) ? ANE_OK
                                                             : fail_system("write", file->path);
}

static ane_status download_to(const model_fetch *fetch, const char *name, const char *url,
                              const char *path, long *http_status) {
    open_file file = {path, open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    if (file.descriptor < 0) return fail_system("write", path);
    ane_data_download download = {.name = name,
                                  .progress = fetch->progress,
                                  .context = fetch->context,
                                  .token = fetch->token,
                                  .write = write_bytes,
                                  .destination = &file};
    ane_status status = ane_data_download_run(url, &download);
    ane_text_free(&download.body);
    *http_status = download.http_status;
    if (!status && fsync(file.descriptor) != 0) status = fail_system("write", path);
    if (close(file.descriptor) != 0 && !status) status = fail_system("write", path);
    if (status) unlink(path);
    return status;
}

// Downloads one file into the staging folder. If `found` is not NULL, the model may lack the file.
static ane_status fetch_file(const model_fetch *fetch, const char *name, bool *found) {
    int endpoint_length = (int)strlen(fetch->endpoint);
    if (fetch->endpoint[endpoint_length - 1] == '/') endpoint_length--;
    char *url =
        ane_format("%.*s/%s/resolve/main/%s", endpoint_length, fetch->endpoint, fetch->name, name);
    char *path = ane_path_join(fetch->staging, name);
    long http_status = 0;
    ane_status status =
        url && path ? download_to(fetch, name, url, path, &http_status) : ANE_E_MEMORY;
    free(url);
    free(path);
    if (found) *found = !status;
    if (found && http_status == HTTP_NOT_FOUND) return ANE_OK;
    if (http_status != HTTP_UNAUTHORIZED && http_status != HTTP_FORBIDDEN) return status;
    return ane_fail(ANE_E_IO, "%s. Check the name. A private or gated model needs %s",
                    ane_last_error(),
                    fetch->token ? "a token with access to it" : "your token in HF_TOKEN");
}

// Fetches a JSON file, and checks that it is one, rather than a proxy's page for example.
static ane_status fetch_json(const model_fetch *fetch, const char *name, bool *found) {
    ANE_TRY(fetch_file(fetch, name, found));
    cJSON *json;
    ANE_TRY(ane_json_read_in(fetch->staging, name, &json));
    cJSON_Delete(json);
    return ANE_OK;
}

// Checks that a file starts as a safetensors file does: with its header's length, in 8 bytes, and
// then that header's "{". The reader checks the rest when the model is opened.
static ane_status check_weights(const char *folder, const char *name) {
    char *path = ane_path_join(folder, name), start[9] = "";
    if (!path) return ANE_E_MEMORY;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ane_status status =
        file < 0 || read(file, start, sizeof start) < 0 ? fail_system("read", path) : ANE_OK;
    if (file >= 0) close(file);
    free(path);
    if (status || (start[7] == 0 && start[8] == '{')) return status;
    return ane_fail(ANE_E_FORMAT, "what the server sent as %s is not a safetensors file", name);
}

static ane_status fetch_weights(const model_fetch *fetch) {
    bool found;
    ANE_TRY(fetch_file(fetch, ANE_HUB_WEIGHTS, &found));
    if (found) return check_weights(fetch->staging, ANE_HUB_WEIGHTS);
    ANE_TRY(fetch_file(fetch, ANE_HUB_INDEX, &found));
    if (!found)
        return ane_fail(ANE_E_FORMAT, "it has no " ANE_HUB_WEIGHTS ", and no other format is read");
    ane_names shards = {0};
    ane_status status = ane_hub_weight_files(fetch->staging, &shards);
    for (size_t i = 0; !status && i < shards.count; i++) {
        status = fetch_file(fetch, shards.items[i], NULL);
        if (!status) status = check_weights(fetch->staging, shards.items[i]);
    }
    ane_names_free(&shards);
    return status;
}

static ane_status fetch_files(const model_fetch *fetch) {
    static const char *const text_files[] = {"generation_config.json", "tokenizer.json",
                                             "tokenizer_config.json", "special_tokens_map.json"};
    ANE_TRY(fetch_file(fetch, "config.json", NULL));
    cJSON *config;
    ANE_TRY(ane_json_read_in(fetch->staging, "config.json", &config));
    bool has_tokens = ane_json_member(config, "vocab_size"), found;
    cJSON_Delete(config);
    for (size_t i = 0; has_tokens && i < ANE_LENGTH(text_files); i++)
        ANE_TRY(fetch_json(fetch, text_files[i], &found));
    return fetch_weights(fetch);
}

static ane_status remove_entry(void *folder, const char *name, bool is_folder) {
    unlinkat(*(int *)folder, name, is_folder ? AT_REMOVEDIR : 0);
    return ANE_OK;
}

// Fills the staging folder, which `lock` has open, and renames it to `folder` or else removes it.
static ane_status fetch_locked(const model_fetch *fetch, int lock, const char *folder) {
    if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
        if (errno == EWOULDBLOCK) return ane_fail(ANE_E_IO, "another process is fetching it");
        return fail_system("lock", fetch->staging);
    }
    if (ane_is_folder(folder)) return ANE_OK;  // Another process has just finished.
    // A fetch that was killed may have left files behind.
    ane_status status = ane_folder_visit(fetch->staging, remove_entry, &lock);
    if (!status) status = fetch_files(fetch);
    if (!status && rename(fetch->staging, folder) != 0) status = fail_system("create", folder);
    if (status && !ane_folder_visit(fetch->staging, remove_entry, &lock)) rmdir(fetch->staging);
    return status;
}

static ane_status fetch_into(model_fetch *fetch, const char *folder) {
    // A header ends at a line break, so a token must not hold one.
    if (fetch->token && strpbrk(fetch->token, " \t\r\n"))
        return ane_fail(ANE_E_ARGUMENT, "HF_TOKEN must not hold white space");
    // No model's name has two dots in a row, so this is no model's folder.
    fetch->staging = ane_format("%s..partial", folder);
    if (!fetch->staging) return ANE_E_MEMORY;
    ANE_TRY(ane_folder_create(fetch->staging));
    int lock = open(fetch->staging, O_RDONLY | O_CLOEXEC);
    if (lock < 0) return fail_system("open", fetch->staging);
    ane_status status = fetch_locked(fetch, lock, folder);
    close(lock);
    return status;
}

ane_status ane_hub_fetch(const char *name, ane_download_fn progress, void *context) {
    ANE_REQUIRE(name);
    char *folder;
    ANE_TRY(ane_hub_cache_folder(name, &folder));
    const char *endpoint = ane_hub_setting("HF_ENDPOINT");
    model_fetch fetch = {.name = name,
                         .endpoint = endpoint ? endpoint : "https://huggingface.co",
                         .token = ane_hub_setting("HF_TOKEN"),
                         .progress = progress,
                         .context = context};
    ane_status status = ane_is_folder(folder) ? ANE_OK : fetch_into(&fetch, folder);
    free(fetch.staging);
    free(folder);
    return status ? ane_fail(status, "cannot fetch %s: %s", name, ane_last_error()) : ANE_OK;
}
