// An input is a .npz archive.
#include <zip.h>

#include "ane_train/base/file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_data_options options = ane_data_options_default();
    options.split = size % 4 ? ANE_SPLIT_TRAIN : ANE_SPLIT_TEST;
    options.scale_large_values = true;
    fuzz_data_set(fuzz_file("arrays.npz", data, size), options);
    return 0;
}

// Packs the same array under each of the names, which end in NULL.
static void seed(const char *const *names, int method) {
    ane_bytes array, archive;
    const char *path = fuzz_file("seed", "", 0);
    fuzz_check(!ane_array_save(path, (float[]){0, 300}, ANE_SHAPE(2, 1)));
    fuzz_check(!ane_file_read(path, 1000, &array));
    zip_t *zip = zip_open(path, ZIP_TRUNCATE, NULL);
    for (size_t i = 0; names[i]; i++) {
        fuzz_check(
            zip_file_add(zip, names[i], zip_source_buffer(zip, array.data, array.size, 0), 0) >= 0);
        fuzz_check(!zip_set_file_compression(zip, i, method, 0));
    }
    fuzz_check(!zip_close(zip) && !ane_file_read(path, 10000, &archive));
    ane_data *data;
    fuzz_check(!ane_data_open(path, ANE_SPLIT_TRAIN, &data));
    ane_data_free(data);
    fuzz_seed(archive.data, archive.size);
    ane_bytes_free(&archive);
    ane_bytes_free(&array);
}

void fuzz_seeds(void) {
    seed((const char *[]){"arr_0.npy", "arr_1.npy", NULL}, ZIP_CM_STORE);
    seed((const char *[]){"x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy", NULL},
         ZIP_CM_DEFLATE);
}
