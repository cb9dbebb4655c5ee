// An input is an image file, which goes through the header check and then stb_image.
#include "ane_train/base/file.h"
#include "datasets/images/decode.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_PIXELS = 1 << 16 };  // Larger pictures only cost time.

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_bytes file = {(uint8_t *)data, size};
    ane_image_bitmap header, bitmap;
    if (ane_image_bitmap_probe("image", file, &header) ||
        header.width * header.height > MOST_PIXELS)
        return 0;
    if (ane_image_bitmap_decode("image", file, &bitmap)) return 0;
    fuzz_check(bitmap.width == header.width && bitmap.height == header.height);
    fuzz_check(bitmap.channels >= 1 && bitmap.channels <= 4 && bitmap.white > 0);
    size_t bytes =
        (size_t)bitmap.width * bitmap.height * bitmap.channels * (bitmap.sixteen_bits ? 2 : 1);
    (void)((volatile uint8_t *)bitmap.pixels)[bytes - 1];
    free(bitmap.pixels);
    return 0;
}

void fuzz_seeds(void) {
    static const char *const names[] = {"cmyk.jpg",    "letter.jpg", "one-bit.png",
                                        "palette.png", "plain.bmp",  "plain.gif"};
    for (size_t i = 0; i < ANE_LENGTH(names); i++) {
        char path[2048];
        snprintf(path, sizeof path, "%s/tests/datasets/pictures/%s", SOURCE_DIR, names[i]);
        ane_bytes file;
        fuzz_check(!ane_file_read(path, INT32_MAX, &file));
        fuzz_seed(file.data, file.size);
        ane_bytes_free(&file);
    }
    fuzz_seed_text("P5\n# grey\n2 2\n255\nabcd");
    fuzz_seed_text("P6 1 11111111111111111111 255 abc");
}
