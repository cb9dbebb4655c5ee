// Image folders, and photos for a model of digits.
#include <unistd.h>

#include "ane_train/base/random.h"
#include "ane_train/base/text.h"
#include "tests/datasets/helpers.h"

static const char *make_grey(const char *name, int side, uint8_t value) {
    uint8_t pixels[16 * 16];
    return make_png(name, side, side, 1, 8, memset(pixels, value, sizeof pixels));
}

static ane_data *open_picture(const char *path) {
    ane_data_options options = ane_data_options_default();
    options.for_prediction = true;
    return open_with(path, options);
}

static void classes_are_sorted_and_matched_by_name(void **state) {
    (void)state;
    make_grey("pets/train/dog/1.png", 8, 51);
    make_grey("pets/train/cat/more/1.PNG", 8, 102);
    make_grey("pets/train/.ipynb_checkpoints/1.png", 8, 0);
    make_text("pets/train/cat/._1.png", "resource fork");
    make_text("pets/train/bird/.DS_Store", "");
    make_text("pets/train/dog/notes.txt", "");
    make_grey("pets/val/dog/1.png", 16, 51);
    ane_data_options test = ane_data_options_default();
    test.split = ANE_SPLIT_TEST;
    ane_data *train = open_data(temp_path("pets")), *held = open_with(temp_path("pets"), test);
    assert_int_equal(ane_data_describe(train)->samples, 2);
    assert_int_equal(ane_data_describe(train)->outputs, 2);
    assert_contains(ane_data_describe(train)->notes, "\"bird\" has no images");
    assert_contains(ane_data_origin(train, 1), "dog/1.png");
    assert_int_equal(target_of(held, 0), 1);
    assert_near(value_of(held, 0, 63), 0.2, 1e-7);
    make_grey("pets/val/eel/1.png", 8, 0);
    assert_refused_with(temp_path("pets"), test, ANE_E_FORMAT, "\"eel\"");
    ane_data_free(held);
    ane_data_free(train);
}

// The stored picture is an L of 16x24, dark only in its top right 8x16.
static const char *tagged_letter(int orientation, bool big_endian) {
    char big[] = "\377\330\377\341\0\36Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0";
    char little[] = "\377\330\377\341\0\36Exif\0\0II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0?\0\0\0";
    char *tag = big_endian ? big : little;
    tag[big_endian ? 31 : 30] = (char)orientation;
    size_t size;
    char *jpeg = read_file(copy_picture("letter.jpg", "letter.jpg"), &size);
    ane_text file = {0};
    ane_text_append(&file, tag, sizeof big - 1);
    ane_text_append(&file, jpeg + 2, size - 2);
    const char *path = make_file("letter.jpg", file.data, file.length);
    ane_text_free(&file);
    free(jpeg);
    return path;
}

static void exif_turns_pictures_upright(void **state) {
    (void)state;
    // Where the stored top right corner shows: 0 top left, 1 top right, 2 and 3 below them.
    static const int dark_corner[] = {1, 1, 0, 2, 3, 2, 3, 1, 0, 1};
    for (int i = 0; i < 20; i++) {
        int orientation = i / 2;  // 0 and 9 are damaged.
        ane_data *data = open_picture(tagged_letter(orientation, i % 2));
        size_t width = orientation >= 5 && orientation <= 8 ? 24 : 16, area = 16 * 24;
        assert_int_equal(ane_data_describe(data)->shape.dims[2], width);
        size_t corners[] = {0, width - 1, area - width, area - 1};
        for (int corner = 0; corner < 4; corner++)
            assert_near(value_of(data, 0, corners[corner]), corner != dark_corner[orientation],
                        0.05);
        ane_data_free(data);
    }
}

static void transparency_is_white_and_deep_files_use_their_range(void **state) {
    (void)state;
    make_png("depths/a/1.png", 2, 1, 4, 8, (uint8_t[]){0, 0, 0, 0, 0, 0, 0, 204});
    make_png("depths/a/2.png", 2, 1, 1, 16, (uint8_t[]){0, 255, 0, 51});
    make_png("depths/a/3.png", 2, 1, 1, 16, (uint8_t[]){255, 255, 51, 51});
    make_png("depths/a/4.png", 2, 1, 1, 8, (uint8_t[]){255, 51});
    ane_data *data = open_data(temp_path("depths"));
    for (size_t i = 0; i < 4; i++) {
        assert_near(value_of(data, i, 0), 1, 0);
        assert_near(value_of(data, i, 1), 0.2, 1e-7);
    }
    ane_data_free(data);
}

static void every_kind_of_file_gets_the_same_channels(void **state) {
    (void)state;
    copy_picture("kinds/a/1.jpg", "cmyk.jpg");
    copy_picture("kinds/a/2.png", "palette.png");
    copy_picture("kinds/a/3.bmp", "plain.bmp");
    copy_picture("kinds/a/4.gif", "plain.gif");
    copy_picture("kinds/b/5.png", "one-bit.png");
    ane_data *data = open_data(temp_path("kinds"));
    for (size_t i = 0; i < 5; i++) {
        assert_near(value_of(data, i, 0), i < 4 ? 200 / 255.0 : 1, 0.03);
        assert_near(value_of(data, i, 2 * 64), i < 4 ? 40 / 255.0 : 1, 0.03);
    }
    ane_data_free(data);
    const char *photo = make_file("kinds/b/photo.jpg", "\0\0\0\30ftypheic\0\0\0\0", 16);
    assert_refused(temp_path("kinds"),
                   "photo.jpg: expected a PNG, JPEG, BMP, GIF or PNM image, found a HEIC");
    assert_int_equal(remove(photo), 0);
    assert_int_equal(truncate(temp_path("kinds/a/3.bmp"), 100), 0);
    assert_refused(temp_path("kinds"), "3.bmp: the image is cut short");
    size_t size;
    free(read_file(temp_path("kinds/a/1.jpg"), &size));
    assert_int_equal(truncate(temp_path("kinds/a/1.jpg"), (off_t)size - 3), 0);
    assert_refused(temp_path("kinds"), "1.jpg: the image is cut short");
}

static void a_pnm_is_read_by_its_own_header(void **state) {
    (void)state;
    ane_data *data = open_picture(make_text("few.pgm", "P5\n# 4 bits\n3 1\n15\n\3\17\100"));
    assert_near(value_of(data, 0, 0), 0.2, 1e-6);
    assert_near(value_of(data, 0, 1), 1, 1e-6);
    assert_near(value_of(data, 0, 2), 1, 1e-6);
    ane_data_free(data);
    make_text("short/a/1.pgm", "P5\n# A comment as long as the pixels\n2 2\n255\nabc");
    assert_refused(temp_path("short"), "1.pgm: the image is cut short");
    make_text("short/a/1.pgm", "P5 4294967297 1 255 a");
    assert_refused(temp_path("short"), "1.pgm: the image is damaged");
}

// Such a table may come before the frame, or between scans.
static void a_jpeg_with_too_many_huffman_codes_is_refused(void **state) {
    (void)state;
    enum { CODES = 16 * 255, LENGTH = 2 + 17 + CODES };
    uint8_t table[2 + LENGTH] = {0xFF, 0xC4, LENGTH >> 8, LENGTH & 0xFF};
    memset(table + 5, 255, 16);
    size_t size;
    char *jpeg = read_file(copy_picture("letter.jpg", "letter.jpg"), &size);
    for (size_t at = 2; at < size; at += size - 4) {
        ane_text file = {0};
        ane_text_append(&file, jpeg, at);
        ane_text_append(&file, (const char *)table, sizeof table);
        ane_text_append(&file, jpeg + at, size - at);
        make_file("codes/a/1.jpg", file.data, file.length);
        ane_text_free(&file);
        assert_refused(temp_path("codes"), "1.jpg: the image is damaged");
    }
    free(jpeg);
}

static void threads_do_not_change_the_result(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        char name[32];
        snprintf(name, sizeof name, "many/%d/%d.png", i % 12, i);
        make_grey(name, 4 + i % 12, (uint8_t)i);
    }
    ane_data_options options = ane_data_options_default();
    options.threads = 1;
    ane_data *one = open_with(temp_path("many"), options);
    options.threads = 5;
    ane_data *five = open_with(temp_path("many"), options);
    assert_true(ane_data_describe(one)->fingerprint == ane_data_describe(five)->fingerprint);
    assert_string_equal(ane_data_describe(one)->class_names[10], "10");
    ane_data_free(five);
    ane_data_free(one);
}

enum { WIDTH = 400, HEIGHT = 300 };

// One stroke for each digit, as x and y in a box of about 60x100.
static const struct {
    int digit, points, at[8][2];
} drawings[] = {
    {0, 8, {{30, 0}, {5, 25}, {0, 70}, {22, 100}, {50, 80}, {60, 30}, {48, 4}, {30, 0}}},
    {1, 2, {{36, 0}, {24, 100}}},
    {3, 8, {{5, 6}, {45, 0}, {55, 22}, {22, 46}, {58, 62}, {54, 90}, {25, 100}, {0, 90}}},
    {7, 3, {{0, 4}, {66, 0}, {28, 100}}},
};

// A thin line, off centre, with a speck far from it.
static void draw(size_t drawing, uint8_t ink[HEIGHT][WIDTH]) {
    memset(ink, 0, HEIGHT * WIDTH);
    for (int i = 1; i < drawings[drawing].points; i++) {
        const int *from = drawings[drawing].at[i - 1], *to = drawings[drawing].at[i];
        for (int step = 0; step <= 200; step++) {
            int x = 270 + (from[0] * (200 - step) + to[0] * step) * 3 / 400;
            int y = 20 + (from[1] * (200 - step) + to[1] * step) * 3 / 400;
            for (int row = 0; row < 3; row++) memset(&ink[y + row][x], 160, 3);
        }
    }
    for (int row = 0; row < 3; row++) memset(&ink[270 + row][20], 255, 3);
}

static const char *photograph(size_t drawing, bool transparent) {
    static uint8_t ink[HEIGHT][WIDTH], pixels[HEIGHT * WIDTH * 2];
    draw(drawing, ink);
    memset(pixels, 0, sizeof pixels);
    for (int i = 0; i < WIDTH * HEIGHT; i++) {
        int x = i % WIDTH, y = i / WIDTH;
        double light = (x + y > 400 ? 130 : 230) - 0.1 * x + 8 * ane_random_uniform(1, i);
        if (transparent)
            pixels[2 * i + 1] = ink[y][x];
        else
            pixels[i] = (uint8_t)(light * (255 - ink[y][x]) / 255);
    }
    return make_png("photo.png", WIDTH, HEIGHT, transparent ? 2 : 1, 8, pixels);
}

static void a_model_of_digits_reads_photos(void **state) {
    (void)state;
    ane_data *digits = open_data("sample");
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_CPU;
    config.threads = 1;
    config.epochs = 8;
    ane_trainer *trainer;
    assert_ok(ane_trainer_create(digits, &config, &trainer));
    assert_ok(ane_trainer_fit(trainer, NULL, NULL, NULL));
    for (size_t i = 0; i < 2 * sizeof drawings / sizeof *drawings; i++) {
        ane_data *photo = open_with(photograph(i / 2, i % 2), under_schema_of(digits, true));
        float probabilities[10];
        assert_ok(ane_model_predict(ane_trainer_model(trainer), photo, probabilities, 10));
        assert_near(probabilities[drawings[i / 2].digit], 1, 0.5);
        assert_contains(ane_data_describe(photo)->notes, "Inverted");
        assert_contains(ane_data_describe(photo)->notes, "Thickened");
        ane_data_free(photo);
    }
    ane_trainer_free(trainer);
    ane_data_free(digits);
}

static void what_looks_right_already_is_left_alone(void **state) {
    (void)state;
    ane_data *digits = open_data("sample");
    uint8_t pixels[784];
    for (size_t i = 0; i < 784; i++) pixels[i] = (uint8_t)lroundf(value_of(digits, 0, i) * 255);
    ane_data *same =
        open_with(make_png("same.png", 28, 28, 1, 8, pixels), under_schema_of(digits, true));
    for (size_t i = 0; i < 784; i++) assert_near(value_of(same, 0, i), value_of(digits, 0, i), 0);
    assert_string_equal(ane_data_describe(same)->notes, "");
    ane_data *blank = open_with(make_grey("blank.png", 16, 200), under_schema_of(digits, true));
    assert_contains(ane_data_describe(blank)->notes, "Found no figure");

    // Training images that are no figures on a plain ground ask for scaling alone.
    make_grey("scenes/a/1.png", 8, 120);
    ane_data *scenes = open_data(temp_path("scenes"));
    ane_data *photo = open_with(photograph(0, false), under_schema_of(scenes, true));
    assert_string_equal(ane_data_describe(photo)->notes, "Scaled to 8x8 pixels.\n");
    ane_data_free(photo);
    ane_data_free(scenes);
    ane_data_free(blank);
    ane_data_free(same);
    ane_data_free(digits);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(classes_are_sorted_and_matched_by_name),
        cmocka_unit_test(exif_turns_pictures_upright),
        cmocka_unit_test(transparency_is_white_and_deep_files_use_their_range),
        cmocka_unit_test(every_kind_of_file_gets_the_same_channels),
        cmocka_unit_test(a_pnm_is_read_by_its_own_header),
        cmocka_unit_test(a_jpeg_with_too_many_huffman_codes_is_refused),
        cmocka_unit_test(threads_do_not_change_the_result),
        cmocka_unit_test(a_model_of_digits_reads_photos),
        cmocka_unit_test(what_looks_right_already_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
