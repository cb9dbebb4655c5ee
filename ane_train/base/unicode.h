// UTF-8, and the other encodings that people's files come in. The work is utf8proc's and iconv's.
// A function that appends to an ane_text reports a failure through ane_text_status().
#pragma once

#include "ane_train/base/text.h"

enum { ANE_UTF8_LONGEST = 4, ANE_REPLACEMENT_CHARACTER = 0xFFFD };

typedef enum { ANE_UTF8, ANE_UTF16_LITTLE, ANE_UTF16_BIG } ane_encoding;

// Reads the character that starts `text` into *code, and returns its size in bytes. If it is not
// valid UTF-8, this returns 0 and *code is the first byte. `length` is at least 1.
size_t ane_utf8_decode(const char *text, size_t length, uint32_t *code);
// Writes one character, without a NUL, and returns its size in bytes.
size_t ane_utf8_encode(uint32_t code, char *out);
// Appends one character as UTF-8.
void ane_utf8_append(ane_text *out, uint32_t code);
bool ane_utf8_valid(const char *text, size_t length);
// Returns how many columns of a terminal the text fills. A byte that is not UTF-8 fills one.
size_t ane_utf8_width(const char *text, size_t length);
// Appends `text`, taking any byte that is not UTF-8 as Windows-1252, which Excel saves by default.
void ane_utf8_repair(const char *text, size_t length, ane_text *out);
// Appends valid UTF-8 in its composed form (NFC), in which "e" and a combining accent are one "é".
void ane_utf8_compose(const char *text, size_t length, ane_text *out);
// Appends valid UTF-8 in its decomposed form (NFD), in which macOS used to store file names.
void ane_utf8_decompose(const char *text, size_t length, ane_text *out);

// Tells the encoding from a file's first bytes, and sets *mark to the size of its byte-order mark.
ane_encoding ane_encoding_detect(const uint8_t *start, size_t size, size_t *mark);
// Appends the whole characters of some UTF-16 as UTF-8, and returns the number of bytes used. Half
// of a surrogate pair becomes the replacement character.
size_t ane_utf16_convert(const uint8_t *bytes, size_t size, ane_encoding encoding, ane_text *out);
// Appends a whole file's bytes, in any of the encodings above, as UTF-8 with no byte-order mark.
void ane_utf8_from_file_bytes(const uint8_t *bytes, size_t size, ane_text *out);
