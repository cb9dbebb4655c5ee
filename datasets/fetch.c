#include "datasets/fetch.h"

#include <string.h>
#include <zlib.h>

#include "ane_train/base/file.h"
#include "ane_train/base/text.h"
#include "datasets/files/download.h"
#include "datasets/files/folder.h"
#include "datasets/files/stream.h"

static const ane_data_remote_set sets[] = {
    {"mnist",
     {"https://ossci-datasets.s3.amazonaws.com/mnist/",
      "https://storage.googleapis.com/cvdf-datasets/mnist/"},
     {{"train-images-idx3-ubyte.gz", 47040016, 0xE9F4D8B3},
      {"train-labels-idx1-ubyte.gz", 60008, 0xE0CB4AD2},
      {"t10k-images-idx3-ubyte.gz", 7840016, 0x91373BDF},
      {"t10k-labels-idx1-ubyte.gz", 10008, 0x4AB9EFF9}}},
    {"fashion-mnist",
     {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
      "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"},
     {{"train-images-idx3-ubyte.gz", 47040016, 0xB4F29F28},
      {"train-labels-idx1-ubyte.gz", 60008, 0x741A4657},
      {"t10k-images-idx3-ubyte.gz", 7840016, 0x678FE0B1},
      {"t10k-labels-idx1-ubyte.gz", 10008, 0x80142C1F}}},
};

const ane_data_remote_set *ane_data_remote_find(const char *name) {
    for (size_t i = 0; i < ANE_LENGTH(sets); i++)
        if (ane_data_same_word(name, strlen(name), sets[i].name)) return &sets[i];
    return NULL;
}

ane_status ane_data_remote_folder(const ane_data_remote_set *set, char **out) {
    *out = NULL;
    char *name = ane_path_join("data", set->name);
    ane_status status = name ? ane_cache_path(name, out) : ANE_E_MEMORY;
    free(name);
    return status;
}

// Checks the size and the checksum of what the stream unpacks to, and frees the stream.
static ane_status verify(ane_data_stream *stream, const ane_data_remote_file *file) {
    ane_bytes bytes;
    ane_status status = ane_data_stream_read_all(stream, file->size, &bytes);
    if (!status && (bytes.size != file->size || crc32(0, bytes.data, file->size) != file->crc32))
        status =
            ane_fail(ANE_E_FORMAT, "%s: its checksum is wrong; it is %s",
                     ane_data_stream_name(stream), ane_data_format_phrase(bytes.data, bytes.size));
    ane_bytes_free(&bytes);
    ane_data_stream_free(stream);
    return status;
}

static bool is_cached(const char *path, const ane_data_remote_file *file) {
    ane_data_stream *stream;
    return !ane_data_stream_open(path, &stream) && !verify(stream, file);
}

// Leaves the sound file in `download->body`.
static ane_status try_mirror(const char *mirror, const ane_data_remote_file *file,
                             ane_data_download *download) {
    char *url = ane_path_join(mirror, file->name);
    if (!url) return ANE_E_MEMORY;
    ane_data_stream *stream = NULL;
    ane_status status = ane_data_download_run(url, download);
    if (!status)
        status =
            ane_data_stream_from_memory(url, download->body.data, download->body.length, &stream);
    if (!status) status = verify(stream, file);
    free(url);
    return status;
}

static ane_status fetch_file(const ane_data_remote_set *set, const ane_data_remote_file *file,
                             const char *folder, const char *path, ane_data_download *download) {
    ane_text reasons = {0};
    ane_status status = ANE_E_IO;
    for (const char *const *mirror = set->mirrors; status && *mirror; mirror++) {
        status = try_mirror(*mirror, file, download);
        if (status == ANE_E_MEMORY || status == ANE_E_UNAVAILABLE || download->cancelled) break;
        if (status) ane_text_printf(&reasons, "\n  %.280s", ane_last_error());
    }
    if (!status)
        status = ane_file_replace(path, download->body.data, download->body.length);
    else if (status != ANE_E_MEMORY && !download->cancelled)
        ane_set_error(
            "cannot download %s:%s%s\nIf this machine is offline, copy the four files of %s "
            "into %s, or train on the built-in digits, \"sample\"",
            file->name, reasons.data ? reasons.data : " ", reasons.data ? "" : ane_last_error(),
            set->name, folder);
    ane_text_free(&reasons);
    return status;
}

ane_status ane_data_remote_fetch(const ane_data_remote_set *set, ane_download_fn progress,
                                 void *context) {
    enum { GZIP_OVERHEAD = 1 << 16 };
    char *folder;
    ANE_TRY(ane_data_remote_folder(set, &folder));
    ane_status status = ane_folder_create(folder);
    for (const ane_data_remote_file *file = set->files; !status && file->name; file++) {
        ane_data_download download = {.name = file->name,
                                      .limit = (size_t)file->size + GZIP_OVERHEAD,
                                      .progress = progress,
                                      .context = context};
        char *path = ane_path_join(folder, file->name);
        if (!path)
            status = ANE_E_MEMORY;
        else if (!is_cached(path, file))
            status = fetch_file(set, file, folder, path, &download);
        ane_text_free(&download.body);
        free(path);
    }
    free(folder);
    return status;
}

ane_status ane_data_fetch(const char *name, const char *mirror, ane_download_fn progress,
                          void *context) {
    ANE_REQUIRE(name);
    const ane_data_remote_set *known = ane_data_remote_find(name);
    if (!known)
        return ane_fail(ANE_E_ARGUMENT, "cannot fetch %s: the choices are mnist and fashion-mnist",
                        ane_data_quote(name, strlen(name)).text);
    ane_data_remote_set set = *known;
    if (mirror) {
        set.mirrors[0] = mirror;
        set.mirrors[1] = NULL;
    }
    return ane_data_remote_fetch(&set, progress, context);
}
