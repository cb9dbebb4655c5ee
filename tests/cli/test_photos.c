// Transfer learning from the command, with a tiny ResNet.
#include "tests/cli/command.h"
#include "tests/support/photos.h"

static const char *const PETS[] = {"cat", "dog", "eel", NULL};

static const cJSON *first_prediction(const char *model, const char *photo) {
    return cJSON_GetArrayItem(member(json_of(0, "predict %s %s", model, photo), "predictions"), 0);
}

static void a_new_head_learns_with_the_defaults(void **state) {
    (void)state;
    const cJSON *result =
        json_of(0, "train --init tiny --freeze backbone --data pets --backend cpu --out head");
    assert_true(number(result, "test_accuracy") > 0.85);
    const cJSON *config = parse(contents("head/config.json"));
    assert_string_equal(text(config, "weights"), "mixed");
    assert_int_equal(number(config, "batch"), 16);
    assert_true(exists("head/report.html"));
    assert_string_equal(text(first_prediction("head", "pets/test/eel/1.ppm"), "label"), "eel");
}

static void a_resumed_run_ends_with_the_same_head(void **state) {
    (void)state;
    const char *flags =
        "--init tiny --freeze backbone --data pets --backend sim --schedule constant --batch 4";
    json_of(0, "train %s --steps 6 --out whole", flags);
    json_of(0, "train %s --steps 2 --out parts", flags);
    json_of(0, "train --out parts --resume --steps 6");
    assert_same_file("whole/model.safetensors", "parts/model.safetensors");
}

static void the_whole_network_is_fine_tuned_without_freeze(void **state) {
    (void)state;
    const cJSON *result =
        json_of(0, "train --init tiny --data pets --backend cpu --steps 40 --lr 0.01 --flip");
    assert_true(number(result, "test_accuracy") > 0.85);
}

static void the_pretrained_model_itself_predicts(void **state) {
    (void)state;
    const cJSON *prediction = first_prediction("tiny", "pets/test/cat/0.ppm");
    assert_int_equal(strtol(text(prediction, "label"), NULL, 10), number(prediction, "index"));
    assert_between(number(prediction, "probability"), 1.0 / TINY_RESNET_CLASSES, 1);
    make_tiny_resnet("vit");
    write_text(temp_path("vit/config.json"), "{\"architecture\": \"vit_tiny_patch16_224\"}");
    assert_refused(1, "vit_tiny_patch16_224", "train --init vit --data pets");
}

static void the_example_trains_and_saves_a_head(void **state) {
    (void)state;
    make_photos("many", PETS, 20);
    command_result result = shell("'%s/examples/transfer' tiny many pets.safetensors", BUILD_DIR);
    static const char start[] = "12 photos held out: accuracy ";
    assert_contains(result.out, start);
    assert_true(strtod(result.out + strlen(start), NULL) > 0.8);
    const cJSON *prediction = first_prediction("pets.safetensors", "pets/train/dog/0.ppm");
    assert_string_equal(text(prediction, "label"), "dog");
}

static int make_inputs(void **state) {
    (void)state;
    make_tiny_resnet("tiny");
    make_photos("pets/train", PETS, 5);
    make_photos("pets/test", PETS, 7);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_head_learns_with_the_defaults),
        cmocka_unit_test(a_resumed_run_ends_with_the_same_head),
        cmocka_unit_test(the_whole_network_is_fine_tuned_without_freeze),
        cmocka_unit_test(the_pretrained_model_itself_predicts),
        cmocka_unit_test(the_example_trains_and_saves_a_head),
    };
    return cmocka_run_group_tests(tests, make_inputs, NULL);
}
