// Checks the checksum that files of weights carry.
#include "ane_train/base/safetensors.h"
#include "tests/support/sessions.h"

static void a_changed_bit_in_any_tensor_is_an_error(void **state) {
    (void)state;
    ane_data *data = toy_data(8, 4, 2);
    ane_config config = config_on(ANE_BACKEND_CPU);
    config.model = "mlp:2";
    ane_trainer *trainer = new_trainer(data, &config);
    assert_ok(ane_model_save(ane_trainer_model(trainer), temp_path("model")));
    assert_ok(ane_session_save(session_of(trainer), temp_path("weights")));
    for (int is_model = 0; is_model < 2; is_model++) {
        size_t size;
        char *bytes = read_file(temp_path(is_model ? "model" : "weights"), &size);
        // The file ends with its 16 weights. This changes the lowest bit of every other one.
        for (size_t at = size - 16 * sizeof(float); at < size; at += 2 * sizeof(float)) {
            bytes[at] ^= 1;
            write_file(temp_path("damaged"), bytes, size);
            bytes[at] ^= 1;
            assert_fails(ane_session_load(session_of(trainer), temp_path("damaged")), ANE_E_FORMAT,
                         "is damaged");
        }
        free(bytes);
    }
    ane_model *model;
    assert_fails(ane_model_load(temp_path("damaged"), &config, &model), ANE_E_FORMAT, "is damaged");
    ane_trainer_free(trainer);
    ane_data_free(data);
}

// Stored files depend on this number, which xxHash gives by the formula in the manual.
static void the_checksum_is_the_documented_one_in_any_order(void **state) {
    (void)state;
    ane_graph *graph = new_graph(1);
    ane_parameter(graph, "a", ANE_SHAPE(2), ANE_INIT_CONSTANT, 1);
    ane_parameter(graph, "b", ANE_SHAPE(1), ANE_INIT_CONSTANT, 2);
    ane_session *session = new_session(graph, ANE_BACKEND_CPU);
    assert_ok(ane_session_save(session, temp_path("ours")));
    const char *checksum = "16240536307617748390";
    ane_tensor_file file;
    assert_ok(ane_tensor_file_open(temp_path("ours"), &file));
    assert_string_equal(ane_tensor_file_metadata(&file, "ane_train.checksum"), checksum);
    ane_tensor_file_close(&file);

    ane_tensor_writer writer = {0};
    ane_tensor_writer_note(&writer, "ane_train.checksum", checksum);
    *ane_tensor_writer_add(&writer, "", "b", ANE_SHAPE(1)) = 2;
    memcpy(ane_tensor_writer_add(&writer, "", "a", ANE_SHAPE(2)), (float[]){1, 1},
           2 * sizeof(float));
    assert_ok(ane_tensor_writer_save(&writer, temp_path("reordered")));
    ane_tensor_writer_free(&writer);
    assert_ok(ane_session_load(session, temp_path("reordered")));
    ane_session_free(session);
    ane_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_bit_in_any_tensor_is_an_error),
        cmocka_unit_test(the_checksum_is_the_documented_one_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
