// An input is a weight file. What can be read from it is written out, and must read back the same.
#include "ane_train/mil/blob.h"
#include "tests/fuzz/fuzz.h"

static void copy_tensor(const ane_mil_blob_tensor *tensor, ane_mil_blob *copy) {
    size_t record;
    ane_mil_blob_tensor again;
    fuzz_check(!ane_mil_blob_add(copy, tensor->type, tensor->bytes, &record));
    memcpy(ane_mil_blob_data(copy, record), tensor->data, tensor->bytes);
    fuzz_check(!ane_mil_blob_read(copy->data, copy->size, record, &again));
    fuzz_check(again.type == tensor->type && again.bytes == tensor->bytes);
    fuzz_check(memcmp(again.data, tensor->data, tensor->bytes) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ane_mil_blob copy = {0};
    ane_mil_blob_tensor tensor;
    size_t found = 0, count;
    for (uint64_t at = ANE_MIL_BLOB_FIRST_RECORD; !ane_mil_blob_read(data, size, at, &tensor);
         found++) {
        fuzz_check(tensor.next > at);
        copy_tensor(&tensor, &copy);
        at = tensor.next;
    }
    fuzz_check(!found || (!ane_mil_blob_count(copy.data, copy.size, &count) && count == found));
    ane_mil_blob_free(&copy);

    // The header's reserved bytes serve as an offset that a text might name.
    uint64_t record;
    if (size < ANE_MIL_BLOB_FIRST_RECORD) return 0;
    memcpy(&record, data + 8, sizeof record);
    if (!ane_mil_blob_read(data, size, record, &tensor)) copy_tensor(&tensor, &copy);
    ane_mil_blob_free(&copy);
    return 0;
}

void fuzz_seeds(void) {
    ane_mil_blob blob = {0};
    static const size_t sizes[] = {6, 64, 0, 130};
    for (size_t i = 0, record; i < ANE_LENGTH(sizes); i++) {
        fuzz_check(!ane_mil_blob_add(&blob, i % 2 ? ANE_MIL_BLOB_FP32 : ANE_MIL_BLOB_FP16, sizes[i],
                                     &record));
        memset(ane_mil_blob_data(&blob, record), 0x3C, sizes[i]);
        fuzz_seed(blob.data, blob.size);
    }
    ane_mil_blob_free(&blob);
}
