// The bytes of a file, unpacked if they are gzip. That is told by content: downloads get renamed.
#pragma once

#include "ane_train/base/memory.h"

typedef struct ane_data_stream ane_data_stream;

// A pipe is read into memory at once, so that every stream can be read again.
ane_status ane_data_stream_open(const char *path, ane_data_stream **out);
// The stream points at `bytes`, which must outlive it.
ane_status ane_data_stream_from_memory(const char *name, const void *bytes, size_t size,
                                       ane_data_stream **out);
// The stream takes over `bytes`, and frees them even after a failure.
ane_status ane_data_stream_from_bytes(const char *name, ane_bytes bytes, ane_data_stream **out);
void ane_data_stream_free(ane_data_stream *stream);

const char *ane_data_stream_name(const ane_data_stream *stream);
bool ane_data_stream_gzipped(const ane_data_stream *stream);
// Returns the size of a plain file, or the most that a gzipped one may unpack to.
uint64_t ane_data_stream_size_bound(const ane_data_stream *stream);

// *got is less than `size` only at the end.
ane_status ane_data_stream_read(ane_data_stream *stream, void *buffer, size_t size, size_t *got);
void ane_data_stream_rewind(ane_data_stream *stream);
// Reads from the start, and rewinds.
ane_status ane_data_stream_peek(ane_data_stream *stream, void *buffer, size_t size, size_t *got);
// Reads from the start, but stops after `limit` + 1 bytes. The caller frees *out.
ane_status ane_data_stream_read_all(ane_data_stream *stream, size_t limit, ane_bytes *out);

// Says what a file with these first bytes appears to be, such as "a web page", for an error.
const char *ane_data_format_phrase(const uint8_t *start, size_t size);
// Returns whether those are the first bytes of a known format that is not read.
bool ane_data_is_foreign_format(const uint8_t *start, size_t size);
