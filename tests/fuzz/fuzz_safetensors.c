// A file must read the same from memory as it does from the disk, a tensor at a time.
#include "ane_train/base/safetensors.h"
#include "tests/fuzz/fuzz.h"

static void compare_tensor(const ane_tensor_file *file, const ane_tensor_file *on_disk, size_t i) {
    const ane_file_tensor *tensor = &file->tensors[i];
    fuzz_check(ane_tensor_file_find(file, tensor->name) == tensor);
    float *values = ane_alloc(2 * tensor->count, sizeof *values), *again = values + tensor->count;
    ane_status status = ane_tensor_file_read(file, tensor, values);
    fuzz_check(status == ANE_OK || status == ANE_E_FORMAT);
    fuzz_check(ane_tensor_file_read(on_disk, &on_disk->tensors[i], again) == status);
    fuzz_check(memcmp(values, again, tensor->count * sizeof *values) == 0);
    free(values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_bytes bytes = {malloc(size ? size : 1), size};
    if (size) memcpy(bytes.data, data, size);
    ane_tensor_file file, on_disk;
    ane_status status = ane_tensor_file_parse("input", bytes, &file);
    fuzz_check(ane_tensor_file_open_header(fuzz_file("input", data, size), &on_disk) == status);
    if (status) return 0;
    fuzz_check(on_disk.count == file.count);
    for (size_t i = 0; i < file.count; i++) compare_tensor(&file, &on_disk, i);
    ane_tensor_file_metadata(&file, "format");
    ane_tensor_file_close(&file);
    ane_tensor_file_close(&on_disk);
    return 0;
}

static void seed(const char *header) {
    uint8_t file[512] = {(uint8_t)strlen(header)};
    snprintf((char *)file + 8, sizeof file - 8, "%s0123456789abcdef", header);
    fuzz_seed(file, 8 + strlen(header) + 16);
}

void fuzz_seeds(void) {
    seed(
        "{\"__metadata__\":{\"format\":\"pt\"},"
        "\"w\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[0,16]}} ");
    seed(
        "{\"a\":{\"dtype\":\"F16\",\"shape\":[3],\"data_offsets\":[0,6]},"
        "\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[6,8]},"
        "\"c\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[8,16]}}");
}
