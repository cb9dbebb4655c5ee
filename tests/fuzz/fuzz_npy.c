// An input serves as a lone array, as samples, and as their targets.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_data_options options = ane_data_options_default();
    options.for_prediction = size % 2;
    options.scale_large_values = true;
    fuzz_file("y.npy", data, size);
    const char *path = fuzz_file("x.npy", data, size);
    ane_array *array;
    if (!ane_array_load(path, &array)) fuzz_check(array->count == ane_shape_count(array->shape));
    ane_array_free(array);
    fuzz_data_set(path, options);
    // The input may hold words, which only targets can be.
    static const char two_rows[] = "\0\0\10\2\0\0\0\2\0\0\0\1ab";
    char *labels = strdup(path);
    options.label = labels;
    fuzz_data_set(fuzz_file("rows.idx", two_rows, sizeof two_rows - 1), options);
    free(labels);
    return 0;
}

static void seed(const char *type, const char *order, const char *shape, size_t bytes) {
    char file[512] = "\x93NUMPY\1";
    int length =
        snprintf(file + 10, sizeof file - 10,
                 "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", type, order, shape);
    file[8] = (char)length;
    for (size_t i = 0; i < bytes; i++) file[10 + (size_t)length + i] = (char)(i % 3);
    fuzz_seed(file, 10 + (size_t)length + bytes);
}

void fuzz_seeds(void) {
    seed("<f4", "False", "(2, 3)", 24);
    seed(">i8", "False", "(3,)", 24);
    seed("|u1", "True", "(2, 5, 2, 3)", 60);
    seed("<f2", "False", "(2, 2, 2)", 16);
    seed("<U2", "False", "(2,)", 16);
    seed("|S3", "False", "(2,)", 6);
    seed("|b1", "False", "()", 1);
}
