#include "ane_train/mil/blob.h"

#include <inttypes.h>
#include <string.h>

#define SENTINEL 0xDEADBEEFu

enum { BLOCK = 64, VERSION = 2 };
enum { HEADER_COUNT = 0, HEADER_VERSION = 4 };
enum { RECORD_SENTINEL = 0, RECORD_TYPE = 4, RECORD_LENGTH = 8, RECORD_POSITION = 16 };

static uint64_t load(const uint8_t *from, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++) value |= (uint64_t)from[i] << 8 * i;
    return value;
}

static void store(uint8_t *to, int bytes, uint64_t value) {
    for (int i = 0; i < bytes; i++) to[i] = (uint8_t)(value >> 8 * i);
}

ane_status ane_mil_blob_add(ane_mil_blob *blob, ane_mil_blob_type type, size_t bytes,
                            size_t *record) {
    size_t start = ANE_MAX(ane_round_up(blob->size, BLOCK), ANE_MIL_BLOB_FIRST_RECORD);
    if (bytes > SIZE_MAX - start - BLOCK) return ane_fail_memory();
    size_t end = start + BLOCK + bytes;
    ANE_TRY(ane_reserve(&blob->data, &blob->capacity, end, 1));
    memset(blob->data + blob->size, 0, end - blob->size);
    blob->size = end;

    store(blob->data + HEADER_COUNT, 4, load(blob->data + HEADER_COUNT, 4) + 1);
    store(blob->data + HEADER_VERSION, 4, VERSION);
    uint8_t *fields = blob->data + start;
    store(fields + RECORD_SENTINEL, 4, SENTINEL);
    store(fields + RECORD_TYPE, 4, type);
    store(fields + RECORD_LENGTH, 8, bytes);
    store(fields + RECORD_POSITION, 8, start + BLOCK);
    *record = start;
    return ANE_OK;
}

void *ane_mil_blob_data(const ane_mil_blob *blob, size_t record) {
    return blob->data + record + BLOCK;
}

size_t ane_mil_blob_next_record(size_t record, size_t bytes) {
    return ane_round_up(record + BLOCK + bytes, BLOCK);
}

void ane_mil_blob_free(ane_mil_blob *blob) {
    free(blob->data);
    *blob = (ane_mil_blob){0};
}

ane_status ane_mil_blob_count(const void *file, size_t size, size_t *out) {
    const uint8_t *header = file;
    if (size < BLOCK)
        return ane_fail(ANE_E_FORMAT, "a blob of %zu bytes is too short for its header", size);
    uint64_t version = load(header + HEADER_VERSION, 4);
    if (version != VERSION)
        return ane_fail(ANE_E_FORMAT, "the blob has version %" PRIu64 ", not 2", version);
    *out = (size_t)load(header + HEADER_COUNT, 4);
    return ANE_OK;
}

ane_status ane_mil_blob_read(const void *file, size_t size, uint64_t record,
                             ane_mil_blob_tensor *out) {
    size_t count;
    ANE_TRY(ane_mil_blob_count(file, size, &count));
    if (record < BLOCK || record > size - BLOCK)
        return ane_fail(ANE_E_FORMAT, "a blob of %zu bytes has no record at offset %" PRIu64, size,
                        record);
    const uint8_t *fields = (const uint8_t *)file + record;
    if (load(fields + RECORD_SENTINEL, 4) != SENTINEL)
        return ane_fail(ANE_E_FORMAT,
                        "the blob has no record at offset %" PRIu64
                        " (an offset names a tensor's record, 64 bytes before its data)",
                        record);
    uint64_t type = load(fields + RECORD_TYPE, 4);
    uint64_t length = load(fields + RECORD_LENGTH, 8);
    uint64_t position = load(fields + RECORD_POSITION, 8);
    if (type < 1 || type > ANE_MIL_BLOB_LAST_TYPE)
        return ane_fail(ANE_E_FORMAT, "the record at %" PRIu64 " has the unknown type %" PRIu64,
                        record, type);
    if (position < record + BLOCK || position > size || length > size - position)
        return ane_fail(ANE_E_FORMAT,
                        "the record at %" PRIu64 " puts %" PRIu64 " bytes at %" PRIu64
                        ", which is not between it and the end of the blob at %zu",
                        record, length, position, size);
    *out = (ane_mil_blob_tensor){.type = (ane_mil_blob_type)type,
                                 .data = (const uint8_t *)file + position,
                                 .bytes = (size_t)length,
                                 .next = ane_round_up((size_t)(position + length), BLOCK)};
    return ANE_OK;
}
