// ResNets in folders as timm lays them out.
#include "ane_train/base/text.h"
#include "datasets/schema.h"
#include "tests/support/photos.h"
#include "tests/support/sessions.h"

static const char *const PETS[] = {"cat", "dog", NULL};

// Makes the tiny model, with `replacement` in place of `part` in its config.json.
static const char *make_changed(const char *part, const char *replacement) {
    const char *folder = make_tiny_resnet("changed"), *path = temp_path("changed/config.json");
    char *text = read_file(path, NULL), *at = strstr(text, part);
    assert_non_null(at);
    char *changed = ane_format("%.*s%s%s", (int)(at - text), text, replacement, at + strlen(part));
    write_text(path, changed);
    free(changed);
    free(text);
    return folder;
}

static ane_model *load(const char *source) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    ane_model *model;
    assert_ok(ane_model_load(source, &config, &model));
    return model;
}

static void the_config_gives_the_network_and_its_preprocessing(void **state) {
    (void)state;
    ane_model *model = load(make_changed(
        "\"num_classes\"",
        "\"label_names\": [\"z\", \"crane\", \"b\", \"crane\", \"a\"], \"num_classes\""));
    const ane_model_info *info = ane_model_describe(model);
    assert_string_equal(info->spec, TINY_RESNET_SPEC);
    assert_string_equal(info->class_names[0], "z");
    assert_string_equal(info->class_names[3], "crane (3)");
    ane_schema schema;
    ane_data_scaling scalings[3][TINY_RESNET_SIDE * TINY_RESNET_SIDE];
    assert_ok(ane_schema_parse(info->schema, &schema));
    assert_true(ane_schema_input_scalings(&schema, scalings[0]));
    assert_true(scalings[0][255].mean == 0.5 && scalings[2][0].scale == 0.1);
    assert_true(schema.photo.crop == 0.875 && schema.photo.interpolation == ANE_PHOTO_BICUBIC);
    ane_schema_free(&schema);
    ane_model_free(model);
}

static void what_is_not_supported_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"resnet18", "vit_base_patch16_224", "\"vit_base_patch16_224\" is not supported"},
        {"resnet18", "resnet18d", "resnet18, resnet34, resnet50"},
        {"resnet18", "resnet50", "layer1.0.conv1.weight is [4, 64, 3, 3]"},
        {"\"avg\"", "\"max\"", "global_pool \"max\""},
        {"\"layers\"", "\"stem_type\": \"deep\", \"layers\"", "stem_type \"deep\""},
        {"16, 32]", "16, 48]", "channels"},
        {"[3, 16, 16]", "[1, 16, 16]", "input_size"},
        {"bicubic", "lanczos", "interpolation \"lanczos\""},
        {"center", "border", "crop_mode \"border\""},
        {"0.875", "1.15", "crop_pct"},
        {"0.25, 0.1]", "0.25, 0]", "std"},
        {"\"mean\"", "\"other\"", "mean is missing"},
        {"\"num_classes\": 5", "\"num_classes\": 0", "num_classes"},
        {"\"num_classes\"", "\"label_names\": [\"a\"], \"num_classes\"", "names of the 5 classes"},
    };
    for (size_t i = 0; i < ANE_LENGTH(cases); i++) {
        ane_model *model;
        assert_fails(ane_model_load(make_changed(cases[i][0], cases[i][1]), NULL, &model),
                     ANE_E_FORMAT, cases[i][2]);
    }
}

static bool has_same(ane_model *a, ane_model *b, const char *name, size_t count) {
    float *values = calloc(2 * count, sizeof *values);
    assert_non_null(values);
    assert_ok(ane_session_read(ane_model_session(a), name, values, count));
    assert_ok(ane_session_read(ane_model_session(b), name, values + count, count));
    bool same = relative_error(values, values + count, count) == 0;
    free(values);
    return same;
}

static ane_model *start_from(const char *source, const ane_data *data) {
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.init = source;
    config.batch = 4;
    config.seed = 9;
    ane_model *model;
    assert_ok(ane_model_create(data, &config, &model));
    return model;
}

static void the_head_is_loaded_only_for_the_same_classes(void **state) {
    (void)state;
    const char *source = make_tiny_resnet("tiny");
    ane_model *pretrained = load(source);
    make_photos("same", (const char *[]){"0", "1", "2", NULL}, 1);
    make_photos("same", (const char *[]){"3", "4", NULL}, 1);
    make_photos("other", (const char *[]){"0", "1", "2", NULL}, 1);
    make_photos("other", PETS, 1);
    for (int same = 0; same < 2; same++) {
        ane_data *data =
            open_photos_for(source, temp_path(same ? "same" : "other"), ane_data_options_default());
        ane_model *model = start_from(source, data);
        assert_true(has_same(model, pretrained, "layer4.0.conv2.weight", 32 * 32 * 9));
        assert_int_equal(has_same(model, pretrained, "fc.weight", 5 * TINY_RESNET_FEATURES), same);
        ane_model_free(model);
        ane_data_free(data);
    }
    ane_model_free(pretrained);
}

static void a_saved_model_prepares_photos_as_it_did_in_training(void **state) {
    (void)state;
    const char *source = make_tiny_resnet("tiny"), *photos = make_photos("pets", PETS, 3);
    ane_data_options options = ane_data_options_default();
    options.width = 20;
    ane_data *data = open_photos_for(source, photos, options);
    ane_model *model = start_from(source, data);
    float expected[12], actual[12];
    assert_ok(ane_model_predict(model, data, expected, 12));
    assert_ok(ane_model_save(model, temp_path("pets.safetensors")));
    ane_model *saved = load(temp_path("pets.safetensors"));
    options.for_prediction = true;
    options.width = 0;
    ane_data *again = open_photos_for(temp_path("pets.safetensors"), photos, options), *plain;
    assert_ok(ane_model_predict(saved, again, actual, 12));
    assert_close(actual, expected, 12, 1e-6);

    options.width = options.height = 20;
    assert_ok(ane_data_open_with(photos, &options, &plain));
    assert_fails(ane_model_predict(saved, plain, actual, 12), ANE_E_ARGUMENT, "not prepared as");
    ane_data_free(plain);
    ane_data_free(again);
    ane_model_free(saved);
    ane_model_free(model);
    ane_data_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_config_gives_the_network_and_its_preprocessing),
        cmocka_unit_test(what_is_not_supported_is_refused_by_name),
        cmocka_unit_test(the_head_is_loaded_only_for_the_same_classes),
        cmocka_unit_test(a_saved_model_prepares_photos_as_it_did_in_training),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
