#include "tests/support/photos.h"

#include "ane_train/base/file.h"
#include "ane_train/base/random.h"
#include "tests/support/sessions.h"

static const char *path_in(const char *folder, const char *name) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return temp_path(path);
}

const char *make_tiny_resnet(const char *name) {
    assert_ok(ane_folder_create(temp_path(name)));
    write_text(path_in(name, "config.json"),
               "{\"architecture\": \"resnet18\", \"num_classes\": 5, \"global_pool\": \"avg\",\n"
               "\"model_args\": {\"layers\": [1, 1, 1, 1], \"channels\": [4, 8, 16, 32]},\n"
               "\"pretrained_cfg\": {\"input_size\": [3, 16, 16], \"interpolation\": \"bicubic\",\n"
               "\"crop_pct\": 0.875, \"crop_mode\": \"center\",\n"
               "\"mean\": [0.5, 0.4, 0.3], \"std\": [0.2, 0.25, 0.1]}}\n");
    ane_graph *graph = new_graph(1);
    ane_value *x = ane_input(graph, "x", ANE_SHAPE(ANE_BATCH, 3, 16, 16));
    ane_output(graph, "output", ane_layers(graph, TINY_RESNET_SPEC, x, TINY_RESNET_CLASSES));
    ane_parameter(graph, "bn1.num_batches_tracked", ANE_SHAPE(1), ANE_INIT_CONSTANT, 0);
    ane_session *session = new_session(graph, ANE_BACKEND_CPU);
    assert_ok(ane_session_save(session, path_in(name, "model.safetensors")));
    ane_session_free(session);
    ane_graph_free(graph);
    return temp_path(name);
}

const char *make_photos(const char *name, const char *const *classes, int count) {
    for (int label = 0; classes[label]; label++) {
        assert_ok(ane_folder_create(path_in(name, classes[label])));
        for (int i = 0; i < count; i++) {
            char file_name[64];
            snprintf(file_name, sizeof file_name, "%s/%d.ppm", classes[label], i);
            FILE *file = fopen(path_in(name, file_name), "wb");
            assert_non_null(file);
            int width = 20 + i % 7, height = 24 - i % 5;
            fprintf(file, "P6 %d %d 255\n", width, height);
            uint64_t key = ane_random((uint64_t)label, (uint64_t)i);
            for (int at = 0; at < 3 * width * height; at++)
                fputc((int)(ane_random(key, (uint64_t)at) % 128) + 120 * (at % 3 == label), file);
            assert_int_equal(fclose(file), 0);
        }
    }
    return temp_path(name);
}

ane_data *open_photos_for(const char *source, const char *photos, ane_data_options options) {
    char *spec, *schema;
    int lora_rank;
    assert_ok(ane_model_inspect(source, &spec, &schema, &lora_rank));
    options.schema = schema;
    options.extend_schema = !options.for_prediction;
    ane_data *data;
    assert_ok(ane_data_open_with(photos, &options, &data));
    free(spec);
    free(schema);
    return data;
}
