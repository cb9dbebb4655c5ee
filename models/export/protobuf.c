#include "models/export/protobuf.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

// Writes seven bits to a byte, lowest first. The top bit of a byte says that another follows.
static void put_varint(ane_text *message, uint64_t value) {
    do {
        uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        ane_text_append(message, &byte, 1);
    } while (value >>= 7);
}

void ane_protobuf_integer(ane_text *message, unsigned field, int64_t value) {
    put_varint(message, field << 3 | WIRE_VARINT);
    put_varint(message, (uint64_t)value);
}

void ane_protobuf_begin_bytes(ane_text *message, unsigned field, size_t size) {
    put_varint(message, field << 3 | WIRE_BYTES);
    put_varint(message, size);
}

void ane_protobuf_bytes(ane_text *message, unsigned field, const void *bytes, size_t size) {
    ane_protobuf_begin_bytes(message, field, size);
    ane_text_append(message, bytes, size);
}

void ane_protobuf_string(ane_text *message, unsigned field, const char *text) {
    ane_protobuf_bytes(message, field, text, strlen(text));
}

void ane_protobuf_message(ane_text *message, unsigned field, ane_text inner) {
    ane_protobuf_bytes(message, field, inner.data, inner.length);
    message->failed |= inner.failed;
    ane_text_free(&inner);
}

ane_text ane_protobuf_wrap(unsigned field, ane_text inner) {
    ane_text message = {0};
    ane_protobuf_message(&message, field, inner);
    return message;
}

void ane_protobuf_map_entry(ane_text *message, unsigned field, const char *key, ane_text value) {
    enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
    ane_text entry = {0};
    ane_protobuf_string(&entry, ENTRY_KEY, key);
    ane_protobuf_message(&entry, ENTRY_VALUE, value);
    ane_protobuf_message(message, field, entry);
}
