#include "cli/support/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/support/output.h"

typedef struct {
    const float *values;
    int channels, height, width;
} image_view;

static float block_mean(const image_view *image, int channel, int top, int left, int side) {
    const float *pixels = image->values + (size_t)channel * (size_t)(image->height * image->width);
    float sum = 0, count = 0;
    for (int y = top; y < top + side && y < image->height; y++) {
        for (int x = left; x < left + side && x < image->width; x++) {
            sum += pixels[y * image->width + x];
            count++;
        }
    }
    return sum / count;
}

static void shrink(const image_view *image, size_t count, int largest, cli_picture *out) {
    // Black is 0 and white is 1, unless the image has values outside that range.
    float low = 0, high = 1;
    for (size_t i = 0; i < count; i++) {
        low = fminf(low, image->values[i]);
        high = fmaxf(high, image->values[i]);
    }
    int longer = image->width > image->height ? image->width : image->height;
    int side = (longer + largest - 1) / largest;
    out->width = (image->width + side - 1) / side;
    out->height = (image->height + side - 1) / side;
    for (int y = 0; y < out->height; y++) {
        for (int x = 0; x < out->width; x++) {
            for (int colour = 0; colour < 3; colour++) {
                float mean =
                    block_mean(image, image->channels < 3 ? 0 : colour, y * side, x * side, side);
                out->pixels[y][x][colour] = (uint8_t)lroundf(255 * (mean - low) / (high - low));
            }
        }
    }
}

ane_status cli_picture_read(const ane_data *data, size_t index, int largest, cli_picture *out) {
    const ane_data_info *info = ane_data_describe(data);
    ane_shape shape = info->shape;
    size_t count = ane_shape_count(shape), area = count / (size_t)shape.dims[0];
    float *values = cli_alloc(count, sizeof *values);
    ane_status status = ane_data_read(data, index, values, NULL);
    for (size_t i = 0; info->channel_mean && i < count; i++)
        values[i] = info->channel_mean[i / area] + info->channel_scale[i / area] * values[i];
    image_view image = {values, shape.dims[0], shape.dims[1], shape.dims[2]};
    if (!status) shrink(&image, count, largest, out);
    free(values);
    return status;
}

void cli_picture_print(const cli_picture *picture) {
    static const char shades[] = " .:-=+*#%@";
    char line[2 * CLI_LARGEST_PICTURE + 1] = "";
    memset(line, '-', 2 * (size_t)picture->width);
    const char *edge = cli_format("+%s+\n", line);
    cli_print("%s", edge);
    for (int y = 0; y < picture->height; y++) {
        for (int x = 0; x < picture->width; x++) {
            const uint8_t *pixel = picture->pixels[y][x];
            int grey = (pixel[0] + 2 * pixel[1] + pixel[2]) / 4;
            line[2 * x] = line[2 * x + 1] = shades[grey * (int)(sizeof shades - 1) / 256];
        }
        cli_print("|%s|\n", line);
    }
    cli_print("%s", edge);
}

// Appends 32-bit words, with the lowest byte of each first.
static void add_words(ane_text *file, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < 4 * count; i++)
        ane_text_append(file, &(uint8_t){(uint8_t)(words[i / 4] >> 8 * (i % 4))}, 1);
}

static void add_base64(ane_text *text, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint32_t group = 0;
        for (size_t j = 0; j < 3; j++) group = group << 8 | (i + j < size ? bytes[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            ane_text_append(text, i + j <= size ? &digits[group >> (18 - 6 * j) & 63] : "=", 1);
    }
}

// The format is BMP, because every browser shows it and it needs no compressor.
void cli_picture_add_url(ane_text *text, const cli_picture *picture) {
    enum { PIXELS_AT = 54, INFO_SIZE = 40, ONE_PLANE_OF_24_BITS = 1 | 24 << 16 };
    uint32_t width = (uint32_t)picture->width, height = (uint32_t)picture->height;
    uint32_t padding = width % 4, size = (3 * width + padding) * height;
    const uint32_t header[13] = {PIXELS_AT + size,     0, PIXELS_AT, INFO_SIZE, width, height,
                                 ONE_PLANE_OF_24_BITS, 0, size};
    ane_text file = {0};
    ane_text_printf(&file, "BM");
    add_words(&file, header, ANE_LENGTH(header));
    for (int y = picture->height - 1; y >= 0; y--) {
        for (int x = 0; x < picture->width; x++) {
            const uint8_t *pixel = picture->pixels[y][x];
            ane_text_append(&file, (uint8_t[]){pixel[2], pixel[1], pixel[0]}, 3);
        }
        ane_text_append(&file, "\0\0\0", padding);
    }
    ane_text_printf(text, "data:image/bmp;base64,");
    add_base64(text, (const uint8_t *)cli_string(&file), file.length);
    free(file.data);
}
