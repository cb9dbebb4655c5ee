#include "datasets/images/exif.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int orientation;
    fuzz_check(!ane_image_orientation(data, size, &orientation));
    fuzz_check(orientation >= 1 && orientation <= 8);
    return 0;
}

#define BIG "MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0"
#define LITTLE "II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0\6\0\0\0"
#define SEED(bytes) seed((const uint8_t *)(bytes), sizeof(bytes) - 1)

static void seed(const uint8_t *bytes, size_t size) {
    int orientation;
    fuzz_check(!ane_image_orientation(bytes, size, &orientation) && orientation == 6);
    fuzz_seed(bytes, size);
}

void fuzz_seeds(void) {
    SEED("\377\330\377\340\0\4ab\377\341\0\36Exif\0\0" BIG "\377\332");
    SEED("\377\330\377\377\341\0\36Exif\0\0" LITTLE);
    SEED("\211PNG\r\n\32\n\0\0\0\1IHDRxsums\0\0\0\26eXIf" BIG "sums");
}
