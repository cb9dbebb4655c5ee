// Data from a program, text, splits and batches.
#include "tests/datasets/helpers.h"

static ane_status read_counting(void *context, size_t index, float *x, float *target) {
    if (context && index == *(size_t *)context) return ANE_E_IO;
    *x = (float)index;
    *target = (float)(index % 3);
    return ANE_OK;
}

// Sample i is the number i, of class i % 3.
static ane_data *counting(size_t samples, bool callback) {
    float x[100];
    int32_t labels[100];
    for (size_t i = 0; i < samples; i++) {
        x[i] = (float)i;
        labels[i] = (int32_t)(i % 3);
    }
    ane_data *data;
    assert_ok(callback ? ane_data_from_callback(read_counting, NULL, samples, ANE_SHAPE(1),
                                                ANE_TASK_CLASSES, 3, &data)
                       : ane_data_from_labels(x, labels, samples, ANE_SHAPE(1), 3, &data));
    return data;
}

static const ane_batch *batch_of(ane_loader *loader, int64_t index) {
    const ane_batch *batch;
    assert_ok(ane_loader_batch(loader, index, &batch));
    return batch;
}

static void each_epoch_has_every_sample_once(void **state) {
    (void)state;
    for (int callback = 0; callback < 2; callback++) {
        ane_data *data = counting(100, callback);
        ane_config config = ane_config_default();
        config.batch = 32;
        ane_loader *loader;
        assert_ok(ane_loader_create(data, &config, &loader));
        assert_int_equal(ane_loader_batches_per_epoch(loader), 4);
        int seen[100] = {0};
        const ane_batch *next = batch_of(loader, 4);
        for (int index = 4; index < 8; index++) {
            const ane_batch *batch = next;
            next = batch_of(loader, index + 1);  // The one before stays valid.
            assert_int_equal(batch->x.count, index == 7 ? 4 : 32);
            for (int row = 0; row < batch->x.count; row++) {
                assert_near(*(const float *)batch->x.rows[row], batch->samples[row], 0);
                assert_int_equal(*(const int32_t *)batch->y.rows[row], batch->samples[row] % 3);
                seen[batch->samples[row]]++;
            }
        }
        for (int i = 0; i < 100; i++) assert_int_equal(seen[i], 1);
        size_t order[32];
        memcpy(order, next->samples, sizeof order);
        assert_memory_not_equal(batch_of(loader, 0)->samples, order, sizeof order);
        batch_of(loader, 1);
        assert_memory_equal(batch_of(loader, 8)->samples, order, sizeof order);
        ane_loader_free(loader);
        ane_data_free(data);
    }
}

static void tiny_and_wrong_data_are_handled(void **state) {
    (void)state;
    ane_data *data = counting(5, false), *none;
    ane_loader *loader;
    assert_ok(ane_loader_create(data, NULL, &loader));
    assert_int_equal(batch_of(loader, 3)->x.count, 5);
    ane_loader_free(loader);
    ane_config config = ane_config_default();
    config.drop_last = true;
    assert_fails(ane_loader_create(data, &config, &loader), ANE_E_ARGUMENT, "leaves none");
    ane_data_free(data);
    const float x[] = {1, 2, INFINITY};
    assert_fails(ane_data_from_labels(x, (int32_t[]){0}, 0, ANE_SHAPE(1), 10, &none),
                 ANE_E_ARGUMENT, "no samples");
    assert_fails(ane_data_from_labels(x, (int32_t[]){0, 255}, 2, ANE_SHAPE(1), 10, &none),
                 ANE_E_ARGUMENT, "sample 1 has the label 255");
    assert_fails(ane_data_from_labels(x, (int32_t[]){-1, 0}, 2, ANE_SHAPE(1), 10, &none),
                 ANE_E_ARGUMENT, "sample 0 has the label -1");
    assert_fails(ane_data_from_targets(x, x, 3, ANE_SHAPE(1), 1, &none), ANE_E_ARGUMENT,
                 "sample 2");
    size_t failing = 1;
    assert_ok(ane_data_from_callback(read_counting, &failing, 3, ANE_SHAPE(1), ANE_TASK_CLASSES, 2,
                                     &data));
    assert_fails(ane_data_read(data, 1, NULL, NULL), ANE_E_IO, "sample 1");
    assert_fails(ane_data_read(data, 2, NULL, NULL), ANE_E_ARGUMENT, "sample 2 has the label 2");
    ane_data_free(data);
}

static void a_split_is_seeded_and_loses_nothing(void **state) {
    (void)state;
    float sums[3] = {0};
    for (int i = 0; i < 3; i++) {
        ane_data *parts[2] = {counting(100, i == 1)};
        assert_ok(ane_data_split(parts[0], 0.2, i / 2, &parts[1]));
        assert_int_equal(ane_data_describe(parts[1])->samples, 20);
        int seen[100] = {0};
        for (int part = 0; part < 2; part++) {
            for (size_t j = 0; j < ane_data_describe(parts[part])->samples; j++) {
                int sample = (int)value_of(parts[part], j, 0);
                assert_int_equal(target_of(parts[part], j), sample % 3);
                seen[sample]++;
                sums[i] += (float)(part * sample);
            }
            ane_data_free(parts[part]);
        }
        for (int j = 0; j < 100; j++) assert_int_equal(seen[j], 1);
    }
    assert_true(sums[0] == sums[1] && sums[0] != sums[2]);
}

static void shift_and_flip_reach_every_place(void **state) {
    (void)state;
    float image[5 * 9] = {[2 * 9 + 1] = 7};
    ane_data *data;
    assert_ok(ane_data_from_labels(image, (int32_t[]){0}, 1, ANE_SHAPE(1, 5, 9), 2, &data));
    ane_config config = ane_config_default();
    config.shift = 1;
    config.flip = true;
    ane_loader *loader;
    assert_ok(ane_loader_create(data, &config, &loader));
    float reached[5 * 9] = {0}, total = 0;
    for (int index = 0; index < 400; index++)
        for (int i = 0; i < 5 * 9; i++)
            reached[i] += ((const float *)*batch_of(loader, index)->x.rows)[i];
    for (int i = 0; i < 5 * 9; i++) {
        assert_int_equal(reached[i] > 0, i / 9 >= 1 && i / 9 <= 3 && (i % 9 <= 2 || i % 9 >= 6));
        total += reached[i];
    }
    assert_near(total, 400 * 7, 0);
    ane_loader_free(loader);
    config.shift = 5;
    assert_fails(ane_loader_create(data, &config, &loader), ANE_E_ARGUMENT, "0 to 4");
    ane_data_free(data);
}

static void text_gives_windows_and_their_next_characters(void **state) {
    (void)state;
    const char *path = make_text("cycle.txt", "abc\u00E9abc\u00E9abc\u00E9abc\u00E9ab\r\nz");
    ane_data *data = open_data(path), *test;
    assert_ok(ane_data_open(path, ANE_SPLIT_TEST, &test));
    assert_int_equal(ane_data_describe(data)->samples, 18);
    assert_string_equal(ane_data_describe(test)->class_names[(int)value_of(test, 1, 0)], "z");
    assert_string_equal(ane_data_describe(data)->class_names[5], "\u00E9");
    ane_config config = ane_config_default();
    config.window = 5;
    ane_loader *loader;
    for (int shuffle = 0; shuffle < 2; shuffle++) {
        config.shuffle = shuffle;
        assert_ok(ane_loader_create(data, &config, &loader));
        const ane_batch *batch = batch_of(loader, 0);
        assert_int_equal(batch->x.count, shuffle ? 128 : 3);
        for (int row = 0; row < batch->x.count; row++) {
            size_t start = batch->samples[row];
            if (!shuffle) assert_int_equal(start, 5 * row);
            assert_int_equal(*(const int32_t *)batch->x.rows[row], value_of(data, start, 0));
            assert_int_equal(((const int32_t *)batch->y.rows[row])[4],
                             value_of(data, start + 5, 0));
        }
        ane_loader_free(loader);
    }
    config.window = 18;
    assert_ok(ane_loader_create(data, &config, &loader));
    assert_int_equal(ane_loader_batches_per_epoch(loader), 1);
    ane_loader_free(loader);
    assert_refused_with(make_text("new.txt", "ab\nq"), under_schema_of(data, false), ANE_E_FORMAT,
                        "line 2, column 1: \"q\"");
    assert_refused(make_text("broken.txt", "ab\xFF"), "line 1, column 3");
    ane_data_free(test);
    ane_data_free(data);
}

static void prose_with_commas_is_not_a_table(void **state) {
    (void)state;
    ane_data *data = open_data(
        make_text("poem.txt", "Roses are red, they say,\nand violets, too, are\nblue, or so, 1\n"));
    assert_int_equal(ane_data_describe(data)->task, ANE_TASK_TEXT);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_epoch_has_every_sample_once),
        cmocka_unit_test(tiny_and_wrong_data_are_handled),
        cmocka_unit_test(a_split_is_seeded_and_loses_nothing),
        cmocka_unit_test(shift_and_flip_reach_every_place),
        cmocka_unit_test(text_gives_windows_and_their_next_characters),
        cmocka_unit_test(prose_with_commas_is_not_a_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
