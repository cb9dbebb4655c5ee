// Images that are read under the schema of a pretrained model.
#include "ane_train/base/memory.h"
#include "datasets/images/resize.h"
#include "tests/datasets/helpers.h"
#include "tests/support/photos.h"

enum { AREA = TINY_RESNET_SIDE * TINY_RESNET_SIDE, VALUES = 3 * AREA };
static const char *const PETS[] = {"cat", "dog", NULL};

static ane_data *open_photos(const char *path) {
    return open_photos_for(temp_path("model"), path, ane_data_options_default());
}

// The caller frees the pixels.
static ane_image_bitmap pattern(int width, int height) {
    uint8_t *pixels = ane_alloc((size_t)width * (size_t)height, 3), *next = pixels;
    assert_non_null(pixels);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < 3; c++) *next++ = (uint8_t)(7 * x * x + y * (31 + x) + 85 * c);
    return (ane_image_bitmap){width, height, 3, .orientation = 1, .pixels = pixels, .white = 255};
}

// The expected bytes are the green channel that Pillow gives.
static void resizing_gives_the_bytes_that_pillow_does(void **state) {
    (void)state;
    static const struct {
        int width, height;
        ane_photo_preprocessing how;
        uint8_t green[16];
    } cases[] = {
        {37,
         23,
         {.crop = 0.8, .interpolation = ANE_PHOTO_BICUBIC},
         {127, 130, 131, 122, 133, 138, 122, 128, 134, 130, 122, 122, 130, 120, 122, 136}},
        {13,
         20,
         {.crop = 0.8, .interpolation = ANE_PHOTO_BILINEAR},
         {89, 121, 113, 135, 143, 124, 117, 128, 164, 120, 126, 133, 88, 143, 129, 122}},
        {3,
         2,
         {.crop = 1, .interpolation = ANE_PHOTO_BICUBIC},
         {83, 86, 94, 106, 92, 96, 104, 116, 111, 114, 122, 135, 120, 124, 132, 145}},
        {37,
         9,
         {.crop = 0.6, .squash = true, .interpolation = ANE_PHOTO_BICUBIC},
         {143, 139, 149, 114, 108, 138, 138, 120, 135, 109, 112, 145, 129, 139, 119, 129}},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_image_bitmap bitmap = pattern(cases[i].width, cases[i].height);
        uint8_t out[3][16];
        assert_ok(ane_image_resize_and_crop(&bitmap, &cases[i].how, ANE_SHAPE(3, 4, 4), out[0]));
        assert_memory_equal(out[1], cases[i].green, 16);
        free(bitmap.pixels);
    }
}

static void a_photo_on_its_side_is_cropped_upright(void **state) {
    (void)state;
    enum { WIDTH = 11, HEIGHT = 18 };
    ane_photo_preprocessing how = {.crop = 0.8, .interpolation = ANE_PHOTO_BICUBIC};
    ane_image_bitmap upright = pattern(WIDTH, HEIGHT), stored = pattern(HEIGHT, WIDTH);
    stored.orientation = 6;  // The stored picture is to be turned clockwise.
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            memcpy((uint8_t *)stored.pixels + 3 * ((WIDTH - 1 - x) * HEIGHT + y),
                   (uint8_t *)upright.pixels + 3 * (y * WIDTH + x), 3);
    uint8_t expected[3 * 6 * 4], actual[3 * 6 * 4];
    assert_ok(ane_image_resize_and_crop(&upright, &how, ANE_SHAPE(3, 6, 4), expected));
    assert_ok(ane_image_resize_and_crop(&stored, &how, ANE_SHAPE(3, 6, 4), actual));
    assert_memory_equal(actual, expected, sizeof actual);
    free(upright.pixels);
    free(stored.pixels);
}

static void every_kind_of_image_is_standardised_by_channel(void **state) {
    (void)state;
    make_png("kinds/a/1.png", 1, 1, 3, 8, (uint8_t[]){51, 51, 51});
    make_png("kinds/a/2.png", 1, 1, 1, 8, (uint8_t[]){51});
    make_png("kinds/a/3.png", 1, 1, 1, 16, (uint8_t[]){0, 51});
    make_png("kinds/a/4.png", 1, 1, 4, 8, (uint8_t[]){0, 0, 0, 204});
    make_text("kinds/a/5.ppm", "P6 1 1 255\n333");
    make_idx("rows/train-images-idx3-ubyte", (uint32_t[]){1, 2, 2, 0}, (const uint8_t *)"3333",
             false);
    make_idx("rows/train-labels-idx1-ubyte", (uint32_t[]){1, 0}, (uint8_t[]){0}, false);
    ane_data_options predicting = ane_data_options_default();
    predicting.for_prediction = true;
    ane_data *sets[] = {
        open_photos(temp_path("kinds")), open_photos(temp_path("rows")),
        open_photos_for(temp_path("model"), temp_path("kinds/a/1.png"), predicting)};
    static const double expected[] = {(0.2 - 0.5) / 0.2, (0.2 - 0.4) / 0.25, (0.2 - 0.3) / 0.1};
    for (size_t set = 0; set < ANE_LENGTH(sets); set++) {
        for (size_t i = 0; i < ane_data_describe(sets[set])->samples; i++)
            for (size_t c = 0; c < 3; c++)
                assert_near(value_of(sets[set], i, c * AREA + 17), expected[c], 1e-6);
        assert_noted(sets[set], "cropped to the middle 16x16 pixels");
        assert_near(ane_data_describe(sets[set])->channel_scale[1], 0.25, 0);
        ane_data_free(sets[set]);
    }
}

static void batches_hold_the_photos_of_their_samples(void **state) {
    (void)state;
    ane_data *data = open_photos(make_photos("pets", PETS, 6)), *held;
    assert_ok(ane_data_split(data, 0.25, 1, &held));
    ane_config config = ane_config_default();
    config.batch = 4;
    config.threads = 3;
    config.flip = true;
    ane_loader *loader;
    assert_ok(ane_loader_create(data, &config, &loader));
    int flipped = 0;
    for (int64_t index = 0; index < 6; index++) {
        const ane_batch *batch;
        assert_ok(ane_loader_batch(loader, index, &batch));
        for (int row = 0; row < batch->x.count; row++) {
            float expected[VALUES], label;
            assert_ok(ane_data_read(data, batch->samples[row], expected, &label));
            assert_int_equal(*(const int32_t *)batch->y.rows[row], label);
            assert_true((expected[0] > 0) == (label == 0));
            const float *x = batch->x.rows[row];
            bool mirrored = relative_error(x, expected, VALUES) != 0;
            for (int i = 0; mirrored && i < VALUES; i++)
                assert_near(x[i], expected[i ^ (TINY_RESNET_SIDE - 1)], 0);
            flipped += mirrored;
        }
    }
    assert_between(flipped, 3, 15);
    ane_loader_free(loader);
    ane_data_free(held);
    ane_data_free(data);
}

static void files_are_checked_at_once_and_decoded_later(void **state) {
    (void)state;
    const char *folder = make_photos("later", PETS, 2);
    ane_data *before = open_photos(folder);
    make_text("later/dog/1.ppm", "P6 1 1 255\n333");
    ane_data *after = open_photos(folder);
    assert_true(ane_data_describe(before)->fingerprint != ane_data_describe(after)->fingerprint);
    float x[VALUES];
    assert_fails(ane_data_read(before, 3, x, NULL), ANE_E_IO, "dog/1.ppm: has changed since");
    make_text("later/cat/0.ppm", "P6 9 9 255\n333");
    assert_refused_with(folder, under_schema_of(after, false), ANE_E_FORMAT,
                        "cat/0.ppm: the image is cut short");
    ane_data_free(before);
    ane_data_free(after);
}

static bool stop_at_two(void *calls, const char *work, size_t done, size_t total) {
    assert_string_equal(work, "reading images");
    assert_int_equal(total, 6);
    assert_int_equal(done, (*(size_t *)calls)++);
    return done < 2;
}

static void a_program_can_follow_and_cancel_the_reading(void **state) {
    (void)state;
    size_t calls = 0;
    ane_data_options options = ane_data_options_default();
    options.threads = 1;
    options.on_progress = stop_at_two;
    options.context = &calls;
    assert_refused_with(make_photos("six", PETS, 3), options, ANE_E_IO, "cancelled");
    assert_int_equal(calls, 3);
}

static void classes_replace_a_pretrained_models_and_extend_a_runs(void **state) {
    (void)state;
    ane_data *first = open_photos(make_photos("numbers", (const char *[]){"0", "1", NULL}, 1));
    assert_int_equal(ane_data_describe(first)->outputs, 2);
    ane_data_options options = under_schema_of(first, false);
    options.extend_schema = true;
    options.width = 24;
    ane_data *more = open_with(make_photos("more", (const char *[]){"1", "7", NULL}, 1), options);
    assert_int_equal(ane_data_describe(more)->outputs, 3);
    assert_int_equal(ane_shape_count(ane_data_describe(more)->shape), 3 * 24 * 24);
    ane_data_free(first);
    ane_data_free(more);
}

static int make_model(void **state) {
    (void)state;
    make_tiny_resnet("model");
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizing_gives_the_bytes_that_pillow_does),
        cmocka_unit_test(a_photo_on_its_side_is_cropped_upright),
        cmocka_unit_test(every_kind_of_image_is_standardised_by_channel),
        cmocka_unit_test(batches_hold_the_photos_of_their_samples),
        cmocka_unit_test(files_are_checked_at_once_and_decoded_later),
        cmocka_unit_test(a_program_can_follow_and_cancel_the_reading),
        cmocka_unit_test(classes_replace_a_pretrained_models_and_extend_a_runs),
    };
    return cmocka_run_group_tests(tests, make_model, NULL);
}
