// Runs the examples that follow papers on both backends, and checks that each one learns.
#include "datasets/images/decode.h"
#include "tests/examples/run.h"
#include "tests/support/sessions.h"

enum { SIDE = 28, PIXELS = SIDE * SIDE, ACROSS = 8, DRAWN = ACROSS * ACROSS };

static const char *run_on(void **state, const char *name, const char *arguments) {
    bool on_sim = config_for(state).backend == ANE_BACKEND_SIM;
    char all[256];
    snprintf(all, sizeof all, "%s %s", arguments, on_sim ? "sim" : "");
    const char *output = run_example(name, all);
    if (on_sim) assert_contains(output, "on sim");
    return output;
}

// Reads a grey picture that an example wrote. The caller frees the result.
static uint8_t *read_picture(const char *name, int height, int width) {
    ane_bytes file;
    ane_image_bitmap picture;
    file.data = (uint8_t *)read_file(temp_path(name), &file.size);
    assert_ok(ane_image_bitmap_decode(name, file, &picture));
    assert_true(picture.height == height && picture.width == width && picture.channels == 2);
    free(file.data);
    uint8_t *pixels = picture.pixels;  // The decoder has put an alpha after each grey.
    for (int i = 0; i < height * width; i++) pixels[i] = pixels[2 * i];
    return pixels;
}

// Each drawn digit must be near a real one, and those real ones must be of many classes. Noise and
// a blank picture fail the first test, and a generator that always draws the same fails the second.
static void assert_draws_digits(const char *name, double furthest, int least_classes) {
    uint8_t *grid = read_picture(name, ACROSS * SIDE, ACROSS * SIDE);
    float real[PIXELS], label;
    float nearest[DRAWN] = {0}, labels[DRAWN] = {0};
    ane_data *digits;
    assert_ok(ane_data_open("sample", ANE_SPLIT_TEST, &digits));
    for (size_t sample = 0; sample < 300; sample++) {
        assert_ok(ane_data_read(digits, sample, real, &label));
        for (int i = 0; i < DRAWN; i++) {
            const uint8_t *drawn = grid + (i / ACROSS * ACROSS * SIDE + i % ACROSS) * SIDE;
            float dot = 0, drawn_square = 1e-6f, real_square = 1e-6f;
            for (int j = 0; j < PIXELS; j++) {
                int at = j / SIDE * ACROSS * SIDE + j % SIDE;
                float value = drawn[at];
                dot += value * real[j], drawn_square += value * value,
                    real_square += real[j] * real[j];
            }
            float cosine = dot / sqrtf(drawn_square * real_square);
            if (cosine > nearest[i]) nearest[i] = cosine, labels[i] = label;
        }
    }
    double distance = 0;
    unsigned classes = 0;
    for (int i = 0; i < DRAWN; i++)
        distance += (1 - nearest[i]) / DRAWN, classes |= 1u << (int)labels[i];
    assert_between(distance, 0, furthest);
    assert_between(__builtin_popcount(classes), least_classes, 10);
    ane_data_free(digits);
    free(grid);
}

static void the_vae_draws_digits(void **state) {
    assert_between(figure(run_on(state, "vae", ""), "loss"), 90, 140);
    assert_draws_digits("vae.png", 0.3, 8);
}

static void the_gan_draws_digits(void **state) {
    if (config_for(state).backend == ANE_BACKEND_SIM && !is_thorough_run()) skip();
    run_on(state, "gan", "");
    assert_draws_digits("gan.png", 0.35, 6);
}

// Random pushes keep a pole up for about 22 steps.
static void the_dqn_balances_its_pole(void **state) {
    assert_between(figure(run_on(state, "dqn", ""), "stands for"), 190, 200);
}

static void the_student_learns_and_opens_without_its_program(void **state) {
    double accuracy = figure(run_on(state, "distillation", ""), "student has accuracy");
    assert_between(accuracy, 0.88, 1);
    command_result eval =
        run_command(ANE_TRAIN " eval '%s' --data sample --json", temp_path("student.safetensors"));
    assert_int_equal(eval.status, 0);
    assert_near(figure(eval.out, "\"accuracy\":"), accuracy, 0.005);
}

static void the_rnn_learns_a_rhyme(void **state) {
    FILE *file = fopen(temp_path("rhyme.txt"), "w");
    for (int i = 0; i < 100; i++) fputs("the cat sat on the mat\n", file);
    fclose(file);
    const char *output = run_on(state, "char_rnn", "rhyme.txt 50");
    assert_contains(output, "the cat sat on the mat\nthe cat sat on the mat\n");
    // Without the carried state, the first characters of each window could not be predicted.
    assert_between(figure(output, "loss"), 0, 0.02);
}

// The noise has a mean square of 0.16, and a blank picture would be off by 0.11.
static void the_unet_removes_noise(void **state) {
    assert_between(figure(run_on(state, "unet", ""), "loss"), 0, 0.025);
    free(read_picture("unet.png", 3 * SIDE, 9 * SIDE));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACKENDS(the_vae_draws_digits),
        ON_BOTH_BACKENDS(the_gan_draws_digits),
        ON_BOTH_BACKENDS(the_dqn_balances_its_pole),
        ON_BOTH_BACKENDS(the_student_learns_and_opens_without_its_program),
        ON_BOTH_BACKENDS(the_rnn_learns_a_rhyme),
        ON_BOTH_BACKENDS(the_unet_removes_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
