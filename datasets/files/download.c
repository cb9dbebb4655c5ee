#include "datasets/files/download.h"

#include <pthread.h>

#include "ane_train/base/memory.h"
#include "datasets/files/library.h"

// From libcurl's stable binary interface, so that its headers are not needed.
enum {
    CURL_GLOBAL_DEFAULT = 3,
    CURL_ERROR_SIZE = 256,
    CURLE_WRITE_ERROR = 23,
    CURLOPT_LOW_SPEED_LIMIT = 19,
    CURLOPT_LOW_SPEED_TIME = 20,
    CURLOPT_NOPROGRESS = 43,
    CURLOPT_FAILONERROR = 45,
    CURLOPT_FOLLOWLOCATION = 52,
    CURLOPT_MAXREDIRS = 68,
    CURLOPT_CONNECTTIMEOUT = 78,
    CURLOPT_NOSIGNAL = 99,
    CURLOPT_WRITEDATA = 10001,
    CURLOPT_URL = 10002,
    CURLOPT_ERRORBUFFER = 10010,
    CURLOPT_USERAGENT = 10018,
    CURLOPT_XFERINFODATA = 10057,
    CURLOPT_WRITEFUNCTION = 20011,
    CURLOPT_XFERINFOFUNCTION = 20219,
};

static struct {
    bool present;
    int (*global_init)(long flags);
    void *(*init)(void);
    int (*set)(void *handle, int option, ...);
    int (*perform)(void *handle);
    void (*cleanup)(void *handle);
    const char *(*describe)(int code);
} curl;

static void load(void) {
#ifdef __APPLE__
    static const char *const paths[] = {"/usr/lib/libcurl.4.dylib", NULL};
#else
    static const char *const paths[] = {"libcurl.so.4", "libcurl-gnutls.so.4", NULL};
#endif
    const ane_import imports[] = {
        {"curl_global_init", &curl.global_init}, {"curl_easy_init", &curl.init},
        {"curl_easy_setopt", &curl.set},         {"curl_easy_perform", &curl.perform},
        {"curl_easy_cleanup", &curl.cleanup},    {"curl_easy_strerror", &curl.describe}};
    curl.present = ane_import_functions(paths, imports, ANE_LENGTH(imports)) &&
                   curl.global_init(CURL_GLOBAL_DEFAULT) == 0;
}

static size_t receive(char *bytes, size_t size, size_t count, void *context) {
    ane_download *download = context;
    if (download->body.length + size * count > download->limit) return 0;
    ane_text_append(&download->body, bytes, size * count);
    return download->body.failed ? 0 : size * count;
}

static int report(void *context, int64_t total, int64_t done, int64_t to_send, int64_t sent) {
    (void)to_send, (void)sent;
    ane_download *download = context;
    if (download->progress &&
        !download->progress(download->context, download->name, (uint64_t)done, (uint64_t)total))
        download->cancelled = true;
    return download->cancelled;
}

static int transfer(void *handle, const char *url, ane_download *download, char *reason) {
    curl.set(handle, CURLOPT_URL, url);
    curl.set(handle, CURLOPT_USERAGENT, "ane-train");
    curl.set(handle, CURLOPT_ERRORBUFFER, reason);
    curl.set(handle, CURLOPT_FAILONERROR, 1L);
    curl.set(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(handle, CURLOPT_MAXREDIRS, 8L);
    curl.set(handle, CURLOPT_NOSIGNAL, 1L);
    curl.set(handle, CURLOPT_CONNECTTIMEOUT, 15L);
    curl.set(handle, CURLOPT_LOW_SPEED_LIMIT, 100L);  // Bytes a second, for this many seconds:
    curl.set(handle, CURLOPT_LOW_SPEED_TIME, 30L);
    curl.set(handle, CURLOPT_WRITEFUNCTION, receive);
    curl.set(handle, CURLOPT_WRITEDATA, download);
    curl.set(handle, CURLOPT_XFERINFOFUNCTION, report);
    curl.set(handle, CURLOPT_XFERINFODATA, download);
    curl.set(handle, CURLOPT_NOPROGRESS, 0L);
    return curl.perform(handle);
}

ane_status ane_download_run(const char *url, ane_download *download) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!curl.present) return ane_fail(ANE_E_UNAVAILABLE, "libcurl is not installed");
    void *handle = curl.init();
    if (!handle) return ane_fail_memory();
    download->body.length = 0;
    ane_text_append(&download->body, "", 0);
    char reason[CURL_ERROR_SIZE] = "";
    int code = transfer(handle, url, download, reason);
    curl.cleanup(handle);
    ANE_TRY(ane_text_status(&download->body));
    if (download->cancelled) return ane_fail(ANE_E_IO, "the download was cancelled");
    if (code == CURLE_WRITE_ERROR)
        return ane_fail(ANE_E_FORMAT, "%s: larger than it should be", url);
    return code ? ane_fail(ANE_E_IO, "%s: %s", url, *reason ? reason : curl.describe(code))
                : ANE_OK;
}
