#include "datasets/files/download.h"

#include <curl/curl.h>
#include <pthread.h>

static CURLcode start_result;

static void start_curl(void) {
    start_result = curl_global_init(CURL_GLOBAL_DEFAULT);
}

static size_t receive(char *bytes, size_t size, size_t count, void *context) {
    ane_data_download *download = context;
    if (download->write) {
        download->write_status = download->write(download->destination, bytes, size * count);
        return download->write_status ? 0 : size * count;
    }
    if (download->body.length + size * count > download->limit) return 0;
    ane_text_append(&download->body, bytes, size * count);
    return download->body.failed ? 0 : size * count;
}

static int report(void *context, curl_off_t total, curl_off_t done, curl_off_t to_send,
                  curl_off_t sent) {
    (void)to_send, (void)sent;
    ane_data_download *download = context;
    if (download->progress &&
        !download->progress(download->context, download->name, (uint64_t)done, (uint64_t)total))
        download->cancelled = true;
    return download->cancelled;
}

static CURLcode transfer(CURL *handle, const char *url, ane_data_download *download, char *reason) {
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "ane-train");
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reason);
    curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 8L);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 15L);
    // Give up after 30 seconds at less than 100 bytes a second.
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 100L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 30L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, report);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, download);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    if (download->token) {
        curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, download->token);
    }
    CURLcode code = curl_easy_perform(handle);
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &download->http_status);
    return code;
}

ane_status ane_data_download_run(const char *url, ane_data_download *download) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    if (start_result)
        return ane_fail(ANE_E_UNAVAILABLE, "libcurl cannot start: %s",
                        curl_easy_strerror(start_result));
    // Before 7.83.1, libcurl passed credentials on to another port of the same host.
    if (download->token && curl_version_info(CURLVERSION_NOW)->version_num < 0x075301)
        return ane_fail(ANE_E_UNAVAILABLE, "sending a token safely needs libcurl 7.83.1 or later");
    CURL *handle = curl_easy_init();
    if (!handle) return ane_fail_memory();
    download->body.length = 0;
    ane_text_append(&download->body, "", 0);
    char reason[CURL_ERROR_SIZE] = "";
    CURLcode code = transfer(handle, url, download, reason);
    curl_easy_cleanup(handle);
    ANE_TRY(ane_text_status(&download->body));
    ANE_TRY(download->write_status);
    if (download->cancelled) return ane_fail(ANE_E_IO, "the download was cancelled");
    if (code == CURLE_WRITE_ERROR)
        return ane_fail(ANE_E_FORMAT, "%s: the download is larger than the file should be", url);
    if (!code) return ANE_OK;
    return ane_fail(ANE_E_IO, "%s: %s", url, *reason ? reason : curl_easy_strerror(code));
}
