// Writes a tensor as a PNG. Several images are laid out as a grid, with no gaps.
#include <math.h>
#include <zlib.h>

#include "ane_train/base/file.h"
#include "ane_train/graph/graph.h"

enum { MAX_VALUES = 1 << 28, GREY = 0, COLOUR = 2 };

typedef struct {
    size_t images, channels, height, width;  // These are the tensor's dimensions.
    size_t across, down;                     // The grid has this many images each way.
    size_t line;  // A line of the PNG has this many bytes: a 0 for "not filtered", then its pixels.
} image_grid;

static void fill_lines(const image_grid *grid, const float *values, uint8_t *lines) {
    for (size_t image = 0; image < grid->images; image++)
        for (size_t channel = 0; channel < grid->channels; channel++)
            for (size_t y = 0; y < grid->height; y++) {
                uint8_t *row = lines + (image / grid->across * grid->height + y) * grid->line + 1;
                row += image % grid->across * grid->width * grid->channels + channel;
                for (size_t x = 0; x < grid->width; x++)
                    row[x * grid->channels] = (uint8_t)lroundf(255 * fminf(fmaxf(*values++, 0), 1));
            }
}

static void put_big_endian(uint8_t *bytes, size_t value) {
    for (int i = 0; i < 4; i++) bytes[i] = (uint8_t)(value >> (24 - 8 * i));
}

static void append_chunk(ane_text *file, const char *type, const uint8_t *data, size_t size) {
    uint8_t length[4], checksum[4];
    put_big_endian(length, size);
    put_big_endian(checksum, crc32(crc32(0, (const uint8_t *)type, 4), data, (uInt)size));
    ane_text_append(file, length, 4);
    ane_text_append(file, type, 4);
    ane_text_append(file, data, size);
    ane_text_append(file, checksum, 4);
}

static ane_status append_png(ane_text *file, const image_grid *grid, const float *values) {
    uLong size = grid->line * grid->down * grid->height, packed_size = compressBound(size);
    uint8_t *lines = ane_alloc(size + packed_size, 1);
    if (!lines) return ANE_E_MEMORY;
    fill_lines(grid, values, lines);
    bool packed = compress(lines + size, &packed_size, lines, size) == Z_OK;
    uint8_t header[13] = {[8] = 8, [9] = grid->channels == 1 ? GREY : COLOUR};
    put_big_endian(header, grid->across * grid->width);
    put_big_endian(header + 4, grid->down * grid->height);
    ane_text_append(file, "\x89PNG\r\n\x1a\n", 8);
    append_chunk(file, "IHDR", header, sizeof header);
    append_chunk(file, "IDAT", lines + size, packed_size);
    append_chunk(file, "IEND", header, 0);
    free(lines);
    if (!packed) return ane_fail_memory();
    return ane_text_status(file);
}

ane_status ane_image_save(const char *path, const float *values, ane_shape shape) {
    ANE_REQUIRE(path);
    ANE_REQUIRE(values);
    size_t count = ane_shape_count(shape), dims[4] = {1, 1, 1, 1};
    bool valid = shape.rank >= 2 && shape.rank <= 4 && count > 0 && count <= MAX_VALUES;
    for (int i = 0; valid && i < shape.rank; i++) dims[4 - shape.rank + i] = (size_t)shape.dims[i];
    if (!valid || (dims[1] != 1 && dims[1] != 3))
        return ane_fail(ANE_E_ARGUMENT,
                        "cannot write %s: %s is not [images, 1 or 3 channels, height, width] with "
                        "at most %d values",
                        path, ane_shape_print(shape).text, MAX_VALUES);
    size_t across = (size_t)ceil(sqrt((double)dims[0]));
    image_grid grid = {dims[0],
                       dims[1],
                       dims[2],
                       dims[3],
                       across,
                       (dims[0] + across - 1) / across,
                       1 + across * dims[3] * dims[1]};
    ane_text file = {0};
    ane_status status = append_png(&file, &grid, values);
    if (!status) status = ane_file_replace(path, file.data, file.length);
    ane_text_free(&file);
    return status;
}
