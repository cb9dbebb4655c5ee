#include "datasets/arrays/npz.h"

#include <string.h>
#include <zip.h>

#include "datasets/arrays/array_file.h"
#include "datasets/size_limits.h"

// A zip archive starts with its first member's header, which has the length of the member's name at
// byte 26 and the name at byte 30.
bool ane_array_is_npz(const uint8_t *start, size_t size) {
    if (size < 30 || memcmp(start, "PK\3\4", 4) != 0) return false;
    size_t end = 30 + (start[26] | (size_t)start[27] << 8);
    return end <= size && memcmp(start + end - 4, ".npy", 4) == 0;
}

static ane_status fail_zip(const char *name, zip_error_t *error) {
    if (zip_error_code_zip(error) == ZIP_ER_MEMORY) return ane_fail_memory();
    return ane_fail(ANE_E_FORMAT, "%s: the .npz archive is damaged or cut short (%s)", name,
                    zip_error_strerror(error));
}

static ane_status open_zip(ane_data_stream *input, ane_array_archive *archive) {
    bool plain = ane_is_file(archive->path) && !ane_data_stream_gzipped(input);
    if (!plain) ANE_TRY(ane_data_stream_read_all(input, ANE_DATA_MAX_FILE_BYTES, &archive->bytes));
    archive->packed_size = plain ? ane_data_stream_size_bound(input) : archive->bytes.size;
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source =
        plain ? zip_source_file_create(archive->path, 0, -1, &error)
              : zip_source_buffer_create(archive->bytes.data, archive->bytes.size, 0, &error);
    if (source) archive->zip = zip_open_from_source(source, ZIP_RDONLY, &error);
    ane_status status = archive->zip ? ANE_OK : fail_zip(archive->path, &error);
    if (status) zip_source_free(source);
    zip_error_fini(&error);
    return status;
}

ane_status ane_array_archive_open(ane_data_stream *input, ane_array_archive *out) {
    enum { MAX_MEMBERS = 1000 };
    *out = (ane_array_archive){.path = ane_data_stream_name(input)};
    ANE_TRY(open_zip(input, out));
    zip_int64_t count = zip_get_num_entries(out->zip, 0);
    if (count > MAX_MEMBERS)
        return ane_fail(ANE_E_FORMAT, "%s: it has more than the limit of %d arrays", out->path,
                        MAX_MEMBERS);
    for (zip_int64_t i = 0; i < count; i++) {
        const char *name = zip_get_name(out->zip, (zip_uint64_t)i, 0);
        if (!name) return fail_zip(out->path, zip_get_error(out->zip));
        ANE_TRY(ane_names_add(&out->listing.files, name, strlen(name), NULL));
    }
    ane_names_sort(&out->listing.files);
    return ANE_OK;
}

// Fills `bytes`, which has the size that the archive promises and room for one byte more. Reading
// past the end is what makes libzip compare the checksum.
static ane_status read_member(zip_file_t *file, const char *name, ane_bytes bytes) {
    enum { STEP = 1 << 24 };
    size_t done = 0;
    for (zip_int64_t got = 1; got && done <= bytes.size; done += (size_t)got) {
        got = zip_fread(file, bytes.data + done, ANE_MIN(bytes.size + 1 - done, STEP));
        if (got < 0) return fail_zip(name, zip_file_get_error(file));
    }
    if (done == bytes.size) return ANE_OK;
    return ane_fail(ANE_E_FORMAT, "%s: the .npz archive is damaged: the array's size is wrong",
                    name);
}

static ane_status unpack(const ane_array_archive *archive, const char *member, const char *name,
                         ane_bytes *out) {
    zip_stat_t info;
    if (zip_stat(archive->zip, member, 0, &info) != 0)
        return fail_zip(name, zip_get_error(archive->zip));
    if (info.size > ane_data_unpacked_limit(archive->packed_size))
        return ane_fail(ANE_E_FORMAT,
                        "%s: it unpacks to more than the limit of %d times the archive's size; if "
                        "it is real data, unpack it first",
                        name, ANE_DATA_MAX_GZIP_RATIO);
    *out = (ane_bytes){ane_alloc((size_t)info.size + 1, 1), (size_t)info.size};
    if (!out->data) return ANE_E_MEMORY;
    zip_file_t *file = zip_fopen_index(archive->zip, info.index, 0);
    if (!file) return fail_zip(name, zip_get_error(archive->zip));
    ane_status status = read_member(file, name, *out);
    zip_fclose(file);
    return status;
}

ane_status ane_array_archive_read(const ane_array_archive *archive, const char *member,
                                  ane_data_stream **out) {
    char *name =
        ane_format("%s, array %s", archive->path, ane_data_quote(member, strlen(member)).text);
    if (!name) return ANE_E_MEMORY;
    ane_bytes bytes = {0};
    ane_status status = unpack(archive, member, name, &bytes);
    if (status)
        ane_bytes_free(&bytes);
    else
        status = ane_data_stream_from_bytes(name, bytes, out);
    free(name);
    return status;
}

void ane_array_archive_free(ane_array_archive *archive) {
    if (archive->zip) zip_discard(archive->zip);
    ane_bytes_free(&archive->bytes);
    ane_data_listing_free(&archive->listing);
}
