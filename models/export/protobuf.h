// Writes the wire format of protocol buffers. A message is an ane_text that fields are appended to,
// and a failed allocation is reported by ane_text_status() of the outermost message.
#pragma once

#include "ane_train/base/text.h"

// Writes an int32, an int64, a bool or an enum.
void ane_protobuf_integer(ane_text *message, unsigned field, int64_t value);
void ane_protobuf_bytes(ane_text *message, unsigned field, const void *bytes, size_t size);
void ane_protobuf_string(ane_text *message, unsigned field, const char *text);
// Writes `inner` as a field of `message`, and frees it.
void ane_protobuf_message(ane_text *message, unsigned field, ane_text inner);
// Returns a message whose only field is `inner`, and frees that.
ane_text ane_protobuf_wrap(unsigned field, ane_text inner);
// Writes one entry of a map whose keys are strings, and frees `value`.
void ane_protobuf_map_entry(ane_text *message, unsigned field, const char *key, ane_text value);
// Starts a field of `size` bytes, which the caller then appends. This saves a copy of a large one.
void ane_protobuf_begin_bytes(ane_text *message, unsigned field, size_t size);
