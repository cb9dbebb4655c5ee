// An input is a file of labels, whose size is its first byte, and then a file of images.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size || data[0] >= size) return 0;
    size_t labels = data[0];
    ane_data_options options = ane_data_options_default();
    options.transpose = size % 8 == 0;
    fuzz_file("labels.idx", data + 1, labels);
    fuzz_data_set(fuzz_file("images.idx", data + 1 + labels, size - 1 - labels), options);
    return 0;
}

#define SEED(bytes) fuzz_seed(bytes, sizeof(bytes) - 1)
#define TWO_LABELS "\12\0\0\10\1\0\0\0\2\1\0"

void fuzz_seeds(void) {
    SEED(TWO_LABELS "\0\0\10\3\0\0\0\2\0\0\0\3\0\0\0\3\0\0\0\0\377\0\0\0\0\0\0\0\0\200\0\0\0\0");
    SEED(TWO_LABELS "\0\0\15\2\0\0\0\2\0\0\0\1\77\200\0\0\300\0\0\0");
    SEED("\20\0\0\15\1\0\0\0\2\77\300\0\0\300\0\0\0\0\0\13\2\0\0\0\2\0\0\0\1\377\376\0\7");
    // Two rows of one byte, gzipped without compression.
    SEED(TWO_LABELS
         "\37\213\10\0\0\0\0\0\4\3\1\16\0\361\377\0\0\10\2\0\0\0\2\0\0\0\1\5\6"
         "\226\234\222\215\16\0\0\0");
}
