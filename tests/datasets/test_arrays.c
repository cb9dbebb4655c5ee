// Tests reading IDX and NumPy files, and the built-in digits.
#include <unistd.h>
#include <zip.h>

#include "ane_train/base/text.h"
#include "tests/datasets/helpers.h"

#define DIMS(...) ((const uint32_t[]){__VA_ARGS__, 0})

static const uint8_t pixels[] = {0, 51, 102, 153, 204, 255, 1, 2, 3, 4, 5, 6}, labels[] = {1, 0};

static void the_built_in_digits_are_balanced(void **state) {
    (void)state;
    for (int split = ANE_SPLIT_TRAIN; split <= ANE_SPLIT_TEST; split++) {
        ane_data *data;
        assert_ok(ane_data_open("sample", split, &data));
        const ane_data_info *info = ane_data_describe(data);
        assert_int_equal(ane_shape_count(info->shape), 784);
        assert_int_equal(info->outputs, 10);
        for (int i = 0; i < 10; i++) assert_int_equal(info->class_counts[i], split ? 100 : 400);
        ane_data_free(data);
    }
}

static void mnist_has_its_published_first_labels(void **state) {
    (void)state;
    ane_data *data = open_data(shared_path("mnist"));
    assert_int_equal(ane_data_describe(data)->samples, 60000);
    static const int first[] = {5, 0, 4, 1, 9};
    for (size_t i = 0; i < 5; i++) assert_int_equal(target_of(data, i), first[i]);
    ane_data_free(data);
}

static void names_may_mix_dots_dashes_and_gzip(void **state) {
    (void)state;
    make_idx("mixed/train-images.idx3-ubyte", DIMS(2, 2, 3), pixels, true);
    make_idx("mixed/train-labels-idx1-ubyte.gz", DIMS(2), (uint8_t[]){2, 0}, false);
    make_idx("mixed/t10k-images-idx3-ubyte.gz", DIMS(1, 2, 3), pixels, true);
    ane_data_options test = ane_data_options_default();
    test.split = ANE_SPLIT_TEST;
    assert_refused_with(temp_path("mixed"), test, ANE_E_IO,
                        "tried t10k-labels-idx1-ubyte and t10k-labels.idx1-ubyte");
    make_idx("mixed/t10k-labels.idx1-ubyte", DIMS(1), labels, false);
    ane_data *train = open_data(temp_path("mixed")), *held = open_with(temp_path("mixed"), test);
    assert_near(value_of(train, 0, 1), 0.2, 1e-7);
    assert_int_equal(target_of(train, 0), 2);
    assert_true(ane_data_describe(train)->has_test_split);
    assert_int_equal(ane_data_describe(held)->outputs, 3);  // The training split has 3.
    assert_int_equal(target_of(held, 0), 1);
    assert_true(fingerprint_of(temp_path("mixed/train-images.idx3-ubyte")) ==
                ane_data_describe(train)->fingerprint);
    ane_data_free(held);
    ane_data_free(train);
}

static void damaged_files_are_named_with_the_cause(void **state) {
    (void)state;
    const char *x = "bad/train-images-idx3-ubyte.gz", *y = "bad/train-labels-idx1-ubyte.gz";
    const char *folder = temp_path("bad");
    make_idx(y, DIMS(2), labels, true);
    make_text(x, "<!DOCTYPE html><title>403</title>");
    assert_refused(folder, "ubyte.gz: expected an IDX or NumPy array, found a web page");
    assert_int_equal(truncate(make_idx(x, DIMS(2, 2, 3), pixels, true), 24), 0);
    assert_refused(folder, "images-idx3-ubyte.gz: the file is cut short");
    assert_int_equal(truncate(make_idx(x, DIMS(2, 2, 3), pixels, false), 20), 0);
    assert_refused(folder, "expected 28 bytes for 2x2x3 values, found 20");
    make_idx(x, DIMS(3, 2, 2), pixels, true);
    assert_refused(folder, "holds 3 samples, but");
    make_idx(x, DIMS(2), labels, true);
    make_idx(y, DIMS(2, 2, 3), pixels, true);
    assert_refused(folder, "swapped");
    make_file(x, "\0\0\10\3\0\0\0\0\0\0\0\34\0\0\0\34", 16);
    assert_refused(folder, "no samples");
}

static void a_wrong_gzip_checksum_is_noticed(void **state) {
    (void)state;
    make_idx("crc/labels.idx", DIMS(2), labels, false);
    size_t size;
    char *bytes = read_file(make_idx("crc/images.idx", DIMS(2, 2, 3), pixels, true), &size);
    bytes[size - 6] ^= 1;
    assert_refused(make_file("crc/images.idx", bytes, size), "gzip data is damaged");
    free(bytes);
}

static void letters_start_at_one_and_lie_transposed(void **state) {
    (void)state;
    uint8_t images[26 * 6] = {0, 51, 102, 153, 204, 255}, letters[26];
    for (int i = 0; i < 26; i++) letters[i] = (uint8_t)(26 - i);
    make_idx("emnist/emnist-letters-train-images-idx3-ubyte", DIMS(26, 2, 3), images, false);
    make_idx("emnist/emnist-letters-train-labels-idx1-ubyte", DIMS(26), letters, false);
    ane_data_options options = ane_data_options_default();
    options.transpose = true;
    ane_data *data = open_with(temp_path("emnist"), options);
    const ane_data_info *info = ane_data_describe(data);
    assert_int_equal(info->outputs, 26);
    assert_string_equal(info->class_names[(int)target_of(data, 0)], "26");
    assert_int_equal(info->shape.dims[1], 3);
    assert_near(value_of(data, 0, 1), 0.6, 1e-7);
    ane_data *again = open_with(temp_path("emnist"), under_schema_of(data, false));
    assert_true(ane_data_describe(again)->fingerprint == info->fingerprint);
    ane_config config = ane_config_default();
    config.model = "linear:10";
    ane_trainer *trainer;
    assert_fails(ane_trainer_create(data, &config, &trainer), ANE_E_ARGUMENT, "26");
    ane_data_free(again);
    ane_data_free(data);
}

static const char *make_npy(const char *name, const char *type, bool fortran, const char *shape,
                            const void *items, size_t size) {
    ane_text file = {0};
    ane_text_append(&file, "\x93NUMPY\1\0\x76\0", 10);
    ane_text_printf(&file, "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }", type,
                    fortran ? "True" : "False", shape);
    ane_text_printf(&file, "%*s", (int)(128 - file.length), "\n");
    ane_text_append(&file, items, size);
    const char *path = make_file(name, file.data, file.length);
    ane_text_free(&file);
    return path;
}

static void assert_array(const char *path, const float *expected, size_t count) {
    ane_array *array;
    assert_ok(ane_array_load(path, &array));
    assert_int_equal(array->count, count);
    assert_memory_equal(array->values, expected, count * sizeof *expected);
    ane_array_free(array);
}

static void numpy_types_and_layouts_give_the_same_values(void **state) {
    (void)state;
    const float values[] = {1, -2, 3, 4};
    assert_array(make_npy("a.npy", ">i2", false, "(2, 2)", "\0\1\377\376\0\3\0\4", 8), values, 4);
    assert_array(make_npy("a.npy", "<f8", true, "(2, 2)", (double[]){1, 3, -2, 4}, 32), values, 4);
    assert_array(make_npy("a.npy", "<f2", false, "(2,)", "\0\x3C\0\xC0", 4), values, 2);
    size_t size, saved_size;
    char *numpy = read_file(make_npy("a.npy", "<f4", false, "(4,)", values, 16), &size);
    assert_ok(ane_array_save(temp_path("saved.npy"), values, ANE_SHAPE(4)));
    char *saved = read_file(temp_path("saved.npy"), &saved_size);
    assert_int_equal(saved_size, size);
    assert_memory_equal(saved, numpy, size);
    free(saved);
    free(numpy);
    ane_array *array;
    assert_fails(ane_array_load(make_npy("a.npy", "|O", false, "(1,)", "", 0), &array),
                 ANE_E_FORMAT, "astype");
}

static void numpy_targets_are_classes_or_numbers(void **state) {
    (void)state;
    const char *x = make_npy("np/X_train.npy", "<f4", false, "(2, 2)", (float[]){7, 8, 9, 10}, 16);
    assert_refused_with(x, ane_data_options_default(), ANE_E_IO, "y_train.npy");
    make_npy("np/y_train.npy", "<i8", false, "(2,)", (int64_t[]){1, 0}, 16);
    uint64_t classes = fingerprint_of(temp_path("np"));
    make_npy("np/y_train.npy", "<f4", false, "(2, 2)", (float[]){0, 1, 1, 0}, 16);
    assert_true(fingerprint_of(x) == classes);
    make_npy("np/y_train.npy", "<f4", false, "(2,)", (float[]){10.5f, 30.5f}, 8);
    ane_data *data = open_data(x);
    assert_near(value_of(data, 1, 0), 9, 0);
    assert_near(target_of(data, 1), 1, 1e-6);
    assert_near(*ane_data_describe(data)->target_mean, 20.5, 0);
    ane_data_free(data);
    make_npy("np/X_train.npy", "<f4", false, "(2, 2)", (float[]){7, 8, 9, NAN}, 16);
    assert_refused(x, "value 1 of sample 1 is nan");
}

static void whole_number_targets_may_be_numbers(void **state) {
    (void)state;
    enum { SAMPLES = 60 };
    int32_t prices[SAMPLES], positions[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        prices[i] = 100000 + 1000 * i;
        positions[i] = i / 2;
    }
    make_npy("whole/x_train.npy", "<f4", false, "(60, 1)", (float[SAMPLES]){0}, sizeof prices);
    make_npy("whole/y_train.npy", "<i4", false, "(60,)", positions, sizeof positions);
    ane_data *data = open_data(temp_path("whole"));
    assert_int_equal(ane_data_describe(data)->outputs, SAMPLES / 2);
    ane_data_free(data);
    make_npy("whole/y_train.npy", "<i4", false, "(60,)", prices, sizeof prices);
    make_npy("whole/x_test.npy", "<f4", false, "(1, 1)", (float[]){0}, 4);
    make_npy("whole/y_test.npy", "<i4", false, "(1,)", (int32_t[]){3}, 4);
    // The test split has the training split's task and scaling, even without its schema.
    for (int split = ANE_SPLIT_TRAIN; split <= ANE_SPLIT_TEST; split++) {
        assert_ok(ane_data_open(temp_path("whole"), split, &data));
        assert_int_equal(ane_data_describe(data)->task, ANE_TASK_NUMBERS);
        assert_near(*ane_data_describe(data)->target_mean, 129500, 0);
        ane_data_free(data);
    }
}

static void labels_may_be_words(void **state) {
    (void)state;
    const char *x = make_npy("words/x.npy", "<f4", false, "(2, 1)", (float[]){1, 2}, 8);
    make_npy("words/y.npy", "<U3", false, "(2,)", (uint32_t[]){'o', 'x', 0, 'c', 0xE9, 'p'}, 24);
    ane_data *data = open_data(x);
    assert_string_equal(ane_data_describe(data)->class_names[0], "c\u00E9p");
    assert_int_equal(target_of(data, 0), 1);
    const char *y = make_npy("words/y.npy", "|S4", false, "(2,)", "ox\0\0c\303\251p", 8);
    assert_true(fingerprint_of(x) == ane_data_describe(data)->fingerprint);
    ane_array *array;
    assert_fails(ane_array_load(y, &array), ANE_E_FORMAT, "found strings");
    ane_data_free(data);
}

static void large_values_are_scaled_or_noted(void **state) {
    (void)state;
    const char *folder = temp_path("large");
    make_npy("large/x_train.npy", "<f4", false, "(2, 2)", (float[]){1000, 1, 3000, 5}, 16);
    make_npy("large/y_train.npy", "|u1", false, "(2,)", labels, 2);
    make_npy("large/x_test.npy", "<i4", false, "(1, 2)", (int32_t[]){5000, 3}, 8);
    make_npy("large/y_test.npy", "|u1", false, "(1,)", labels, 1);
    ane_data *given = open_data(folder);
    assert_sample(given, 0, 1000, 1);
    assert_noted(given, "reach 3000 and are used as given");
    ane_data_options options = ane_data_options_default();
    options.scale_large_values = true;
    ane_data *scaled = open_with(folder, options);
    assert_sample(scaled, 0, -1, -1);
    ane_data *row = open_with(make_text("row.csv", "5000,3\n"), under_schema_of(scaled, true));
    assert_sample(row, 0, 3, 0);
    ane_data_options released = under_schema_of(given, false);
    released.scale_large_values = true;
    ane_data *unchanged = open_with(folder, released);
    assert_sample(unchanged, 0, 1000, 1);
    options.split = ANE_SPLIT_TEST;
    ane_data *test = open_with(folder, options);
    assert_sample(test, 0, 3, 0);
    options.split = ANE_SPLIT_TRAIN;
    make_npy("large/x_train.npy", "<f4", false, "(2, 2, 2)", (float[8]){255, 51}, 32);
    ane_data *images = open_with(folder, options);
    assert_sample(images, 0, 1, 0.2f, 0, 0);
    ane_data *all[] = {given, scaled, row, unchanged, test, images};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) ane_data_free(all[i]);
}

// Packs the two files under the given names.
static const char *make_npz(const char *x_name, const char *x, const char *y_name, const char *y,
                            int method) {
    const char *path = temp_path("arrays.npz");
    zip_t *zip = zip_open(path, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    assert_int_equal(zip_file_add(zip, x_name, zip_source_file(zip, x, 0, -1), 0), 0);
    assert_int_equal(zip_file_add(zip, y_name, zip_source_file(zip, y, 0, -1), 0), 1);
    assert_int_equal(zip_set_file_compression(zip, 0, method, 0), 0);
    assert_int_equal(zip_close(zip), 0);
    return path;
}

static void an_archive_reads_as_its_arrays_do(void **state) {
    (void)state;
    const char *x = make_npy("loose/x.npy", "<f4", false, "(2, 2)", (float[]){7, 8, 9, 10}, 16);
    const char *y = make_npy("loose/y.npy", "|u1", false, "(2,)", labels, 2);
    uint64_t expected = fingerprint_of(x);
    assert_true(fingerprint_of(make_npz("x_train.npy", x, "y_train.npy", y, ZIP_CM_DEFLATE)) ==
                expected);
    assert_true(fingerprint_of(make_npz("arr_0.npy", x, "arr_1.npy", y, ZIP_CM_DEFLATE)) ==
                expected);
    assert_refused(make_npz("cats.npy", x, "dogs.npy", y, ZIP_CM_STORE),
                   "among \"cats.npy\", \"dogs.npy\"");
    size_t size;
    char *bytes = read_file(make_npz("data.npy", x, "target.npy", y, ZIP_CM_STORE), &size);
    assert_true(fingerprint_of(make_gzip("packed", bytes, size)) == expected);
    assert_refused(make_file("short.npz", bytes, size - 30), "cut short");
    bytes[30 + strlen("data.npy") + 128] ^= 1;  // This is in the first value of x.
    assert_refused(make_file("damaged.npz", bytes, size), "CRC");
    free(bytes);
}

static void channels_come_first_and_images_can_be_scaled(void **state) {
    (void)state;
    uint8_t image[6 * 6 * 3] = {0};
    for (size_t i = 1; i < sizeof image; i += 3) image[i] = 255;
    make_npy("green/labels.npy", "|u1", false, "(1,)", labels, 1);
    ane_data_options options = ane_data_options_default();
    options.width = 2;
    ane_data *data =
        open_with(make_npy("green/images.npy", "|u1", false, "(1, 6, 6, 3)", image, 108), options);
    assert_int_equal(ane_shape_count(ane_data_describe(data)->shape), 12);
    for (size_t i = 0; i < 12; i++) assert_near(value_of(data, 0, i), i / 4 == 1, 0);
    ane_data_free(data);
}

static void promises_and_bombs_are_refused(void **state) {
    (void)state;
    make_idx("huge/labels.idx", DIMS(2), labels, false);
    assert_refused(make_idx("huge/images.idx", DIMS(2000000000, 28, 28), NULL, false), "limit");
    assert_refused(make_idx("huge/images.idx", DIMS(6000000, 28, 28), NULL, true), "limit");
    assert_refused(make_npy("huge/x.npy", "<f8", false, "(99999999999999999999999,)", "", 0),
                   "limit");
    assert_refused(make_png("huge.png", 30000, 30000, 1, 8, NULL), "limit");

    enum { MEMBER = 1 << 20, MEMBERS = 2000 };
    char *letters = memset(test_malloc(MEMBER), 'a', MEMBER);
    size_t size;
    char *member = read_file(make_gzip("bomb.txt.gz", letters, MEMBER), &size);
    ane_text bomb = {0};
    for (int i = 0; i < MEMBERS; i++) ane_text_append(&bomb, member, size);
    ane_data_options options = ane_data_options_default();
    options.task = ANE_TASK_TEXT;
    assert_refused_with(make_file("bomb.txt.gz", bomb.data, bomb.length), options, ANE_E_FORMAT,
                        "200 times its size");
    ane_text_free(&bomb);
    free(member);
    test_free(letters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_in_digits_are_balanced),
        cmocka_unit_test(mnist_has_its_published_first_labels),
        cmocka_unit_test(names_may_mix_dots_dashes_and_gzip),
        cmocka_unit_test(damaged_files_are_named_with_the_cause),
        cmocka_unit_test(a_wrong_gzip_checksum_is_noticed),
        cmocka_unit_test(letters_start_at_one_and_lie_transposed),
        cmocka_unit_test(numpy_types_and_layouts_give_the_same_values),
        cmocka_unit_test(numpy_targets_are_classes_or_numbers),
        cmocka_unit_test(whole_number_targets_may_be_numbers),
        cmocka_unit_test(labels_may_be_words),
        cmocka_unit_test(large_values_are_scaled_or_noted),
        cmocka_unit_test(an_archive_reads_as_its_arrays_do),
        cmocka_unit_test(channels_come_first_and_images_can_be_scaled),
        cmocka_unit_test(promises_and_bombs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
