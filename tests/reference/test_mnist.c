// A hundred training steps on real data, against PyTorch's. The test skips without ../shared.
#include "ane_train/base/safetensors.h"
#include "tests/support/sessions.h"
#include "tests/support/tensors.h"

static void a_hundred_mnist_steps_match(void **state) {
    (void)state;
    const char *first_weights = shared_path("reference/mnist-init.safetensors");
    const char *last_weights = shared_path("reference/mnist-final.safetensors");
    ane_data *data;
    assert_ok(ane_data_open(shared_path("mnist"), ANE_SPLIT_TRAIN, &data));
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.optimizer = ANE_SGD;
    config.lr = 0.05f;
    config.momentum = 0.9f;
    config.model = "mlp:32";
    config.batch = 64;
    config.shuffle = false;
    ane_trainer *trainer = new_trainer(data, &config);
    assert_ok(ane_session_load(session_of(trainer), first_weights));

    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(last_weights, &file));
    char *losses = strchr(strstr(ane_tensor_file_metadata(&file, "about"), "\"losses\""), '[');
    for (int i = 0; i < 100; i++) {
        double loss = strtod(losses + 1, &losses);
        assert_near(take_steps(trainer, 1)->loss, loss, 1e-4);
    }
    tensor_list actual = read_parameters(session_of(trainer));
    assert_ok(ane_session_load(session_of(trainer), last_weights));
    tensor_list expected = read_parameters(session_of(trainer));
    assert_tensors_close(&actual, &expected, 1e-4, "the last weights");
    tensor_list_free(&actual);
    tensor_list_free(&expected);
    ane_trainer_free(trainer);
    ane_data_free(data);
    ane_tensor_file_close(&file);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_hundred_mnist_steps_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
