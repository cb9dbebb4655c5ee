#include "datasets/files/stream.h"

#define ZLIB_CONST
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "ane_train/base/file.h"
#include "datasets/size_limits.h"

enum {
    CHUNK = 1 << 16,
    LARGEST_STEP = 1 << 22,  // The unpacked size is checked after this many bytes.
    LONGEST_PIPE = INT32_MAX,
    GZIP_ONLY = 16,  // Adding this to zlib's window bits selects the gzip format.
};

struct ane_data_stream {
    char *name;
    int file;  // It is -1 if the bytes are in memory.
    const uint8_t *memory;
    ane_bytes owned;
    uint64_t size, offset;  // These two count the bytes as stored, before unpacking.

    bool gzipped, between_members;
    z_stream zlib;
    uint64_t unpacked;
    uint8_t *chunk;
};

static ane_status read_stored(ane_data_stream *stream, uint64_t offset, uint8_t *buffer,
                              size_t size) {
    if (stream->file < 0) {
        if (size) memcpy(buffer, stream->memory + offset, size);
        return ANE_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(stream->file, buffer + done, ANE_MIN(size - done, LARGEST_STEP),
                            (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return ane_fail(ANE_E_IO, "cannot read %s: %s", stream->name,
                            got ? strerror(errno) : "it shrank while it was read");
    }
    return ANE_OK;
}

static ane_status read_next(ane_data_stream *stream, uint8_t *buffer, size_t size, size_t *got) {
    *got = (size_t)ANE_MIN(size, stream->size - stream->offset);
    stream->offset += *got;
    return read_stored(stream, stream->offset - *got, buffer, *got);
}

static ane_status detect_gzip(ane_data_stream *stream) {
    uint8_t magic[2] = {0};
    ANE_TRY(read_stored(stream, 0, magic, (size_t)ANE_MIN(sizeof magic, stream->size)));
    if (magic[0] != 0x1F || magic[1] != 0x8B) return ANE_OK;
    stream->chunk = ane_alloc(CHUNK, 1);
    if (!stream->chunk || inflateInit2(&stream->zlib, MAX_WBITS + GZIP_ONLY) != Z_OK)
        return ane_fail_memory();
    stream->gzipped = true;
    return ANE_OK;
}

static ane_status attach_file(ane_data_stream *stream) {
    struct stat info;
    if (stat(stream->name, &info) == 0 && !S_ISREG(info.st_mode)) {
        if (!S_ISFIFO(info.st_mode) && !S_ISSOCK(info.st_mode))
            return ane_fail(ANE_E_IO, "cannot read %s: it is not a file", stream->name);
        ANE_TRY(ane_file_read(stream->name, LONGEST_PIPE, &stream->owned));
        stream->memory = stream->owned.data;
        stream->size = stream->owned.size;
        return ANE_OK;
    }
    stream->file = open(stream->name, O_RDONLY | O_CLOEXEC);
    if (stream->file < 0 || fstat(stream->file, &info) != 0)
        return ane_fail(ANE_E_IO, "cannot open %s: %s", stream->name, strerror(errno));
    stream->size = (uint64_t)info.st_size;
    return ANE_OK;
}

ane_status ane_data_stream_from_memory(const char *name, const void *bytes, size_t size,
                                       ane_data_stream **out) {
    *out = NULL;
    ane_data_stream *stream = ane_alloc(1, sizeof *stream);
    if (!stream) return ANE_E_MEMORY;
    stream->file = -1;
    stream->memory = bytes;
    stream->size = size;
    stream->name = ane_strdup(name);
    ane_status status = stream->name ? ANE_OK : ANE_E_MEMORY;
    if (!status && !bytes) status = attach_file(stream);
    if (!status) status = detect_gzip(stream);
    if (status)
        ane_data_stream_free(stream);
    else
        *out = stream;
    return status;
}

ane_status ane_data_stream_from_bytes(const char *name, ane_bytes bytes, ane_data_stream **out) {
    ane_status status = ane_data_stream_from_memory(name, bytes.data, bytes.size, out);
    if (status)
        ane_bytes_free(&bytes);
    else
        (*out)->owned = bytes;
    return status;
}

ane_status ane_data_stream_open(const char *path, ane_data_stream **out) {
    return ane_data_stream_from_memory(path, NULL, 0, out);
}

void ane_data_stream_free(ane_data_stream *stream) {
    if (!stream) return;
    if (stream->file >= 0) close(stream->file);
    if (stream->gzipped) inflateEnd(&stream->zlib);
    ane_bytes_free(&stream->owned);
    free(stream->chunk);
    free(stream->name);
    free(stream);
}

const char *ane_data_stream_name(const ane_data_stream *stream) {
    return stream->name;
}

bool ane_data_stream_gzipped(const ane_data_stream *stream) {
    return stream->gzipped;
}

uint64_t ane_data_stream_size_bound(const ane_data_stream *stream) {
    return stream->gzipped ? ane_data_unpacked_limit(stream->size) : stream->size;
}

void ane_data_stream_rewind(ane_data_stream *stream) {
    stream->offset = 0;
    stream->unpacked = 0;
    stream->between_members = false;
    stream->zlib.avail_in = 0;
    if (stream->gzipped) inflateReset(&stream->zlib);
}

static ane_status inflate_step(ane_data_stream *stream, uint8_t *buffer, size_t size, size_t *got) {
    z_stream *zlib = &stream->zlib;
    zlib->next_out = buffer;
    zlib->avail_out = (uInt)size;
    int result = inflate(zlib, Z_NO_FLUSH);
    *got = size - zlib->avail_out;
    stream->unpacked += *got;
    stream->between_members = result == Z_STREAM_END;
    if (result == Z_STREAM_END) result = inflateReset(zlib);
    if (result == Z_MEM_ERROR) return ane_fail_memory();
    if (result == Z_BUF_ERROR)
        return ane_fail(ANE_E_FORMAT,
                        "%s: the file is cut short: its gzip data stops after %llu bytes",
                        stream->name, (unsigned long long)stream->size);
    if (result != Z_OK)
        return ane_fail(ANE_E_FORMAT, "%s: its gzip data is damaged (%s)", stream->name,
                        zlib->msg ? zlib->msg : "no reason given");
    if (stream->unpacked > ane_data_unpacked_limit(stream->offset))
        return ane_fail(ANE_E_FORMAT,
                        "%s: it unpacks to more than the limit of %d times its size; if it is "
                        "real data, unpack it first",
                        stream->name, ANE_DATA_MAX_GZIP_RATIO);
    return ANE_OK;
}

ane_status ane_data_stream_read(ane_data_stream *stream, void *buffer, size_t size, size_t *got) {
    if (!stream->gzipped) return read_next(stream, buffer, size, got);
    z_stream *zlib = &stream->zlib;
    for (*got = 0; *got < size;) {
        size_t step;
        if (!zlib->avail_in) {
            ANE_TRY(read_next(stream, stream->chunk, CHUNK, &step));
            zlib->next_in = stream->chunk;
            zlib->avail_in = (uInt)step;
        }
        // Zeros after the last member are padding.
        if (stream->between_members && (!zlib->avail_in || !*zlib->next_in)) break;
        ANE_TRY(inflate_step(stream, (uint8_t *)buffer + *got, ANE_MIN(size - *got, LARGEST_STEP),
                             &step));
        *got += step;
    }
    return ANE_OK;
}

ane_status ane_data_stream_peek(ane_data_stream *stream, void *buffer, size_t size, size_t *got) {
    ane_data_stream_rewind(stream);
    ane_status status = ane_data_stream_read(stream, buffer, size, got);
    ane_data_stream_rewind(stream);
    return status;
}

static ane_status read_in_steps(ane_data_stream *stream, size_t limit, ane_bytes *out) {
    size_t capacity = 0, step = stream->gzipped ? CHUNK : (size_t)stream->size + 1;
    while (out->size <= limit) {
        size_t wanted = ANE_MIN(step, limit + 1 - out->size), got;
        ANE_TRY(ane_reserve(&out->data, &capacity, out->size + wanted, 1));
        ANE_TRY(ane_data_stream_read(stream, out->data + out->size, wanted, &got));
        out->size += got;
        if (got < wanted) break;
    }
    return ANE_OK;
}

ane_status ane_data_stream_read_all(ane_data_stream *stream, size_t limit, ane_bytes *out) {
    *out = (ane_bytes){0};
    ane_data_stream_rewind(stream);
    ane_status status = read_in_steps(stream, limit, out);
    if (status) ane_bytes_free(out);
    return status;
}
