// UTF-8, and the other encodings that people's files come in.
#pragma once

#include "ane_train/base/text.h"

enum { ANE_UTF8_LONGEST = 4, ANE_REPLACEMENT_CHARACTER = 0xFFFD };

typedef enum { ANE_UTF8, ANE_UTF16_LITTLE, ANE_UTF16_BIG } ane_encoding;

// The size of the character that starts `text`, or 0 if it is not valid. `length` is at least 1.
size_t ane_utf8_decode(const char *text, size_t length, uint32_t *code);
// Writes one character, without a NUL, and gives its size.
size_t ane_utf8_encode(uint32_t code, char *out);
bool ane_utf8_valid(const char *text, size_t length);
// Appends `text`, taking any byte that is not UTF-8 as Windows-1252, which Excel saves by default.
void ane_utf8_repair(const char *text, size_t length, ane_text *out);

// Tells from a file's first bytes. *mark is the size of its byte-order mark.
ane_encoding ane_encoding_detect(const uint8_t *start, size_t size, size_t *mark);
// Appends the whole characters of some UTF-16 as UTF-8, and gives the number of bytes used.
size_t ane_utf16_convert(const uint8_t *bytes, size_t size, ane_encoding encoding, ane_text *out);
