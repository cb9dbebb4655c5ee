#include "ane_train/base/safetensors.h"
#include "tests/support/support.h"

static ane_status open_made(const char *header, const void *data, size_t size,
                            ane_tensor_file *out) {
    uint64_t length = strlen(header);
    ane_text file = {0};
    ane_text_append(&file, &length, sizeof length);
    ane_text_append(&file, header, length);
    ane_text_append(&file, data, size);
    return ane_tensor_file_parse("made", (ane_bytes){(uint8_t *)file.data, file.length}, out);
}

static void headers_of_every_length_are_padded_with_spaces(void **state) {
    (void)state;
    for (int extra = 0; extra < 8; extra++) {
        const char *note = &"1234567\"\\\n\t\xC3\xA9"[extra], *path = temp_path("padded");
        ane_tensor_writer writer = {0};
        ane_tensor_writer_note(&writer, "note", note);
        fill_uniform(ane_tensor_writer_add(&writer, "a.", "\"b\"", ANE_SHAPE(2, 3)), 6, 1, 1);
        assert_ok(ane_tensor_writer_save(&writer, path));

        ane_tensor_file file;
        assert_ok(ane_tensor_file_open(path, &file));
        assert_string_equal(ane_tensor_file_metadata(&file, "note"), note);
        const ane_file_tensor *tensor = ane_tensor_file_find(&file, "a.\"b\"");
        assert_non_null(tensor);
        assert_int_equal((tensor->data - file.bytes.data) % 8, 0);
        assert_memory_equal(tensor->data, writer.values, 6 * sizeof(float));
        const uint8_t *last = tensor->data - 1;
        while (*last == ' ') last--;
        assert_int_equal(*last, '}');
        ane_tensor_file_close(&file);
        ane_tensor_writer_free(&writer);
    }
}

static void each_float_type_is_read_at_any_alignment(void **state) {
    (void)state;
    const uint8_t data[] = {7, 0x00, 0xC1, 0x20, 0xC0, 0, 0,    0x20, 0xC0,
                            0, 0,    0,    0,    0,    0, 0x04, 0xC0};
    ane_tensor_file file;
    assert_ok(
        open_made("{\"u\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
                  "\"a\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[1,3]},"
                  "\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[3,5]},"
                  "\"c\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[5,9]},"
                  "\"d\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[9,17]}}",
                  data, sizeof data, &file));
    float value;
    for (int i = 0; i < 4; i++) {
        assert_ok(ane_tensor_file_read(&file, &file.tensors[i], &value));
        assert_true(value == -2.5f);
    }
    assert_fails(ane_tensor_file_read(&file, &file.tensors[4], &value), ANE_E_FORMAT, "u is U8");
    ane_tensor_file_close(&file);
}

static void damaged_headers_are_refused(void **state) {
    (void)state;
#define ENTRY(dtype, shape, offsets) \
    "\"w\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
    const char *cases[][2] = {
        {"{" ENTRY("F32", "[3]", "[0,12]") "}", "is the file cut?"},
        {"{" ENTRY("F32", "[1]", "[8,4]") "}", "does not lie within"},
        {"{" ENTRY("F32", "[1]", "[-4,0]") "}", "does not lie within"},
        {"{" ENTRY("F32", "[1]", "[0,8]") "}", "does not fill"},
        {"{" ENTRY("F32", "[2147483647,2147483647,2147483647]", "[0,8]") "}", "does not fill"},
        {"{" ENTRY("F32", "[1e12]", "[0,8]") "}", "no valid shape"},
        {"{" ENTRY("F32", "[1.5]", "[0,4]") "}", "no valid shape"},
        {"{" ENTRY("F99", "[2]", "[0,8]") "}", "no known dtype"},
        {"{" ENTRY("F32", "[1]", "[0,4]") "," ENTRY("F32", "[1]", "[4,8]") "}",
         "two tensors are named w"},
        {"{\"w\":", "not JSON"},
        {"<html>", "not a safetensors file"},
    };
    ane_tensor_file file;
    for (size_t i = 0; i < ANE_LENGTH(cases); i++)
        assert_fails(open_made(cases[i][0], "12345678", 8, &file), ANE_E_FORMAT, cases[i][1]);
    write_file(temp_path("huge"), "\0\0\0\0\0\1\0\0{}", 10);
    assert_fails(ane_tensor_file_open(temp_path("huge"), &file), ANE_E_FORMAT,
                 "1099511627776 bytes");
    write_text(temp_path("model.pt"), "PK\3\4 and so on");
    assert_fails(ane_tensor_file_open(temp_path("model.pt"), &file), ANE_E_FORMAT, ".pt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_of_every_length_are_padded_with_spaces),
        cmocka_unit_test(each_float_type_is_read_at_any_alignment),
        cmocka_unit_test(damaged_headers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
