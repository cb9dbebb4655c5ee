// Writing tensors as PNG files.
#include "datasets/images/decode.h"
#include "tests/support/support.h"

static void colour_images_are_clamped_and_laid_out_as_a_grid(void **state) {
    (void)state;
    // These are three images of one row and two columns, channel by channel.
    const float values[3][3][2] = {
        {{1, 0}, {0, 1}, {0, 0}}, {{2, -1}, {NAN, 0.2f}, {0.4f, 0.6f}}, {{0, 1}, {0, 1}, {1, 1}}};
    const uint8_t expected[2][4][3] = {{{255, 0, 0}, {0, 255, 0}, {255, 0, 102}, {0, 51, 153}},
                                       {{0, 0, 255}, {255, 255, 255}, {0, 0, 0}, {0, 0, 0}}};
    const char *path = temp_path("grid.png");
    assert_ok(ane_image_save(path, (const float *)values, ANE_SHAPE(3, 3, 1, 2)));
    ane_bytes file;
    ane_image_bitmap picture;
    file.data = (uint8_t *)read_file(path, &file.size);
    assert_ok(ane_image_bitmap_decode(path, file, &picture));
    assert_true(picture.height == 2 && picture.width == 4 && picture.channels == 4);
    for (int i = 0; i < 8; i++)  // The decoder has put an alpha after each colour.
        assert_memory_equal((uint8_t *)picture.pixels + 4 * i, expected[i / 4][i % 4], 3);
    // Our decoder skips checksums, but others do not. Every PNG ends with these bytes.
    assert_memory_equal(file.data + file.size - 8, "IEND\xAE\x42\x60\x82", 8);
    free(picture.pixels);
    free(file.data);

    assert_fails(ane_image_save(path, (const float *)values, ANE_SHAPE(2, 3, 3)), ANE_E_ARGUMENT,
                 "[2, 3, 3]");
    assert_fails(ane_image_save(path, (const float *)values, ANE_SHAPE(18)), ANE_E_ARGUMENT,
                 "[18]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colour_images_are_clamped_and_laid_out_as_a_grid)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
