#include "tests/datasets/helpers.h"

#include <zlib.h>

#include "ane_train/base/file.h"
#include "ane_train/base/text.h"

const char *make_file(const char *name, const void *bytes, size_t size) {
    const char *path = temp_path(name);
    char *folder = ane_strndup(path, (size_t)(strrchr(path, '/') - path));
    assert_ok(ane_folder_create(folder));
    free(folder);
    write_file(path, bytes, size);
    return path;
}

const char *make_text(const char *name, const char *text) {
    return make_file(name, text, strlen(text));
}

const char *make_gzip(const char *name, const void *bytes, size_t size) {
    const char *path = make_text(name, "");
    gzFile file = gzopen(path, "wb");
    assert_int_equal(gzwrite(file, bytes, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
    return path;
}

static void append_big_endian(ane_text *file, size_t value) {
    uint8_t bytes[] = {value >> 24, value >> 16, value >> 8, value};
    ane_text_append(file, bytes, sizeof bytes);
}

const char *make_idx(const char *name, const uint32_t *dims, const uint8_t *items, bool gzipped) {
    size_t rank = 0, count = 1;
    while (dims[rank]) count *= dims[rank++];
    ane_text file = {0};
    append_big_endian(&file, 0x800 + rank);
    for (size_t i = 0; i < rank; i++) append_big_endian(&file, dims[i]);
    if (items) ane_text_append(&file, items, count);
    const char *path = (gzipped ? make_gzip : make_file)(name, file.data, file.length);
    ane_text_free(&file);
    return path;
}

static void append_chunk(ane_text *file, const char *name, const void *bytes, size_t size) {
    append_big_endian(file, size);
    ane_text_append(file, name, 4);
    ane_text_append(file, bytes, size);
    append_big_endian(file, crc32(0, (uint8_t *)file->data + file->length - size - 4, size + 4));
}

const char *make_png(const char *name, int width, int height, int channels, int bits,
                     const uint8_t *pixels) {
    static const uint8_t colour_types[] = {0, 0, 4, 2, 6};
    ane_text file = {0}, header = {0}, rows = {0};
    append_big_endian(&header, width);
    append_big_endian(&header, height);
    ane_text_append(&header, (uint8_t[]){bits, colour_types[channels], 0, 0, 0}, 5);
    size_t row = (size_t)width * channels * bits / 8;
    for (int y = 0; pixels && y < height; y++) {
        ane_text_append(&rows, "", 1);
        ane_text_append(&rows, pixels + y * row, row);
    }
    uLongf size = compressBound(rows.length);
    uint8_t *packed = ane_alloc(size, 1);
    assert_int_equal(compress2(packed, &size, (uint8_t *)rows.data, rows.length, 0), Z_OK);
    ane_text_append(&file, "\x89PNG\r\n\x1A\n", 8);
    append_chunk(&file, "IHDR", header.data, header.length);
    append_chunk(&file, "IDAT", packed, size);
    append_chunk(&file, "IEND", "", 0);
    const char *path = make_file(name, file.data, file.length);
    free(packed);
    ane_text_free(&rows);
    ane_text_free(&header);
    ane_text_free(&file);
    return path;
}

const char *copy_picture(const char *name, const char *picture) {
    size_t size;
    char *source = ane_format(SOURCE_DIR "/tests/datasets/pictures/%s", picture);
    char *bytes = read_file(source, &size);
    const char *path = make_file(name, bytes, size);
    free(bytes);
    free(source);
    return path;
}

ane_data *open_with(const char *path, ane_data_options options) {
    ane_data *data;
    assert_ok(ane_data_open_with(path, &options, &data));
    return data;
}

ane_data *open_data(const char *path) {
    return open_with(path, ane_data_options_default());
}

ane_data_options under_schema_of(const ane_data *data, bool for_prediction) {
    ane_data_options options = ane_data_options_default();
    options.schema = ane_data_describe(data)->schema;
    options.for_prediction = for_prediction;
    return options;
}

float value_of(const ane_data *data, size_t sample, size_t index) {
    size_t count = ane_shape_count(ane_data_describe(data)->shape);
    float *x = ane_alloc(count, sizeof *x);
    assert_true(x && index < count);
    assert_ok(ane_data_read(data, sample, x, NULL));
    float value = x[index];
    free(x);
    return value;
}

float target_of(const ane_data *data, size_t sample) {
    float target[64] = {NAN};
    assert_ok(ane_data_read(data, sample, NULL, target));
    return target[0];
}

uint64_t fingerprint_of(const char *path) {
    ane_data *data = open_data(path);
    uint64_t fingerprint = ane_data_describe(data)->fingerprint;
    ane_data_free(data);
    return fingerprint;
}

void assert_noted(const ane_data *data, const char *part) {
    const char *notes = ane_data_describe(data)->notes;
    if (!strstr(notes, part)) fail_msg("the notes lack \"%s\":\n%s", part, notes);
}

void assert_values(const ane_data *data, size_t sample, const float *expected, size_t count) {
    assert_int_equal(ane_shape_count(ane_data_describe(data)->shape), count);
    for (size_t i = 0; i < count; i++) assert_near(value_of(data, sample, i), expected[i], 1e-6);
}
