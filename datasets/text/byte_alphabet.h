// A byte-level vocabulary spells each byte as one printable character. The bytes that are printable
// in Latin-1 stand for themselves, and the other 68 are, in order, U+0100 to U+0143.
#pragma once

#include <stdint.h>

static inline uint32_t ane_bpe_character_of_byte(uint8_t byte) {
    if (byte <= 0x20) return 0x100u + byte;
    if (byte >= 0x7F && byte <= 0xA0) return 0x121u + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

// Returns the byte that a character stands for, or -1.
static inline int ane_bpe_byte_of_character(uint32_t code) {
    if (code < 0x100) return ane_bpe_character_of_byte((uint8_t)code) == code ? (int)code : -1;
    if (code <= 0x120) return (int)code - 0x100;
    if (code <= 0x142) return (int)code - 0x121 + 0x7F;
    return code == 0x143 ? 0xAD : -1;
}
