#include "datasets/images/decode.h"

#include <string.h>

#include "datasets/files/stream.h"
#include "datasets/images/exif.h"
#include "datasets/images/header_check.h"
#include "datasets/size_limits.h"

// Blocks are capped, since stb_image would let a small PNG's data grow without bound.
static _Thread_local size_t largest_block;
static _Thread_local bool out_of_memory;

static void *resize_block(void *block, size_t size) {
    if (size > largest_block) return NULL;
    void *resized = block ? realloc(block, size) : ane_alloc(size, 1);
    out_of_memory = out_of_memory || !resized;
    return resized;
}

#define STBI_MALLOC(size) resize_block(NULL, size)
#define STBI_REALLOC(block, size) resize_block(block, size)
#define STBI_FREE(block) free(block)
#define STBI_ASSERT(condition) ((void)0)
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_ONLY_PNM
#ifndef __clang_analyzer__  // The analyser is to check our code, and not stb_image's.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#endif
// Release 2.27 declares this function under one name and defines it under another.
#define stbi__unpremultiply_on_load_thread stbi_set_unpremultiply_on_load_thread
#include <stb_image.h>

enum { SPARE_BYTES = 1 << 20 };

static size_t pixel_bytes(const ane_image_bitmap *bitmap) {
    return (size_t)bitmap->width * (size_t)bitmap->height * (size_t)bitmap->channels *
           (bitmap->sixteen_bits ? 2 : 1);
}

static ane_status probe(const char *name, ane_bytes file, ane_image_header_check header,
                        ane_image_bitmap *out) {
    *out = (ane_image_bitmap){0};
    if (header.kind == ANE_IMAGE_NONE)
        return ane_fail(ANE_E_FORMAT, "%s: expected a PNG, JPEG, BMP, GIF or PNM image, found %s",
                        name, ane_data_format_phrase(file.data, file.size));
    if (header.damaged) return ane_fail(ANE_E_FORMAT, "%s: the image is damaged", name);
    if (header.cut_short) return ane_fail(ANE_E_FORMAT, "%s: the image is cut short", name);
    largest_block = SPARE_BYTES;
    out_of_memory = false;
    int size = (int)file.size;
    bool known = stbi_info_from_memory(file.data, size, &out->width, &out->height, &out->channels);
    if (out_of_memory) return ane_fail_memory();
    if (!known || out->width < 1 || !out->height || out->height == INT32_MIN)
        return ane_fail(ANE_E_FORMAT,
                        "%s: the image is damaged, of a rare kind, or over the limit of "
                        "%d megapixels",
                        name, ANE_DATA_MAX_IMAGE_PIXELS / 1000000);
    out->height = abs(out->height);  // It is negative in a BMP that is stored from the top.
    out->sixteen_bits = stbi_is_16_bit_from_memory(file.data, size);
    ANE_TRY(ane_image_orientation(file.data, file.size, &out->orientation));
    if (ANE_MAX(out->width, out->height) <= ANE_DATA_MAX_IMAGE_SIDE &&
        out->width * out->height <= ANE_DATA_MAX_IMAGE_PIXELS &&
        pixel_bytes(out) <= ANE_DATA_MAX_IMAGE_BYTES)
        return ANE_OK;
    return ane_fail(
        ANE_E_FORMAT,
        "%s: the image is %dx%d, over the limit of %d megapixels, %d on a side or %d MB", name,
        out->width, out->height, ANE_DATA_MAX_IMAGE_PIXELS / 1000000, ANE_DATA_MAX_IMAGE_SIDE,
        ANE_DATA_MAX_IMAGE_BYTES >> 20);
}

ane_status ane_image_bitmap_probe(const char *name, ane_bytes file, ane_image_bitmap *out) {
    return probe(name, file, ane_image_check_header(file), out);
}

// Cameras and scanners put 8 to 14 bits into 16, so white is the top of the range that is used.
static float find_white(const ane_image_bitmap *bitmap) {
    const uint16_t *values = bitmap->pixels;
    size_t channels = (size_t)bitmap->channels, colours = channels < 3 ? 1 : 3;
    unsigned bits = 0, white = UINT8_MAX;
    for (size_t i = 0; bitmap->sixteen_bits && i < pixel_bytes(bitmap) / 2; i += channels)
        for (size_t c = 0; c < colours; c++) bits |= values[i + c];
    while (white < bits) white = white << 2 | 3;
    return (float)white;
}

ane_status ane_image_bitmap_decode(const char *name, ane_bytes file, ane_image_bitmap *out) {
    ane_image_header_check header = ane_image_check_header(file);
    ANE_TRY(probe(name, file, header, out));
    if (out->sixteen_bits && header.kind == ANE_IMAGE_PNM)
        return ane_fail(ANE_E_FORMAT, "%s: 16 bits are read from PNG only; convert it", name);
    enum { BLOCK_SIDE = 32, MOST_BYTES_A_PIXEL = 16 };
    largest_block = (size_t)(out->width + BLOCK_SIDE) * (size_t)(out->height + BLOCK_SIDE) *
                        MOST_BYTES_A_PIXEL +
                    2 * file.size + SPARE_BYTES;
    // Asking for alpha brings out a PNG's transparent colour, which its header does not show.
    bool png = header.kind == ANE_IMAGE_PNG;
    int size = (int)file.size, wanted = png ? out->channels + out->channels % 2 : 0;
    if (out->sixteen_bits)
        out->pixels = stbi_load_16_from_memory(file.data, size, &out->width, &out->height,
                                               &out->channels, wanted);
    else
        out->pixels = stbi_load_from_memory(file.data, size, &out->width, &out->height,
                                            &out->channels, wanted);
    if (!out->pixels && out_of_memory) return ane_fail_memory();
    if (!out->pixels) return ane_fail(ANE_E_FORMAT, "%s: the image is damaged or cut short", name);
    if (wanted) out->channels = wanted;
    out->white = header.white ? (float)header.white : find_white(out);
    return ANE_OK;
}
